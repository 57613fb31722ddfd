"""ONNX to TFLite: LiteRT, with and without XNNPACK, against onnxruntime."""

import re

import numpy as np
import onnx
import pytest

import gimbal
from support import litert
from support.litert import assert_converts, count_builtins
from support.models import assert_same, cli, draw_inputs, oracle, parse, save
from support.node_cases import node_cases


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def model_of(inputs, body, outputs="float[] y", **constants):
    """Inputs whose names start with w become weights, and `constants` initializers."""
    text = f"g ({inputs}) => ({outputs}) {{\n{body}\n}}"
    names = [value.name for value in parse(text).graph.input]
    model = parse(text, weights=[name for name in names if name.startswith("w")])
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def feeds_of(model):
    return [draw_inputs(model, N=1, H=9, W=8, T=3), draw_inputs(model, N=2, H=12, W=11, T=7)]


def test_matmul_between_convolutions_contracts_time_when_all_sizes_are_equal(path):
    body = """a = Conv <pads = [1, 1]> (x, w1)
              b = MatMul(a, w2)
              y = Conv(b, w3)"""
    inputs = "float[1,6,6] x, float[6,6,3] w1, float[6,6] w2, float[6,6,1] w3"
    assert_converts(model_of(inputs, body), path)


def test_chain_of_convolutions_is_transposed_only_at_its_ends(path):
    body = """a = Conv <pads = [1, 1, 1, 1]> (x, w1)
              b = Relu(a)
              c = Conv <group = 4, strides = [2, 2], pads = [1, 1, 1, 1]> (b, w2)
              d = Clip(c, low, high)
              y = Conv(d, w3)"""
    inputs = "float[N,3,8,8] x, float[4,3,3,3] w1, float[4,1,3,3] w2, float[5,4,1,1] w3"
    model = model_of(inputs, body, low=0.0, high=6.0)
    counts = assert_converts(model, path, feeds_of(model))
    assert counts == {"TRANSPOSE": 2, "CONV_2D": 2, "PAD": 1, "DEPTHWISE_CONV_2D": 1}
    gimbal.convert(model, path, channels_last=True)
    assert not count_builtins(path)["TRANSPOSE"]


def test_convolution_over_one_position_keeps_its_axes_and_odd_names(path):
    model = model_of('float[1,4,1] "a;b/c", float[3,4,1] w', 'y = Conv("a;b/c", w)')
    assert not assert_converts(model, path)["TRANSPOSE"]


def test_linear_layer_with_symbolic_sizes_is_one_operator(path):
    body = "p = MatMul(x, w)\nq = Add(p, wb)\ny = Relu(q)"
    model = model_of("float[N,T,4] x, float[4,5] w, float[5] wb", body)
    assert assert_converts(model, path, feeds_of(model)) == {"FULLY_CONNECTED": 1}


def test_tensor_is_not_overwritten_through_a_reshape_before_its_last_reader(path):
    body = """a = Mul(x, x)
              b = Add(a, x)
              r = Reshape(b, rows)
              y = Sub(r, other)
              z = Div(x, b)"""
    model = model_of("float[4] x, float[2,2] other", body, "float[] y, float[] z", rows=[2, 2])
    assert assert_converts(model, path)["SLICE"] == 1


@pytest.mark.parametrize(
    "body",
    ["t = Transpose <perm = [2, 0, 1]> (x)\ny = MatMul(t, t)", "z = Mul(x, zero)\ny = Max(k, z)"],
)
def test_forms_that_xnnpack_rewrites_wrongly(path, body):
    model = model_of("float[2,2,T] x", body, zero=0.0, k=[[[-1.0]]])
    assert_converts(model, path, feeds_of(model))


def test_stated_shapes_fit_the_windows_before_any_resize(path):
    gimbal.convert(model_of("float[1,2,T] x, float[2,2,5] w", "y = Conv(x, w)"), path)
    engine = litert.load(path)
    engine.allocate_tensors()
    assert engine.get_input_details()[0]["shape"].tolist() == [1, 2, 8]


