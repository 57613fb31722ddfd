"""What we write as NNEF: run by tract, loaded by Khronos's parser where portable, and read back.

GIMBAL_SEEDS=0:10000 makes the random graphs a soak.
"""

import os
import tarfile

import nnef
import numpy as np
import onnx
import pytest
import tract

import gimbal
from support.models import assert_same, cli, draw_inputs, oracle, parse, save
from support.random_graphs import random_feeds, random_graph

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:40").split(":")))


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max(initial=1))


def run_in_tract(path, feed):
    runnable = tract.nnef().with_onnx().load(str(path)).into_runnable()
    return [value.to_numpy() for value in runnable.run(list(feed.values()))]


def round_trip(model, folder, feeds=None, in_tract=True):
    """Checks the model as NNEF and back as ONNX, and returns whether the NNEF is portable."""
    path = folder / "model.nnef"
    is_portable = gimbal.convert(model, path, no_verify=True)["dialect"].startswith("portable")
    assert is_portable == ("extension" not in (path / "graph.nnef").read_text())
    if is_portable:
        nnef.infer_shapes(nnef.load_graph(str(path)))
    back = onnx.load_from_string(gimbal.convert(path, no_verify=True, no_optimize=True))
    onnx.checker.check_model(back, full_check=True)
    assert [x.name for x in back.graph.output] == [x.name for x in model.graph.output]
    for feed in feeds or [draw_inputs(model)]:
        expected = oracle(model).run(None, feed)
        assert_close(oracle(back).run(None, feed), expected)
        if in_tract:
            assert_close(run_in_tract(path, feed), expected)
    return is_portable


def graph(inputs, *nodes, constants=""):
    """A model whose outputs are those of the last node; the inputs w, r, b and p are weights."""
    outputs = ", ".join(f"float {name}" for name in nodes[-1].split("=")[0].split(","))
    model = parse(f"g ({inputs}) => ({outputs}) <{constants}> {{ {' '.join(nodes)} }}", 21, "wrbp")
    for output in model.graph.output:
        output.ClearField("type")
    return onnx.shape_inference.infer_shapes(model)


IMAGE = "float[2,4,5,6] x"
CELL = "float[{1},{0},3] w, float[{1},{0},2] r"

PORTABLE = {
    "trailing_axes_broadcast": graph("float[4,4,4] x, float[4] z", "y = Sub(z, x)"),
    "vector_products": graph(
        "float[2,3,4] x, float[4] z, float[2] w", "t = MatMul(x, z)", "y = MatMul(w, t)"
    ),
    "activations": graph(
        IMAGE, "a = Elu(x)", "c = HardSwish(a)", "d = Softplus(c)", "y = Reciprocal(d)"
    ),
    "conditions": graph(
        IMAGE, "n = Neg(x)", "c = Less(x, n)", "f = Cast<to=1>(c)", "y = Where(c, f, x)"
    ),
    "three_maxima": graph("float[2,3] x, float[3] z, float v", "y = Max(x, z, v)"),
    "norm": graph(IMAGE, "y = ReduceL2<keepdims=0>(x, a)", constants="int64[2] a = {-1,1}"),
    "cumulated": graph(
        IMAGE, "y = CumSum<reverse=1, exclusive=1>(x, a)", constants="int64 a = {1}"
    ),
    "spectrum": graph(
        "float[1,12,1] x", 'y = STFT(x, s, "", n)', constants="int64 s = {2}, int64 n = {4}"
    ),
    "exclusive_or": graph("bool[6] x, bool[2,1] z", "y = Xor(x, z)"),
    "product_of_a_broadcast": graph(
        "float[2,6,1] x, float[2,3] w",
        "t = Expand(x, s)",
        "y = MatMul(t, w)",
        constants="int64[3] s = {2,6,2}",
    ),
    "strided_pixels": graph(
        f"{IMAGE}, float[2,4,1,1] w", "t = Softmax(x)", "y = Conv<strides=[2,2]>(t, w)"
    ),
    "argmax": graph(IMAGE, "y = ArgMax<axis=-2, keepdims=0>(x)"),
    "remainder": graph("float[9] x, float[9] z", "y = Mod<fmod=1>(x, z)"),
    "picked": graph(IMAGE, "y = Gather<axis=2>(x, i)", constants="int64[2,2] i = {4,0,1,-1}"),
    "reversed": graph(
        IMAGE,
        "y = Slice(x, s, e, a, t)",
        constants="int64[2] s = {-1,1}, int64[2] e = {-9,9}, int64[2] a = {3,2}, int64[2] t = {-2,2}",
    ),
    **{
        f"pad_{mode}": graph(
            IMAGE, f'y = Pad<mode="{mode}">(x, a)', constants="int64[8] a = {0,0,2,1,0,0,1,3}"
        )
        for mode in ("edge", "reflect", "wrap")
    },
    "pad_and_crop": graph(
        IMAGE, "y = Pad(x, a, v)", constants="int64[8] a = {0,-1,2,1,0,1,-1,0}, float v = {0.5}"
    ),
    "deconvolution": graph(
        f"{IMAGE}, float[4,3,3,2] w, float[6] b",
        "y = ConvTranspose<group=2, strides=[2,3], dilations=[2,1], pads=[1,0,2,1], output_padding=[1,2]>(x, w, b)",
    ),
    "max_pool_past_the_end": graph(
        IMAGE, "y = MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>(x)"
    ),
    "average_past_the_padding": graph(
        IMAGE,
        "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)",
    ),
    "blocks": graph(
        "float[1,2,4,6] x",
        "t = SpaceToDepth<blocksize=2>(x)",
        'y = DepthToSpace<blocksize=2, mode="CRD">(t)',
    ),
    "response": graph(IMAGE, "y = LRN<size=3, alpha=0.5>(x)"),
    **{
        f"resize_{mode}": graph(
            IMAGE, f'y = Resize<mode="{mode}">(x, "", s)', constants="float[4] s = {1,1,2,1.5}"
        )
        for mode in ("nearest", "linear", "cubic")
    },
    "one_step": graph(
        f"float[1,2,3] x, {CELL.format(8, 1)}", "y, h, c = LSTM<hidden_size=2>(x, w, r)"
    ),
    "branches": graph(
        "float[3] x, bool c",
        "y = If(c) <then_branch = a () => (float[3] u) {u = Neg(x)}, else_branch = e () => (float[3] v) {v = Exp(x)}>",
    ),
}

