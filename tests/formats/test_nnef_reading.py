"""Other people's NNEF: the standard against NumPy, and what tract writes against onnxruntime."""

import gzip
import io
import tarfile

import nnef
import numpy as np
import pytest
import tract

import gimbal
from support.models import assert_same, draw_inputs, oracle, parse, save

X = np.random.default_rng(0).standard_normal((1, 2, 4, 6)).astype(np.float32)


def document(body, fragments="", shape="[1, 2, 4, 6]"):
    return f"version 1.0;\n{fragments}\ngraph g(x) -> (y)\n{{\nx = external(shape = {shape});\n{body}\n}}\n"


def write(folder, text, quantization=None, **tensors):
    (folder / "graph.nnef").write_text(text)
    if quantization:
        (folder / "graph.quant").write_text(quantization)
    for label, tensor in tensors.items():
        with open(folder / f"{label}.dat", "wb") as file:
            nnef.write_tensor(
                file, tensor, quantized=tensor.dtype.kind in "iu" and bool(quantization)
            )
    return folder


def run(path, x=X):
    """In onnxruntime, so that the ONNX is checked too."""
    return oracle(gimbal.convert(path)).run(None, {"x": x})[0]


def windows(x, mode="constant", **fill):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], mode, **fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


BOX = "size = [1, 1, 3, 3]"
CHANNEL_SQUARES = (X**2).sum(1, keepdims=True)
STANDARD = {
    "y = x + [[10.0, 20.0]];": X + np.float32([10, 20])[:, None, None],
    "y = select(x > 0.0 && !(x >= 1.0), x * 2.0, -x);": np.where((X > 0) & (X < 1), X * 2, -X),
    "y = reshape(x, shape = [-1, 0], axis_start = 1, axis_count = 2);": X,
    "y = transpose(x, axes = [1, 0]);": X.transpose(1, 0, 2, 3),
    "[a, b] = split(x, axis = 3, ratios = [1, 2]); y = concat([b, a], axis = 3);": np.roll(
        X, -2, 3
    ),
    "y = stack(unstack(x, axis = 1), axis = 3);": X.transpose(0, 2, 3, 1),
    "y = slice(x, axes = [3, 2], begin = [-4, 3], end = [0, 0], stride = [1, -1]);": X[
        :, :, 3:0:-1, 2:
    ],
    "y = add_n([x, x, constant(shape = [1, 2], value = [1.0])]);": 2 * X + 1,
    "y = pad(x, padding = [(0, 0), (0, 0), (2, 0), (1, 3)], border = 'reflect-even');": np.pad(
        X, [(0, 0), (0, 0), (2, 0), (1, 3)], "symmetric"
    ),
    f"y = box(x, {BOX}, border = 'replicate');": windows(X, "edge").sum((4, 5)),
    f"y = max_pool(x, {BOX});": windows(X).max((4, 5)),
    f"y = avg_pool(x, {BOX}, border = 'ignore');": np.nanmean(
        windows(X, constant_values=np.nan), (4, 5)
    ),
    f"y = argmax_pool(x, {BOX});": windows(X).reshape(*X.shape, 9).argmax(4),
    f"y = sample(x * 2.0, argmax_pool(x, {BOX}), {BOX});": 2 * windows(X).max((4, 5)),
    "y = local_response_normalization(x, size = [1, 3, 1, 1], alpha = 3.0);": X
    / np.sqrt(1 + CHANNEL_SQUARES),
    "y = l2_normalization(x, axes = [1]);": X / np.sqrt(CHANNEL_SQUARES),
    "y = debox(x, size = [1, 1, 2, 1], stride = [1, 1, 2, 1]);": X.repeat(2, 2),
    "y = nearest_upsample(x, factor = [2, 3]);": X.repeat(2, 2).repeat(3, 3),
    "y = nearest_downsample(x, factor = [2, 3]);": X[:, :, ::2, ::3],
    "y = area_downsample(x, factor = [2, 3]);": X.reshape(1, 2, 2, 2, 2, 3).mean((3, 5)),
    "y = softmax(x, axes = [1, 3]);": softmax(X, (1, 3)),
    "y = argmin_reduce(x, axes = [2, 3]);": X.reshape(1, 2, 1, 24).argmin(3, keepdims=True),
    "mean, y = moments(x, axes = [2]);": X.var(2, keepdims=True),
    "y = any_reduce(x > 1.0, axes = [3]);": (X > 1).any(3, keepdims=True),
    "y = linear_quantize(x, 0.0, 1.5, bits = 2);": np.floor(X.clip(0, 1.5) * 2 + 0.5) / 2,
    "w = constant(shape = [2, 1, 3, 3], value = [1.0]); y = conv(x, w, 1.0, groups = 0);": windows(
        X
    ).sum((4, 5))
    + 1,
    "w = constant(shape = [2, 3, 2, 2], value = [1.0]); y = deconv(x, w, stride = [2, 2]);": X.sum(
        1, keepdims=True
    )
    .repeat(3, 1)
    .repeat(2, 2)
    .repeat(2, 3),
}