WINDOWS = [
    "Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)",
    'Conv <strides = [2, 3], auto_pad = "SAME_LOWER"> (x, w)',
    'Conv <strides = [2, 2], auto_pad = "SAME_UPPER"> (x, w)',
    "Conv <dilations = [2, 1], pads = [2, 0, 1, 3]> (x, w)",
    "ConvTranspose <strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]> (x, w)",
    "ConvTranspose <strides = [2, 3], output_padding = [1, 2]> (x, w)",
    "ConvTranspose <strides = [2, 1], dilations = [2, 2], group = 2> (x, w)",
    "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
    "MaxPool <kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1> (x)",
    "MaxPool <kernel_shape = [2, 2], dilations = [2, 3]> (x)",
    "AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (x)",
    "AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1> (x)",
    "AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)",
    "LpPool <kernel_shape = [2, 3], p = 3> (x)",
    'Resize <mode = "nearest"> (x, "", twice)',
    'Resize <mode = "nearest"> (x, "", uneven)',
    'Resize <mode = "linear"> (x, "", twice)',
    'Resize <mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"> (x, "", uneven)',
    'Resize <mode = "linear", coordinate_transformation_mode = "align_corners"> (x, "", "", sizes)',
    'Resize <mode = "cubic"> (x, "", twice)',
    'Pad <mode = "edge"> (x, amounts)',
    'Pad <mode = "reflect"> (x, amounts)',
    'GridSample <padding_mode = "reflection"> (x, grid)',
    'GridSample <mode = "cubic", align_corners = 1> (x, grid)',
]


@pytest.mark.parametrize("sizes", ["8,8", "H,W"])
@pytest.mark.parametrize("node", WINDOWS)
def test_windows(path, node, sizes):
    model = model_of(
        f"float[1,2,{sizes}] x, float[2,2,3,3] w, float[1,3,4,2] grid",
        f"y = {node}",
        twice=[1.0, 1, 2, 2],
        uneven=[1.0, 1, 0.7, 1.6],
        sizes=[1, 2, 5, 13],
        amounts=[0, 0, 1, 2, 0, 0, 3, 0],
    )
    assert_converts(model, path, feeds_of(model))


@pytest.mark.parametrize("steps", ["4", "T"])
@pytest.mark.parametrize(("cell", "rows"), [("RNN", 3), ("GRU", 9), ("LSTM", 12)])
def test_recurrent_layers(path, cell, rows, steps):
    inputs = f"float[{steps},N,2] x, float[2,{rows},2] w, float[2,{rows},3] wr"
    body = f'y, h = {cell} <hidden_size = 3, direction = "bidirectional"> (x, w, wr)'
    model = model_of(inputs, body, "float[] y, float[] h")
    assert bool(assert_converts(model, path, feeds_of(model))["WHILE"]) == (steps == "T")


def test_backward_slice_that_starts_before_the_axis(path):
    model = model_of("float[T] x", "y = Slice(x, a, b, c, d)", a=[-5], b=[-99], c=[0], d=[-1])
    assert_converts(model, path, feeds_of(model))


def test_branch_on_an_empty_cache(path):
    body = """n = Size(cache)
              empty = Equal(n, zero)
              y = If(empty) <
                  then_branch = a () => (float[] p) { p = Neg(x) },
                  else_branch = b () => (float[] q) { q = Concat <axis = 0> (cache, x) }>"""
    model = model_of("float[T,3] cache, float[1,3] x", body, zero=0)
    assert_converts(model, path, [draw_inputs(model, T=size) for size in (0, 2)])


def test_loop_captures_carries_and_stacks(path):
    body = """y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[N] a)
                  => (bool again, float[N] next, float[N] seen) {
                  next = Add(a, x)
                  seen = Mul(a, next)
                  again = Less(i, three)
              }>"""
    model = model_of("float[N] x, int64 n", body, "float[] y, float[] all", three=3)
    feeds = [{**draw_inputs(model, N=2), "n": np.array(trips)} for trips in (1, 9)]
    assert_converts(model, path, feeds)


