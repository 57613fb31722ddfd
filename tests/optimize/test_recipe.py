"""Large weights, which are folded slab by slab while the file is written."""

import numpy as np
import onnx
import pytest

import gimbal
from support.models import cli, save
from support.rewrites import assert_rewrites, with_weights

SCALED = """g (float[2,700] x, float[300,700] w, float[300] ws) => (float[2,300] y)
{ t = Transpose(w)  p = MatMul(x, t)  y = Mul(p, ws) }"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(SCALED, "MatMul", id="transposed and scaled"),
        pytest.param(
            """g (float[2,450] x, float[1,330,450] w, float[1,330,1] ws) => (float[1,2,330] y)
            <float low = {-0.5}>
            { s = Div(w, ws)  c = Clip(s, low)  t = Transpose<perm=[0,2,1]>(c)
              h = Tanh(t)  y = MatMul(x, h) }""",
            "MatMul",
            id="broadcast and scalar operands before a view",
        ),
        pytest.param(
            """g (float[2,310] x, float[465,214] w) => (float[2,321] y)
            <int64[2] first = {642,155}, int64[2] second = {310,321}>
            { a = Transpose(w)  b = Reshape(a, first)  n = Neg(b)  c = Transpose(n)
              d = Reshape(c, second)  y = MatMul(x, d) }""",
            "MatMul",
            id="shapes without common factors",
        ),
        pytest.param(
            """g (float[1,64,5,5] x, float[96,64,3,3] w, float[96] wg, float[96] wb, float[96] wm)
            => (float[1,96,3,3] y)
            { v = Exp(wm)  c = Conv(x, w)  y = BatchNormalization(c, wg, wb, wm, v) }""",
            "Conv",
            id="normalisation",
        ),
        pytest.param(
            """g (float[200,200] x, float[200,200] w) => (float[200,200] y, float[200,200] z)
            <float zero = {0}>
            { z = Transpose(w)  a = Abs(z)  n = Min(a, zero)  y = Sub(x, n) }""",
            "Identity",
            id="an output, and elements that a rule looks at",
        ),
    ],
)
def test_folds(text, expected):
    assert_rewrites(text, expected)


def test_weights_that_fold_to_the_same_are_shared():
    model = with_weights(
        """g (float[2,200] x, float[150,200] w) => (float[2,150] y)
        { t = Transpose(w)  a = MatMul(x, t)  r = Relu(x)  b = MatMul(r, u)  y = Max(a, b) }"""
    )
    transposed = onnx.numpy_helper.to_array(model.graph.initializer[0]).T
    model.graph.initializer.append(onnx.numpy_helper.from_array(transposed, "u"))
    assert len(gimbal.optimize(model).graph.initializer) == 1


@pytest.mark.parametrize("options", [["--threads=1"], ["--threads=2"], ["--external-data"]])
def test_the_file_holds_what_numpy_computes(tmp_path, options):
    model = with_weights(SCALED.replace("300", "1900"))
    weights, scale = map(onnx.numpy_helper.to_array, model.graph.initializer)
    output = tmp_path / "out.onnx"
    cli("optimize", save(model, tmp_path / "in.onnx"), "--no-verify", "-o", output, *options)
    (written,) = onnx.load(output).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(written), weights.T * scale)