@pytest.mark.parametrize("body", STANDARD)
def test_standard_operation(body, tmp_path):
    assert_same(run(write(tmp_path, document(body))), STANDARD[body])


def test_fragments_have_the_whole_expression_language(tmp_path):
    fragments = """extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;
    fragment series(x: tensor<scalar>, weights: scalar[], mode: string = 'ab') -> (y: tensor<scalar>) {
        rest = series(x, weights = weights[1:], mode = mode + "c") * x if length_of(weights) > 1 else 0.0;
        y = rest + weights[0] * (2.0 if mode[2:] == 'cc' || (7 in [1, 2]) else 1.0);
    }
    fragment both<? = scalar>(x: tensor<?>, pairs: (integer, scalar)[]) -> (a: tensor<?>, b: tensor<?>[]) {
        weights = [for (n, w) in pairs, i in range_of(pairs) if i != 1 yield w * scalar(2 ^ n / 2)];
        a = series(x, weights = weights + [0.5] * integer(1.9));
        b = [x] * length_of(shape_of(x)[2:]);
    }"""
    body = "a, [b, c] = both<scalar>(x, pairs = [(1, 3.0), (9, 9.0), (3, -1.0)]); y = a - b;"
    assert_same(run(write(tmp_path, document(body, fragments))), 3 - 4 * X + X * X - X)


def test_quantization_keeps_the_stored_integers(tmp_path):
    scheme = "zero_point_linear_quantize(scale = {}, zero_point = {}, bits = 8, signed = {}, symmetric = false);"
    quantization = "\n".join(
        [
            '"x": ' + scheme.format(0.5, 100, "false"),
            '"w": ' + scheme.format([0.25, 1e-12], [0, 0], "true"),
            '"b": linear_quantize(min = -1.0, max = 4.1, bits = 8);',
            '"y": ' + scheme.format(0.25, -3, "true"),
        ]
    )
    body = "w = variable(shape = [2, 2], label = 'w'); b = variable(shape = [1, 2], label = 'b'); y = linear(x, w, b);"
    write(
        tmp_path,
        document(body, shape="[1, 2]"),
        quantization,
        w=np.int8([[4, -8], [1, 1]]),
        b=np.uint8([[100, 0]]),
    )
    assert_same(run(tmp_path, np.uint8([[110, 98]])), np.int8([[8 * 4 - 3, -1 * 4 - 3]]))


TRACT_WRITES = {
    "deconvolution": """(float[1,4,5] x, float[4,3,3] w, float[6] b) => (float[1,6,T] y) {
        y = ConvTranspose<group=2, strides=[2], pads=[1,0]>(x, w, b) }""",
    "symbols": """(float[N,4,T] x, float[3,4,3] w) => (float[N,M,3] y) {
        c = Conv<strides=[2], pads=[1,1]>(x, w)
        p = MaxPool<kernel_shape=[2]>(c)
        y = Transpose<perm=[0,2,1]>(p) }""",
    "scan": """(float[5,2,3] x, float[2,8,3] w, float[2,8,2] r) => (float[5,2,2,2] y, float[2,2,2] h) {
        y, h = LSTM<hidden_size=2, direction="bidirectional">(x, w, r) }""",
    "attention": """(float[2,3,4] x, float[4,4] w, float[4] b) => (float[2,3,3] y) {
        n = LayerNormalization(x, b)
        q = MatMul(n, w)
        k = Transpose<perm=[0,2,1]>(x)
        s = MatMul(q, k)
        y = Softmax(s) }""",
    "integers": """(uint8[2,3] x) => (uint8[2,2] y)
        <uint8[3,2] k = {9,200,3,4,250,6}, float s = {0.3}, uint8 z = {7}> {
        y = QLinearMatMul(x, s, z, k, s, z, s, z) }""",
}


