"""What ONNX's node tests leave out, against onnxruntime: old opsets, com.microsoft, odd windows,
empty tensors and arithmetic on sizes."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, parser

import gimbal
from ops.operator_cases import check_cases, write_case
from support.models import oracle

RANDOM = np.random.default_rng(0)
MICROSOFT = "com.microsoft."


def real(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def positive(*shape):
    return np.abs(real(*shape)) + np.float32(0.5)


def int32(values):
    return np.array(values, np.int32)


def int64(values):
    return np.array(values, np.int64)


def node(name, opset, *inputs, outputs="y", **attributes):
    """A model of one node, and its inputs. An output named _ is omitted."""
    domain, _, op_type = name.rpartition(".")
    given = {f"x{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
    names = [f"x{i}" if f"x{i}" in given else "" for i in range(len(inputs))]
    results = [output.strip("_") for output in outputs.split()]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, results, domain=domain, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(result) for result in results if result],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), list(given.values())


def old_opsets():
    x = real(2, 3, 4)
    for name, axis in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), (0, 1, -1)):
        yield node(name, 11, x, axis=axis)
    for name in (
        "Sum",
        "Mean",
        "Max",
        "Min",
        "Prod",
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "SumSquare",
    ):
        yield node(f"Reduce{name}", 11, positive(2, 3, 4), axes=[0, -1], keepdims=0)
        yield node(f"Reduce{name}", 7, positive(2, 3))
    yield node("Clip", 7, x, min=-0.5)
    yield node("Clip", 7, x, min=-0.5, max=0.25)
    yield node("Dropout", 7, x, ratio=0.3)
    yield node("Gemm", 7, real(3, 2), real(4, 3), real(4), transA=1, transB=1, beta=0.5)
    yield node("BatchNormalization", 7, x, real(3), real(3), real(3), positive(3))
    whole = [positive(3, 4) for _ in range(4)]
    yield node("BatchNormalization", 7, x, *whole, spatial=0)
    yield node("GroupNormalization", 18, real(2, 6, 5), real(3), real(3), num_groups=3)
    yield node("LayerNormalization", 12, x, real(4), real(4))
    yield node("SimplifiedLayerNormalization", 14, x, real(4), epsilon=1e-3)


def windows():
    def draw(low, high, count):
        return RANDOM.integers(low, high + 1, count).tolist()

    for rank, padding, _ in itertools.product(
        (1, 1, 2, 3), ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), range(2)
    ):
        kernel, sizes, (group, ceil_mode, counts_pad) = (
            draw(2, 3, rank),
            draw(5, 9 - rank, rank),
            draw(0, 1, 3),
        )
        window = {"kernel_shape": kernel, "strides": draw(1, 2, rank), "auto_pad": padding}
        if padding == "NOTSET":
            window |= {"pads": draw(0, 1, 2 * rank), "dilations": draw(1, 2, rank)}
        x, groups = real(2 if rank == 1 else 1, 4, *sizes), group + 1
        yield node("Conv", 19, x, real(6, 4 // groups, *kernel), real(6), group=groups, **window)
        yield node(
            "ConvTranspose", 19, x, real(4, 3, *kernel), real(3 * groups), group=groups, **window
        )
        window["ceil_mode"] = ceil_mode if padding == "NOTSET" else 0
        yield node("MaxPool", 19, x, outputs="y i", storage_order=group, **window)
        yield node("AveragePool", 19, x, count_include_pad=counts_pad, **window)
        yield node("LpPool", 19, x, p=3, **window)
    for size in (8, 9, 10):
        yield node(
            "ConvTranspose", 11, real(1, 2, 4), real(2, 2, 3), strides=[2], output_shape=[size]
        )
    overhanging = {"kernel_shape": [5], "strides": [3], "dilations": [2], "ceil_mode": 1}
    yield node("AveragePool", 19, real(1, 1, 32), count_include_pad=1, **overhanging)
    yield node("GlobalLpPool", 11, real(2, 3, 4, 5), p=3)
    yield node("LRN", 13, real(2, 7, 3, 3), size=5, alpha=0.5)


def edges():
    yield node("MatMul", 13, real(2, 0), real(0, 3))
    yield node("MatMul", 13, real(0, 2, 3), real(3))
    yield node("MatMul", 13, real(300), real(2, 300, 270))
    yield node("Gemm", 13, real(2, 0), real(0, 3), real(3))
    yield node("Add", 14, real(0, 3), real(1, 3))
    yield node("Softmax", 13, real(2, 0))
    yield node("Conv", 11, real(0, 2, 5), real(3, 2, 3))
    yield node("ReduceLogSumExp", 13, 1000 + real(2, 3), axes=[1])
    yield node("Sum", 13, real(2, 1), real(3), real(1), real(2, 3), real())
    large = int64([2**62 + 1, -(2**62) - 3, 7])
    yield node("Add", 14, large, large)
    yield node("Div", 14, large, int64([3, 5, -2]))
    yield node("Mod", 13, large, int64([-3, 5, -2]))
    yield node("ArgMax", 13, int64([2**62, 2**62 + 1]))
    yield node("Less", 13, np.array([2**63 + 1, 1], np.uint64), np.array([5, 2**63], np.uint64))
    yield node("Cast", 13, np.array(["9007199254740993", "-4"], object), to=7)
    yield node("Cast", 13, np.array(["1e-3", "-INF", "NaN"], object), to=1)
    yield node("Cast", 13, np.array([0.1, 1e10, -np.inf, np.nan], np.float32), to=8)
    yield node("Where", 16, [True, False], np.array(["a", ""], object), np.array("c", object))
    for equation, *shapes in (
        ("ab,bc,cd->da", (2, 3), (3, 4), (4, 2)),
        ("bhqd, bhkd -> bhqk", (2, 3, 4, 5), (2, 3, 2, 5)),
        ("...ij,...jk", (2, 1, 2, 3), (1, 3, 3, 2)),
        ("abc,dcb->ad", (2, 3, 4), (5, 4, 3)),
        ("iij,k->ki", (3, 3, 2), (2,)),
        ("ba", (2, 3)),
    ):
        yield node("Einsum", 12, *(real(*shape) for shape in shapes), equation=equation)


def sizes():
    """Arithmetic on a shape, whose symbolic result must hold for the actual one."""
    for body in (
        "d = Sub(s, c) y = Div(d, k)",
        "d = Sub(s, c) y = Mod(d, k)",
        "d = Sub(s, c) y = Mod <fmod = 1> (d, k)",
        "d = Sub(s, c) e = Abs(d) y = Min(e, s, k)",
        "p = ReduceProd(s) m = ReduceMax(s) y = Mul(p, m)",
        "n = Neg(k) e = Equal(s, n) y = Where(e, c, s)",
        "m = Mul(s, c) t = Cast <to = 3> (m) y = Cast <to = 7> (t)",
    ):
        model = parser.parse_model(
            '<ir_version: 10, opset_import: ["" : 18]> sizes (float[A,B,C] x) => (int64[?] y)'
            "<int64[3] c = {7, 100, 1}, int64[3] k = {2, 3, 4}>"
            f"{{ s = Shape(x) {body} }}"
        )
        yield model, [real(2, 5, 7)]


def fusions():
    x = real(2, 3, 8)
    yield node(MICROSOFT + "Gelu", 17, x)
    yield node(MICROSOFT + "QuickGelu", 17, x)
    yield node(MICROSOFT + "FastGelu", 17, x)
    yield node(MICROSOFT + "FastGelu", 17, x, real(8))
    yield node(MICROSOFT + "BiasGelu", 17, x, real(8))
    skip = {"outputs": "y _ _ sum", "epsilon": 1e-3}
    yield node(
        MICROSOFT + "SkipLayerNormalization",
        17,
        x,
        real(2, 3, 8),
        real(8),
        real(8),
        real(8),
        **skip,
    )
    yield node(MICROSOFT + "SkipSimplifiedLayerNormalization", 17, x, real(3, 8), real(8), **skip)
    words, mask = int32([[1, 4, 2], [0, 3, 3]]), int32([[1, 1, 1], [1, 1, 0]])
    tables = real(5, 8), real(4, 8), real(2, 8), real(8), real(8)
    yield node(
        MICROSOFT + "EmbedLayerNormalization", 17, words, mask, *tables, mask, outputs="y m sum"
    )
    yield node(MICROSOFT + "FusedMatMul", 17, x, real(2, 4, 8), transB=1, alpha=0.5)
    yield node(
        MICROSOFT + "FusedMatMul", 17, real(3, 2, 4, 5), real(2, 4, 3, 6), transBatchA=1, transA=1
    )
    yield node(MICROSOFT + "Inverse", 17, real(2, 4, 4))
    convolution = real(1, 2, 4, 4), real(3, 2, 3, 3), real(3), real(1, 3, 4, 4)
    for name, parameters in (
        ("LeakyRelu", [0.3]),
        ("Clip", [0.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ):
        yield node(
            MICROSOFT + "FusedConv",
            17,
            *convolution,
            pads=[1] * 4,
            activation=name,
            activation_params=parameters,
        )
    yield node(
        MICROSOFT + "FusedGemm",
        17,
        real(2, 3),
        real(4, 3),
        real(4),
        transB=1,
        activation="LeakyRelu",
        activation_alpha=0.2,
    )


def attention():
    x, projection, bias = real(2, 3, 8), real(8, 24) / 3, real(24)
    name = MICROSOFT + "Attention"
    padding = int32([[1, 1, 0], [0, 1, 1]])
    for mask in (None, int32([3, 2]), int32([3, 2, 1, 0]), padding, np.stack([padding] * 3, 1)):
        yield node(name, 17, x, projection, bias, mask, num_heads=2)
    yield node(
        name,
        17,
        x,
        projection,
        bias,
        None,
        real(2, 2, 2, 5, 4),
        outputs="y p",
        num_heads=2,
        unidirectional=1,
    )
    yield node(
        name,
        17,
        x,
        projection,
        bias,
        None,
        None,
        real(1, 2, 3, 3),
        num_heads=2,
        qkv_hidden_sizes=[6, 6, 12],
    )

    name = MICROSOFT + "MultiHeadAttention"
    key, value, past = real(2, 3, 8), real(2, 3, 8), real(2, 2, 5, 4)
    yield node(name, 17, x, key, value, bias, padding, real(2, 2, 3, 3), num_heads=2, scale=0.3)
    yield node(
        name,
        17,
        x,
        key,
        value,
        None,
        None,
        None,
        past,
        -past,
        outputs="y k v",
        num_heads=2,
        unidirectional=1,
    )
    yield node(name, 17, x, past, -past, num_heads=2)

    angles = real(9, 8)
    tables = np.cos(angles), np.sin(angles)
    name = MICROSOFT + "RotaryEmbedding"
    yield node(name, 17, real(2, 3, 32), int64([2]), *tables)
    yield node(
        name,
        17,
        real(2, 2, 3, 20),
        int64([[0, 1, 2], [5, 3, 8]]),
        *tables,
        interleaved=1,
        rotary_embedding_dim=16,
        num_heads=2,
    )

    name = MICROSOFT + "GroupQueryAttention"
    heads = {"outputs": "y k v", "num_heads": 4, "kv_num_heads": 2}
    variants = {}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 1.5}, {"smooth_softmax": 1}
    for (batch, length, held), extra in itertools.product(
        ((2, 3, 0), (2, 1, 4), (1, 3, 2)), variants
    ):
        parts = real(batch, length, 64), real(batch, length, 32), real(batch, length, 32)
        cache = real(batch, 2, held, 16), real(batch, 2, held, 16)
        lengths = int32([held + length - 1] * batch), int32(held + length)
        rotary = tables if "do_rotary" in extra else ()
        yield node(name, 17, *parts, *cache, *lengths, *rotary, **heads, **extra)
    yield node(
        name,
        17,
        real(1, 3, 128),
        None,
        None,
        None,
        None,
        int32([2]),
        int32(3),
        None,
        None,
        None,
        None,
        real(4),
        **heads,
    )


@pytest.mark.parametrize("cases", [old_opsets, windows, edges, sizes, fusions, attention])
def test_agrees_with_onnxruntime(cases, tmp_path):
    for number, (model, inputs) in enumerate(cases()):
        session = oracle(model)
        feed = {port.name: value for port, value in zip(model.graph.input, inputs, strict=True)}
        write_case(
            tmp_path / f"{number}_{model.graph.name}", model, inputs, session.run(None, feed)
        )
    failures, checked = check_cases(tmp_path)
    assert failures == {}
    assert checked["sizes"] > 0


SMALL_FLOATS = "bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float6_e2m3fn float6_e3m2fn float4_e2m1fn"


def test_small_floats_agree_with_ml_dtypes(tmp_path):
    """Every pattern is decoded, and every number, tie and near tie between two of them encoded."""
    for kind in [np.float16, *(getattr(ml_dtypes, name) for name in SMALL_FLOATS.split())]:
        dtype = np.dtype(kind)
        patterns = (
            np.arange(2 ** ml_dtypes.finfo(kind).bits).astype(f"u{dtype.itemsize}").view(kind)
        )
        with np.errstate(all="ignore"):
            decoded = patterns.astype(np.float32)
            finite = np.unique(decoded[np.isfinite(decoded)])
            ties = finite[:-1] / 2 + finite[1:] / 2
            near = np.nextafter(ties, np.float32(np.inf)), np.nextafter(ties, np.float32(-np.inf))
            reals = np.concatenate([finite, ties, *near, finite * np.float32(1.3)])
            encoded = reals.astype(kind)
        write_case(tmp_path / f"from_{dtype}", *node("Cast", 28, patterns, to=1), [decoded])
        to = helper.np_dtype_to_tensor_dtype(dtype)
        write_case(tmp_path / f"to_{dtype}", *node("Cast", 28, reals, to=to, saturate=0), [encoded])
    assert check_cases(tmp_path)[0] == {}


def test_bad_nodes_are_refused_with_their_cause(tmp_path):
    image, kernel = real(1, 4, 5, 5), real(2, 4, 3, 3)
    causes = {
        "cannot contract [2,3] with [4,2]": node("MatMul", 13, real(2, 3), real(4, 2)),
        "does not broadcast to [2,4]": node("Gemm", 13, real(2, 3), real(3, 4), real(3)),
        "divided by zero": node("Div", 14, int32([1]), int32([0])),
        "strides holds 0": node("Conv", 11, image, kernel, strides=[0, 1]),
        "pads has 2 entries": node("Conv", 11, image, kernel, pads=[1, 1]),
        "do not split into 3 groups": node("Conv", 11, image, kernel, group=3),
        "channels do not match": node("Conv", 11, image, kernel, group=2),
        "leaves no output": node("Conv", 11, image, kernel, dilations=[9, 1]),
        "kernel_shape is missing": node("MaxPool", 12, image),
        "out of range": node("MaxUnpool", 11, real(1, 1, 1), int64([[[2]]]), kernel_shape=[1]),
        "listed twice": node("ReduceSum", 13, image, int64([1, -3])),
        "outside rank 4": node("Softmax", 13, image, axis=4),
        "is empty": node("ArgMax", 13, real(0, 2)),
        "is not a number": node("Cast", 13, np.array(["1x"], object), to=1),
        "names no element type": node("Cast", 13, image, to=99),
        "is not valid for inputs": node("Einsum", 12, real(2, 3), equation="ij->ik"),
        "does not split into 3 heads": node("Attention", 23, *[real(1, 2, 8)] * 3, q_num_heads=3),
    }
    for number, (model, inputs) in enumerate(causes.values()):
        write_case(tmp_path / str(number), model, inputs, inputs[:1])
    failures, _ = check_cases(tmp_path)
    for number, cause in enumerate(causes):
        assert cause in failures[str(number)]


def test_dropout_in_training_drops_its_ratio_and_scales_the_rest():
    x = positive(4000)
    model, inputs = node("Dropout", 13, x, np.float32(0.25), True, outputs="y mask", seed=1)
    y, mask = gimbal.Session(model).run(None, {f"x{i}": value for i, value in enumerate(inputs)})
    assert abs(mask.mean() - 0.75) < 0.03
    np.testing.assert_allclose(y, x * mask / 0.75, rtol=1e-6)
