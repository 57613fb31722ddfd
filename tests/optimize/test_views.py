"""Chains of views, and the views that cut and join an axis."""

import pytest

from support.views import assert_becomes

CHAINS = {
    "transposes that cancel": (
        "[2,3,4] x => [2,3,4] y",
        "a = Transpose<perm=[1,2,0]>(x)  b = Transpose<perm=[2,0,1]>(a)  y = Exp(b)",
        "Exp",
    ),
    "transposes of a cube that do not": (
        "[3,3,3] x => [3,3,3] y",
        "a = Transpose<perm=[1,2,0]>(x)  y = Transpose<perm=[1,2,0]>(a)",
        "Transpose",
    ),
    "a shuffle and its inverse": (
        "[N,12] x => [N,12] y",
        """a = Reshape(x, {0,3,4})  b = Transpose<perm=[0,2,1]>(a)  c = Reshape(b, {0,2,2,3})
        d = Transpose<perm=[0,3,1,2]>(c)  e = Reshape(d, {0,12})  y = Exp(e)""",
        "Exp",
    ),
    "a transpose in needless detail": (
        "[6,5] x => [5,6] y",
        "a = Reshape(x, {2,3,5})  b = Transpose<perm=[2,0,1]>(a)  y = Reshape(b, {5,6})",
        "Transpose",
    ),
    "axes of size 1 move for free": (
        "[N,1,5] x => [1,N,5] y",
        "y = Transpose<perm=[1,0,2]>(x)",
        "Reshape",
    ),
    "unsqueezes": (
        "[N,T] x => [1,N,1,T,1] y",
        "a = Unsqueeze(x, {1})  b = Unsqueeze(a, {0})  y = Unsqueeze(b, {-1})",
        "Unsqueeze",
    ),
    "slices on two axes of any size": (
        "[N,T] x => [?,?] y",
        "a = Slice(x, {1}, {9223372036854775807}, {0}, {2})  y = Slice(a, {0}, {-1}, {1})",
        "Slice",
    ),
    "a reversal keeps the shape but not the order": (
        "[4] x => [4] y",
        "a = Slice(x, {-1}, {-9}, {0}, {-1})  y = Exp(a)",
        "Slice Exp",
    ),
    "one row": (
        "[N,4,3] x => [N,3] y",
        "a = Slice(x, {2}, {3}, {1})  y = Squeeze(a, {1})",
        "Gather",
    ),
    "gathers": (
        "[5,2] x => [3,2] y",
        "a = Gather(x, {4,0,3,-4})  y = Gather(a, {3,3,0})",
        "Gather",
    ),
    "a pixel shuffle": (
        "[1,8,2,3] x => [1,2,4,6] y",
        """a = Reshape(x, {1,2,2,2,2,3})  b = Transpose<perm=[0,1,4,2,5,3]>(a)
        y = Reshape(b, {1,2,4,6})""",
        "DepthToSpace",
    ),
    "repeated heads": (
        "[N,2,T,8] x => [N,6,T,8] y",
        """a = Unsqueeze(x, {2})  b = Expand(a, {1,1,3,1,1})  n = Shape<end=1>(x)
        rest = Shape<start=2>(x)  s = Concat<axis=0>(n, {6}, rest)  y = Reshape<allowzero=1>(b, s)""",
        "Gather",
    ),
    "a literal 0 in a target": (
        "[3,0,2] x => [0,5] y",
        "a = Reshape(x, {6,-1})  y = Reshape<allowzero=1>(a, {0,5})",
        "Reshape",
    ),
    "an Expand that broadcasting does": (
        "[1,3] x, [N,3] z => [N,3] y",
        "s = Shape(z)  e = Expand(x, s)  y = Sub(e, z)",
        "Sub",
    ),
    "an Expand that nothing else supplies": (
        "[1,3] x, [3] z => [4,3] y",
        "e = Expand(x, {4,1})  y = Sub(e, z)",
        "Expand Sub",
    ),
}

PIECES = {
    "cropping and padding back zeroes an edge": (
        "[2,5] x => [2,5] y",
        "a = Slice(x, {0}, {3}, {1})  y = Pad(a, {0,0,0,2})",
        "Slice Pad",
    ),
    "a padded Conv does not see past a crop": (
        "[1,1,6] x, [2,1,3] w => [1,2,4] y",
        "a = Slice(x, {0}, {4}, {2})  y = Conv<pads=[1,1]>(a, w)",
        "Slice Conv",
    ),
    "padding and cropping back": (
        "[2,5] x => [2,5] y",
        "a = Pad(x, {0,1,0,2})  b = Slice(a, {1}, {6}, {1})  y = Exp(b)",
        "Exp",
    ),
    "two pads": ("[2] x => [8] y", "a = Pad(x, {1,2})  y = Pad(a, {3,0})", "Pad"),
    "parts joined in order": (
        "[N,5] x => [N,5] y",
        "a, b = Split<axis=1>(x, {2,3})  c = Concat<axis=1>(a, b)  y = Exp(c)",
        "Exp",
    ),
    "parts joined out of order": (
        "[N,5] x => [N,5] y",
        "a = Slice(x, {0}, {2}, {1})  b = Slice(x, {2}, {5}, {1})  y = Concat<axis=1>(b, a)",
        "Split Concat",
    ),
    "a Concat split again": (
        "[2] x, [3] z => [2] y, [3] v",
        "c = Concat<axis=0>(x, z)  a, b = Split(c, {2,3})  y = Exp(a)  v = Exp(b)",
        "Exp Exp",
    ),
    "whole operands of a Concat": (
        "[2] x, [3] z => [5] y",
        "c = Concat<axis=0>(x, z, x)  y = Slice(c, {2}, {7})",
        "Concat",
    ),
    "nested and empty operands": (
        "[2,N] x, [0,N] e, [3,N] z => [7,N] y",
        "c = Concat<axis=0>(z, x)  y = Concat<axis=0>(x, e, c)",
        "Concat",
    ),
    "queries, keys and values": (
        "[N,5,24] x => [N,2,5,4] q, [N,2,5,4] k, [N,2,5,4] v",
        """r = Reshape(x, {0,5,3,2,4})  t = Transpose<perm=[2,0,3,1,4]>(r)
        q = Gather(t, 0)  k = Gather(t, -2)  v = Gather(t, 2)""",
        "Reshape Transpose Split",
    ),
}

