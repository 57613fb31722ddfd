"""TFLite files made with LiteRT's schema: onnxruntime on what Gimbal reads, against LiteRT."""

import re
from unittest.mock import Mock

import flatbuffers
import numpy as np
import onnx
import pytest

import gimbal
from support import litert
from support.litert import schema
from support.models import assert_same, count_operators, oracle
from support.paths import ROOT

RANDOM = np.random.default_rng(0)


def reals(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def ints(*numbers):
    return np.array(numbers, np.int32)


def make(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    for name, value in fields.items():
        assert hasattr(table, name)
        setattr(table, name, value)
    return table


class File:
    """Tensors and operators go into the newest subgraph."""

    def __init__(self):
        self.model = make(
            "Model", version=3, buffers=[make("Buffer")], operatorCodes=[], subgraphs=[]
        )
        self.feed = []
        self.start_graph()

    def start_graph(self):
        self.graph = make("SubGraph", tensors=[], inputs=[], outputs=[], operators=[])
        self.model.subgraphs.append(self.graph)

    def tensor(self, like, constant=False, scales=None, zero=0, **fields):
        kind = getattr(schema.TensorType, like.dtype.name.upper())
        name = f"t{len(self.graph.tensors)}"
        tensor = make("Tensor", **{"name": name, "shape": like.shape, "type": kind, **fields})
        if constant:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(make("Buffer", data=np.frombuffer(like.tobytes(), np.uint8)))
        if scales:
            tensor.quantization = make(
                "QuantizationParameters", scale=scales, zeroPoint=[zero] * len(scales)
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, array, **fields):
        self.graph.inputs.append(self.tensor(array, **fields))
        self.feed += [array] if len(self.model.subgraphs) == 1 else []
        return self.graph.inputs[-1]

    def op(self, name, inputs, kind=None, outputs=None, **options):
        """An array among the inputs is a constant. The outputs become the subgraph's."""
        inputs = [x if isinstance(x, int) else self.tensor(x, constant=True) for x in inputs]
        self.graph.outputs = [self.tensor(reals())] if outputs is None else outputs
        op = make(
            "Operator",
            opcodeIndex=len(self.model.operatorCodes),
            inputs=inputs,
            outputs=self.graph.outputs,
        )
        if kind:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            op.builtinOptions = make(f"{kind}Options", **options)
        code = getattr(schema.BuiltinOperator, name)
        self.model.operatorCodes.append(
            make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        )
        self.graph.operators.append(op)
        return op.outputs[0] if op.outputs else None

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.tflite"


def assert_reads(file, path, calls=1, atol=1e-5):
    """Each call after the first is fed the states that the one before gave."""
    model = onnx.load_from_string(gimbal.convert(file.save(path), threads=1))
    onnx.checker.check_model(model, full_check=True)
    engine, session, states = litert.load(path), oracle(model), {}
    engine.allocate_tensors()
    for _ in range(calls):
        for slot, array in zip(engine.get_input_details(), file.feed, strict=True):
            engine.set_tensor(slot["index"], array)
        engine.invoke()
        expected = [engine.get_tensor(slot["index"]) for slot in engine.get_output_details()]
        feed = {value.name: x for value, x in zip(session.get_inputs(), file.feed, strict=True)}
        results = session.run(None, feed | states)
        assert_same(results[: len(expected)], expected, atol=atol)
        trailing = list(zip(model.graph.output, results, strict=True))[len(expected) :]
        states = {value.name.removesuffix("_next"): x for value, x in trailing}
    return model


PAIRS = ints([0, 0], [1, 2], [2, 0], [0, 1])
STRIDES = {"strideW": 2, "strideH": 3}
OPERATORS = [
    ("CONV_2D", [reals(2, 3, 2, 2), reals(2)], "Conv2D", {**STRIDES, "fusedActivationFunction": 3}),
    ("DEPTHWISE_CONV_2D", [reals(1, 2, 2, 8), reals(8)], "DepthwiseConv2D",
     {**STRIDES, "depthMultiplier": 2, "dilationWFactor": 2}),
    ("L2_POOL_2D", [], "Pool2D", {**STRIDES, "filterWidth": 3, "filterHeight": 2}),
    ("RESIZE_NEAREST_NEIGHBOR", [ints(9, 10)], "ResizeNearestNeighbor", {"halfPixelCenters": True}),
    ("RESIZE_BILINEAR", [ints(3, 10)], "ResizeBilinear", {"alignCorners": True}),
    ("SPACE_TO_BATCH_ND", [ints(2, 3), ints([1, 0], [2, 1])], None, {}),
    ("BATCH_TO_SPACE_ND", [ints(2, 1), ints([1, 0], [0, 2])], None, {}),
    ("FULLY_CONNECTED", [reals(3, 8), -1], "FullyConnected", {}),
    ("L2_NORMALIZATION", [], "L2Norm", {}),
    ("SOFTMAX", [], "Softmax", {"beta": 0.5}),
    ("MIRROR_PAD", [PAIRS], "MirrorPad", {"mode": 1}),
    ("PADV2", [PAIRS, reals(1)], None, {}),
    ("STRIDED_SLICE", [ints(-1, 0, 0, 3), ints(0, 0, 0, 0), ints(1, 1, 1, -2)], "StridedSlice",
     {"shrinkAxisMask": 1, "ellipsisMask": 2, "newAxisMask": 4, "endMask": 8}),
    ("GATHER", [ints([0, 5, 1], [2, 2, 4])], "Gather", {"axis": 2, "batchDims": 1}),
    ("REVERSE_SEQUENCE", [ints(1, 2, 3, 4, 5)], "ReverseSequence", {"seqDim": 2, "batchDim": 1}),
    ("DYNAMIC_UPDATE_SLICE", [reals(1, 2, 2, 4), ints(1, 9, 2, 0)], None, {}),
    ("UNSORTED_SEGMENT_SUM", [ints(2, -1), ints(3)], None, {}),
    ("MEAN", [ints(1, -3, 2)], "Reducer", {"keepDims": True}),
    ("FLOOR_MOD", [reals(4)], None, {}),
    ("ATAN2", [reals(2, 5, 6, 4)], None, {}),
    ("SQUARED_DIFFERENCE", [reals(4)], None, {}),
    ("PRELU", [reals(1, 1, 4)], None, {}),
]  # fmt: skip


@pytest.mark.parametrize(("name", "constants", "kind", "options"), OPERATORS)
def test_operators(path, name, constants, kind, options):
    file = File()
    file.op(name, [file.input(reals(2, 5, 6, 4)), *constants], kind, **options)
    assert_reads(file, path)


def test_chain_of_convolutions_is_transposed_only_at_its_ends(path):
    file = File()
    x = file.input(reals(1, 5, 5, 2))
    for _ in range(3):
        y = [file.tensor(reals(1, 5, 5, 2))]
        x = file.op("CONV_2D", [x, reals(2, 3, 3, 2), reals(2)], "Conv2D", y, strideW=1, strideH=1)
    assert count_operators(assert_reads(file, path)) == {"Conv": 3, "Transpose": 2}


@pytest.mark.parametrize(
    ("dtype", "zero", "scales"), [(np.int8, 0, [0.01, 0.02]), (np.uint8, 60, [0.01])]
)
def test_quantized_convolution(path, dtype, zero, scales):
    file, codes = File(), RANDOM.integers(0, 127, (2, 3, 3, 3)).astype(dtype)
    inputs = [
        file.input(codes[::-1].copy(), scales=[0.5], zero=70),
        file.tensor(codes, True, scales, zero),
        file.tensor(ints(100, -200), True, [0.5 * scale for scale in scales]),
    ]
    y = [file.tensor(codes, scales=[4.0], zero=50)]
    file.op("CONV_2D", inputs, "Conv2D", y, strideW=1, strideH=1)
    assert count_operators(assert_reads(file, path))["QuantizeLinear"] == 1


def test_sparse_blocks_of_half_weights(path):
    def level(segments, indices):
        kind = schema.SparseIndexVector.Uint8Vector
        vectors = [make("Uint8Vector", values=values) for values in (segments, indices)]
        return make(
            "DimensionMetadata",
            format=1,
            arraySegmentsType=kind,
            arraySegments=vectors[0],
            arrayIndicesType=kind,
            arrayIndices=vectors[1],
        )

    file, dense = File(), [make("DimensionMetadata", denseSize=size) for size in (3, 2)]
    levels = [dense[0], level([0, 1, 1, 3], [1, 0, 1]), dense[1]]
    sparsity = make(
        "SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels
    )
    stored = file.tensor(reals(6).astype(np.float16), True, shape=[3, 4], sparsity=sparsity)
    halves = file.op("DENSIFY", [stored], outputs=[file.tensor(reals(3, 4).astype(np.float16))])
    file.op("ADD", [file.input(reals(3, 4)), file.op("DEQUANTIZE", [halves])], "Add")
    assert_reads(file, path)


def lstm_file(extras=False, **options):
    file, width = File(), 2 if extras else 3
    gates = [reals(3, 4) for _ in range(4)] + [reals(3, width) for _ in range(4)]
    vectors = [reals(3) if extras else -1 for _ in range(3)] + [reals(3) for _ in range(4)]
    states = [file.tensor(reals(2, size), isVariable=True) for size in (width, 3)]
    gains = [reals(3) for _ in range(4 * extras)]
    inputs = [file.input(reals(2, 5, 4)), *gates, *vectors, reals(2, 3) if extras else -1, -1]
    file.op(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        inputs + states + gains,
        "UnidirectionalSequenceLSTM",
        fusedActivationFunction=4,
        **options,
    )
    return file


@pytest.mark.parametrize(
    ("options", "becomes"), [({}, "LSTM"), ({"cellClip": 0.5}, "Scan"), ({"extras": True}, "Scan")]
)
def test_lstm_state_goes_round(path, options, becomes):
    assert count_operators(assert_reads(lstm_file(**options), path, calls=2, atol=1e-4))[becomes]


@pytest.mark.parametrize("time_major", [False, True])
def test_bidirectional_lstm(path, time_major):
    """With the batch first, LiteRT's second row differs from run to run, so there is only one."""
    file, inputs = File(), []
    for _ in range(2):
        inputs += [reals(3, 4) for _ in range(4)] + [reals(3, 3) for _ in range(4)]
        inputs += [-1] * 3 + [reals(3) for _ in range(4)] + [-1, -1]
    inputs += [file.tensor(reals(5 if time_major else 1, 3), isVariable=True) for _ in range(4)]
    options = {"fusedActivationFunction": 4, "mergeOutputs": True, "timeMajor": time_major}
    inputs = [file.input(reals(2 if time_major else 1, 5, 4)), *inputs, *[-1] * 9]
    file.op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, "BidirectionalSequenceLSTM", **options)
    assert_reads(file, path, calls=2, atol=1e-4)


@pytest.mark.parametrize("part", ["COMPLEX_ABS", "IMAG"])
@pytest.mark.parametrize("rows", [1, 4])
def test_spectrum(path, part, rows):
    file = File()
    spectra = [[file.tensor(reals().astype(np.complex64))] for _ in range(2)]
    x = file.op("RFFT2D", [file.input(reals(3, rows, 6)), ints(rows, 8)], outputs=spectra[0])
    file.op(part, [file.op("RESHAPE", [x, ints(-1, 5)], outputs=spectra[1])])
    assert_reads(file, path, atol=1e-4)


def test_resource_variable_goes_round(path):
    def handle(file):
        resource = [file.tensor(reals(), type=schema.TensorType.RESOURCE)]
        return file.op("VAR_HANDLE", [], "VarHandle", resource, sharedName="total")

    file = File()
    file.op("CALL_ONCE", [], "CallOnce", [], initSubgraphIndex=1)
    variable = handle(file)
    before = file.op("READ_VARIABLE", [variable], outputs=[file.tensor(reals(3))])
    after = file.op("ADD", [before, file.input(reals(3))], "Add", [file.tensor(reals(3))])
    file.op("ASSIGN_VARIABLE", [variable, after], outputs=[])
    file.op("NEG", [after])
    file.start_graph()
    file.op("ASSIGN_VARIABLE", [handle(file), reals(3)], outputs=[])
    assert_reads(file, path, calls=3)


def test_signatures_stand_side_by_side(path):
    file = File()
    file.op("NEG", [file.input(reals(2))])
    file.start_graph()
    file.op("ABS", [file.input(reals(3))])
    ports = {
        "inputs": [make("TensorMap", name="x")],
        "outputs": [make("TensorMap", name="y", tensorIndex=1)],
    }
    file.model.signatureDefs = [
        make("SignatureDef", signatureKey=key, subgraphIndex=i, **ports)
        for i, key in enumerate("ab")
    ]
    feed = {"a/x": reals(2), "b/x": reals(3)}
    results = oracle(gimbal.convert(file.save(path))).run(["a/y", "b/y"], feed)
    assert_same(results, [-feed["a/x"], abs(feed["b/x"])])


def test_unsupported_operators_are_all_named(path):
    file = File()
    file.op("CUSTOM", [file.op("SVDF", [file.input(reals(2))])])
    file.model.operatorCodes[-1].customCode = "FlexErf"
    with pytest.raises(gimbal.Error, match=r'SVDF at byte \d+, "FlexErf" at byte'):
        gimbal.convert(file.save(path))


def test_subgraph_that_calls_itself_is_refused(path):
    file = File()
    truth = file.input(np.array([True]))
    file.op("IF", [truth, truth], "If")
    with pytest.raises(gimbal.Error, match="subgraph 0, operator 0"):
        gimbal.convert(file.save(path))


def test_damage_gets_its_position_and_never_a_crash(path):
    whole = lstm_file(cellClip=1.0).save(path).read_bytes()
    with pytest.raises(gimbal.Error, match=r"byte \d+: "):
        gimbal.convert(whole[: len(whole) // 2])
    random, refused = np.random.default_rng(1), 0
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(8, len(whole), 2)] = random.choice([0, 1, 2, 5, 127, 255], 2)
        try:
            gimbal.inspect(damaged.tobytes())
        except gimbal.Error:
            refused += 1
    assert 0 < refused < 300


ENUMERATIONS = {"PADDING": "Padding", "MIRROR": "MirrorPadMode", "FUSED": "ActivationFunctionType"}
TABLES = {
    "CODE": "OperatorCode", "QUANTIZATION": "QuantizationParameters", "MAP": "TensorMap",
    "SPARSITY": "SparsityParameters", "DIMENSION": "DimensionMetadata",
    "SIGNATURE": "SignatureDef", "COMPOSITE": "StableHLOCompositeOptions",
}  # fmt: skip
KINDS = {
    "BYTE": "Int8|Bool", "INT": "Int32", "FACTOR": "Int32", "LONG": "Int64", "REAL": "Float32",
    "YES": "Bool", "INTS": "UOffset", "TEXT": "UOffset",
}  # fmt: skip
FUNCTIONS = {name.lower(): function for name, function in vars(schema).items()}


def field_of(table, name):
    """The number, type and default that the schema's own builder gives a field."""
    builder = Mock()
    FUNCTIONS[f"{table}add{name}".replace("_", "").lower()](builder, 0)
    method, (slot, _, default), _ = builder.method_calls[0]
    return slot, method, default


def test_tables_agree_with_the_schema():
    header, tables = ((ROOT / f"src/formats/tflite/schema.{end}").read_text() for end in "hc")
    for name, code in re.findall(r"X\((\w+), (\d+)\)", header):
        assert getattr(schema.BuiltinOperator, name) == int(code)
    for number, name in re.findall(r"\[(\d+)\] = ELEMENT_(\w+)", tables):
        assert getattr(
            schema.TensorType, {"FLOAT": "FLOAT32", "DOUBLE": "FLOAT64"}.get(name, name)
        ) == int(number)
    for prefix, name, number in re.findall(r"\b([A-Z]+)_(\w+) = (\d+)", header):
        if prefix in ENUMERATIONS:
            assert getattr(getattr(schema, ENUMERATIONS[prefix]), name) == int(number)
        else:
            assert field_of(TABLES.get(prefix, prefix), name)[0] == int(number)
    unions = {number: name for name, number in vars(schema.BuiltinOptions).items()}
    types = re.findall(r"OptionsType (\w+) = \{\s*(\d+),(.*?)\};", tables, re.DOTALL)
    assert len(types) > 40
    for variable, union, fields in types:
        assert variable.replace("_", "") == unions[int(union)].lower()
        for number, kind, name in re.findall(r"FIELD\((\d+), (\w+), (\w+)\)", fields):
            slot, method, default = field_of(variable, name)
            assert (slot, default) == (int(number), kind in ("FACTOR", "YES"))
            assert re.search(KINDS[kind], method)
