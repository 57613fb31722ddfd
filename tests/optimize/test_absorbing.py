"""Views around a contraction go exactly when the same elements are still multiplied."""

import pytest

from support.views import assert_becomes


def reshaped_product(a, new_a, b, new_b, y, literal=0):
    """y = reshape(reshape(a) @ reshape(b)), where `y` is the result's shape and its target."""
    shape, target = y if isinstance(y, tuple) else (y, y)
    return (
        f"[{a}] a, [{b}] b => [{shape}] y",
        f"""p = Reshape(a, {{{new_a}}})  q = Reshape(b, {{{new_b}}})  r = MatMul(p, q)
        y = Reshape<allowzero={literal}>(r, {{{target}}})""",
    )


RESHAPED = {
    "batch axes merged alike": (("3,2,5,4", "6,5,4", "3,2,4,2", "6,4,2", "3,2,5,2"), "MatMul"),
    "sizes given as 0 and -1": (("3,5,2", "-1,2", "2,7", "0,-1", ("3,5,7", "-1,5,7")), "MatMul"),
    "batches that broadcast": (("3,2,5", "1,3,2,5", "1,5,4", "1,1,5,4", "3,2,4"), "MatMul"),
    "the same shape from other pairs of matrices": (
        ("3,1,2,5", "1,3,2,5", "1,3,5,4", "3,1,5,4", "3,3,2,4"),
        "Reshape Reshape MatMul",
    ),
    "another axis is contracted": (("3,2,1", "1,2,3", "3,3,4", "3,3,4", "3,2,4"), "Reshape MatMul"),
    "other matrices are cut out": (
        ("6,6", "4,3,3", "6,6", "4,3,3", "6,6"),
        "Reshape Reshape MatMul Reshape",
    ),
    "an empty result changes shape": (
        ("0,0,3", "0,0,3", "1,3,2", "1,3,2", "1,0,2"),
        "MatMul Reshape",
    ),
}


@pytest.mark.parametrize("name", RESHAPED)
def test_reshapes_around_matmul(name):
    shapes, expected = RESHAPED[name]
    assert_becomes(*reshaped_product(*shapes), expected)


def test_zero_in_a_target_copies_unless_it_is_literal():
    shapes = ("2,0,3", "0,0,3", "3,4", "1,1,3,4")
    assert_becomes(*reshaped_product(*shapes, "2,0,4", literal=1), "MatMul")
    assert_becomes(*reshaped_product(*shapes, ("1,2,0", "0,0,0")), "Reshape MatMul Reshape")


CASES = {
    "Gemm keeps its transposition": (
        "[3,3] a, [3,3] b => [3,3] y",
        "p = Reshape(a, {3,-1})  q = Gemm<transA=1>(p, b)  y = Reshape(q, {0,3})",
        "Gemm",
    ),
    "a linear layer on any batch and length": (
        "[N,T,5] x, [2,5] w, [2] wb => [N,T,2] y",
        """rows = Reshape(x, {-1,5})  p = Gemm<transB=1>(rows, w, wb)  lead = Shape<end=-1>(x)
        s = Concat<axis=0>(lead, {2})  y = Reshape(p, s)""",
        "MatMul Add",
    ),
    "a bias for each flattened row": (
        "[N,1,2] x, [2,5] w, [N,5] c => [N,1,5] y",
        "rows = Reshape(x, {-1,2})  p = Gemm(rows, w, c)  y = Reshape(p, {-1,1,5})",
        "Reshape Gemm Reshape",
    ),
    "a vector with a vector as bias": (
        "[4] x, [4,2] b, [2] c => [2] y",
        "row = Unsqueeze(x, {0})  p = Gemm(row, b, c)  y = Squeeze(p, {0})",
        "MatMul Add",
    ),
    "a vector with a matrix as bias stays a vector": (
        "[4] x, [4,2] b, [1,2] c => [2] y",
        "row = Unsqueeze(x, {0})  p = Gemm(row, b, c)  y = Squeeze(p, {0})",
        "Squeeze MatMul Add",
    ),
    "a Transpose of an operand": (
        "[3,2] a, [3,4] b => [2,4] y",
        "t = Transpose(a)  y = MatMul(t, b)",
        "Gemm",
    ),
    "the transpose of a product of transposes": (
        "[N,3,3] a, [N,3,3] b => [N,3,3] y",
        """p = Transpose<perm=[0,2,1]>(a)  q = Transpose<perm=[0,2,1]>(b)  r = MatMul(p, q)
        y = Transpose<perm=[0,2,1]>(r)""",
        "MatMul",
    ),
    "an Expand of the batch": (
        "[4,2,3] a, [1,3,2] b => [4,2,2] y",
        "e = Expand(b, {4,1,1})  y = MatMul(a, e)",
        "MatMul",
    ),
    "Transposes around an Einsum": (
        "[3,3,3] a, [3,3] b => [3,3,3] y",
        """t = Transpose<perm=[1,2,0]>(a)  e = Einsum<equation="ijk,kl->ijl">(t, b)
        y = Transpose<perm=[2,0,1]>(e)""",
        "Einsum",
    ),
    "an Einsum that is a product with its operands swapped": (
        "[N,3,3] a, [N,3,3] b => [N,3,3] y",
        'y = Einsum<equation="bkj,bik->bij">(a, b)',
        "MatMul",
    ),
    "an Einsum that is a Gemm": (
        "[3,3] a, [3,3] b => [3,3] y",
        'y = Einsum<equation="ik,jk->ij">(a, b)',
        "Gemm",
    ),
    "an Einsum that only has the shapes of a product": (
        "[3,3,3] a, [3,3,3] b => [3,3,3] y",
        'y = Einsum<equation="bik,bjk->bij">(a, b)',
        "Einsum",
    ),
    "the rows of weights after a Flatten": (
        "[N,2,3,4] x, [5,24] w => [N,5] y",
        "t = Transpose<perm=[0,2,3,1]>(x)  f = Flatten(t)  y = Gemm<transB=1>(f, w)",
        "Reshape Gemm",
    ),
    "the columns of weights": (
        "[N,2,3] x, [3,8] w => [N,2,3] y",
        "p = MatMul(x, w)  y = Slice(p, {1}, {7}, {2}, {2})",
        "MatMul",
    ),
    "a Conv keeps spatial axes of size 1": (
        "[1,1,6] x, [4,6,1,1] w => [1,1,4] y",
        """a = Unsqueeze(x, {0})  b = Transpose<perm=[0,3,1,2]>(a)  c = Conv(b, w)
        d = Transpose<perm=[0,2,3,1]>(c)  y = Squeeze(d, {0})""",
        "Reshape Conv Reshape",
    ),
    "a transposed Conv result as the second operand": (
        "[2,3,4,4] x, [5,3,2,2] w, [2,7,9] a => [2,7,5] y",
        "c = Conv(x, w)  t = Transpose<perm=[0,2,3,1]>(c)  r = Reshape(t, {2,9,5})  y = MatMul(a, r)",
        "Conv Transpose Reshape MatMul",
    ),
    "equal sizes do not hide which axis is contracted": (
        "[1,4,4] x, [4,4,1] w, [4,4] wm => [1,4,4] y",
        "c = Conv(x, w)  t = Transpose<perm=[0,2,1]>(c)  p = MatMul(t, wm)  y = Conv(p, w)",
        "Conv Transpose MatMul Conv",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_views_around_contractions(name):
    assert_becomes(*CASES[name])
