"""What is known before the model runs, and what is computed twice."""

import pytest

from support.models import assert_runs_like_oracle
from support.rewrites import assert_rewrites, with_weights


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(
            """g (float[N,3] x, float[3] w) => (float[N,3] y)
            { a = Exp(w)  b = Sqrt(a)  unread = Tanh(x)  y = Pow(b, x) }""",
            "Pow",
            id="constants and dead nodes",
        ),
        pytest.param(
            """g (float[N,3] x) => (float[N,3] y) <int64 second = {1}>
            { s = Shape(x)  n = Gather(s, second)  f = Cast<to=1>(n)  y = Div(x, f) }""",
            "Div",
            id="a fixed size of a symbolic shape",
        ),
        pytest.param(
            """g (float[1] x) => (float[1000,1000] y) <int64[2] shape = {1000,1000}>
            { c = ConstantOfShape<value=float[1]{2}>(shape)  y = Pow(c, x) }""",
            "ConstantOfShape Pow",
            id="folding would make the file large",
        ),
        pytest.param(
            """g (float[3] x) => (float[3] y) <float[3] a = {1,2,3}, float[3] b = {1,2,3}>
            { p = Pow(a, x)  q = Pow(b, x)  r = Elu<alpha=0.5>(p)  s = Elu(q)  y = Mul(r, s) }""",
            "Pow Elu Elu Mul",
            id="equal constants and nodes",
        ),
        pytest.param(
            "g (float[3] x) => (float[3] y, float[3] z) { y = Sin(x)  z = Sin(x) }",
            "Sin Identity",
            id="equal outputs",
        ),
        pytest.param(
            """g (float[N,2] x) => (float[N,2] y) <int64 second = {1}, int64 two = {2}>
            { s = Shape(x)  n = Gather(s, second)  c = Equal(n, two)
              y = If(c) <then_branch = a () => (float[N,2] p) <float k = {3}> { p = Mul(x, k) },
                         else_branch = b () => (float[N,2] q) { q = Exp(x) }> }""",
            "Mul",
            id="a branch on a fixed size",
        ),
        pytest.param(
            """g (bool c, float[2] x, float[2] w) => (float[2] y)
            { y = If(c) <then_branch = a () => (p) { k = Constant<value_floats=[1.0,2.0]>()  p = Neg(k) },
                         else_branch = b () => (q) { q = Mul(x, w) }> }""",
            "If",
            id="an untyped branch becomes a constant",
        ),
        pytest.param(
            """g (float[2] x, float[2] w) => (float[2] y) <int64 trips = {3}, bool go = {1}>
            { k = Loop(trips, go, w) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t)
                                      { d = Identity(c)  t = Mul(s, w) }>
              y = Add(x, k) }""",
            "Add",
            id="a loop on constants",
        ),
        pytest.param(
            """g (float[N,2] a, float[N,2] b) => (float[N,3,2] y) <int64 front = {0}>
            { e = SequenceConstruct(a, b)  c = Exp(b)  f = SequenceInsert(e, c, front)
              y = ConcatFromSequence<axis=1, new_axis=1>(f) }""",
            "Exp Unsqueeze Unsqueeze Unsqueeze Concat",
            id="a sequence of known items",
        ),
        pytest.param(
            """<ir_version: 10, opset_import: ["": 21, "own": 1]>
            g (float[4] x) => (float[4] y) { t = own.Leak<by=0.25>(x)  y = own.Leak(t) }
            <domain: "own", opset_import: ["": 21]>
            Leak <by: float = 2.0> (x) => (y) { t = Neg(x)  y = LeakyRelu<alpha: float = @by>(t) }""",
            "Neg LeakyRelu Neg LeakyRelu",
            id="calls",
        ),
    ],
)
def test_rewrite(text, expected):
    assert_rewrites(text, expected)


def test_an_initializer_that_is_an_input_stays_one():
    result = assert_rewrites(
        "g (float[2] x, float[2] gain = {2, 3}) => (float[2] y) { k = Exp(gain)  y = Mul(x, k) }",
        "Exp Mul",
    )
    assert [value.name for value in result.graph.input] == ["x", "gain"]


def test_survivors_keep_their_names():
    result = assert_rewrites(
        """g (float[1,2,3] x, float[2,2,1] w, float[2,1] wk) => (float[1,2,3] y)
        { [layer] t = Conv(x, w)  [scale] u = Mul(t, wk)  [last] y = Tanh(u) }""",
        "Conv Tanh",
    )
    assert [(node.name, *node.output) for node in result.graph.node] == [
        ("layer", "u"),
        ("last", "y"),
    ]


def test_rules_can_be_chosen_and_bisected():
    text = "g (float[2] x) => (float[2] y) { a = Neg(x)  b = Neg(a)  c = Identity(b)  y = Exp(c) }"
    assert_rewrites(text, "Neg Neg Exp", only=["remove-identity"])
    assert_rewrites(text, "Identity Exp", skip=["remove-identity"], stop_after=1)
    assert_rewrites(text, "Neg Neg Identity Exp", stop_after=0)


def test_merged_reshapes_still_take_an_empty_tensor():
    assert_rewrites(
        """g (float[2,N] x, float[N,2] like) => (float[N,2] y) <int64[1] flat = {-1}>
        { t = Reshape(x, flat)  s = Shape(like)  y = Reshape(t, s) }""",
        "Reshape",
        sizes=(0, 3),
    )


def test_the_runtime_folds_a_large_view_that_no_product_reads():
    text = "g (float[200,100] x, float[100,200] w) => (float[200,100] y) { t = Transpose(w)  y = Add(x, t) }"
    assert_runs_like_oracle(with_weights(text))