@pytest.mark.parametrize("overlap", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("classes", ["1,1", "N,3"])
def test_suppression_takes_a_box_without_area_once(path, classes, overlap):
    model = model_of(
        f"float[{classes[0]},40,4] boxes, float[{classes},40] scores",
        "clipped = Relu(boxes)\ny = NonMaxSuppression(clipped, scores, most, overlap)",
        "int64[] y",
        most=[100],
        overlap=[overlap],
    )
    assert_converts(model, path, feeds_of(model))


@pytest.mark.parametrize("channels", [2, 8])
def test_a_reshape_follows_a_flip_of_two_dynamic_axes(path, channels):
    model = model_of(
        f"float[{channels},H,W] x",
        "flipped = Slice(x, back, front, axes, back)\ny = Unsqueeze(flipped, first)",
        "float[] y",
        back=[-1, -1],
        front=[-(2**63) + 1] * 2,
        axes=[1, 2],
        first=[0],
    )
    assert_converts(model, path, feeds_of(model))


@pytest.mark.parametrize("is_centred", [0, 1])
@pytest.mark.parametrize("classes", ["1,1", "N,3"])
def test_suppression_orders_equal_scores_as_onnx_does(path, classes, is_centred):
    model = model_of(
        f"float[{classes[0]},40,4] boxes, float[{classes},40] scores",
        f"rounded = Round(scores)\ny = NonMaxSuppression <center_point_box = {is_centred}>"
        "(boxes, rounded, most, overlap, least)",
        "int64[] y",
        most=[2**63 - 1],
        overlap=[0.2],
        least=[0.0],
    )
    assert_converts(model, path, feeds_of(model))


@pytest.mark.parametrize("node", ["Div", "Mod <fmod = 0>", "BitwiseAnd", "BitwiseXor"])
def test_int64_arithmetic_is_exact_over_its_range(path, node):
    model = model_of("int64[64] a, int64[64] b", f"y = {node} (a, b)", "int64[] y")
    a, b = np.random.default_rng(0).integers(-(2**63), 2**63, (2, 64))
    assert_converts(model, path, [{"a": a, "b": b >> np.arange(64) | 1}])


@pytest.mark.parametrize(
    "name", ["Erf", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh", "Softplus"]
)
def test_functions_that_tflite_lacks(path, name):
    x = np.float32([-0.99, -0.3, -1e-3, 0, 1e-6, 0.124, 0.126, 0.9])
    assert_converts(model_of("float[8] x", f"y = {name}(x)"), path, [{"x": x}], atol=1e-7)


INDEXING = [
    "y = Gather <axis = 1> (x, i)",
    "y = GatherElements <axis = 1> (x, i)",
    "y = GatherND <batch_dims = 1> (x, column)",
    'u = Neg(x)\ny = ScatterElements <axis = 1, reduction = "add"> (x, i, u)',
    "u = Neg(x)\ny = ScatterND(x, column, u)",
    "y, p = TopK <axis = 0, largest = 0> (x, two)",
    "y = Trilu(x)",
    "y = Det(x)",
    "y = com.microsoft.Inverse(x)",
    "u = Round(x)\ny = Unique <sorted = 0> (u)",
]


@pytest.mark.parametrize("body", INDEXING)
def test_indexing_with_negative_indices(path, body):
    model = model_of("float[3,3] x, int64[3,3] i, int64[3,1] column", body, two=[2])
    indices = np.array([[0, -1, -1], [2, 1, -3], [-2, 0, 1]])
    feed = {**draw_inputs(model), "i": indices, "column": np.array([[-1], [0], [1]])}
    assert_converts(model, path, [feed])


def quantized_model(activations, zero):
    """Conv with a scale for each channel, Relu, MaxPool, a residual Add and Gemm."""
    random = np.random.default_rng(0)
    scale = 0.05 if activations != np.int16 else 0.05 / 256

    def through(name):
        return f"{name}q = QuantizeLinear({name}, s, z)\n{name}d = DequantizeLinear({name}q, s, z)"

    body = f"""{through("x")}
        k = DequantizeLinear <axis = 0> (kq, ks)
        b = DequantizeLinear <axis = 0> (bq, bs)
        c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (xd, k, b)
        r = Relu(c)
        {through("r")}
        p = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (rd)
        {through("p")}
        a = Add(pd, pd)
        {through("a")}
        f = Flatten(ad)
        m = DequantizeLinear <axis = 1> (mq, ks)
        g = Gemm(f, m)
        {through("g")}
        y = Identity(gd)"""
    scales = np.float32([1, 2, 3, 4]) / 2000
    return model_of(
        "float[1,3,8,8] x",
        body,
        s=scale,
        z=activations(zero),
        kq=random.integers(-127, 128, (4, 3, 3, 3), np.int8),
        mq=random.integers(-127, 128, (16, 4), np.int8),
        ks=scales,
        bq=random.integers(-999, 999, 4, np.int32),
        bs=scales * np.float32(scale),
    )


@pytest.mark.parametrize(("activations", "zero"), [(np.int8, -3), (np.uint8, 120), (np.int16, 0)])
def test_quantized_model_computes_in_integers(path, activations, zero):
    counts = assert_converts(quantized_model(activations, zero), path, atol=0.06)
    assert (counts["QUANTIZE"], counts["DEQUANTIZE"]) == (1, 1)
    kinds = litert.schema.TensorType
    wanted = (kinds.INT16, kinds.INT64) if activations == np.int16 else (kinds.INT8, kinds.INT32)
    x, weights, bias = dict(litert.operators(path))["CONV_2D"]
    assert (x.type, bias.type, weights.type) == (*wanted, kinds.INT8)
    np.testing.assert_array_equal(
        bias.quantization.scale, x.quantization.scale * weights.quantization.scale
    )


def test_quantized_convolution_over_one_axis_computes_in_integers(path):
    body = """q = QuantizeLinear(x, s, z)
              d = DequantizeLinear(q, s, z)
              k = DequantizeLinear <axis = 0> (codes, scales)
              c = Conv <pads = [2, 0]> (d, k)
              y = QuantizeLinear(c, s, z)"""
    codes = np.random.default_rng(0).integers(-127, 128, (2, 3, 3), np.int8)
    constants = {"s": 0.05, "z": np.int8(1), "codes": codes, "scales": [0.001, 0.002]}
    counts = assert_converts(model_of("float[1,3,5] x", body, "int8[] y", **constants), path)
    assert not counts["DEQUANTIZE"]


def test_quantized_weights_alone_stay_bytes(path):
    codes = np.random.default_rng(0).integers(-127, 128, (64, 96), np.int8)
    body = "m = DequantizeLinear <axis = 1> (codes, scales)\ny = MatMul(x, m)"
    model = model_of("float[2,64] x", body, codes=codes, scales=np.linspace(0.01, 0.02, 96))
    assert_converts(model, path)
    assert path.stat().st_size < 2 * codes.size


def test_half_weights(path):
    model = model_of("float[2,64] x, float[64,96] w", "y = MatMul(x, w)")
    assert assert_converts(model, path, atol=2e-3, fp16=True)["DEQUANTIZE"] == 1
    assert path.stat().st_size < 2.5 * 64 * 96


def test_weights_after_the_flatbuffer(path):
    model = model_of("float[2,8] x, float[8,4] w", "y = MatMul(x, w)")
    assert_converts(model, path, external_data=True)
    assert litert.unpack(path).buffers[1].offset > 1


def test_gpu_backend_keeps_to_four_axes_and_equal_ranks(path):
    body = "a = Reshape(x, five)\nb = Transpose <perm = [0, 2, 1, 3, 4]> (a)\n"
    body += "c = Reshape(b, four)\ny = Mul(c, gate)"
    model = model_of(
        "float[1,6,4,4] x, float[4] gate", body, five=[1, 2, 3, 4, 4], four=[1, 6, 4, 4]
    )
    assert_converts(model, path, backend="tflite-gpu")
    assert max(len(tensor.shape) for tensor in litert.unpack(path).subgraphs[0].tensors) <= 4
    assert [len(x.shape) for x in dict(litert.operators(path))["MUL"]] == [4, 4]


def test_outputs_that_are_inputs_constants_or_each_other(path):
    body = "a = Identity(x)\nb = Neg(x)\nc = Identity(b)\nd = Identity(k)"
    model = model_of("float[2] x", body, "float[] a, float[] b, float[] c, float[] d", k=[1.0])
    assert_converts(model, path)
    feed = draw_inputs(model)
    assert_same(oracle(gimbal.convert(path)).run(None, feed), oracle(model).run(None, feed))


def test_input_that_loses_its_initializer_gets_a_warning(tmp_path, path):
    source = save(model_of("float[1] x, float[1] k", "y = Add(x, k)", k=[1.0]), tmp_path / "m.onnx")
    assert "--freeze-inputs" in cli("convert", source, "-o", path).stderr
    assert not cli("convert", source, "--freeze-inputs", "-o", path).stderr


def test_every_node_that_cannot_be_expressed_is_listed(tmp_path, path):
    body = "[first] y = Cos(x)\n[second] z = my.Own(x)"
    source = save(model_of("double[2] x", body, "double[2] y, double[2] z"), tmp_path / "m.onnx")
    message = cli("convert", source, "-o", path, status=1).stderr
    assert 'node "first"' in message
    assert 'node "second"' in message
    assert not path.exists()


def test_large_dense_weights_are_turned_band_by_band(path):
    model = model_of("float[2,1100] x, float[1100,301] w", "y = MatMul(x, w)")
    assert_converts(model, path)
    assert_converts(model, path, atol=2e-3, fp16=True)


def test_half_weights_that_move_the_outputs_are_written_with_a_warning(path):
    """The two columns round to the same float16 numbers, so their difference is lost."""
    columns = np.repeat([[1.0, 1.0002]], 16, axis=0)
    body = "p = MatMul(x, columns)\na, b = Split <axis = 1, num_outputs = 2> (p)\nd = Sub(b, a)\n"
    model = model_of("float[2,16] x", body + "y = Mul(d, d)", columns=columns)
    source = save(model, path.with_suffix(".onnx"))
    assert "float16 weights move output" in cli("convert", source, "--fp16", "-o", path).stderr
    assert not litert.run(path, model, draw_inputs(model), "builtin")[0].any()
    with pytest.raises(gimbal.Error, match="differs from the original"):
        gimbal.convert(model, path, fp16=True, atol=1e-12, rtol=1e-3)


@pytest.mark.parametrize("batch", ["1", "N"])
def test_channel_shuffles_go_into_the_weights(path, batch):
    def shuffle(source, result):
        return f"""{result}1 = Reshape({source}, parts)
                   {result}2 = Transpose <perm = [0, 2, 1, 3, 4]> ({result}1)
                   {result} = Reshape({result}2, whole)
                """

    body = "a = Conv(x, w1)\n" + shuffle("a", "b")
    body += "kept, used = Split <axis = 1, num_outputs = 2> (b)\nc = Conv(used, w2)\n"
    body += "d = Concat <axis = 1> (kept, c)\n" + shuffle("d", "e")
    body += "f = Conv <group = 12> (e, w3, w4)\ny = Conv(f, w5)"
    weights = "float[12,3,1,1] w1, float[6,6,1,1] w2, float[12,1,3,3] w3, float[12] w4"
    inputs = f"float[{batch},3,4,5] x, {weights}, float[2,12,1,1] w5"
    model = model_of(inputs, body, parts=[-1, 2, 6, 4, 5], whole=[-1, 12, 4, 5])
    assert assert_converts(model, path, feeds_of(model))["TRANSPOSE"] == 2


def test_recurrent_layer_keeps_its_batch_over_no_steps(path):
    body = 'y = LSTM <hidden_size = 2, direction = "bidirectional"> (x, w1, w2, "", "", h, h)'
    model = model_of("float[T,N,3] x, float[2,N,2] h, float[2,8,3] w1, float[2,8,2] w2", body)
    assert_converts(model, path, feeds_of(model))
    assert gimbal.Session(path).run(None, draw_inputs(model, T=0, N=2))[0].shape == (0, 2, 2, 2)


GROUP_NORMS = {
    "operator": "b = GroupNormalization <num_groups = 2> (a, w3, w4)",
    "exported": "r = Reshape(a, groups)\nn = InstanceNormalization(r, w5, w6)\n"
    "s = Shape(a)\nb = Reshape(n, s)",
}


@pytest.mark.parametrize("norm", GROUP_NORMS)
def test_group_norm_stays_channels_last(path, norm):
    weights = "float[6,3,1,1] w1, float[3,6,1,1] w2, float[6] w3, float[6] w4"
    inputs = f"float[N,3,H,W] x, {weights}, float[2] w5, float[2] w6"
    body = f"a = Conv(x, w1)\n{GROUP_NORMS[norm]}\ny = Conv(b, w2)"
    model = model_of(inputs, body, groups=[0, 2, -1])
    assert assert_converts(model, path, feeds_of(model))["TRANSPOSE"] == 2


def test_onnxruntime_group_norm(path):
    body = "y = com.microsoft.GroupNorm <activation = 1, groups = 2> (x, scale, bias)"
    scale, bias = np.float32([1, 2, 3, 4]), np.float32([0, 1, 0, -1])
    model = model_of("float[2,3,5,4] x", body, scale=scale, bias=bias)
    gimbal.convert(model, path)
    feed = draw_inputs(model)
    groups = feed["x"].reshape(2, 15, 2, 2)
    centred = groups - groups.mean((1, 3), keepdims=True)
    y = (centred / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)).reshape(2, 3, 5, 4)
    y = y * scale + bias
    assert_same(litert.run(path, model, feed, "xnnpack"), [y / (1 + np.exp(-y))])


def test_multinomial_draws_each_class_by_its_chance(path):
    model = model_of("float[1,3] x", "y = Multinomial <sample_size = 4000> (x)", "int32[] y")
    gimbal.convert(model, path)
    (y,) = litert.run(path, model, {"x": np.log(np.float32([[1, 3, 6]]))}, "builtin")
    assert np.bincount(y[0]) / 4000 == pytest.approx([0.1, 0.3, 0.6], abs=0.04)


@pytest.mark.parametrize("node", ["Bernoulli(x)", "RandomNormal <shape = [30]> ()"])
def test_draws_are_verified_though_their_operator_changes(path, node):
    report = gimbal.convert(model_of("float[30] x", f"y = {node}"), path)
    assert report["verification"]["verdict"] == "same"


def test_optional_that_is_only_opened(path):
    model = model_of("float[3] x", "o = Optional(x)\na = OptionalGetElement(o)\ny = Neg(a)")
    assert_converts(model, path)


@pytest.mark.parametrize(
    "names",
    [
        "bitcast_(float32|int32|int8)_to_[a-z0-9]+",
        "(de)?quantizelinear_blocked(_asymmetric)?",
        "linear_attention_(gated_delta_gqa|prefill_with_past|compact_value_heads_factor_2)",
        "logcumsumexp_dynamic_range",
        "reshape_zero(_and_negative)?_dim",
        "scatter(nd|_elements)_mean",
        "unique_.*sorted_with_axis(_3d)?",
    ],
)
def test_onnx_node_cases(path, names):
    cases = [case for case in node_cases() if re.fullmatch(f"test_{names}", case.name)]
    assert cases
    for case in cases:
        inputs, outputs = case.data_sets[0]
        feed = {value.name: x for value, x in zip(case.model.graph.input, inputs, strict=True)}
        gimbal.convert(case.model, path, no_verify=True)
        for kernels in litert.RESOLVERS:
            assert_same(litert.run(path, case.model, feed, kernels), outputs, rtol=1e-3)


@pytest.mark.parametrize("join", ["axis = 1, new_axis = 1", "axis = -1", "axis = 0"])
def test_scripted_loop_over_a_tensor_that_appends_to_a_list(path, join):
    body = f"""rows = SplitToSequence <keepdims = 0> (x)
        n = SequenceLength(rows)
        empty = SequenceEmpty()
        list = Loop(n, yes, empty) <body = step (int64 i, bool go, seq(float[]) before)
                                             => (bool again, seq(float[]) after) {{
            again = Identity(go)
            row = SequenceAt(rows, i)
            item = Tanh(row)
            after = SequenceInsert(before, item)
        }}>
        y = ConcatFromSequence <{join}> (list)"""
    model = model_of("float[T,N,3] x", body, yes=True)
    assert_converts(model, path, feeds_of(model))


def test_packed_weights_become_a_dense_layer(path):
    random = np.random.default_rng(0)
    body = "y = com.microsoft.MatMulNBits <K = 512, N = 1024, bits = 4, block_size = 32> (x, b, s)"
    codes = random.integers(0, 256, (1024, 16, 16), np.uint8)
    model = model_of("float[2,512] x", body, b=codes, s=random.random(1024 * 16))
    assert assert_converts(model, path) == {"FULLY_CONNECTED": 1}


def test_nodes_are_compared_through_new_ranks_and_layouts(path):
    body = "a = Conv(x, w1)\nb = Tanh(a)\nc = MatMul(b, w2)\nd = Sin(c)\ny = Conv(d, w1)"
    model = model_of("float[1,6,6] x, float[6,6,1] w1, float[6,6] w2", body)
    gimbal.convert(model, path)
    rows = gimbal.verify(model, path, per_node=True)["verification"]["nodes"]
    assert [(row["name"], row["agrees"]) for row in rows] == [(name, True) for name in "abcdy"]


def test_padded_pool_is_not_judged_on_an_empty_image(path):
    pool = "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)"
    model = model_of("float[N,2,H,W] x", pool)
    assert_converts(model, path, feeds_of(model))


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners", "asymmetric"])
def test_scores_are_transposed_before_their_height_is_enlarged(path, mode):
    body = f'y = Resize <mode = "linear", coordinate_transformation_mode = "{mode}"> (x, "", s)'
    model = model_of("float[N,3,4,5] x", body, s=[1.0, 1, 4, 3])
    assert_converts(model, path, feeds_of(model))
    moved = [
        list(inputs[0].shape) for name, inputs in litert.operators(path) if name == "TRANSPOSE"
    ]
    assert moved == [[1, 3, 4, 5], [1, 4, 15, 3]]
