"""Adapts a model with verification off, so that onnxruntime alone is the judge."""

import onnx

import gimbal
from support.models import assert_same, draw_inputs, oracle
from support.rewrites import with_weights


def all_nodes(graph):
    """Those of subgraphs too. A channels-last call is one node."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from all_nodes(attribute.g)


def operators(model):
    return [node.op_type for node in all_nodes(model.graph) if not node.domain]


def assert_adapts(text, backend="nhwc", opset=21, feeds=None, **options):
    """Returns the adapted model, which is valid and computes the same."""
    model = with_weights(text, opset) if isinstance(text, str) else text
    result = gimbal.adapt(model, backend=backend, no_verify=True, **options)
    onnx.checker.check_model(result, full_check=True)
    before, after = oracle(model), oracle(result)
    for feed in feeds or [draw_inputs(model, seed) for seed in (0, 1)]:
        for got, wanted in zip(after.run(None, feed), before.run(None, feed), strict=True):
            scale = abs(wanted.astype(float)).max(initial=1)
            assert_same(got, wanted, rtol=1e-3, atol=1e-4 * scale)
    return result
