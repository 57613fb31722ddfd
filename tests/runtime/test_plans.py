"""Each way of fusing, aliasing and laying out, against onnxruntime on every instruction set.

Inputs whose names begin with w are constant weights.
"""

import re

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_runs_like_oracle, assert_same, draw_inputs, oracle, parse

TAILS = """
residual (float[N,8,9,9] x, float[8,8,3,3] w, float[8] wb) => (y) {
    c = Conv<pads = [1,1,1,1]>(x, w, wb)  s = Add(c, x)  y = Relu(s) }
silu_with_a_second_reader (float[2,5,6,6] x, float[19,5,1,1] w) => (y, z) {
    c = Conv(x, w)  s = Sigmoid(c)  y = Mul(c, s)  z = GlobalAveragePool(s) }
two_products (float[N,7,20] x, float[20,33] w1, float[20,33] w2) => (y) {
    a = MatMul(x, w1)  b = MatMul(x, w2)  s = Sigmoid(a)  g = Mul(a, s)  y = Mul(g, b) }
through_a_transpose (float[2,6,5,18] x, float[18,18] w, float[18,1,1] wg) => (y) {
    m = MatMul(x, w)  t = Transpose<perm = [0,3,1,2]>(m)  u = Transpose<perm = [0,3,1,2]>(x)
    g = Mul(wg, t)  y = Add(g, u) }
product_and_its_transpose (float[9,4] x, float[4,9] w) => (y) {
    m = MatMul(x, w)  t = Transpose(m)  y = Add(m, t) }
operand_without_fixed_strides (float[3,5,8] x, float[8,6] w, float[5,6] p) => (y) {
    m = MatMul(x, w)  s = Add(m, p)  y = Tanh(s) }
broadcast_product (float[1,8] x, float[8,6] w, float[5,6] p) => (y) {
    m = MatMul(x, w)  y = Add(m, p) }
reshape_without_common_factors (float[6,3] x, float[3,10] w, float[15] wb) => (y) <int64[2] s = {4,15}> {
    m = MatMul(x, w)  r = Reshape(m, s)  y = Add(r, wb) }
flipped_product (float[6,3] x, float[3,10] w, float[10] wb) => (y)
    <int64[1] b = {-1}, int64[1] e = {-99}, int64[1] a = {1}> {
    m = MatMul(x, w)  r = Slice(m, b, e, a, b)  y = Add(r, wb) }
squeeze_and_excite (float[N,20,7,5] x, float[20,20,1,1] w1, float[20,20,1,1] w2) => (y) {
    c = Conv(x, w1)  p = GlobalAveragePool(c)  q = Conv(p, w2)  g = HardSigmoid(q)  m = Mul(c, g)
    y = Conv(m, w2) }
truth_values (float[4,21] x, float[21] z, bool[4,1] m) => (y, b) {
    g = Greater(x, z)  b = And(g, m)  n = Neg(x)  y = Where(b, x, n) }
many_operands (float[5] a, float[5] b, float[5] c, float[5] d, float[5] e, float[5] f, float[5] g,
    float[5] h, float[5] i, float[5] j, float[5] k, float[5] l, float[5] m, float[5] n) => (y, z) {
    p = Sum(a, b, c, d, e, f, g)  q = Max(h, i, j, k, l, m, n)  y = Mul(p, q)
    z = Sum(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
in_place_beside_a_transpose (float[12,12] x) => (y) {
    e = Softmax(x)  t = Transpose(e)  s = Sub(e, t)  y = Softmax(s) }
pixels (uint8[2,9,14,3] x, float[3,1,1] wm, float[3,1,1] ws) => (y) {
    c = Cast<to = 1>(x)  t = Transpose<perm = [0,3,1,2]>(c)  s = Sub(t, wm)  y = Mul(s, ws) }
batch_normalization (float[2,6,3,4] x, float[6] ws, float[6] wb, float[6] wm) => (y)
    <float[6] v = {1,2,3,4,5,6}> { y = BatchNormalization(x, ws, wb, wm, v) }
"""

