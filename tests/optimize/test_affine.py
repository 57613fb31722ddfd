"""Scales, biases and padding go into the layers that can take them, and nowhere else."""

import pytest

from support.rewrites import assert_rewrites

NORMALIZE = "v = Exp(wv)  y = BatchNormalization(t, wg, wo, wm, v)"
STATISTICS = "float[6] wg, float[6] wo, float[6] wm, float[6] wv"


@pytest.mark.parametrize(
    ("weight", "layer"),
    [
        ("[6,4,3]", "Conv<pads=[1,1]>"),
        ("[6,2,3]", "Conv<group=2>"),
        ("[4,6,2]", "ConvTranspose<strides=[2]>"),
        ("[4,3,2]", "ConvTranspose<group=2>"),
    ],
)
def test_batch_normalization_joins_a_convolution(weight, layer):
    assert_rewrites(
        f"""g (float[N,4,5] x, float{weight} w, {STATISTICS}) => (float[N,6,?] y)
        {{ t = {layer}(x, w)  {NORMALIZE} }}""",
        layer.split("<")[0],
    )


@pytest.mark.parametrize(
    ("weight", "product"),
    [
        ("[4,6]", "MatMul(x, w)"),
        ("[6,4]", "Gemm<transB=1, alpha=0.5, beta=3.0>(x, w, wo)"),
        ("[4,6]", "Gemm<beta=3.0>(x, w)"),
    ],
)
def test_batch_normalization_joins_a_matrix_product(weight, product):
    assert_rewrites(
        f"""g (float[N,4] x, float{weight} w, {STATISTICS}) => (float[N,6] y)
        {{ t = {product}  {NORMALIZE} }}""",
        "Gemm",
    )


def test_a_scale_travels_through_views_and_a_bias():
    assert_rewrites(
        """g (float[N,T,4] x, float[4,6] w, float[6] wb, float[2,1,1] ws) => (float[N,2,T,3] y)
        <int64[4] heads = {0,0,2,3}>
        { p = MatMul(x, w)  q = Add(wb, p)  r = Reshape(q, heads)
          t = Transpose<perm=[0,2,1,3]>(r)  y = Mul(ws, t) }""",
        "MatMul Add Reshape Transpose",
    )


def test_a_scale_on_one_part_leaves_the_others():
    assert_rewrites(
        """g (float[N,2,4] x, float[4,6] w) => (float[N,2,3] y, float[N,2,3] z) <float k = {0.25}>
        { p = MatMul(x, w)  a, b = Split<axis=2, num_outputs=2>(p)  y = Mul(b, k)  z = Tanh(a) }""",
        "MatMul Split Tanh",
    )


@pytest.mark.parametrize("step", ["Mul", "Add"])
def test_what_varies_in_space_stays_outside_a_convolution(step):
    assert_rewrites(
        f"""g (float[1,3,3] x, float[3,3,1] w, float[3] wk) => (float[1,3,3] y)
        {{ t = Conv(x, w)  y = {step}(t, wk) }}""",
        f"Conv {step}",
    )


def test_a_layer_with_a_second_reader_is_kept():
    assert_rewrites(
        """g (float[1,3,3] x, float[3,3,1] w, float[3,1] wk) => (float[1,3,3] y, float[1,3,3] t)
        { t = Conv(x, w)  y = Mul(t, wk) }""",
        "Conv Mul",
    )


def test_rounding_by_a_large_constant_is_kept():
    assert_rewrites(
        """g (float[9] x) => (float[9] y) <float big = {12582912.0}>
        { e = Exp(x)  t = Add(e, big)  y = Sub(t, big) }""",
        "Exp Add Sub",
    )


@pytest.mark.parametrize(
    ("pads", "fill", "reader", "expected"),
    [
        ("0,0,1,0,0,2", "0", 'Conv<auto_pad="SAME_LOWER", strides=[2]>(t, w)', "Conv"),
        ("0,0,1,0,0,2", "0.5", "Conv(t, w)", "Pad Conv"),
        ("0,0,-1,0,0,2", "0", "Conv(t, w)", "Pad Conv"),
        ("1,0,1,0,0,0", "0", "Conv(t, w)", "Pad Conv"),
        ("0,0,1,0,0,2", "0", "AveragePool<kernel_shape=[3]>(t)", "AveragePool"),
        ("0,0,1,0,0,0", "0", "AveragePool<kernel_shape=[3], pads=[1,1]>(t)", "Pad AveragePool"),
        ("0,0,1,0,0,1", "0", "MaxPool<kernel_shape=[2]>(t)", "Pad MaxPool"),
        ("0,0,1,0,0,1", "-inf", "MaxPool<kernel_shape=[2]>(t)", "MaxPool"),
    ],
)
def test_pad_joins_a_window_only_where_both_pad_alike(pads, fill, reader, expected):
    assert_rewrites(
        f"""g (float[2,2,7] x, float[2,2,3] w) => (float[?,?,?] y)
        <int64[6] pads = {{{pads}}}, float fill = {{{fill}}}>
        {{ t = Pad(x, pads, fill)  y = {reader} }}""",
        expected,
    )
