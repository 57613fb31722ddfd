"""Each kind of operator as compiled C, against onnxruntime. GIMBAL_SEEDS=0:5000 makes a soak."""

import os

import numpy as np
import onnx
import pytest

import gimbal
from support.exported import assert_exports
from support.models import draw_inputs, parse
from support.random_graphs import random_feeds, random_graph

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:16").split(":")))

CASES = {
    "windows": """g (float[2,6,7,5] x, float[10,3,3,2] w, float[10] b, float[6,2,3,3] t) => (a, c, d, e, f) {
        a = Conv <group=2, pads=[2,0,1,1], strides=[2,1], dilations=[1,2]> (x, w, b)
        c = ConvTranspose <strides=[2,3], pads=[1,0,0,1], output_padding=[1,0]> (x, t)
        d = AveragePool <kernel_shape=[3,2], pads=[1,1,1,0], strides=[2,2], ceil_mode=1> (x)
        e = AveragePool <kernel_shape=[2,2], pads=[1,1,0,0], count_include_pad=1> (x)
        f = MaxPool <kernel_shape=[3,3], pads=[1,1,1,1]> (x)
    }""",
    "tiles_that_do_not_divide": """g (float[7,9] x, float[9,37] w, float[7,37] z) => (y) {
        p = MatMul(x, w)
        y = Add(p, z)
    }""",
    "views": """g (float[3,4,5] x) => (a, b, c, d, x)
        <int64[6] p = {1,0,2,0,-1,1}, int64[3] i = {3,0,-2}, float v = {7}> {
        a = Pad(x, p, v)
        b = Pad <mode="reflect"> (x, p)
        c = Gather <axis=1> (x, i)
        r = Relu(x)
        s = Concat <axis=1> (r, c, x, r)
        d = Concat <axis=2> (s, s)
    }""",
    "indices_from_data": """g (float[4,5] x, int64[4,2] i) => (a, b, c, d) <int64 n = {3}, float[2] v = {2,5}> {
        j = Neg(i)
        a = Gather <axis=1> (x, j)
        b = GatherElements <axis=1> (x, i)
        c = GatherND(x, i)
        d = OneHot <axis=1> (j, n, v)
    }""",
    "assignment_to_a_slice": """g (float[3,4,2] x, float[2,2] u) => (y) <int64[2,2] i = {2,-1, 0,1}> {
        y = ScatterND(x, i, u)
    }""",
    "along_an_axis": """g (float[3,6,2] x) => (a, b, c, d, e, f, h) <int64 one = {1}, int64[1] k = {4}> {
        r = Round(x)
        a = ArgMax <axis=1> (r)
        b = ArgMin <axis=1, keepdims=0, select_last_index=1> (r)
        c = CumSum <exclusive=1, reverse=1> (x, one)
        d, e = TopK <axis=1> (r, k)
        f = Trilu <upper=0> (x, one)
        h = LogSoftmax <axis=1> (x)
    }""",
    "resize": """g (float[1,2,4,5] x) => (a, b) <float[4] s = {1,1,1.6,0.7}> {
        a = Resize <mode="cubic"> (x, "", s)
        b = Resize <mode="nearest"> (x, "", s)
    }""",
    "grid": """g (float[1,2,4,5] x, float[1,3,2,2] grid) => (y) {
        y = GridSample(x, grid)
    }""",
    "scan": """g (float[2] h, float[2,3] x) => (last, all) {
        last, all = Scan <num_scan_inputs=1, scan_input_axes=[-1], scan_output_directions=[1],
                          body = step (float[2] a, float[2] b) => (float[2] c, float[2] d) {
            c = Sub(b, a)
            d = Mul(c, b)
        }> (h, x)
    }""",
    "integers_and_truths": """g (float[9] x, float[9] z) => (a, b, c, d, e, f) <float ten = {10}, int32 m = {-3}> {
        wide = Mul(x, ten)
        i = Cast <to=6> (wide)
        a = Mod(i, m)
        b = Div(i, m)
        less = Less(x, z)
        c = Not(less)
        d = Where(less, a, i)
        e = Cast <to=11> (less)
        narrow = Cast <to=3> (i)
        f = BitwiseXor(narrow, narrow)
    }""",
    "empty": """g (float[0,3] x, float[2,0] a, float[2,3] z) => (y, s, p) {
        y = Relu(x)
        s = Concat <axis=0> (x, z)
        p = MatMul(a, x)
    }""",
}
WEIGHTS = {"windows": ["w", "b", "t"], "tiles_that_do_not_divide": ["w"]}


def model_of(text, weights=()):
    """Outputs are listed by name alone."""
    head, rest = text.split("=> (", 1)
    names, body = rest.split(")", 1)
    model = parse(
        f"{head}=> ({', '.join(f'float[] {name}' for name in names.split(','))}){body}",
        weights=weights,
    )
    for output in model.graph.output:
        output.ClearField("type")
    return model


@pytest.mark.parametrize("name", CASES)
def test_operators(name, tmp_path):
    assert_exports(model_of(CASES[name], WEIGHTS.get(name, ())), tmp_path)


@pytest.mark.parametrize(
    ("cell", "gates", "attributes"),
    [
        ("RNN", 1, ', activations=["Relu","Softsign"]'),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset=1"),
        ("LSTM", 4, ", clip=0.8"),
    ],
)
def test_recurrent_cells_are_loops(cell, gates, attributes, tmp_path):
    rows, is_lstm = 3 * gates, cell == "LSTM"
    model = model_of(
        f"""g (float[50,2,4] x, float[2,{rows},4] w, float[2,{rows},3] r, float[2,{2 * rows}] b, int32[2] n,
               float[2,2,3] h{", float[2,9] p" * is_lstm}) => (y, last{", cell" * is_lstm}) {{
            y, last{", cell" * is_lstm} = {cell} <hidden_size=3, direction="bidirectional"{attributes}>
                (x, w, r, b, n, h{", h, p" * is_lstm})
        }}""",
        ["w", "r", "b"],
    )
    report = assert_exports(model, tmp_path, draw_inputs(model) | {"n": np.int32([3, 7])})
    assert len(report["stages"]) <= 10


def test_weights_of_four_bits_too_large_to_fold(tmp_path):
    model = parse(
        """g (float[1,512] x, float[16384] s) => (y) {
            y = com.microsoft.MatMulNBits <K=512, N=1024, bits=4, block_size=32> (x, codes, s)
        }""",
        weights=["s"],
    )
    codes = np.random.default_rng(0).integers(0, 256, (1024, 16, 16), np.uint8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(codes, "codes"))
    assert_exports(model, tmp_path, draw_inputs(model))


def least_ram(model, folder, options):
    try:
        gimbal.export(model, folder, max_ram=1, **options)
    except gimbal.Error as refusal:
        return str(refusal).split("found is ")[1].split()[0]
    return 1


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graphs(seed, tmp_path):
    model = random_graph(seed)
    feed = random_feeds(model)[0]
    options = {
        "shape": {name: x.shape for name, x in feed.items() if x.ndim},
        "no_optimize": seed % 2 == 1,
        "external_io": seed % 3 == 1,
        "scalar": seed % 5 == 1,
    }
    if seed % 4 < 2:
        options["max_ram"] = least_ram(model, tmp_path, options)
    assert_exports(model, tmp_path, feed, flags=["-O2" if seed % 8 == 0 else "-O0"], **options)