TRACTS = {
    "erf": graph(IMAGE, "y = Gelu(x)"),
    "doubles": graph("double[3] x", "y = Sigmoid(x)"),
    "integers": graph(
        "int32[7] x", "t = Sub(x, k)", "y = Mod(t, m)", constants="int32 k = {5}, int32 m = {3}"
    ),
    "lookup": graph("int64[N] x, float[2,3] w", "y = Gather(w, x)"),
    "points": graph(
        "float[N,3,4,2] x, int64[N,5,2] i", "t = Neg(i)", "y = GatherND<batch_dims=1>(x, t)"
    ),
    "scattered": graph(
        "float[N,3] x, int64[1,2] i, float[1] u", "t = Neg(i)", "y = ScatterND(x, t, u)"
    ),
    "causal_mask": graph(
        "float[N,T,T] x",
        "s = Shape(x)",
        "n = Gather(s, one)",
        "t = Range(zero, n, one)",
        "u = Unsqueeze(t, last)",
        "c = LessOrEqual(t, u)",
        "m = Where(c, open, shut)",
        "y = Add(x, m)",
        constants="int64 zero = {0}, int64 one = {1}, int64[1] last = {1}, float open = {0}, float shut = {-9}",
    ),
    "top": graph(IMAGE, "y, i = TopK<axis=2>(x, k)", constants="int64[1] k = {3}"),
    "triangle": graph("float[N,4] x", "y = Trilu<upper=0>(x)"),
    "einsum": graph("float[2,3,4] x, float[4,3] z", 'y = Einsum<equation="abc,cb->ba">(x, z)'),
    "quantized": graph(
        IMAGE,
        "q = QuantizeLinear(x, s, z)",
        "y = DequantizeLinear(q, s, z)",
        constants="float[4] s = {0.01,0.02,0.1,0.5}, uint8[4] z = {128,3,250,7}",
    ),
    "symbolic_windows": graph(
        "float[N,2,T] x, float[2,3,3] w",
        "t = ConvTranspose<strides=[2]>(x, w)",
        "y = MaxPool<kernel_shape=[3], strides=[2], ceil_mode=1>(t)",
    ),
    "symbolic_reversal": graph(
        "float[N,T] x",
        "y = Slice(x, s, e, a, s)",
        constants="int64[1] s = {-1}, int64[1] e = {-999999999999}, int64[1] a = {1}",
    ),
    "symbolic_resize": graph(
        "float[1,2,H,W] x",
        'y = Resize<mode="linear">(x, "", s)',
        constants="float[4] s = {1,1,2,2}",
    ),
    "gru": graph(
        f"float[T,N,3] x, {CELL.format(6, 2)}, float[2,12] b",
        'y, h = GRU<hidden_size=2, direction="bidirectional", linear_before_reset=1>(x, w, r, b)',
    ),
    "rnn": graph(
        f"float[4,2,3] x, {CELL.format(2, 1)}",
        'y = RNN<hidden_size=2, activations=["Softsign"], clip=0.7>(x, w, r)',
    ),
    "lstm_of_unequal_lengths": graph(
        f"float[4,3,3] x, {CELL.format(8, 2)}, float[2,16] b, float[2,6] p",
        'y, h, c = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b, n, "", "", p)',
        constants="int32[3] n = {4,1,3}",
    ),
}


