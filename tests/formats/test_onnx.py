"""Binary ONNX: the official package writes the files and judges what comes back."""

import re
import struct

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.models import assert_same, cli, draw_inputs, oracle, parse, save
from support.paths import ROOT

NUMERIC = [t for t in TensorProto.DataType.values() if t not in (0, TensorProto.STRING)]


def rewrite(model, folder, *options, command="convert", name="out.onnx"):
    cli(command, save(model, folder / "in.onnx"), "-o", folder / name, "--no-verify", *options)
    return onnx.load(folder / name)


def refusal(data, folder):
    path = folder / "bad.onnx"
    path.write_bytes(data if isinstance(data, bytes) else data.SerializeToString())
    message = cli("convert", path, "-o", folder / "out.onnx", status=1).stderr
    assert "bad.onnx" in message
    assert not (folder / "out.onnx").exists()
    return message


def test_field_tables_match_the_official_schema():
    source = (ROOT / "src/formats/onnx/proto.c").read_text()
    names = dict(re.findall(r'schema_(\w+) = \{\s*"([\w.]+)"', source))
    pool = onnx.ModelProto.DESCRIPTOR.file.pool
    single = {
        "INTEGER": {3, 5, 14},
        "FLOAT": {2},
        "STRING": {9},
        "BYTES": {9, 12},
        "PIECE": {12},
        "MESSAGE": {11},
    }
    repeated = {"INTEGERS": {3}, "FLOATS": {2}, "STRINGS": {9}, "BLOBS": {12}, "MESSAGES": {11}}
    repeated |= {"PACKED_VARINTS": {3, 4, 5}, "PACKED_FLOATS": {2}, "PACKED_DOUBLES": {1}}
    tables = re.findall(r"Field (\w+)_fields\[\] = \{(.*?)\n\};", source, re.DOTALL)
    assert len(tables) == len(names) == 20
    for table, rows in tables:
        fields = pool.FindMessageTypeByName(f"onnx.{names[table]}").fields_by_name
        parsed = re.findall(r"MEMBER\(\w+, (\w+)\), (\d+), FIELD_(\w+)", rows)
        assert len(parsed) == rows.count("MEMBER")
        for name, number, kind in parsed:
            assert fields[name].number == int(number)
            assert fields[name].type in (repeated if fields[name].is_repeated else single)[kind]


def rich_model():
    return parse("""
        <ir_version: 10, opset_import: ["": 17, "local": 1, "acme": 2], producer_name: "p",
         model_version: 7, doc_string: "doc", metadata_props: ["k": "v"]>
        g (float[N,?,4] x, bool c, float[4] gain = {1, 2, 3, 4}, map(int64, float) m,
           optional(seq(float[2])) o, opaque(a.b, c) handle) => (float[N,?,4] y, float[N,1,4] z)
        <float[1] unread = {5}, float[N,?,4] b, float[N,?,4] a> {
            [first] a = local.Scale<factor = 2.0>(x)
            b, "", spare = acme.Magic<s = "t", many = ["a", "b"], none: ints = [], kind = seq(int8)>(a, "", m, o)
            y = If<then_branch = t () => (float[N,?,4] r) { r = Mul(b, gain) },
                   else_branch = e () => (float[N,?,4] r) <float k = {2}> { r = Add(b, k) }>(c)
            z = ReduceMean<axes = [1], keepdims = 1>(y)
        }
        <domain: "local", opset_import: ["": 17], doc_string: "scales">
        Scale <factor, bias = 1.5> (p) => (q) <float f> {
            f = Constant<value_float: float = @factor>()
            q = Mul(p, f)
        }""")


