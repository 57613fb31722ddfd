"""Backends from YAML: decomposition, Casts, ranks, refusals and mistakes in the file."""

import json

import onnx
import pytest

import gimbal
from support.adapting import assert_adapts, operators
from support.models import cli, save
from support.rewrites import with_weights


@pytest.fixture
def backend(tmp_path):
    def write(text):
        (tmp_path / "npu.yaml").write_text(text)
        return tmp_path / "npu.yaml"

    return write


def tensor_types(model):
    """The type of each tensor that a node makes."""
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return {value.name: value.type.tensor_type for value in [*graph.value_info, *graph.output]}


def test_what_is_lacking_is_decomposed(backend):
    have = "Add, Sub, Mul, Div, Sqrt, Reciprocal, Erf, ReduceMean, MatMul, Reshape"
    result = assert_adapts(
        """block (float[N,6] x, float[6] wg, float[5,6] w, float[5] wb) => (float[N,5] y) {
            n = LayerNormalization(x, wg)  g = Gelu(n)  y = Gemm <transB = 1> (g, w, wb)
        }""",
        backend(f"operators: [{have}]"),
    )
    assert set(operators(result)) <= set(have.split(", "))


def test_casts_lead_to_a_wider_type_only(backend):
    npu = backend("types: [float32, int32]\noperators: [Cast, Add, Relu, Concat]")
    result = assert_adapts(
        """narrow (float16[3] h, int8[3] i, bool[3] b) => (float16[3] x, int8[3] y, bool[6] z) {
            x = Relu(h)  y = Add(i, i)  z = Concat <axis = 0> (b, b)
        }""",
        npu,
    )
    types = tensor_types(result)
    computed = [types[n.output[0]].elem_type for n in result.graph.node if n.op_type != "Cast"]
    assert computed == [onnx.TensorProto.FLOAT, onnx.TensorProto.INT32, onnx.TensorProto.INT32]
    for wide in ("double", "int64"):
        with pytest.raises(gimbal.Error, match=f"Add is not supported on {wide}"):
            gimbal.adapt(
                with_weights(f"g ({wide}[3] x) => ({wide}[3] y) {{ y = Add(x, x) }}"), backend=npu
            )


HIGH_RANK = {
    "Add": "y = Add(x, wrows)",
    "Mul": "y = Mul(x, wchecks)",
    "Softmax": "y = Softmax <axis = 1> (x)",
    "ReduceMax": "y = ReduceMax <axes = [3]> (x)",
    "Concat": "y = Concat <axis = 2> (x, x)",
    "Transpose": "y = Transpose <perm = [5, 3, 1, 4, 2, 0]> (x)",
    "MatMul": "y = MatMul(x, wbatches)",
    "Pad": "p = Constant <value = int64[12] {0,0,1,0,0,0, 0,0,2,0,0,0}> () y = Pad(x, p)",
    "Gather": "s = Sign(x) i = Cast <to = 7> (s) y = Gather(wlist, i)",
    "Expand": "s = Constant <value = int64[6] {2,3,2,3,2,3}> () e = Expand(c, s) y = Max(x, e)",
}


@pytest.mark.parametrize("batch", ["2", "N"])
@pytest.mark.parametrize("kind", HIGH_RANK)
def test_axes_are_merged_to_fit(kind, batch, backend):
    text = f"""high (float[{batch},3,2,3,2,3] x, float[2,1,2,1,2,1] c, float[2,1,1,1] wrows,
            float[3] wlist,
            float[3,1,3,1,3] wchecks, float[3,1,3,3,4] wbatches) => (float[?,?,?,?,?,?] y) {{
        {HIGH_RANK[kind]}
    }}"""
    npu = backend(f"other_operators: true\noperators: [{{op: [{kind}, Expand], max_rank: 3}}]")
    result = assert_adapts(text, npu, opset=17, no_optimize=True)
    types = tensor_types(result)
    ranks = [len(types[n.output[0]].shape.dim) for n in result.graph.node if n.op_type == kind]
    assert ranks and max(ranks) <= 3