@pytest.mark.parametrize("name", [*PORTABLE, *TRACTS])
def test_operator(name, tmp_path):
    assert round_trip((PORTABLE | TRACTS)[name], tmp_path) == (name in PORTABLE)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_graph(seed, tmp_path):
    model = random_graph(seed)
    feeds = random_feeds(model)
    round_trip(model, tmp_path, feeds, in_tract=all(x.size for x in feeds[0].values()))


def test_a_convolution_of_one_pixel_keeps_its_axes_and_odd_names(tmp_path):
    model = parse(
        """frame (float[1,1,6] "audio:0", float[4,6,1,1] "dense/a;kernel") => (float[1,4] "dense/a;y", float[1,4] "dense;a/y")
        <int64[4] image = {1,6,1,1}> {
            pixel = Reshape("audio:0", image)
            ["dense/a;call"] mixed = Conv(pixel, "dense/a;kernel")
            "dense/a;y" = Flatten(mixed)
            "dense;a/y" = Neg("dense/a;y")
        }""",
        weights=["dense/a;kernel"],
    )
    assert round_trip(model, tmp_path)
    back = onnx.load_from_string(gimbal.convert(tmp_path / "model.nnef"))
    assert [node.name for node in back.graph.node if node.op_type == "Conv"] == ["dense/a;call"]
    assert "dense/a;kernel" in [weight.name for weight in back.graph.initializer]


NAMES = [
    "a b",
    "a_b",
    "A_B",
    "a\nb",
    "graph",
    "info",
    "true",
    "0",
    "é'\"\\%41",
    "add",
    "../x",
    "x" * 300,
]


def model_of_names():
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")
    del model.graph.node[:], model.graph.output[:]
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "a/b"
    for before, name in zip(["x", *NAMES], NAMES, strict=False):
        model.graph.node.append(onnx.helper.make_node("Cos", [before], [name]))
        model.graph.output.append(onnx.helper.make_tensor_value_info(name, 1, ["a/b"]))
    return model


def test_any_name_survives(tmp_path):
    model = model_of_names()
    round_trip(model, tmp_path)
    back = onnx.load_from_string(gimbal.convert(tmp_path / "model.nnef"))
    assert back.graph.input == model.graph.input


def test_extended_identifiers_show_tract_the_names(tmp_path):
    source, path = save(model_of_names(), tmp_path / "m.onnx"), tmp_path / "saved"
    cli("tract", source, "--nnef-extended-identifier", "dump", "--nnef-tar", path)
    loaded = tract.nnef().load(str(path))
    assert [loaded.output_name(i) for i in (0, 8)] == [NAMES[0], NAMES[8]]


@pytest.mark.parametrize("suffix", [".nnef.tar", ".nnef.tgz"])
def test_archives(suffix, tmp_path):
    model, path = PORTABLE["deconvolution"], tmp_path / f"model{suffix}"
    assert "portable NNEF" in cli("convert", save(model, tmp_path / "m.onnx"), "-o", path).stdout
    with tarfile.open(path, "r:gz" if suffix.endswith("tgz") else "r:") as archive:
        assert archive.getnames()[0] == "graph.nnef"
    feed = draw_inputs(model)
    assert_close(run_in_tract(path, feed), oracle(model).run(None, feed))


def test_an_old_quantization_does_not_outlive_its_graph(tmp_path):
    (tmp_path / "model.nnef").mkdir()
    (tmp_path / "model.nnef/graph.quant").write_text(
        '"y": linear_quantize(min = 0.0, max = 1.0, bits = 1);'
    )
    assert round_trip(PORTABLE["activations"], tmp_path)


def test_what_nnef_cannot_say_is_refused_by_node(tmp_path):
    model = graph("float[3,3] x", "y = RandomNormalLike(x)")
    model.graph.node[0].name = "volume"
    with pytest.raises(gimbal.Error, match='"volume"'):
        gimbal.convert(model, tmp_path / "model.nnef")
    assert not list(tmp_path.iterdir())
