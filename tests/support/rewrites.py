"""Checks a rewrite with verification off, so that onnxruntime alone is the judge."""

import itertools
from collections import Counter

import onnx

import gimbal
from support.models import assert_same, count_operators, draw_inputs, oracle, parse


def with_weights(text, opset=21):
    """The model, in which each input whose name begins with `w` is a seeded initializer."""
    names = [value.name for value in parse(text, opset).graph.input]
    return parse(text, opset, [name for name in names if name.startswith("w")])


def assert_rewrites(text, expected, opset=21, sizes=(1, 3), **options):
    """The optimized model has just the operators in `expected`, and computes the same."""
    model = with_weights(text, opset)
    result = gimbal.optimize(model, no_verify=True, **options)
    onnx.checker.check_model(result, full_check=True)
    assert count_operators(result) == Counter(expected.split()), onnx.printer.to_text(result)
    shapes = [value.type.tensor_type.shape.dim for value in model.graph.input]
    symbols = sorted({size.dim_param for shape in shapes for size in shape if size.dim_param})
    before, after = oracle(model), oracle(result)
    for binding in itertools.product(sizes, repeat=len(symbols)):
        feed = draw_inputs(model, **dict(zip(symbols, binding, strict=True)))
        assert_same(after.run(None, feed), before.run(None, feed), rtol=1e-3, atol=1e-4)
    return result
