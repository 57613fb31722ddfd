"""Rules that users write, applied to models and tried by check-rule."""

import pytest

import gimbal
from support.paths import ROOT
from support.rewrites import assert_rewrites, with_weights

HEADER = '<ir_version: 10, opset_import: ["": 21]> mine () => () {}\n'


def write_rule(folder, text):
    path = folder / "mine.onnxtxt"
    path.write_text(HEADER + text)
    return path


def counterexamples(rule, attempts):
    with pytest.raises(gimbal.Error, match="the rule is wrong") as raised:
        gimbal.check_rule(rule, attempts=attempts)
    return {(one["fault"], one["empty"]): one for one in raised.value.report["counterexamples"]}


def test_an_attribute_variable_takes_a_value_or_the_default():
    assert_rewrites(
        "g (float[N,3] x) => (float[N,3] y) { t = LeakyRelu<alpha=0.5>(x)  y = LeakyRelu(t) }",
        "PRelu PRelu",
        rule=ROOT / "examples/leaky_relu.rule.onnxtxt",
    )


SQUARE = """pattern (float[R,C] x) => (y) { k = Constant<value=float{2}>()  p = Pow(x, k)  y = Add(p, x) }
replacement (x) => (y) { p = Mul(x, x)  y = Sum(p, x) }
condition (x) => (wide) { k = Constant<value_ints=[2]>()  c = Shape<start=1>(x)  wide = Greater(c, k) }
"""


@pytest.mark.parametrize(
    ("shape", "body", "expected"),
    [
        ("N,3", "p = Pow(x, two)  y = Add(p, x)", "Mul Sum"),
        ("N,3", "p = Pow(x, two)  y = Add(x, p)", "Mul Sum"),
        ("N,3", "p = Pow(x, four)  y = Add(p, x)", "Pow Add"),
        ("N,3", "p = Pow(x, two)  y = Add(p, two)", "Pow Add"),
        ("N,2", "p = Pow(x, two)  y = Add(p, x)", "Pow Add"),
        ("3,N", "p = Pow(x, two)  y = Add(p, x)", "Pow Add"),
        ("1,3,3", "p = Pow(x, two)  y = Add(p, x)", "Pow Add"),
    ],
)
def test_constants_types_and_the_condition_must_all_fit(tmp_path, shape, body, expected):
    assert_rewrites(
        f"""g (float[{shape}] x) => (float[{shape}] y)
        <float two = {{2}}, float four = {{4}}> {{ {body} }}""",
        expected,
        rule=write_rule(tmp_path, SQUARE),
    )


def test_a_replacement_of_another_shape_is_declined(tmp_path):
    rule = "pattern (x) => (y) { y = Transpose(x) } replacement (x) => (y) { y = Identity(x) }"
    assert_rewrites(
        "g (float[2,3] x) => (float[3,2] y) { y = Transpose(x) }",
        "Transpose",
        rule=write_rule(tmp_path, rule),
    )


def test_a_wrong_rule_writes_nothing(tmp_path):
    rule = "pattern (x) => (y) { y = Relu(x) } replacement (x) => (y) { y = Abs(x) }"
    model = HEADER.split("mine")[0] + "g (float[9] x) => (float[9] y) { y = Relu(x) }"
    with pytest.raises(gimbal.Error, match="differ"):
        gimbal.optimize(model.encode(), tmp_path / "out.onnx", rule=write_rule(tmp_path, rule))
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pattern (x) => (y) { y = Relu(x) }", "pattern and replacement"),
        ("pattern (x) => (y) { y = Rely(x) } replacement (x) => (y) { y = Abs(x) }", "unknown"),
        ("pattern (x) => (y) { y = Relu(x) } replacement (z) => (y) { y = Abs(z) }", "no input"),
        (
            "pattern (x) => (y) { y = Relu(x) }"
            "replacement <a> (x) => (y) { y = Elu<alpha: float = @a>(x) }",
            "which the pattern lacks",
        ),
    ],
)
def test_a_malformed_rule_is_refused(tmp_path, text, cause):
    with pytest.raises(gimbal.Error, match=f"mine.onnxtxt: .*{cause}"):
        gimbal.check_rule(write_rule(tmp_path, text))


def test_a_sound_rule_has_no_counterexample():
    report = gimbal.check_rule(ROOT / "examples/leaky_relu.rule.onnxtxt", attempts=1000)
    assert report["cases"] > 500
    assert report["counterexamples"] == []


def test_dropping_reshapes_goes_wrong_in_every_way():
    found = counterexamples(ROOT / "examples/drop_reshapes.rule.onnxtxt", 15000)
    assert found.keys() >= {
        ("the replacement cannot be computed", False),
        ("the replacement has another rank", False),
        ("the replacement has other values", False),
        ("the replacement has another shape or type", True),
    }


def test_reshapes_that_keep_the_matrices_may_pair_them_otherwise(tmp_path):
    rule = """pattern (float[A,B,1,1] a, float[C,D,1,1] b, int64[4] a_shape, int64[4] b_shape) => (y)
    { l = Reshape(a, a_shape)  r = Reshape(b, b_shape)  y = MatMul(l, r) }
    replacement (a, b) => (y) { y = MatMul(a, b) }"""
    found = counterexamples(write_rule(tmp_path, rule), 10000)
    assert ("the replacement has other values", False) in found


def test_a_gemm_between_reshapes_needs_its_transpose_and_its_rank(tmp_path):
    rule = """pattern <t> (a, float[K,N] b, c, int64[2] a_shape, y_shape) => (y)
    { l = Reshape(a, a_shape)  p = Gemm<transB: int = @t>(l, b, c)  y = Reshape(p, y_shape) }
    replacement (a, b, c) => (y) { p = MatMul(a, b)  y = Add(p, c) }"""
    found = counterexamples(write_rule(tmp_path, rule), 30000)
    assert ("the replacement has another rank", False) in found
    assert ("the replacement has other values", False) in found


@pytest.mark.parametrize("axis", ["", "<axis=0>"])
def test_an_attribute_without_a_default_must_be_left_out_too(tmp_path, axis):
    rule = """pattern (x, c) => (y) { t = Compress(x, c)  s = Sigmoid(t)  y = Size(s) }
        replacement (x, c) => (y) { n = Cast<to=7>(c)  y = ReduceSum<keepdims=0>(n) }"""
    body = f"t = Compress{axis}(x, c)  s = Sigmoid(t)  y = Size(s)"
    model = with_weights(f"g (float[4,3] x, bool[4] c) => (int64 y) {{ {body} }}")
    result = gimbal.optimize(model, rule=write_rule(tmp_path, rule), no_verify=True)
    assert ("Compress" in [node.op_type for node in result.graph.node]) == bool(axis)
