"""How many Transposes a channels-last backend leaves. Inputs named w... are weights."""

import re

import numpy as np
import onnx
import pytest

import gimbal
from support.adapting import assert_adapts, operators
from support.models import assert_same, cli, draw_inputs, oracle, save
from support.rewrites import with_weights

CHAIN = """chain (float[1,3,12,12] image, float[5,3,3,3] w1, float[5] wb, float[6,5,3,3] w2,
                 float[4,6,1,1] w3) => (float[1,4,8,8] scores) {
    first = Conv(image, w1, wb)
    active = Relu(first)
    second = Conv(active, w2)
    bounded = Tanh(second)
    scores = Conv(bounded, w3)
}"""


def transposes(model):
    return operators(model).count("Transpose")


def test_a_chain_of_convs_has_a_transpose_at_each_end_only():
    result = assert_adapts(CHAIN)
    kinds = [node.op_type for node in result.graph.node if node.domain != "gimbal.nhwc"]
    assert kinds == ["Transpose", "Relu", "Tanh", "Transpose"]
    assert [list(w.dims) for w in result.graph.initializer if w.name.startswith("w1")] == [
        [5, 3, 3, 3]
    ]
    for function in result.functions:
        assert [node.op_type for node in function.node if node.op_type != "Transpose"] == ["Conv"]


def test_each_transpose_is_explained(tmp_path):
    model = save(with_weights(CHAIN), tmp_path / "chain.onnx")
    text = cli("adapt", model, "--backend", "nhwc", "-o", tmp_path / "out.onnx").stdout
    assert '[1,3,12,12] to [1,12,12,3]: input "image" keeps its layout, and' in text
    assert 'gives channels last, and output "scores" keeps its layout' in text
    assert "verified on" in text


def test_optimize_keeps_the_calls_and_adapting_again_changes_nothing():
    result = assert_adapts(CHAIN)
    for again in (gimbal.optimize(result), assert_adapts(result)):
        assert [(n.domain, n.op_type) for n in again.graph.node] == [
            (n.domain, n.op_type) for n in result.graph.node
        ]
    assert operators(assert_adapts(result, "onnx")) == ["Conv", "Relu", "Conv", "Tanh", "Conv"]


def constant(name, value):
    return f"{name} = Constant <value = {value}> ()"


