"""What ONNX's node tests leave out, against onnxruntime: old opsets, other domains, bad indices."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import gimbal
from ops.operator_cases import check_cases, write_case
from support.models import assert_runs_like_oracle, assert_same, draw_inputs, oracle, parse


def graph(inputs, node, outputs="float[] y", constants=""):
    names = ", ".join(output.split()[-1] for output in outputs.split(", "))
    return f"g ({inputs}) => ({outputs}) {f'<{constants}>' if constants else ''} {{ {names} = {node} }}"


def draw_with_bytes(model):
    feed, random = draw_inputs(model), np.random.default_rng(0)
    for name, value in feed.items():
        if value.dtype.itemsize == 1 and value.dtype != bool:
            feed[name] = random.integers(0, 256, value.shape).astype(value.dtype)
    return feed


def check(text, opset=21, **tolerances):
    model = parse(text, opset)
    assert_runs_like_oracle(model, draw_with_bytes(model), **tolerances)


IMAGE = "float[N,2,5,7] x"


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "places",
    ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric"],
)
def test_resize(mode, places):
    node = f'Resize <mode = "{mode}", coordinate_transformation_mode = "{places}"> (x, , s)'
    check(graph(IMAGE, node, constants="float[4] s = {1, 1, 2.5, 0.7}"))


@pytest.mark.parametrize(
    ("element", "mode"),
    [("uint8", "nearest"), ("int32", "nearest"), ("uint8", "linear"), ("int8", "linear")],
)
def test_resize_of_integers(element, mode):
    node = f'Resize <mode = "{mode}"> (x, , s)'
    model = parse(
        graph(f"{element}[1,2,5,7] x", node, f"{element}[] y", "float[4] s = {1, 1, 2, 4}")
    )
    feed = draw_with_bytes(model)  # onnxruntime truncates what the reference rounds
    assert_same(gimbal.Session(model).run(None, feed), ReferenceEvaluator(model).run(None, feed))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_forerunners_of_resize(mode):
    check(graph(IMAGE, f'Upsample <mode = "{mode}", scales = [1.0, 1.0, 2.0, 1.5]> (x)'), 7)
    check(
        graph(IMAGE, f'Resize <mode = "{mode}"> (x, s)', constants="float[4] s = {1, 1, 1.7, 0.6}"),
        10,
    )


@pytest.mark.parametrize(
    ("cell", "gates", "extra"),
    [
        ("RNN", 1, 'activations = ["LeakyRelu", "Softsign"], activation_alpha = [0.3, 0.0]'),
        ("GRU", 3, "linear_before_reset = 0"),
        ("GRU", 3, "linear_before_reset = 1"),
        ("LSTM", 4, "input_forget = 1"),
        ("LSTM", 4, "clip = 0.5"),
    ],
)
def test_recurrent_with_lengths(cell, gates, extra):
    rows = 3 * gates
    inputs = f"float[4,3,2] x, float[2,{rows},2] w, float[2,{rows},3] r, float[2,{2 * rows}] b, float[2,3,3] h"
    node = f'{cell} <hidden_size = 3, direction = "bidirectional", {extra}> (x, w, r, b, n, h)'
    check(graph(inputs, node, "float[] y, float[] last", "int32[3] n = {4, 0, 2}"), atol=1e-4)


ROIS = "float[2,4] r = {0.5, 1, 4, 3.2, -2, 0, 9, 2}, int64[2] b = {1, 0}"
STANDARD = [
    (9, graph("float[N,9] x", "TopK <k = 2> (x)", "float[] y, int64[] i")),
    (21, graph("int64[0,3] x", "NonZero(x)", "int64[] y")),
    (
        21,
        graph(
            "int64[9,2] x",
            "Unique <axis = 0, sorted = 0> (x)",
            "int64[] y, int64[] i, int64[] j, int64[] c",
        ),
    ),
    (21, graph("float[3,2] x, int64[0,1] i", "GatherND(x, i)")),
    (10, graph(IMAGE, 'RoiAlign <mode = "max", output_height = 2> (x, r, b)', constants=ROIS)),
    (
        16,
        graph(IMAGE, "RoiAlign <output_width = 3, spatial_scale = 0.8> (x, r, b)", constants=ROIS),
    ),
    (
        21,
        graph(
            IMAGE,
            "MaxRoiPool <pooled_shape = [2, 3]> (x, r)",
            constants="float[1,5] r = {1, 1, 0, 6, 3}",
        ),
    ),
    (17, graph("float[2,12,3,2] x", "DFT <inverse = 1> (x)")),
    (17, graph("float[2,50] x, float[10] w", "STFT(x, s, w)", constants="int64 s = {4}")),
    (21, graph("float[N,4] x", "DynamicQuantizeLinear(x)", "uint8[] y, float s, uint8 z")),
] + [
    (
        16,
        graph(
            f"{IMAGE}, float[N,3,4,2] p",
            f'GridSample <mode = "{mode}", padding_mode = "{border}"> (x, p)',
        ),
    )
    for mode, border in itertools.product(
        ["nearest", "bilinear", "bicubic"], ["zeros", "reflection"]
    )
]


@pytest.mark.parametrize(("opset", "text"), STANDARD)
def test_standard(opset, text):
    check(text, opset, atol=1e-4)


TREE = """nodes_treeids = [0, 0, 0, 1], nodes_nodeids = [0, 1, 2, 0], nodes_featureids = [1, 0, 0, 0],
    nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF", "LEAF"], nodes_values = [0.1, 0.0, 0.0, 0.0],
    nodes_truenodeids = [1, 0, 0, 0], nodes_falsenodeids = [2, 0, 0, 0],
    KIND_treeids = [0, 0, 1], KIND_nodeids = [1, 2, 0]"""
REGRESSOR = f"TreeEnsembleRegressor <{TREE.replace('KIND', 'target')}, n_targets = 2, target_ids = [0, 0, 1], target_weights = [1.0, -2.0, 0.5]"
CLASSIFIER = f"TreeEnsembleClassifier <{TREE.replace('KIND', 'class')}"
VECTORS = "support_vectors = [1.0, 0.5, -1.0, 0.2, 0.3, -0.7], kernel_params = [0.5, 1.0, 2.0]"
MACHINES = f"""SVMClassifier <{VECTORS}, kernel_type = "RBF", classlabels_ints = [4, 5, 6], vectors_per_class = [1, 1, 1],
    rho = [0.1, -0.2, 0.0], coefficients = [1.0, -1.0, -0.6, 0.7, 0.9, -0.8]"""
REGRESSORS = [
    f'{REGRESSOR}, aggregate_function = "AVERAGE">',
    f"{REGRESSOR}, base_values = [1.0, 2.0]>",
    f'{REGRESSOR}, aggregate_function = "MIN">',
    "LinearRegressor <targets = 2, coefficients = [1.0, 2.0, 3.0, 4.0], intercepts = [0.5, 1.0]>",
    f'SVMRegressor <{VECTORS}, kernel_type = "POLY", n_supports = 3, rho = [0.3], coefficients = [1.0, -2.0, 0.5]>',
    "Scaler <offset = [1.0, 2.0], scale = [0.5, 3.0]>",
    'Normalizer <norm = "L1">',
    'Normalizer <norm = "MAX">',
    "Imputer <imputed_value_floats = [7.0, 8.0]>",
    "FeatureVectorizer <inputdimensions = [3]>",
    "OneHotEncoder <cats_int64s = [0, 1, -1]>",
]
CLASSIFIERS = [
    f"{CLASSIFIER}, classlabels_int64s = [0, 1], class_ids = [0, 0, 0], class_weights = [0.1, 0.6, 0.2]>",
    f'{CLASSIFIER}, classlabels_int64s = [0, 1], class_ids = [0, 0, 0], class_weights = [-1.0, 0.6, 0.2], base_values = [0.3], post_transform = "LOGISTIC">',
    f'{CLASSIFIER}, classlabels_int64s = [7, 8, 9], class_ids = [0, 1, 2], class_weights = [1.0, 0.6, 0.8], post_transform = "SOFTMAX">',
    'LinearClassifier <classlabels_ints = [3, 4], coefficients = [1.0, 2.0, -1.0, -2.0], intercepts = [0.1, -0.1], post_transform = "LOGISTIC">',
    "LinearClassifier <classlabels_ints = [3, 4], coefficients = [1.0, 2.0], intercepts = [0.1]>",
    f"{MACHINES}>",
    f"{MACHINES}, prob_a = [-2.0, -1.0, -3.0], prob_b = [0.1, 0.0, -0.1]>",
    f'SVMClassifier <{VECTORS}, kernel_type = "SIGMOID", classlabels_ints = [4, 5], vectors_per_class = [2, 1], rho = [-0.1], coefficients = [1.0, 0.5, -1.5]>',
]


@pytest.mark.parametrize("node", REGRESSORS)
def test_regressors_and_features(node):
    check(graph("float[9,2] x", f"ai.onnx.ml.{node} (x)"))


@pytest.mark.parametrize("node", CLASSIFIERS)
def test_classifiers(node):
    check(graph("float[9,2] x", f"ai.onnx.ml.{node} (x)", "int64[] label, float[] scores"))


def test_zip_map():
    model = parse(
        'g (float[3,2] x) => (seq(map(string, float)) y) { y = ai.onnx.ml.ZipMap <classlabels_strings = ["a", "b"]> (x) }'
    )
    assert_runs_like_oracle(model)


@pytest.mark.parametrize(
    ("node", "element"),
    [
        ("DictVectorizer <int64_vocabulary = [7, 5, 0]>", "float"),
        ("CastMap", "float"),
        ('CastMap <cast_to = "TO_INT64", map_form = "SPARSE", max_map = 6>', "int64"),
        ('CastMap <map_form = "SPARSE", max_map = 9>', "float"),
    ],
)
def test_maps_as_inputs(node, element):
    model = parse(graph("map(int64, float) x", f"ai.onnx.ml.{node} (x)", f"{element}[] y"))
    assert_runs_like_oracle(model, {"x": {7: 2.5, 0: -1.25, 3: 4.0}})


def test_cast_map_reads_strings():
    model = parse(graph("map(int64, string) x", "ai.onnx.ml.CastMap (x)"))
    assert gimbal.Session(model).run(None, {"x": {7: "2.5", 0: "-1"}})[0].tolist() == [[-1, 2.5]]


@pytest.mark.parametrize(
    ("given", "result", "x"),
    [
        ("int64", "string", np.array([4, 1, 9])),
        ("string", "int64", np.array(["b", "", "a"], object)),
    ],
)
def test_category_mapper(given, result, x):
    node = 'CategoryMapper <cats_strings = ["a", "b"], cats_int64s = [9, 4], default_int64 = 7, default_string = "?">'
    model = parse(graph(f"{given}[3] x", f"ai.onnx.ml.{node} (x)", f"{result}[] y"))
    assert_runs_like_oracle(model, {"x": x})


SCALES = "float s = {0.0371}, float t = {0.0913}, float u = {7.31}, uint8 z = {121}"
SCALES += ", float p = {0.00390625}, uint8 o = {0}"
QUANTIZED = [
    ("uint8[3,4] a, uint8[4] b", "QLinearAdd(a, s, z, b, t, z, t, z)", "uint8"),
    ("uint8[3,4] a, uint8[4] b", "QLinearMul(a, s, z, b, t, z, t, z)", "uint8"),
    ("uint8[2,3,4] a", "QLinearSoftmax <axis = 1, opset = 13> (a, s, z, p, o)", "uint8"),
    ("uint8[2,3,4] a", "QLinearSoftmax <axis = 1, opset = 11> (a, s, z, p, o)", "uint8"),
    ("bool[3,1] c, uint8[3,4] a, uint8[4] b", "QLinearWhere(c, a, s, z, b, t, z, t, z)", "uint8"),
    ("uint8[3,4] a", "QLinearSigmoid(a, s, z, s, z)", "uint8"),
    ("uint8[1,3,3,5] a", "QLinearGlobalAveragePool <channels_last = 1> (a, s, z, t, z)", "uint8"),
    ("uint8[3,4] a, uint8[3,2] b", "QLinearConcat <axis = 1> (t, z, a, s, z, b, t, z)", "uint8"),
    (
        "uint8[3,4] a, uint8[2,4] b, int32[2] c",
        "QGemm <transB = 1> (a, s, z, b, t, z, c, u, z)",
        "uint8",
    ),
    (
        "uint8[3,4] a, uint8[4,2] b, float[2] c",
        "MatMulIntegerToFloat(a, b, s, t, z, z, c)",
        "float",
    ),
    ("float[N,3,4] a, uint8[4,2] b, float[2] c", "DynamicQuantizeMatMul(a, b, s, z, c)", "float"),
    ("uint8[3,4] a", "DequantizeLinear(a, s, z)", "float"),
    (
        "float[N,40] a, uint8[2,3,8] b, float[2,3] c, uint8[2,2] d",
        "MatMulNBits <K = 40, N = 2, bits = 4, block_size = 16> (a, b, c, d)",
        "float",
    ),
    (
        "float[N,32] a, uint8[2,2,8] b, float[2,2] c",
        "MatMulNBits <K = 32, N = 2, bits = 4, block_size = 16> (a, b, c)",
        "float",
    ),
    (
        "uint8[3,16] a, int64[2,2] i, float[3,2] c",
        "GatherBlockQuantized <block_size = 16> (a, i, c)",
        "float",
    ),
]


@pytest.mark.parametrize(("inputs", "node", "element"), QUANTIZED)
def test_quantized(inputs, node, element):
    check(graph(inputs, f"com.microsoft.{node}", f"{element}[] y", SCALES), atol=1e-4)


@pytest.mark.parametrize(
    ("inputs", "node"),
    [
        ("uint8[N,5,70] a, uint8[70,19] b, uint8 y0, uint8[19] y1", "MatMulInteger"),
        ("uint8[2,3,5,9] a, uint8[2,3,9,7] b, uint8 y0, uint8 y1", "MatMulInteger"),
        ("uint8[5,9] a, uint8[1,9,7] b, uint8 y0, uint8 y1", "MatMulInteger"),
        ("uint8[2,1,5,9] a, uint8[3,9,7] b, uint8 y0, uint8 y1", "MatMulInteger"),
        ("int8[9] a, int8[9,7] b, int8 y0, int8 y1", "MatMulInteger"),
        (
            "uint8[2,6,7,5] a, uint8[4,3,3,2] b, uint8 y0, uint8 y1",
            "ConvInteger <group = 2, pads = [1, 0, 1, 1]>",
        ),
        ("uint8[1,6,7,5] a, uint8[6,1,3,3] b, uint8 y0, uint8 y1", "ConvInteger <group = 6>"),
    ],
)
def test_integer_products_of_two_inputs(inputs, node):
    check(graph(inputs, f"{node} (a, b, y0, y1)", "int32[] y"))


TABLES = "float[2,2] c, float[2,2] s"
MAPPED = [
    graph(
        "float[2,12,9] x",
        "Col2Im <strides = [2, 1], dilations = [1, 2], pads = [1, 0, 0, 1]> (x, i, b)",
        constants="int64[2] i = {5, 6}, int64[2] b = {2, 3}",
    ),
    graph("float[2,2,3] x", "AffineGrid(x, s)", constants="int64[4] s = {2, 1, 3, 2}"),
    graph(
        f"float[2,2,12] x, {TABLES}, int64[2,2] p",
        "RotaryEmbedding <num_heads = 2, rotary_embedding_dim = 4> (x, c, s, p)",
    ),
    graph(
        "float[2,2,3,4] x, float[2,3,2] c, float[2,3,2] s",
        "RotaryEmbedding <interleaved = 1> (x, c, s)",
    ),
    graph(f"float[2,2,8] x, {TABLES}, int64[2,2] p", "com.microsoft.RotaryEmbedding(x, p, c, s)"),
    *(graph("float[3,2] x", f"ai.onnx.ml.{node} (x)") for node in REGRESSORS[5:]),
    *(
        graph(inputs, f"com.microsoft.{node}", "uint8[] y", SCALES)
        for inputs, node, _ in QUANTIZED[:6]
    ),
]


def test_index_maps_hold(tmp_path):
    for number, text in enumerate(MAPPED):
        model = parse(text, 23)
        feed = draw_with_bytes(model)
        write_case(tmp_path / str(number), model, feed.values(), oracle(model).run(None, feed))
    failures, checked = check_cases(tmp_path)
    assert failures == {}
    assert checked["disturbances"] > 10 * len(MAPPED)


def test_lstm_with_quantized_weights():
    node = "com.microsoft.DynamicQuantizeLSTM <hidden_size = 2> (x, w, r, , , , , , s, z, s, z)"
    inputs = "float[4,1,3] x, uint8[1,3,8] w, uint8[1,2,8] r"
    check(graph(inputs, node, constants="float[1] s = {0.004}, uint8[1] z = {128}"), atol=1e-2)


@pytest.mark.parametrize(
    "node",
    ["GatherElements(x, i)", "GatherND(x, i)", "ScatterElements(x, i, u)", "ScatterND(x, i, u)"],
)
@pytest.mark.parametrize("index", [3, -4, 2**62, -(2**63)])
def test_index_out_of_range(node, index):
    model = parse(graph("float[3,1] x, int64[1,1] i, float[1,1] u", node))
    with pytest.raises(Exception, match="out of range"):
        gimbal.Session(model).run(None, draw_inputs(model) | {"i": np.array([[index]])})


def test_forest_with_every_test_and_missing_values():
    random, trees, size = np.random.default_rng(0), 11, 15
    ids, owners = np.tile(np.arange(size), trees), np.repeat(np.arange(trees), size)
    is_leaf = ids >= size // 2
    tests = random.choice(["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"], ids.size)
    lists = {
        "nodes_treeids": owners,
        "nodes_nodeids": ids,
        "nodes_modes": np.where(is_leaf, "LEAF", np.char.add("BRANCH_", tests)),
        "nodes_featureids": random.integers(0, 3, ids.size),
        "nodes_values": random.choice([-1, 0, 1, np.nan], ids.size),
        "nodes_missing_value_tracks_true": random.integers(0, 2, ids.size),
        "nodes_truenodeids": (2 * ids + 1) * ~is_leaf,
        "nodes_falsenodeids": (2 * ids + 2) * ~is_leaf,
        "target_treeids": owners[is_leaf],
        "target_nodeids": ids[is_leaf],
        "target_ids": 0 * ids[is_leaf],
        "target_weights": random.standard_normal(is_leaf.sum()),
    }
    model = parse(graph("float[N,3] x", "ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1> (x)"))
    for name, values in lists.items():
        model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, values.tolist()))
    for rows in (1, 37):
        x = random.choice(np.array([-1, 0, 0.5, 1, np.nan], np.float32), (rows, 3))
        assert_runs_like_oracle(model, {"x": x})
    with pytest.raises(Exception, match="need 3 features"):
        model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 2
        gimbal.Session(model).run(None, {"x": np.zeros((1, 2), np.float32)})


def test_tree_with_a_cycle():
    node = REGRESSOR.replace("[1, 0, 0, 0], nodes_false", "[0, 0, 0, 0], nodes_false")
    model = parse(graph("float[1,2] x", f"ai.onnx.ml.{node}> (x)"))
    with pytest.raises(Exception, match="cycle"):
        gimbal.Session(model).run(None, {"x": np.zeros((1, 2), np.float32)})


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormalLike <mean = 2.0, scale = 3.0>", 2, 3),
        ("RandomUniformLike <high = 12.0>", 6, 12**0.5),
        ("Bernoulli <seed = 1.0>", 0.2, 0.4),
    ],
)
def test_draws_have_their_distribution(node, mean, deviation):
    session = gimbal.Session(parse(graph("float[N] x", f"{node} (x)")))
    (y,) = session.run(None, {"x": np.full(20000, 0.2, np.float32)})
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), rel=0.05)


def test_multinomial_draws_in_proportion():
    chances = np.array([[0.1, 0.6, 0.3], [0.5, 0.01, 0.49]], np.float32)
    model = parse(graph("float[2,3] x", "Multinomial <sample_size = 20000> (x)", "int32[] y"))
    feed = {"x": np.log(chances) + 3}
    for session in (gimbal.Session(model), oracle(model)):
        (y,) = session.run(None, feed)
        assert y.dtype == np.int32
        np.testing.assert_allclose([np.bincount(row) / 20000 for row in y], chances, atol=0.02)


WORDS = ["", "a", "ab", "aab", "abab", "b1", "é", "aé", "A_9", "a b", "a\n", "-", "aaaa"]
WORDS += ["Ab", "aB", "a\nb", "\u212a", "K"]


@pytest.mark.parametrize(
    "pattern",
    [
        r"(ab)*",
        r"a{2,3}b?|\w\d",
        r"[^a]",
        r"a.",
        r"(?:a|b)+?",
        r"[\w-]{1,}",
        r"^a\b.*$",
        r"(a*)*",
        r"[\Da]\S",
        r"\x61{4}",
        r"(?i)ab|k",
        r"(?i:a)b|(?i)[^a]",
        r"(?i)a(?-i)b",
        r"(?s)a.b?",
        r"(?ms)a$.^b",
        r"(?m)a\z\nb",
        r"(?P<first>a)(?<second>b)",
        r"[[:upper:]][[:^alpha:]]*",
        r"(?i)[[:^lower:][:cntrl:]]+",
        r"[[:ascii:]][[:space:][:punct:]]?",
    ],
)
def test_regex(pattern):
    model = parse(graph("string[N] x", "RegexFullMatch(x)", "bool[] y"))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("pattern", pattern))
    assert_runs_like_oracle(model, {"x": np.array(WORDS, dtype=object)})


BLOCKS = {
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "mxfp4": (32, 17),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BLOCKS)
def test_packed_blocks(name):
    elements, size = BLOCKS[name]
    node = f'DequantizePacked <format = "gguf:{name}", shape = [4, {elements}]> (x)'
    model = parse(graph("uint8[N] x", node), 29)
    feed = {"x": np.random.default_rng(0).integers(0, 256, 4 * size, np.uint8)}
    expected = ReferenceEvaluator(model).run(None, feed)[0]
    np.testing.assert_allclose(gimbal.Session(model).run(None, feed)[0], expected, rtol=1e-5)