VIEWS = """
outputs_that_are_views (float[3,4,5] x) => (a, b, c, d) <int64[1] s = {-1}> {
    a = Identity(x)  b = Transpose(x)  c = Reshape(x, s)  d = Identity(a) }
concat_written_in_place (float[N,4,6,6] x, float[5,4,1,1] w1, float[3,4,3,3] w2, float[2,17,1,1] w3) => (y, b) {
    a = Conv(x, w1)  c = Conv<pads = [1,1,1,1]>(x, w2)  b = Relu(c)
    j = Concat<axis = 1>(a, x, b, a)  y = Conv(j, w3) }
nested_concat (float[3,4] x) => (y) {
    a = Exp(x)  b = Neg(x)  j = Concat<axis = 1>(a, b)  k = Concat<axis = 1>(b, a)
    y = Concat<axis = 0>(j, k, j) }
stack_on_the_last_axis (float[3,4,1] x) => (y) { a = Exp(x)  b = Abs(x)  y = Concat<axis = 2>(a, b) }
channel_shuffle (float[2,4,5,3] x, float[38,4,1,1] w, float[6,19,1,1] w2) => (y, l)
    <int64[5] s = {2,2,19,5,3}, int64[4] u = {2,38,5,3}> {
    c = Conv(x, w)  r = Reshape(c, s)  t = Transpose<perm = [0,2,1,3,4]>(r)  m = Reshape(t, u)
    l, h = Split<axis = 1, num_outputs = 2>(m)  y = Conv(h, w2) }
depth_to_space (float[1,3,5,7] x, float[8,3,1,1] w) => (y, z) {
    c = Conv(x, w)  y = DepthToSpace<blocksize = 2, mode = "CRD">(c)  z = DepthToSpace<blocksize = 2>(c) }
pads (float[2,3,5,6] x, float[4,3,1,1] w, float v) => (a, b, e, r) <int64[8] p = {0,0,2,-1,0,0,1,3}, int64[8] q = {0,0,2,1,0,0,1,3}> {
    c = Conv(x, w)  a = Pad(c, p)  b = Pad(c, p, v)  e = Pad<mode = "edge">(c, q)  r = Pad<mode = "reflect">(c, q) }
padded_rolled_and_partitioned (float[2,5,6,40] x) => (y, j)
    <int64[8] p = {0,0,0,0,0,1,0,0}, int64[2] c = {2,4}, int64[6] s = {2,2,3,2,3,40}, int64[3] u = {8,9,40}> {
    d = Pad(x, p)  a, b = Split<axis = 1>(d, c)  h = Concat<axis = 1>(b, a)  e, f = Split<axis = 2>(h, c)
    k = Concat<axis = 2>(f, e)  r = Reshape(k, s)  t = Transpose<perm = [0,1,3,2,4,5]>(r)  y = Reshape(t, u)
    j = Concat<axis = 3>(h, k) }
transposed_then_cut_anew (float[10,6] x) => (y) <int64[2] s = {4,15}> { t = Transpose(x)  y = Reshape(t, s) }
other_types (int64[3,4] i, uint8[3,4] u, bool[3,4] b) => (a, c, d) <int64[2] r = {2,3}> {
    a = Transpose(i)  c = Tile(u, r)  t = Transpose(b)  d = Concat<axis = 1>(t, t) }
gathers (float[5,3,7] x, int64[2,4] i, int32[1] j) => (a, b, c, d, e) <int64 k = {-1}, int64[3] l = {2,0,-1}> {
    a = Gather(x, i)  b = Gather<axis = 2>(x, i)  c = Gather<axis = 1>(x, k)  d = Gather<axis = 1>(x, l)
    e = Gather<axis = 2>(x, j) }
empty (float[2,0,4] e, float[2,3,4] x, float[4,5] w) => (y, z, s) <int64[1] a = {1}> {
    j = Concat<axis = 1>(e, x)  y = MatMul(j, w)  z = MatMul(e, w)  s = ReduceSum(e, a) }
"""