# Each makes b, with 4 channels, from a[N,4,4,4].
BETWEEN = {
    "broadcast": "b = Add(a, wrow)",
    "variable broadcast": "m = ReduceMean <keepdims = 0> (a, {0, 1}) b = Mul(a, m)",
    "softmax": "b = Softmax <axis = 1> (a)",
    "reduction": "m = ReduceMax(a, {1}) b = Sub(a, m)",
    "whole reduction": "m = ReduceSum(a) b = Sub(a, m)",
    "dropped axis": "m = ReduceSum <keepdims = 0> (a, {2}) b = Unsqueeze(m, {3})",
    "concat and split": "p, q = Split <axis = 1, num_outputs = 2> (a) b = Concat <axis = 1> (q, p)",
    "slice without axes": "b = Slice(a, {0, 0, 1}, {99, 4, 3})",
    "pad": 'b = Pad <mode = "reflect"> (a, {0, 0, 1, 2, 0, 0, 0, 1})',
    "pad with axes": 'b = Pad(a, {1, 2}, "", {2})',
    "gather": "b = Gather <axis = 1> (a, {3, 0, 0, 1})",
    "tile": "b = Tile(a, {1, 1, 2, 3})",
    "expand": "m = ReduceMin(a, {2}) b = Expand(m, {1, 4, 3, 4})",
    "top": "b, i = TopK <axis = 2> (a, {2})",
    "nearest": constant("s", "float[4] {1, 1, 2, 3}") + ' b = Resize(a, "", s)',
    "cubic": constant("s", "float[4] {1, 1, 2, 3}") + ' b = Resize <mode = "cubic"> (a, "", s)',
    "merged space": "m = Reshape(a, {0, 4, 16}) s = Softmax(m) b = Reshape(s, {0, 4, 2, 8})",
    "own transposes": """t = Transpose <perm = [0, 2, 3, 1]> (a) n = LayerNormalization(t, wrow)
        m = MatMul(n, wsquare) b = Transpose <perm = [0, 3, 1, 2]> (m)""",
    "weights on the left": "m = Reshape(a, {0, 4, 16}) p = MatMul(wsquare, m) b = Reshape(p, {0, 4, 4, 4})",
    "shape": "s = Shape <start = 1> (a) t = Concat <axis = 0> ({-1}, s) r = Relu(a) b = Reshape(r, t)",
    "fill": "s = Shape(a) z = ConstantOfShape(s) b = Concat <axis = 2> (a, z)",
    "quantized": constant("s", "float[1] {0.25}") + " q = QuantizeLinear(a, s) b = DequantizeLinear(q, s)",
    "dense layers": """f = Flatten(a) r = Relu(f) g = Gemm <transB = 1> (r, wdense, wbias)
        h = Tanh(g) b = Reshape(h, {-1, 4, 4, 4})""",
    "branches": """b = If(flag) <
        then_branch = yes () => (float[N,4,4,4] u) { u = Conv(a, w) },
        else_branch = no () => (float[N,4,4,4] v) { v = Neg(a) }>""",
    "scan": """b = Scan(a, wrow) <num_scan_inputs = 1, body = step (float[N,4,4,4] u, float s)
        => (float[N,4,4,4] v) { c = Conv(u, w) v = Mul(c, s) }>""",
    "loop": constant("n", "int64 {3}") + """ b = Loop(n, "", a) <body = step (int64 i, bool go,
        float[N,4,4,4] u) => (bool again, float[N,4,4,4] v) {
            again = Identity(go) c = Conv(u, w) v = Tanh(c) }>""",
}  # fmt: skip


def with_vectors(body):
    """Turns each {1, 2} among a node's inputs into an int64 constant."""
    vectors = re.findall(r"(?<=[(,]) ?(\{[-\d, ]+\})", body)
    for number, vector in enumerate(dict.fromkeys(vectors)):
        body = re.sub(rf"(?<=[(,]) ?{re.escape(vector)}", f"k{number}", body)
        body = constant(f"k{number}", f"int64[{vector.count(',') + 1}] {vector}") + " " + body
    return body


@pytest.mark.parametrize("options", [{}, {"no_optimize": True}], ids=["optimized", "as it is"])
@pytest.mark.parametrize("case", BETWEEN)
def test_layouts_pass_through(case, options):
    model = with_weights(f"""between (float[N,4,4,4] x, bool flag, float[4,4,1,1] w, float[4] wrow,
            float[4,4] wsquare, float[64,64] wdense, float[64] wbias) => (float[?,?,?,?] y) {{
        a = Conv(x, w)  {with_vectors(BETWEEN[case])}  y = Conv(b, w)
    }}""")
    feeds = [{**draw_inputs(model), "flag": np.array(flag)} for flag in (False, True)]
    assert transposes(assert_adapts(model, feeds=feeds, **options)) <= 2


def test_moving_axes_of_size_one_is_free():
    result = assert_adapts("""gate (float[N,6,1,1] x, float[5,6,1,1] w) => (float[N,5,1,1] y) {
        y = Conv(x, w)
    }""")
    assert transposes(result) == 0


def test_the_smaller_tensor_is_the_one_that_moves():
    result = assert_adapts(f"""shrink (float[1,3,8,8] x, float[4,3,1,1] w) => (float[1,4,2,8] y) {{
        c = Conv(x, w)  {with_vectors("y = Slice(c, {0}, {2}, {2})")}
    }}""")
    assert operators(result) == ["Transpose", "Slice", "Transpose"]


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_old_opsets_stay(opset):
    result = assert_adapts(
        """old (float[1,2,5,6,7] x, float[3,2,2,2,2] w) => (float[1,3,2,2,3] y) {
            c = Conv(x, w)  r = Relu(c)
            y = MaxPool <kernel_shape = [2, 2, 2], strides = [2, 2, 2]> (r)
        }""",
        opset=opset,
    )
    assert (transposes(result), result.opset_import[0].version) == (2, opset)


