"""Moving a model to another opset, and to float16."""

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_same, draw_inputs, oracle
from support.rewrites import assert_rewrites, with_weights

CONSTANTS = """<int64[1] middle = {1}, int64[2] pads = {1,2}, int64[2] flat = {-1,20},
    float low = {-0.5}, float[3] scales = {1,1,2}>"""


@pytest.mark.parametrize("target", [11, 13, 18, 23])
@pytest.mark.parametrize(
    ("source", "body"),
    [
        (9, "t = Slice<starts=[1], ends=[3], axes=[1]>(x)  y = Clip<min=0.0>(t)"),
        (9, 'y = Upsample<mode="nearest">(x, scales)'),
        (11, "t = Softmax<axis=1>(x)  y = ReduceSum<axes=[1]>(t)"),
        (13, "t = LogSoftmax<axis=1>(x)  u, y = Split<axis=1>(t)"),
        (18, "t = Pad(x, pads, low, middle)  u, y = Split<axis=2, num_outputs=2>(t)"),
        (20, "t = Gelu(x)  u = HardSwish(t)  y = LayerNormalization(u, w, w)"),
        (21, "s = Shape<end=1>(x)  t = Reshape<allowzero=1>(x, flat)  y = Expand(t, middle)"),
        (21, "s = Shape<end=1>(x)  f = CastLike(s, x)  y = Mul(x, f)"),
    ],
)
def test_another_opset_computes_the_same(source, body, target):
    rank = "?,?" if "flat" in body else "?,?,?"
    model = with_weights(
        f"g (float[N,4,5] x, float[5] w) => (float[{rank}] y) {CONSTANTS} {{ {body} }}", source
    )
    result = gimbal.optimize(model, opset=target, no_verify=True)
    onnx.checker.check_model(result, full_check=True)
    assert [opset.version for opset in result.opset_import] == [target]
    feed = draw_inputs(model)
    assert_same(oracle(result).run(None, feed), oracle(model).run(None, feed))


def test_what_an_opset_lacks_is_listed():
    model = with_weights(
        "g (float[2,2] x) => (float[2,2] y) { [a] t = Trilu(x)  [b] y = Trilu<upper=0>(t) }"
    )
    with pytest.raises(gimbal.Error, match=r'(?s)opset 9 cannot express 2 nodes.*"a".*"b"'):
        gimbal.optimize(model, opset=9)


def test_float16_halves_the_weights_and_keeps_the_interface():
    model = with_weights(
        """g (float[N,40,6] x, float[40,40,3] w, float[40] wb) => (float[N,40,12] y)
        <float[3] scales = {1,1,2}, float huge = {-1e30}>
        { c = Conv<pads=[1,1]>(x, w, wb)  r = Resize(c, , scales)  m = Max(r, huge)  y = Tanh(m) }"""
    )
    result = gimbal.optimize(model, fp16=True)
    onnx.checker.check_model(result, full_check=True)
    assert result.ByteSize() < 0.55 * model.ByteSize()
    assert [node.op_type for node in result.graph.node].count("Cast") == 2
    feed = draw_inputs(model)
    assert_same(oracle(result).run(None, feed), oracle(model).run(None, feed), 2e-2, 2e-2)


def test_float16_leaves_arithmetic_on_sizes_exact():
    model = with_weights(
        """g (float[N] x) => (int64[1] y) <float one = {1}>
        { n = Shape(x)  f = Cast<to=1>(n)  g = Add(f, one)  y = Cast<to=7>(g) }"""
    )
    result = gimbal.optimize(model, fp16=True)
    assert oracle(result).run(None, {"x": np.zeros(4100, np.float32)})[0].tolist() == [4101]


@pytest.mark.parametrize(
    "body",
    [
        "s = Pow(p, two)  m = ReduceMean(s, last)  r = Sqrt(m)  y = Div(p, r)",
        "s = Mul(p, p)  m = ReduceSum(s, last)  r = Sqrt(m)  y = Div(p, r)",
        "m = Mul(hidden, lowest)  s = Add(p, m)  y = Softmax(s)",
        """n = Shape(p)  c = ConstantOfShape<value=float[1] {-3e38}>(n)  m = Trilu(c)
        s = Add(p, m)  y = Softmax(s)""",
    ],
)
def test_float16_leaves_squares_and_masks_in_float(body):
    model = with_weights(
        f"""g (float[1,2,40] x, float[2,1] hidden, float[40,40] w) => (float[1,2,40] y)
        <float two = {{2}}, float lowest = {{-3e38}}, int64[1] last = {{-1}}>
        {{ p = MatMul(x, w)  {body} }}""",
        18,
    )
    feed = {"x": draw_inputs(model)["x"] * 1000, "hidden": np.float32([[1], [0]])}
    result = gimbal.optimize(model, fp16=True, input=feed, atol=2e-2)
    assert result.ByteSize() < 0.6 * model.ByteSize()
    assert_same(oracle(result).run(None, feed), oracle(model).run(None, feed), 2e-2, 2e-2)


@pytest.mark.parametrize("opset", [16, 20])
def test_coordinates_stay_floats_in_every_opset(opset):
    text = "g (float[1,2,9,9] x, float[1,4,4,2] grid) => (float[1,2,4,4] y) { y = GridSample(x, grid) }"
    assert_rewrites(text, "GridSample", opset, fp16=True)
