"""Empty axes, NaN, wide integers and long products, against onnxruntime or NumPy."""

import numpy as np
import pytest

import gimbal
from support.litert import assert_converts
from support.models import assert_runs_like_oracle, parse


def run(text, **feed):
    return gimbal.Session(parse(text, 21)).run(None, feed)[0]


@pytest.mark.parametrize("element", ["double", "int32", "int64", "uint64"])
@pytest.mark.parametrize(
    ("node", "equation", "shapes"),
    [
        ("MatMul", "bmk,kn->bmn", [(2, 7, 261), (261, 67)]),
        ("MatMul", "bmk,bkn->bmn", [(3, 5, 4), (3, 4, 6)]),
        ("Gemm <transA = 1, transB = 1>", "km,nk->mn", [(9, 5), (6, 9)]),
        ('Einsum <equation = "kaj,jbk->ba">', "kaj,jbk->ba", [(5, 6, 3), (3, 7, 5)]),
    ],
)
def test_products_of_every_width(element, node, equation, shapes):
    random = np.random.default_rng(0)
    largest = 100 if element == "double" else np.iinfo(element).max
    a, b = (random.integers(0, largest, shape, np.uint64).astype(element) for shape in shapes)
    ports = ", ".join(
        f"{element}{list(shape)} {name}" for name, shape in zip("ab", shapes, strict=True)
    )
    y = run(f"g ({ports}) => ({element}[] y) {{ y = {node} (a, b) }}", a=a, b=b)
    np.testing.assert_array_equal(y, np.einsum(equation, a, b))


NAN = float("nan")


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("(float[N,M] x) => (float[] y) { y = Hardmax(x) }", np.zeros((2, 0), np.float32)),
        ("(float[N,M] x) => (float[] y) { y = Hardmax(x) }", np.float32([[-np.inf, -np.inf]])),
        ("(int32[N,M] x) => (int32[] y) { y = ReduceMean(x) }", np.zeros((2, 0), np.int32)),
        (
            "(double[4] x) => (int64[] y) { y = ArgMax <select_last_index = 1> (x) }",
            np.float64([5, NAN, 1, NAN]),
        ),
    ],
)
def test_edge(text, x):
    assert_runs_like_oracle(parse(f"g {text}", 21), {"x": x})


@pytest.mark.parametrize(("past", "new"), [(0, 0), (0, 2), (3, 0), (3, 2)])
def test_last_few_of_a_symbolic_count(past, new):
    text = """g (float[P] a, float[S] b) => (int64[] y) <int64[1] end = {9223372036854775807}> {
        all = Concat <axis = 0> (a, b)  count = Shape(b)  start = Neg(count)
        last = Slice(all, start, end)  y = Shape(last) }"""
    y = run(text, a=np.zeros(past, np.float32), b=np.zeros(new, np.float32))
    assert y == [len(range(past + new)[-new:])]


@pytest.mark.parametrize("rows", [1, 21])
def test_linear_model_on_a_row_and_on_a_batch(rows):
    random = np.random.default_rng(0)
    weights, offsets = (random.integers(-9, 9, count) / 4 for count in (35, 5))
    text = f"""<ir_version: 10, opset_import: ["": 21, "ai.onnx.ml": 1]>
        g (float[N,7] x) => (float[] y) {{ y = ai.onnx.ml.LinearRegressor
            <targets = 5, coefficients = {weights.tolist()}, intercepts = {offsets.tolist()}> (x) }}"""
    assert_runs_like_oracle(parse(text, 21), {"x": random.random((rows, 7), np.float32)})


def test_a_crop_that_keeps_the_element_count_is_no_reshape():
    text = """g (float[2,6] x) => (float[] y) <int64[2] sizes = {3, 4}, int64[1] flat = {-1}> {
        t = CenterCropPad(x, sizes)  y = Reshape(t, flat) }"""
    assert_runs_like_oracle(parse(text, 21), {"x": np.arange(12, dtype=np.float32).reshape(2, 6)})


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ik,kj->ij", [(2, 3), (1, 4)]),
        ("bik,bkj->bij", [(2, 2, 1), (1, 3, 4)]),
        ("ikl,klj->ij", [(2, 3, 1), (1, 3, 4)]),
        ("kl,kl->", [(3, 1), (1, 3)]),
        ("ik,kl,kl->i", [(2, 1), (3, 1), (1, 3)]),
    ],
)
def test_einsum_broadcasts_what_it_sums_over(tmp_path, equation, shapes, is_dynamic):
    random = np.random.default_rng(0)
    feed = {f"x{i}": random.standard_normal(shape, np.float32) for i, shape in enumerate(shapes)}

    def port(name, shape):
        sizes = (f"{name}_{axis}" if is_dynamic else str(size) for axis, size in enumerate(shape))
        return f"float[{','.join(sizes)}] {name}"

    ports = ", ".join(map(port, feed, shapes))
    text = (
        f'g ({ports}) => (float[] y) {{ y = Einsum <equation = "{equation}"> ({",".join(feed)}) }}'
    )
    np.testing.assert_allclose(run(text, **feed), np.einsum(equation, *feed.values()), atol=1e-5)
    assert_converts(text, tmp_path / "m.tflite", [feed])