def test_negative_pads_become_valid():
    text = """longer (float[1,2,5] x, float[2,3,3] w, float[3] wb) => (float[1,3,11] y) {
        y = ConvTranspose <strides = [2], %s> (x, w, wb)
    }"""
    result = gimbal.adapt(with_weights(text % "pads = [1, -1]"), backend="nhwc")
    onnx.checker.check_model(result, full_check=True)
    valid = with_weights(text % "pads = [1, 0], output_padding = [1]")
    feed = draw_inputs(valid)
    assert_same(oracle(result).run(None, feed), oracle(valid).run(None, feed))


def test_channels_last_interface(tmp_path):
    model, out = with_weights(CHAIN), tmp_path / "out.onnx"
    path = save(model, tmp_path / "chain.onnx")
    text = cli("adapt", "--channels-last", path, "--backend", "nhwc", "-o", out).stdout
    assert 'input "image" is now float[1,12,12,3]' in text and "verified on" in text
    assert transposes(onnx.load(out)) == 0
    image = draw_inputs(model)["image"]
    expected = oracle(model).run(None, {"image": image})[0].transpose(0, 2, 3, 1)
    assert_same(
        oracle(out).run(None, {"image": image.transpose(0, 2, 3, 1)})[0], expected, atol=1e-4
    )
    cli("verify", path, out, "--channels-last")

    text = cli("convert", path, "--channels-last", "image", "-o", out).stdout
    assert '"image" is now' in text and '"scores" is now' not in text
    wrong = cli("convert", path, "--channels-last", "image", "score", "-o", out, status=1)
    assert 'no input or output "score"' in wrong.stderr and "scores" in wrong.stderr


def test_channels_last_leaves_what_is_no_image(tmp_path):
    model = with_weights("""mixed (float[1,8,8,3] pixels, float[1,5,7] tokens, float[1,3,9] sound,
            float[2,3,1,1] w, float[2,3,1] wv) => (float[1,2,8,8] a, float[1,5,7] b, float[1,2,9] c) {
        t = Transpose <perm = [0, 3, 1, 2]> (pixels)
        a = Conv(t, w)  b = Relu(tokens)  c = Conv(sound, wv)
    }""")
    report = gimbal.adapt(model, tmp_path / "out.onnx", backend="nhwc", channels_last=True)
    assert [port["name"] for port in report["channels_last"]] == ["sound", "a", "c"]


def test_nodes_are_compared_across_layouts():
    """All sizes are equal, so no shape tells the layout."""
    model = with_weights("""cube (float[3,3,3,3] x, float[3,3,1,1] w) => (float[3,3,3,3] y) {
        c = Conv(x, w)  r = Relu(c)  t = Tanh(r)  y = Conv(t, w)
    }""")
    result = assert_adapts(model)
    rows = gimbal.verify(model, result, per_node=True)["verification"]["nodes"]
    assert [(row["name"], row["agrees"]) for row in rows] == [(name, True) for name in "crty"]
    next(node for node in result.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    with pytest.raises(gimbal.Error, match='first to differ is Tanh node making "t"'):
        gimbal.verify(model, result)


def test_onnxruntime_as_judge():
    model = with_weights(CHAIN)
    moved = gimbal.adapt(model, backend="nhwc", channels_last=True)
    assert gimbal.verify(model, against="onnxruntime")["verification"]["verdict"] == "same"
    assert gimbal.verify(model, moved, against="onnxruntime", channels_last=True)["verification"][
        "runs"
    ]
    with pytest.raises(gimbal.Error, match="differs"):
        gimbal.verify(model, with_weights(CHAIN.replace("Tanh", "Relu")), against="onnxruntime")
    with pytest.raises(gimbal.UsageError, match="only TFLite"):
        gimbal.verify(model, against="litert")
