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


@pytest.mark.parametrize(
    ("fill", "expected"), [("3", "Cast ConvInteger"), ("0", "Cast Pad ConvInteger")]
)
def test_pad_joins_an_integer_convolution_at_its_zero_point(fill, expected):
    assert_rewrites(
        f"""g (int32[1,2,5,5] x, uint8[2,2,3,3] w) => (int32[?,?,?,?] y)
        <int64[8] pads = {{0,0,1,0,0,0,0,2}}, uint8 fill = {{{fill}}}, uint8 zero = {{3}}>
        {{ c = Cast<to=2>(x)  t = Pad(c, pads, fill)  y = ConvInteger(t, w, zero) }}""",
        expected,
    )


@pytest.mark.parametrize(
    ("constants", "weight", "layer", "expected"),
    [
        ("[4,1]", "[6,4,3]", "Conv(t, w)", "Conv"),
        ("[4,1]", "[6,2,3]", "Conv<group=2>(t, w, wb)", "Conv"),
        ("[1]", "[6,2,3]", "Conv<group=2>(t, w, wb)", "Conv"),
        ("[4,1]", "[6,4,3]", "Conv<pads=[1,0]>(t, w, wb)", "Sub Conv"),
        ("[4]", "[6,4,3]", "Conv(t, w)", "Sub Mul Conv"),
    ],
)
def test_normalising_joins_the_convolution_after(constants, weight, layer, expected):
    assert_rewrites(
        f"""g (float[N,4,4] x, float{constants} wm, float{constants} ws, float{weight} w,
           float[6] wb) => (float[N,6,?] y)
        {{ d = Sub(x, wm)  t = Mul(d, ws)  y = {layer} }}""",
        expected,
    )


@pytest.mark.parametrize(("fill", "expected"), [("0", "LSTM"), ("1", "Shape Concat Expand LSTM")])
def test_a_first_state_of_zeros_is_left_out(fill, expected):
    assert_rewrites(
        f"""g (float[3,N,2] x, float[1,16,2] w, float[1,16,4] wr) => (float[3,1,N,4] y)
        <int64[1] one = {{1}}, int64[1] four = {{4}}, float fill = {{{fill}}}>
        {{ n = Shape<start=1, end=2>(x)  shape = Concat<axis=0>(one, n, four)
           h = Expand(fill, shape)  y = LSTM<hidden_size=4>(x, w, wr, "", "", h, h) }}""",
        expected,
    )


@pytest.mark.parametrize(
    ("last", "also", "expected"),
    [
        ("Add(wd, q)", [], "MatMul MatMul Add Add"),
        ("Add(wd, q)", ["merge-products"], "MatMul Add Split"),
        ("Mul(q, q)", ["merge-products"], "MatMul Split Add Mul"),
    ],
)
def test_products_of_one_input_are_merged_on_request(last, also, expected):
    assert_rewrites(
        f"""g (float[N,2,3] x, float[3,4] wa, float[3,5] wb, float[4] wc, float[5] wd)
        => (float[N,2,4] y, float[N,2,5] z)
        {{ p = MatMul(x, wa)  y = Add(p, wc)  q = MatMul(x, wb)  z = {last} }}""",
        expected,
        also=also,
    )