JOURNEYS = {
    "an operand that is read in both forms": (
        "[3,3] x, [3,3] s => [3,3] y",
        """a = Add(x, s)  b = Transpose(a)  c = Add(b, s)  d = Transpose(c)
        e = Add(d, s)  f = Transpose(e)  g = Add(f, s)  y = Transpose(g)""",
        "Transpose Add Add Add Add",
    ),
    "through element-wise operators and a constant": (
        "[2,3,4] x, [3] w => [2,3,4] y",
        """a = Transpose<perm=[0,2,1]>(x)  b = Mul(a, w)  c = Tanh(b)  d = Add(c, a)
        y = Transpose<perm=[0,2,1]>(d)""",
        "Mul Tanh Add",
    ),
    "through operators that name an axis": (
        "[3,3,3] x => [3,3,8] y",
        """a = Transpose<perm=[2,0,1]>(x)  b = Softmax<axis=1>(a)  c = Concat<axis=0>(b, a)
        d = Pad(c, {1,0,0,1,0,0})  y = Transpose<perm=[1,2,0]>(d)""",
        "Softmax Concat Pad",
    ),
    "through quantisation along an axis": (
        "[3,3,3] x, [3] w => [3,3,3] y",
        """s = Abs(w)  a = Transpose<perm=[1,2,0]>(x)  q = QuantizeLinear<axis=0>(a, s)
        d = DequantizeLinear<axis=-3>(q, s)  y = Transpose<perm=[2,0,1]>(d)""",
        "QuantizeLinear DequantizeLinear",
    ),
    "into a reduction": (
        "[N,3,4,5] x => [N,3] y",
        "a = Transpose<perm=[0,2,3,1]>(x)  y = ReduceMean<keepdims=0>(a, {1,2})",
        "ReduceMean",
    ),
    "two become one": (
        "[2,3] x, [2,3] z => [3,2] y",
        "a = Transpose(x)  b = Transpose(z)  y = Sub(a, b)",
        "Sub Transpose",
    ),
    "a Reshape through a layer": (
        "[2,3,4] x, [4,5] w, [5] wb => [2,3,5] y",
        "a = Reshape(x, {6,4})  b = Gemm(a, w, wb)  c = Softmax(b)  y = Reshape(c, {2,3,5})",
        "MatMul Add Softmax",
    ),
    "not through an axis that it merges": (
        "[2,3,4] x => [2,3,4] y",
        "a = Reshape(x, {2,12})  b = Softmax(a)  y = Reshape(b, {2,3,4})",
        "Reshape Softmax Reshape",
    ),
    "a reduction keeps its axis": (
        "[N,3] x => [N,1] y",
        "a = ReduceMax<keepdims=0>(x, {1})  y = Unsqueeze(a, {1})",
        "ReduceMax",
    ),
}

ROWS = {
    "heads merged before a projection and windows after it": (
        "[4,2,6,3] x, [6,5] w, [5] wb => [1,2,2,2,3,5] y",
        """a = Transpose<perm=[0,2,1,3]>(x)  b = Reshape(a, {4,6,6})  c = MatMul(b, w)
        d = Add(wb, c)  e = Reshape(d, {1,2,2,2,3,5})  y = Transpose<perm=[0,1,3,2,4,5]>(e)""",
        "Reshape Transpose Reshape MatMul Add",
    ),
    "rows reordered before a projection and heads split after it": (
        "[N,2,3,4] x, [4,6] w => [N,2,6,3] y",
        """a = Transpose<perm=[0,2,1,3]>(x)  b = MatMul(a, w)  c = Reshape(b, {0,3,2,2,3})
        d = Transpose<perm=[0,3,1,2,4]>(c)  y = Reshape(d, {0,2,6,3})""",
        "MatMul Reshape Transpose Reshape",
    ),
    "not where both Transposes cut rows": (
        "[3,3,3] x, [3,3] w => [3,3,3] y",
        "a = Transpose<perm=[0,2,1]>(x)  b = MatMul(a, w)  y = Transpose<perm=[2,1,0]>(b)",
        "Transpose MatMul Transpose",
    ),
}

CASES = CHAINS | PIECES | JOURNEYS | ROWS


@pytest.mark.parametrize("name", CASES)
def test_views(name):
    assert_becomes(*CASES[name], sizes=(1, 2, 5))


@pytest.mark.parametrize("name", ["unsqueezes", "slices on two axes of any size", "repeated heads"])
def test_sizes_may_be_zero(name):
    assert_becomes(*CASES[name], sizes=(0, 3))
