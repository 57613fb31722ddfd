"""Identities of element-wise operators, and operators that exporters spell out."""

import pytest

from support.rewrites import assert_rewrites

NUMBERS = """<float zero = {0}, float one = {1}, float two = {2}, float three = {3}, float six = {6},
    float half = {0.5}, float minus = {-0.5}, float tiny = {1e-12}, float root = {1.4142135},
    float cubic = {0.044715}, float slope = {0.7978846}, float epsilon = {0.001},
    int64[1] last = {-1}, int64[1] first = {0}>"""

ERF = "a = Div(x, root)  b = Erf(a)  c = Add(b, one)"
SPREAD = "s = Pow(d, two)  v = ReduceMean(s, last)  e = Add(v, epsilon)  r = Sqrt(e)"


@pytest.mark.parametrize(
    ("body", "expected", "opset"),
    [
        ("a = Add(zero, x)  b = Div(a, one)  c = Dropout(b)  y = Exp(c)", "Exp", 21),
        ("a = Relu(x)  b = Add(a, tiny)  y = Log(b)", "Relu Add Log", 21),
        ("a = Mul(x, zero)  b = Add(a, zero)  y = Div(one, b)", "Mul Add Div", 21),
        ("y = Sub(zero, x)", "Sub", 21),
        ("a = Neg(x)  b = Neg(a)  c = Abs(b)  y = Abs(c)", "Abs", 21),
        ("a = Exp(x)  b = Reciprocal(a)  y = Mul(b, x)", "Exp Div", 21),
        ("a = Cast<to=11>(x)  b = Cast<to=1>(a)  y = Exp(b)", "Exp", 21),
        ("a = Cast<to=6>(x)  y = Cast<to=1>(a)", "Cast Cast", 21),
        ("a = CastLike(two, x)  y = Pow(x, a)", "Pow", 21),
        ("a = Min(x, minus)  y = Max(a, half)", "Clip", 21),
        ("a = Clip(x, , minus)  y = Relu(a)", "Clip", 21),
        ("a = Relu(x)  y = Min(half, a)", "Clip", 21),
        (f"{ERF}  d = Mul(x, c)  y = Mul(d, half)", "Gelu", 20),
        (f"{ERF}  d = Mul(half, x)  y = Mul(c, d)", "Gelu", 20),
        (f"{ERF}  d = Mul(x, c)  y = Mul(d, half)", "Div Erf Add Mul Mul", 19),
        (f"{ERF}  d = Mul(x, c)  y = Mul(d, two)", "Div Erf Add Mul Mul", 20),
        (
            """a = Pow(x, three)  b = Mul(a, cubic)  c = Add(x, b)  d = Mul(slope, c)  e = Tanh(d)
            f = Add(e, one)  g = Mul(x, half)  y = Mul(g, f)""",
            "Gelu",
            20,
        ),
        (
            "a = Add(x, three)  b = Clip(a, zero, six)  c = Mul(x, b)  y = Div(c, six)",
            "HardSwish",
            21,
        ),
        ("a = HardSigmoid(x)  y = Mul(x, a)", "HardSigmoid Mul", 21),
        ("a = Softplus(x)  b = Tanh(a)  y = Mul(b, x)", "Mish", 21),
        (
            f"m = ReduceMean(x, last)  d = Sub(x, m)  {SPREAD}  n = Div(d, r)"
            "  o = Mul(n, w)  y = Add(o, w)",
            "LayerNormalization",
            21,
        ),
        (
            f"m = ReduceMean(x, first)  d = Sub(x, m)  {SPREAD}  y = Div(d, r)",
            "ReduceMean Sub Pow ReduceMean Add Sqrt Div",
            21,
        ),
        (
            f"d = Tanh(x)  {SPREAD}  i = Reciprocal(r)  n = Mul(d, i)  y = Mul(w, n)",
            "Tanh RMSNormalization",
            23,
        ),
    ],
)
def test_rewrite(body, expected, opset):
    text = f"g (float[N,5] x, float[5] w) => (float[N,5] y) {NUMBERS} {{ {body} }}"
    assert_rewrites(text, expected, opset)


def test_a_neutral_constant_that_broadcasts_is_kept():
    assert_rewrites(
        "g (float[2] x) => (float[3,2] y) <float[3,1] ones = {1,1,1}> { y = Mul(x, ones) }", "Mul"
    )


def test_prelu_is_not_left_to_enlarge_its_input():
    assert_rewrites(
        """g (float[1,3] x, float[2,3] slope) => (float[2,3] y) <int64[2] both = {2,3}>
        { t = Expand(x, both)  y = PRelu(t, slope) }""",
        "Expand PRelu",
    )


@pytest.mark.parametrize(
    ("mask", "expected"),
    [("[N,1,T,T]", "Attention"), ("[N,1,1,T]", "Transpose MatMul Mul Add Softmax MatMul")],
)
def test_attention(mask, expected):
    assert_rewrites(
        f"""g (float[N,2,T,4] q, float[N,2,T,4] k, float[N,2,T,4] v, float{mask} mask)
        => (float[N,2,T,4] y) <float scale = {{0.3}}>
        {{ t = Transpose<perm=[0,1,3,2]>(k)  p = MatMul(q, t)  s = Mul(p, scale)
           m = Add(s, mask)  a = Softmax(m)  y = MatMul(a, v) }}""",
        expected,
        opset=23,
    )
