"""Each rule alone, over all shapes of rank 0 to 4 with sizes 0 to 3 or symbolic, and with and
without a second reader, against onnxruntime. CI takes a sample; GIMBAL_EXHAUSTIVE=1 takes all.

In rule_patterns.txt, «p|q» is each alternative in turn, and $name follows from x's shape. in[...] is
a new input, w[...] and positive[...] are weights, {1, 2} is an int64 vector, and 0.5 a scalar.
"""

import itertools
import json
import math
import os
import random
import re
from pathlib import Path
from string import Template

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_same, count_operators, draw_inputs, oracle, parse
from support.views import model_text

LINES = Path(__file__).with_name("rule_patterns.txt").read_text(encoding="utf-8").splitlines()
PATTERNS = [line.split(": ", 1) for line in LINES if line and not line.startswith("#")]
SHAPES = [
    tuple("NT"[axis % 2] if size is None else size for axis, size in enumerate(sizes))
    for rank in range(5)
    for sizes in itertools.product([0, 1, 2, 3, None], repeat=rank)
]
BINDINGS = [{"N": 2, "T": 3}, {"N": 1, "T": 2}, {"N": 3, "T": 1}, {"N": 0, "T": 2}]
SAMPLED_REWRITES = 12
# onnxruntime crashes on these with an empty input, or refuses what the standard allows.
NEEDS_ELEMENTS = {"Attention", "AveragePool", "Einsum", "GRU"}
FUNCTION = """<domain: "local", opset_import: ["": 23]> Scaled <by: float = 2.0> (p) => (q)
    { k = Constant<value_float: float = @by>()  q = Mul(p, k) }"""


def alternatives(text):
    innermost = re.search("«([^«»]*)»", text)
    if not innermost:
        return {text}
    before, after = text[: innermost.start()], text[innermost.end() :]
    return set().union(*(alternatives(before + each + after) for each in innermost[1].split("|")))


def fields(shape):
    def listed(items):
        return ", ".join(map(str, items))

    rank, axes = len(shape), list(range(len(shape)))
    return {
        "shape": listed(shape),
        "first": shape[0] if rank else 1,
        "second": shape[1] if rank > 1 else 1,
        "last": shape[-1] if rank else 1,
        "tail": "".join(f", {size}" for size in shape[1:]),
        "count": math.prod(size for size in shape if isinstance(size, int)),
        "rotation": listed(axes[1:] + axes[:1]),
        "inverse": listed(axes[-1:] + axes[:-1]),
        "kernel": ", 1" * (rank - 2),
        "kernel_but_one": ", 1" * (rank - 3),
        "letters": "abcd"[:rank],
    }


def build(body, shape, second_reader):
    """The model, or None if a weight would have a symbolic size or a list would be empty."""
    inputs, weights = {"x": fields(shape)["shape"]}, {}

    def declare(match):
        name = f"v{len(inputs) + len(weights)}"
        if match[1] == "in":
            inputs[name] = match[2]
        elif match[1]:
            drawn = np.random.default_rng(len(weights)).uniform(-2, 2, json.loads(f"[{match[2]}]"))
            weights[name] = np.float32(abs(drawn) if match[1] == "positive" else drawn)
        else:
            weights[name] = np.float32(match[3])
        return name

    body = Template(body).substitute(fields(shape))
    if re.search(r"\bw\[[^\]]*[NT]|=\[\]", body):
        return None
    body = re.sub(r"\b(in|w|positive)\[([^\]]*)\]|(?<=[( ])(-?\d\.\d+)", declare, body)
    ports = ", ".join(f"float{f'[{sizes}]' if sizes else ''} {n}" for n, sizes in inputs.items())
    text = model_text(f"{ports} => y{', a' if second_reader else ''}", body)
    model = parse(text + FUNCTION if "local." in body else text, opset=23)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, n) for n, v in weights.items())
    return model


def rewritten(model, rule):
    """None if the model is invalid, or if the rule leaves it as it is."""
    try:
        unchanged = gimbal.optimize(model, no_verify=True, stop_after=0)
    except gimbal.Error:
        return None
    result = gimbal.optimize(model, no_verify=True, only=[rule])
    return None if result == unchanged else result


def accepted_runs(model, needs_elements):
    """Feeds, each with the original's outputs. What onnxruntime refuses is no case."""
    symbolic = any(d.dim_param for v in model.graph.input for d in v.type.tensor_type.shape.dim)
    try:
        session = oracle(model)
    except Exception:
        return
    for sizes in BINDINGS if symbolic else BINDINGS[:1]:
        feed = draw_inputs(model, **sizes)
        if needs_elements and not all(array.size for array in feed.values()):
            continue
        try:
            outputs = session.run(None, feed)
        except Exception:
            continue
        yield feed, outputs


def is_checked(rule, model):
    result = model and rewritten(model, rule)
    if not result:
        return False
    operators = count_operators(model) + count_operators(result)
    runs = list(accepted_runs(model, NEEDS_ELEMENTS & operators.keys()))
    try:
        session = oracle(result) if runs else None
        for feed, expected in runs:
            assert_same(session.run(None, feed), expected, rtol=1e-3, atol=1e-3)
    except Exception as error:
        error.add_note(f"{onnx.printer.to_text(model)}\nbecame\n{onnx.printer.to_text(result)}")
        raise
    return bool(runs)


@pytest.mark.parametrize(("rule", "pattern"), PATTERNS, ids=[rule for rule, _ in PATTERNS])
def test_the_rule_keeps_the_results(rule, pattern):
    readers = [False, True] if re.search(r"\ba = ", pattern) else [False]
    cases = list(itertools.product(sorted(alternatives(pattern)), SHAPES, readers))
    random.Random(0).shuffle(cases)
    checked = (case for case in cases if is_checked(rule, build(*case)))
    limit = None if os.environ.get("GIMBAL_EXHAUSTIVE") else SAMPLED_REWRITES
    assert list(itertools.islice(checked, limit)), "the rule never applied"


def test_each_rule_has_a_pattern():
    only_at_run_time = {"recognize-group-norm"}
    rules = set(gimbal.list_rules()["rules"])
    assert {rule for rule, _ in PATTERNS} == rules - only_at_run_time
