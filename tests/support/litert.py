"""LiteRT as the oracle for TFLite files, and its schema as their independent reader."""

from collections import Counter

import numpy as np
from ai_edge_litert import interpreter
from ai_edge_litert import schema_py_generated as schema

import gimbal
from support.models import assert_same, draw_inputs, oracle, parse

CODE_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
RESOLVERS = {
    "xnnpack": interpreter.OpResolverType.AUTO,
    "builtin": interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def load(path, kernels="builtin"):
    return interpreter.Interpreter(
        model_content=path.read_bytes(), experimental_op_resolver_type=RESOLVERS[kernels]
    )


def run(path, model, feed, kernels):
    """The outputs, in the ONNX model's order, through the file's signature."""
    results = load(path, kernels).get_signature_runner()(**feed)
    return [np.asarray(results[value.name]) for value in model.graph.output]


def unpack(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def operators(path):
    """The name and the input tensors of each operator in any subgraph."""
    file = unpack(path)
    for graph in file.subgraphs:
        for op in graph.operators or []:
            name = CODE_NAMES[file.operatorCodes[op.opcodeIndex].builtinCode]
            yield name, [graph.tensors[i] for i in op.inputs if i >= 0]


def count_builtins(path):
    return Counter(name for name, _ in operators(path))


def assert_converts(model, path, feeds=None, atol=1e-4, **options):
    """Converts a model or its text. LiteRT's two sets of kernels must agree with onnxruntime."""
    model = parse(model) if isinstance(model, str) else model
    gimbal.convert(model, path, threads=1, **options)
    original = oracle(model)
    for feed in feeds or [draw_inputs(model)]:
        expected = original.run(None, feed)
        for kernels in RESOLVERS:
            for got, wanted in zip(run(path, model, feed, kernels), expected, strict=True):
                finite = wanted[np.isfinite(wanted)]
                assert_same(got, wanted, rtol=1e-3, atol=atol * np.abs(finite).max(initial=1))
    return count_builtins(path)