def test_windows_fit_their_entries(backend):
    npu = backend("""
operators:
  - {op: Conv, rank: 4, depthwise: true, inputs: [channels-last, [1, 2, 3, 0]], outputs: [channels-last]}
  - op: Conv
    rank: 4
    attributes: {group: 1, kernel_shape: {max: 3}}
    inputs: [channels-last, [2, 3, 1, 0]]
    outputs: [channels-last]
  - {op: Softmax, last_axis: true}
  - Slice, Concat, Transpose, Reshape
""")
    result = assert_adapts(
        """sound (float[1,4,9] x, float[4,1,5] wd, float[6,2,3] wg) => (float[1,6,3] y) {
            d = Conv <group = 4> (x, wd)  g = Conv <group = 2> (d, wg)  y = Softmax <axis = 1> (g)
        }""",
        npu,
    )
    weights = [list(w.dims) for w in result.graph.initializer if len(w.dims) == 4]
    assert sorted(weights) == [[1, 1, 5, 4], [1, 3, 2, 3], [1, 3, 2, 3]]
    assert operators(result).count("Transpose") == 2
    softmax = next(node for node in result.graph.node if node.op_type == "Softmax")
    assert softmax.attribute[0].i == len(tensor_types(result)[softmax.output[0]].shape.dim) - 1


def test_every_node_that_cannot_be_expressed_is_listed(backend, tmp_path):
    chain = " ".join(f"t{i + 1} = {'Cos' if i % 2 else 'Relu'}(t{i})" for i in range(60))
    model = save(f"long (float[9] t0) => (float[9] t60) {{ {chain} }}", tmp_path / "long.onnx")
    npu, out = backend("name: tiny\noperators: [Relu]"), tmp_path / "out.onnx"
    done = cli("adapt", model, "--backend", npu, "-o", out, "--json", status=1)
    assert "tiny cannot express 30 nodes" in done.stderr and not out.exists()
    refused = [entry["node"] for entry in json.loads(done.stdout)["refused"]]
    assert refused == [f'Cos node making "t{i}"' for i in range(2, 61, 2)]


@pytest.mark.parametrize(
    ("limit", "why"),
    [
        ("max_size: 4", "longer than the limit of 4"),
        ("constant: [1]", "input 1 is not constant"),
        ("attributes: {strides: {max: 1}}", "strides holds 2"),
        ("attributes: {kernel_shape: 1}", "kernel_shape holds 3"),
        ("attributes: {auto_pad: [VALID]}", "auto_pad is none of VALID"),
    ],
)
def test_limits_are_kept(limit, why, backend):
    model = with_weights("""g (float[1,1,7] x, float[1,1,3] k) => (float[1,1,3] y) {
        y = Conv <strides = [2]> (x, k)
    }""")
    with pytest.raises(gimbal.Error, match=why):
        gimbal.adapt(model, backend=backend(f"operators: [{{op: Conv, {limit}}}]"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "npu.yaml"),
        ("operators:\n  - Relu\n  - Cnov", r'npu.yaml:3: .*no operator "Cnov".*Conv'),
        ("operators:\n  - op: Conv\n    input: []", r"npu.yaml:3: .*input"),
        ("operators:\n  - op: Conv\n    inputs: [[0, 2, 2, 1]]", r"npu.yaml:3: .*each axis once"),
        ("operators:\n  - op: Conv\n    inputs: [nhwc]", r"npu.yaml:3: .*channels-last"),
        (
            "operators:\n  - op: Conv\n    attributes: {stride: 1}",
            r"npu.yaml:3: .*no such attribute",
        ),
        ("types: [fp32]\noperators: []", r'npu.yaml:1: .*"fp32" is no element type'),
    ],
)
def test_mistakes_are_located(text, message, backend):
    model = with_weights("g (float[3] x) => (float[3] y) { y = Relu(x) }")
    with pytest.raises(gimbal.Error, match=message):
        gimbal.adapt(model, backend=backend(text))