KERNELS = """
vector_products (float[7] v, float[3,7,7] m, float[7,7] w) => (a, b, c, d, e) {
    a = MatMul(v, m)  b = MatMul(m, v)  c = MatMul(v, v)  d = MatMul(w, m)  e = MatMul(v, w) }
broadcast_batches (float[2,1,3,4,5] a, float[3,1,5,6] b) => (y) { y = MatMul(a, b) }
gemm (float[5,4] a, float[6,5] w, float[4,1] c) => (y, z) {
    y = Gemm<transA = 1, transB = 1, alpha = 0.5, beta = 2.0>(a, w, c)  z = Gemm(w, a) }
convolutions (float[2,6,11] x, float[6,1,3] wd, float[6,2,4] wt, float[4,3,2] k, float[4] b) => (y, z, g) {
    y = Conv<group = 6, dilations = [2], auto_pad = "NOTSET", pads = [4,0]>(x, wd)
    z = ConvTranspose<strides = [2], pads = [1,1]>(x, wt)  g = Conv<group = 2>(x, k, b) }
pools (float[2,67,7,8] x) => (a, b, c, d) {
    m = MaxPool<kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]>(x)  a = Relu(m)
    b = AveragePool<kernel_shape = [3,2], strides = [2,3], pads = [1,0,1,1], ceil_mode = 1>(x)
    c = AveragePool<kernel_shape = [3,3], pads = [1,1,1,1], count_include_pad = 1>(x)
    d = MaxPool<kernel_shape = [2,2], dilations = [2,3]>(x) }
large_pools (float[2,19,9,11] x) => (a, b, c) {
    a = MaxPool<kernel_shape = [5,9], pads = [2,4,2,4]>(x)
    b = AveragePool<kernel_shape = [4,5], strides = [1,3], pads = [1,2,3,1], ceil_mode = 1>(x)
    c = AveragePool<kernel_shape = [7,7], pads = [3,3,3,3], count_include_pad = 1>(x) }
transposed_to_few_channels (float[N,6,5,7] x, float[6,3,5,4] w, float[3] wb, float[2,9,11] s, float[9,1,16] ws) => (y, z, a) {
    y = ConvTranspose<strides = [2,3], pads = [2,0,1,1], output_padding = [1,2]>(x, w, wb)
    z = ConvTranspose<strides = [1,2], auto_pad = "SAME_UPPER">(x, w)  a = ConvTranspose<strides = [8]>(s, ws) }
reductions (float[3,70,5,130] x) => (a, b, c, d, e, f) <int64[1] l = {3}, int64[2] m = {0,2}, int64[2] n = {1,2}> {
    a = ReduceMean(x, l)  b = ReduceMax<keepdims = 0>(x, m)  c = ReduceL2(x, n)  d = ReduceMin(x)
    t = Transpose<perm = [3,1,0,2]>(x)  e = ReduceL1<keepdims = 0>(t, l)  f = ReduceProd(x, m) }
softmaxes (float[3,37,5] x) => (a, b, c) { a = Softmax<axis = 1>(x)  b = LogSoftmax(x)  c = Softmax<axis = 0>(x) }
norms (float[2,5,37] x, float[37] ws, float[37] wb, float[5,37] wf, float[5] wc) => (a, b, c) {
    n = LayerNormalization(x, ws, wb)  a = Add(n, x)  b = LayerNormalization<axis = 1>(x, wf)
    c = InstanceNormalization(x, wc, wc) }
resizes (float[2,3,5,6] x, float[18,3,1,1] w) => (a, b, d) <float[4] s = {1,1,2,2.5}, int64[4] t = {2,18,1,3}> {
    c = Conv(x, w)  a = Resize<mode = "linear">(c, , s)  b = Resize(x, , s)  d = Resize<mode = "cubic">(c, , , t) }
attention (float[2,9,3,8] q, float[2,11,3,8] k, float[2,3,11,5] v, float[2,1,1,11] m, float[3,9,11] wb) => (y) <float s = {2.5}> {
    a = Transpose<perm = [0,2,1,3]>(q)  b = Transpose<perm = [0,2,3,1]>(k)  p = MatMul(a, b)
    d = Div(p, s)  e = Add(d, m)  f = Add(wb, e)  g = Softmax(f)  n = Neg(v)  y = MatMul(g, n) }
attention_with_filled_masks (float[2,9,8] q, float[2,8,11] k, float[2,11,5] v, bool[9,11] a, bool[2,9,1] b) => (y, u)
    <float z = {0}, float n = {-inf}> {
    p = MatMul(q, k)  e = Where(a, n, p)  f = Where(b, e, n)  g = Softmax(f)  i = IsNaN(g)  h = Where(i, z, g)  y = MatMul(h, v)
    c = Where(b, q, n)  d = Softmax(c)  j = IsNaN(d)  u = Where(j, z, d) }
attention_with_shared_heads (float[N,6,5,8] q, float[N,7,2,8] k, float[N,2,7,8] v) => (y, c)
    <int64[1] a = {2}, int64[3] r = {3,1,1}, int64[4] s = {-1,6,7,8}> {
    t = Transpose<perm = [0,2,1,3]>(k)  u = Unsqueeze(t, a)  e = Expand(u, r)  b = Reshape(e, s)  d = Transpose<perm = [0,1,3,2]>(b)
    f = Unsqueeze(v, a)  g = Expand(f, r)  c = Reshape(g, s)  p = MatMul(q, d)  m = Softmax(p)  y = MatMul(m, c) }
rankings (float[3,37,21] x, int64[2,40,21] i) => (a, b, v, p, u, q, g) <int64[1] k = {19}> {
    r = Round(x)  a = ArgMax<axis = 1>(r)  b = ArgMin<axis = 2, keepdims = 0>(r)
    v, p = TopK<axis = 1>(r, k)  u, q = TopK<largest = 0>(r, k)  g = GatherElements<axis = 1>(x, i) }
warps (float[2,19,5,6] x, float[2,9,8,2] g) => (y, z) {
    a = GridSample(x, g)  y = Relu(a)  z = GridSample<align_corners = 1, padding_mode = "border">(x, g) }
einsum_and_few_channels (float[2,3,9,40] x, float[2,3,7,40] k) => (y, m, a) {
    y = Einsum<equation = "bhid,bhjd->bhij">(x, k)  m = MaxPool<kernel_shape = [3,5], pads = [1,2,1,2]>(x)
    a = AveragePool<kernel_shape = [2,3], pads = [0,1,1,2]>(x) }
group_norms (float[2,3,21,30] x, float[20,3,1,1] w, float[20] ws, float[20] wb) => (y, z) {
    c = Conv(x, w, wb)  g = GroupNormalization<num_groups = 4>(c, ws, wb)  y = Relu(g)  z = InstanceNormalization(c, ws, wb) }
attention_whose_weights_are_read (float[2,9,8] q, float[2,8,11] k, float[11,5] v) => (y, g) {
    p = MatMul(q, k)  g = Softmax(p)  y = MatMul(g, v) }
attention_with_a_mask_for_each_query (float[3,8] q, float[8,35] k, float[35,5] v, float[3,1] m) => (y) {
    p = MatMul(q, k)  e = Add(p, m)  g = Softmax(e)  y = MatMul(g, v) }
attention_with_a_scaled_mask (float[9,8] q, float[8,11] k, float[11,5] v, float[9,11] m) => (y) <float s = {0.5}> {
    p = MatMul(q, k)  e = Add(p, m)  d = Mul(e, s)  g = Softmax(d)  y = MatMul(g, v) }
lstm (float[4,3,5] x, float[2,76,5] ww, float[2,76,19] wr, float[2,152] wb, float[2,3,19] h, float[2,3,19] c) => (y, a, b)
    <int32[3] n = {4,1,3}> { y, a, b = LSTM<hidden_size = 19, direction = "bidirectional">(x, ww, wr, wb, n, h, c) }
gru (float[4,2,5] x, float[1,18,5] ww, float[1,18,6] wr, float[1,36] wb) => (y, h, z) {
    y, h = GRU<hidden_size = 6, direction = "reverse">(x, ww, wr, wb)
    z = GRU<hidden_size = 6, linear_before_reset = 1>(x, ww, wr, wb) }
rnn (float[3,5,5] x, float[1,4,5] ww, float[1,4,4] wr) => (y) { y = RNN<hidden_size = 4>(x, ww, wr) }
"""

