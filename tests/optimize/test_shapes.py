"""The shape arithmetic of dynamic models shrinks, and still holds where a size is 0."""

import pytest

from support.views import assert_becomes

SIZES = """s = Shape(x)  a = Gather(s, 0)  n = Unsqueeze(a, {0})
    b = Gather(s, 1)  t = Unsqueeze(b, {0})"""

CASES = {
    "sizes that stay in place are copied": (
        "[N,T,6] x => [N,T,2,3] y",
        f"{SIZES}  c = Concat<axis=0>(n, t, {{2,3}})  y = Reshape<allowzero=1>(x, c)",
        "Reshape",
    ),
    "a single symbolic size is inferred": (
        "[N,T,6] x => [?,3,2] y",
        f"{SIZES}  m = Mul(n, t)  c = Concat<axis=0>(m, {{3,2}})  y = Reshape<allowzero=1>(x, c)",
        "Reshape",
    ),
    "no size is inferred beside one that may be 0": (
        "[N,T,6] x => [N,?,3] y",
        f"""{SIZES}  m = Mul(t, {{2}})  c = Concat<axis=0>(n, m, {{3}})
        y = Reshape<allowzero=1>(x, c)""",
        "Shape Shape Mul Concat Reshape",
    ),
    "an Expand names only what grows": (
        "[N,T,1] x => [N,T,4] y",
        f"{SIZES}  c = Concat<axis=0>(n, t, {{4}})  y = Expand(x, c)",
        "Expand",
    ),
    "a Slice counts from the end": (
        "[N,T] x => [N,?] y",
        f"{SIZES}  y = Slice(x, {{1}}, t, {{1}})",
        "Slice",
    ),
    "a fill is left to broadcasting": (
        "[N,T] x => [N,T] y",
        "s = Shape(x)  c = ConstantOfShape<value=float[1] {2.5}>(s)  y = Sub(c, x)",
        "Sub",
    ),
    "a size is read once": (
        "[N,3] x => int64[1] y, int64[2] z",
        """e = Exp(x)  f = Transpose(e)  s = Shape(f)  y = Slice(s, {1}, {2})
        r = Shape<end=1>(e)  z = Concat<axis=0>(r, y)""",
        "Shape Concat",
    ),
    "a test for an empty history is not folded": (
        "[P,2] x, [2] z => [2] y",
        "s = Shape(x)  p = Gather(s, {0})  c = Greater(p, {0})  e = Exp(z)  y = Where(c, z, e)",
        "Shape Greater Exp Where",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_shape_arithmetic(name):
    assert_becomes(*CASES[name], sizes=(0, 1, 3))


def test_the_last_position_needs_no_size():
    body = f"{SIZES}  last = Sub(b, 1)  y = Gather<axis=1>(x, last)"
    assert_becomes("[N,T] x => [N] y", body, "Gather")


def test_an_old_opset_reads_sizes_through_gather():
    assert_becomes(
        "[N,T] x => int64[3] y",
        f"{SIZES}  y = Concat<axis=0>({{1}}, n, t)",
        "Shape Concat",
        opset=13,
    )