@pytest.mark.parametrize("name", TRACT_WRITES)
def test_what_tract_writes(name, tmp_path):
    model = parse(f"g {TRACT_WRITES[name]}", 17, ["w", "r", "b"])
    loaded = tract.onnx().load(str(save(model, tmp_path / "model.onnx")))
    loaded.set_output_fact(0, None)
    tract.nnef().with_extended_identifier_syntax().write_model_to_tar_gz(
        loaded.into_model(), str(tmp_path / "saved")
    )
    feed = draw_inputs(model, T=9)
    assert_same(
        oracle(gimbal.convert(tmp_path / "saved")).run(None, feed), oracle(model).run(None, feed)
    )


def archive(members):
    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode="w") as tar:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return contents.getvalue()


def test_submodels_in_an_archive_of_a_folder():
    body = "y = tract_core_submodel(tract_core_submodel(x, label = 'a'), label = 'b');"
    members = {
        "./model/a/graph.nnef": document("y = exp(x);").encode(),
        "./model/b.nnef.tar": archive({"graph.nnef": document("y = x - 1.0;").encode()}),
        "./model/graph.nnef": document(body).encode(),
    }
    assert_same(run(archive(members)), np.exp(X) - 1)


def test_archives_within_archives_share_one_limit():
    inner = gzip.compress(archive({"graph.nnef": document("y = x;").encode() + b" " * 4_000_000}))
    outer = document("y = tract_core_submodel(x, label = 'a');").encode()
    packed = gzip.compress(archive({"graph.nnef": outer, "a.nnef.tgz": inner}))
    with pytest.raises(gimbal.Error, match="the archive expands past the limit"):
        gimbal.inspect(packed)


def recursive(expression):
    return (
        f"fragment f(x: tensor<scalar>, n: integer) -> (y: tensor<scalar>) {{ y = {expression}; }}"
    )


MALFORMED = [
    (document("y = relu(x)"), r'line 7, column 1: expected ";" but found "}"'),
    (document("y = relu(z);"), r'line 6, column 10: "z" is not defined'),
    (document("y = rellu(x);"), r'line 6, column 5: the operation "rellu" is not supported'),
    (
        document("y = softmax(x, axis = 1);"),
        r'line 6, column 5: softmax: it has no parameter "axis"',
    ),
    (document("y = matmul(x, x);"), r"line 6, column 5: matmul: .*6 is not 4"),
    (document("z = relu(x);"), r'line 3, column 7: the graph declares "y" but never assigns it'),
    (document("y = variable(shape = [3], label = 'w');"), r"w.dat has the shape \[2\], not \[3\]"),
    (document("y = variable(shape = [2], label = 'v');"), r'there is no file "v.dat"'),
    (document("y = variable(shape = [2], label = '../w');"), "is outside the model's folder"),
    (
        document("y = variable(shape = [2], label = 'cut');"),
        "cut.dat: byte 4: .* 8 bytes .* 5 follow",
    ),
    (document(f"y = {'(' * 99}x{')' * 99};"), "nest deeper than the limit of 64"),
    (document("y = f(x, n = 0);", recursive("f(x, n = n + 1)")), "line 2, .* nest deeper"),
    (
        document(
            "y = f(x, n = 60);", recursive("[f(x, n = n - 1), f(x, n = n - 1)][0] if n > 0 else x")
        ),
        "expand past",
    ),
    (document("y = [1.0] * 1000000000000;"), "expand past"),
    (document("s = 'a' * 500000; y = [for i in [0] * 9000 yield length_of(s)];"), "expand past"),
    (document("y = tract_core_submodel(x, label = '.');"), "limit"),
]


@pytest.mark.parametrize(("text", "message"), MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_file_gets_its_position_and_cause(text, message, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    write(tmp_path, "", w=np.float32([1, 2]))
    write(folder, text, w=np.float32([1, 2]))
    (folder / "cut.dat").write_bytes((folder / "w.dat").read_bytes()[:-3])
    with pytest.raises(gimbal.Error, match=message):
        gimbal.inspect(folder)


def test_an_input_that_is_quantized_in_floats_keeps_its_name(tmp_path):
    quantization = '"x": linear_quantize(min = -1.0, max = 1.0, bits = 4);'
    folder = write(tmp_path, document("y = neg(x);"), quantization)
    steps = np.round((np.clip(X, -1, 1) + 1) / 2 * 15)
    assert_same(run(folder), -(steps / 15 * 2 - 1))