# Results far larger than any core's cache, so that the steps run depth-first.
CHAINS = """
inverted_residual (float[N,4,83,90] x, float[4,4,3,3] w0, float[96,4,1,1] w1, float[96,1,3,3] w2, float[4,96,1,1] w3) => (y) {
    a = Conv<pads = [1,1,1,1]>(x, w0)  b = Conv(a, w1)  c = Tanh(b)
    d = Conv<group = 96, pads = [2,1,2,1], dilations = [2,1]>(c, w2)  e = Conv(d, w3)  y = Add(e, a) }
strides_and_pools (float[2,2,121,100] x, float[64,2,1,1] w1, float[3,64,1,1] w2, float[1,64,1,1] g) => (y) {
    a = Conv(x, w1)  s = Softmax<axis = 1>(a)  m = Mul(s, g)
    p = AveragePool<kernel_shape = [3,3], strides = [2,1], pads = [1,1,1,1], ceil_mode = 1, count_include_pad = 1>(m)
    y = Conv<strides = [3,2]>(p, w2) }
gated_signal (float[1,2,9001] x, float[96,2,5] w1, float[2,48,3] w2) => (y) {
    a = Conv<pads = [4,0]>(x, w1)  l, r = Split<axis = 1, num_outputs = 2>(a)  t = Tanh(l)  s = Sigmoid(r)
    g = Mul(t, s)  y = Conv<pads = [8,0], dilations = [4]>(g, w2) }
perceptron (float[3,2001,8] x, float[8] ws, float[8,128] w1, float[128,8] w2) => (y) {
    n = LayerNormalization(x, ws)  a = MatMul(n, w1)  g = Gelu(a)  b = MatMul(g, w2)  y = Add(b, n) }
"""