def test_read_then_write_loses_nothing(tmp_path):
    model = rich_model()
    graph, magic = model.graph, model.graph.node[1]
    graph.input[0].type.denotation = "IMAGE"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="a")
    graph.initializer.reverse()
    model.training_info.add().algorithm.CopyFrom(
        parse("t (float a) => (float b) {b = Neg(a)}").graph
    )
    magic.attribute.append(helper.make_attribute("tensors", [numpy_helper.from_array(np.ones(2))]))
    magic.attribute[0].s = b"zero\0byte\xff"
    values = numpy_helper.from_array(np.float32([1, 2]), "sparse")
    indices = numpy_helper.from_array(np.int64([1, 4]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    magic.attribute.append(helper.make_attribute("sparse", graph.sparse_initializer[0]))
    parts = [graph, magic, magic.attribute[0], graph.input[0], graph.output[0], graph.value_info[0]]
    for part in [model, model.functions[0], graph.initializer[0], *parts]:
        part.doc_string = "words \0 and more"
        part.MergeFromString(b"\xf8\x3e\x2a" + b"\xfa\x3f\x03new")  # fields 1007 and 1023
    assert rewrite(model, tmp_path) == model


def test_text_says_all_that_it_has_room_for(tmp_path):
    assert rewrite(rich_model(), tmp_path, name="OUT.onnxtxt") == rich_model()


@pytest.mark.parametrize("name", ["out.onnx", "out.onnxtxt"])
def test_every_element_type_in_both_encodings(tmp_path, name):
    model = parse("g () => () {}", opset=29)
    for code in NUMERIC:
        array = np.array([[1, 0, 1, 1, 1], [0, -2, 1, 0, 1], [1, 1, 1, 0, 1]])
        array = array.astype(helper.tensor_dtype_to_np_dtype(code))
        model.graph.initializer.append(numpy_helper.from_array(array, f"raw{code}"))
        model.graph.initializer.append(helper.make_tensor(f"typed{code}", code, [3, 5], array))
    model.graph.initializer.append(numpy_helper.from_array(np.array(["", 'é"\\\n']), "strings"))
    result = rewrite(model, tmp_path, name=name)
    for before, after in zip(model.graph.initializer, result.graph.initializer, strict=True):
        before, after = numpy_helper.to_array(before), numpy_helper.to_array(after)
        assert (before.dtype, repr(before.tolist())) == (after.dtype, repr(after.tolist()))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_weights_are_computed_with(tmp_path, indices):
    model = parse("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    np.save(tmp_path / "x.npy", np.zeros((2, 3), np.float32))
    path = save(model, tmp_path / "m.onnx")
    cli("run", path, "--input", tmp_path / "x.npy", "--output", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [[0, 7, 0], [0, 0, 9]]


REWRITTEN = {
    "ports share a value, or are an input": """
        g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] x) {
            a = Neg(x)  b = Neg(x)  c = Identity(x) }""",
    "a branch returns an outer value": """
        g (float[2] x, bool c) => (float[2] y) { n = Neg(x)
            y = If<then_branch = t () => (float[2] r) { r = Identity(n) },
                   else_branch = e () => (float[2] r) { r = Identity(x) }>(c) }""",
    "inlining repeats names": """
        g (float[2] x) => (float[2] y) { [step] t = local.F(x)  u = local.F(t)  y = Add(t, u) }
        <domain: "local", opset_import: ["": 21]>
        F (x) => (y) { [step] t = Sin(x)  [last] y = Cos(t) }""",
    "a constant becomes an attribute again": """
        <ir_version: 7, opset_import: ["": 11]>
        g (float[2,3] x) => (float[1,2,1] y) { s = ReduceSum<axes = [1]>(x)  y = Unsqueeze<axes = [0]>(s) }""",
    "IR 3 lists its constants": """
        <ir_version: 3, opset_import: ["": 8]>
        g (float[2] a = {1, 2}, float[2] x, float[2] b = {3, 4}) => (float[2] y) {
            s = Add(a, b)  y = Mul(x, s) }""",
    "an output has no rank": "g (float[N,3] x) => (float[] y) { y = Transpose(x) }",
}


@pytest.mark.parametrize("case", REWRITTEN)
def test_rewritten_models_are_valid_and_keep_their_interface(tmp_path, case):
    model = parse(REWRITTEN[case])
    result = rewrite(model, tmp_path, command="optimize")
    onnx.checker.check_model(result, full_check=True)
    assert [v.name for v in result.graph.output] == [v.name for v in model.graph.output]
    assert result.ir_version == model.ir_version
    feed = {v.name: draw_inputs(model)[v.name] for v in oracle(model).get_inputs()}
    assert_same(oracle(result).run(None, feed), oracle(model).run(None, feed))


@pytest.mark.parametrize(("size", "option"), [("N", "--set=N=4"), ("1", "--shape=x:4,3")])
def test_declarations_follow_changed_inputs(tmp_path, size, option):
    text = f"g (float[{size},3] x) => (float[3,{size}] y) <float[{size},3] r> {{ r = Relu(x) y = Transpose(r) }}"
    result = rewrite(text, tmp_path, option)
    expected = parse(text.replace(size, "4")).graph
    assert result.graph == expected


def test_of_two_kinds_of_one_type_the_last_counts(tmp_path):
    model = parse("g (float[2] x) => (y) { y = Identity(x) }")
    kinds = [
        parse(f"g ({kind} x) => () {{}}").graph.input[0].type for kind in ("float", "seq(int8)")
    ]
    both = b"".join(kind.SerializeToString() for kind in kinds)
    model.graph.input[0].type.denotation = "?" * (len(both) - 2)
    model.graph.input[0].type.ClearField("tensor_type")
    data = model.SerializeToString().replace(model.graph.input[0].type.SerializeToString(), both)
    (tmp_path / "in.onnx").write_bytes(data)
    cli("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert graph.input[0].type == onnx.load(tmp_path / "in.onnx").graph.input[0].type
    assert graph.output[0].type.HasField("sequence_type")


def changed(text, change=lambda model: None):
    model = parse(text)
    change(model)
    return model


def nested(depth):
    """Built from bytes, since the official package refuses such depths itself."""

    def field(tag, body):
        size, length = len(body), b""
        while size >= 128:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return tag + length + bytes([size]) + body

    graph = b""
    for _ in range(depth):
        graph = field(b"\x0a", b"\x22\x01X" + field(b"\x2a", field(b"\x32", graph)))
    return b"\x08\x08\x42\x02\x10\x11" + field(b"\x3a", graph)


GOOD = "g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"
BAD = {
    "empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "not an ONNX model": b"Hello, world. This is no model.",
    "zip archive": b"PK\x03\x04" + bytes(30),
    "web page": b"<!DOCTYPE html><html>",
    "truncated": parse(GOOD).SerializeToString()[:40],
    "nested more than 64": nested(66),
    "nested too deeply": nested(3000),
    "cycle": parse("g (float x) => (float y) { a = Add(x, y)  y = Neg(a) }"),
    'input "ghost" is not defined': parse("g (float x) => (float y) { y = Neg(ghost) }"),
    'output "y" is not defined': parse("g (float x) => (float y) { z = Neg(x) }"),
    '"y" is defined twice': parse("g (float x) => (float y) { y = Neg(x)  y = Abs(x) }"),
    'attribute "axis" is given twice': parse(GOOD.replace("Add", "Concat<axis=0, axis=0>")),
    "needs 8 bytes, but has 12": parse(GOOD.replace("1, 2", "1, 2, 3")),
    "needs 2 numbers, but has 1": parse("g () => (int64[2] w) <int64[2] w = {1}> {}"),
    "limit of 2^40": changed(GOOD, lambda m: m.graph.initializer[0].dims.extend([2**62] * 3)),
    "negative size": changed(GOOD, lambda m: m.graph.initializer[0].dims.append(-1)),
    'tensor "w": the rank is past': changed(
        GOOD, lambda m: m.graph.initializer[0].dims.extend([1] * 40)
    ),
    'input "x": the rank is past': parse(GOOD.replace("[2] x", "[1,1,1,1,1,1,1,1,1,1,1,1,2] x")),
    "element type 99": changed(GOOD, lambda m: setattr(m.graph.initializer[0], "data_type", 99)),
    "no opset": changed(GOOD, lambda m: m.ClearField("opset_import")),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_refused_with_its_cause(tmp_path, cause):
    assert cause in refusal(BAD[cause], tmp_path)


def test_numbers_may_come_packed_or_not(tmp_path):
    tensor = b"\x0a\x01\x02" + b"\x10\x01" + b"\x25" + struct.pack("<f", 1.5)
    (tmp_path / "x.pb").write_bytes(tensor + b"\x22\x04" + struct.pack("<f", 2.5))
    path = save(GOOD, tmp_path / "m.onnx")
    cli("run", path, "--input", tmp_path / "x.pb", "--output", tmp_path / "y.npy")
    assert np.load(tmp_path / "y.npy").tolist() == [2.5, 4.5]