STAGES = """
shape_from_data (float[6,4] x, float[4,4] w) => (y) <float z = {0}, int64[1] a = {1}> {
    m = MatMul(x, w)  s = ReduceSum<keepdims = 0>(m, a)  k = Greater(s, z)  c = Compress<axis = 0>(m, k)
    p = MatMul(c, w)  y = Concat<axis = 0>(p, m) }
loop (float[3,4] x, float[4,4] w) => (y, s) <int64 n = {3}, bool t = {1}> {
    e = Tanh(x)
    y, s = Loop(n, t, x) <body = step (int64 i, bool c, float[R,4] h) => (bool d, float[S,4] g, float[4] r) {
        d = Identity(c)  m = MatMul(h, w)  g = Concat<axis = 0>(m, e)  r = Gather(m, i) }> }
branch (float[N,4] x, bool c) => (y) {
    e = Exp(x)
    b = If(c) <then_branch = yes () => (float[N,4] t) { t = Softmax(e) },
               else_branch = no () => (float[N,4] f) { f = Identity(x) }>
    y = Add(b, e) }
"""

CASES = {
    text.split()[0]: text
    for text in re.split(r"\n+(?=\w)", (TAILS + VIEWS + KERNELS + CHAINS + STAGES).strip())
}


def load(name):
    header = CASES[name].split("=>")[0]
    return parse(CASES[name], weights=re.findall(r"\] (w\w*)", header))


def supported_isas():
    found = []
    with pytest.MonkeyPatch.context() as patch:
        for isa in ("portable", "neon", "avx2", "avx512"):
            patch.setenv("GIMBAL_ISA", isa)
            try:
                gimbal.Session(load("gemm"), threads=1)
                found.append(isa)
            except gimbal.Error:
                pass
    return found


ISAS = supported_isas()


@pytest.mark.parametrize("name", CASES)
def test_plan_agrees_with_onnxruntime(name, monkeypatch):
    model = load(name)
    reference = oracle(model)
    feeds = [draw_inputs(model, seed, N=batch) for seed, batch in enumerate((1, 3))]
    expected = [reference.run(None, feed) for feed in feeds]
    settings = [(isa, True, 1) for isa in ISAS] + [(ISAS[-1], False, 3)]
    for isa, no_optimize, threads in settings:
        monkeypatch.setenv("GIMBAL_ISA", isa)
        session = gimbal.Session(model, threads=threads, no_optimize=no_optimize)
        for feed, wanted in zip(feeds, expected, strict=True):
            assert_same(session.run(None, feed), wanted, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["residual", "truth_values", "softmaxes", "norms", "attention"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values_go_where_they_do_in_onnxruntime(name, special):
    model = load(name)
    feed = draw_inputs(model)
    next(iter(feed.values())).flat[7] = special
    outputs = gimbal.Session(model, threads=1).run(None, feed)
    for got, wanted in zip(outputs, oracle(model).run(None, feed), strict=True):
        np.testing.assert_array_equal(np.isfinite(got), np.isfinite(wanted))
        assert_same(got[np.isfinite(got)], wanted[np.isfinite(wanted)], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", ["bool", "uint8", "int8", "int32", "int64", "float16", "bfloat16"])
def test_conversions_agree_with_numpy(name, isa, monkeypatch):
    monkeypatch.setenv("GIMBAL_ISA", isa)
    number = getattr(onnx.TensorProto, name.upper())
    dtype = onnx.helper.tensor_dtype_to_np_dtype(number)
    text = f"g (float[N] x, {name}[M] v) => (a, b) {{ a = Cast<to = {number}>(x)  b = Cast<to = 1>(v) }}"
    if "float" in name:
        # Every number, and those on and beside each point at which rounding turns.
        v = np.arange(1 << 16, dtype=np.uint16).view(dtype)
        turns = np.arange(1 << 20, dtype=np.uint32) << 12
        x = np.concatenate([turns[::7], turns[::11] + 1, turns[::13] - 1]).view(np.float32)
    else:
        v = np.random.default_rng(0).integers(-(1 << 62), 1 << 62, 999).astype(dtype)
        x = np.arange(0 if name == "uint8" else -127, 127, 0.25, np.float32)
    outputs = gimbal.Session(parse(text), threads=2).run(None, {"x": x, "v": v})
    with np.errstate(all="ignore"):
        assert_same(outputs, [x.astype(dtype), v.astype(np.float32)], rtol=0, atol=0)


MASKINGS = {
    "added": "e = Add(p, m)",
    "added_twice": "d = Add(p, m)  e = Add(d, n)",
    "filled": "e = Where(a, h, p)",
    "filled_twice": "d = Where(a, h, p)  e = Where(b, h, d)",
    "added_and_filled": "d = Add(p, m)  e = Where(b, h, d)",
    "filled_over": "d = Where(a, h, p)  e = Where(b, mild, d)",
}


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo(np.float32).min, -1e30, -1e9, -1e4])
@pytest.mark.parametrize("masking", MASKINGS)
def test_keys_are_skipped_only_where_they_weigh_nothing(masking, hidden):
    model = parse(f"""g (float[5,80,8] q, float[5,8,80] k, float[5,80,8] v, float[5,80,80] m,
        float[5,1,80] n, bool[5,80,80] a, bool[5,1,80] b) => (y) <float h = {{{hidden!s}}}, float mild = {{-3}}> {{
        p = MatMul(q, k)  {MASKINGS[masking]}  g = Softmax(e)  y = MatMul(g, v) }}""")
    feed = draw_inputs(model)
    feed["a"] = np.triu(np.ones_like(feed["a"]), 1)
    feed["a"][1, :, :5] = True  # padding on the left leaves the first queries no key
    feed["b"][:] = np.arange(80) >= np.array([80, 40, 70, 70, 70]).reshape(5, 1, 1)
    feed["m"], feed["n"] = (np.where(feed[name], hidden, 0).astype(np.float32) for name in "ab")
    feed["k"][2, 0, -1] = 1e35  # a score that outweighs all but the strongest masks
    feed["k"][3, 0, -1] = feed["v"][4, -1, 0] = np.nan
    assert_runs_like_oracle(model, feed, rtol=1e-3, atol=3e-3)
