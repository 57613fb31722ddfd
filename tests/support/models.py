"""Small models in ONNX text, onnxruntime as their oracle, and the command line."""

import re
import signal
import subprocess
from collections import Counter

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import gimbal
from support.paths import PROGRAM

# For tests of interruption.
ENDLESS = """endless (int64 start) => (int64 end) {
    yes = Constant <value = bool {1}> ()
    end = Loop("", yes, start) <body = step (int64 i, bool go, int64 a) => (bool again, int64 b) {
        again = Identity(go)
        b = Add(a, i)
    }>
}"""


def parse(text, opset=21, weights=()):
    """A model from ONNX text. Without a header, it imports `opset` and each domain that it uses.

    The inputs named in `weights` become seeded initializers.
    """
    if not re.match(r"(\s*#.*\n)*\s*<", text):
        domains = sorted(set(re.findall(r"=\s*([a-z][\w.]*)\.\w+\s*[<(]", text)))
        imports = "".join(f', "{name}": {3 if name == "ai.onnx.ml" else 1}' for name in domains)
        text = f'<ir_version: 10, opset_import: ["": {opset}{imports}]>\n{text}'
    model = onnx.parser.parse_model(text)
    drawn = draw_inputs(model, seed=1) if weights else {}
    for value in [value for value in model.graph.input if value.name in weights]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(drawn[value.name], value.name))
        model.graph.input.remove(value)
    return model


def save(model, path):
    """Writes a model or its text as a binary file, and returns the path."""
    path.write_bytes((parse(model) if isinstance(model, str) else model).SerializeToString())
    return path


def draw_inputs(model, seed=0, **sizes):
    """Seeded tensors: normal reals, integers 0 and 1. Symbols not in `sizes` are 2, 3, 4..."""
    random, feed = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            d.dim_value
            if d.HasField("dim_value")
            else sizes.setdefault(d.dim_param, len(sizes) + 2)
            for d in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = (
            random.integers(0, 2, shape) if dtype.kind in "iub" else random.standard_normal(shape)
        )
        feed[value.name] = np.asarray(data).astype(dtype)
    return feed


def oracle(model):
    """onnxruntime with its rewrites off, on a ModelProto, bytes or a path."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def assert_same(actual, expected, rtol=1e-4, atol=1e-5):
    """The same structure, types and shapes; reals within the tolerances, all else equal."""
    if isinstance(expected, dict):
        assert actual == pytest.approx(expected, rel=rtol, abs=atol)
    elif isinstance(expected, list | tuple):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same(got, wanted, rtol, atol)
    elif expected is None:
        assert actual is None
    else:
        expected = np.asarray(expected)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "fV":
            np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)
        else:
            np.testing.assert_array_equal(actual, expected)


def assert_runs_like_oracle(model, feed=None, rtol=1e-4, atol=1e-5, **options):
    """Runs a model or its text in a gimbal.Session with these options, and returns the outputs."""
    model = parse(model) if isinstance(model, str) else model
    feed = draw_inputs(model) if feed is None else feed
    outputs = gimbal.Session(model, **{"threads": 1, **options}).run(None, feed)
    assert_same(outputs, oracle(model).run(None, feed), rtol, atol)
    return outputs


def count_operators(model):
    return Counter(node.op_type for node in model.graph.node if node.op_type != "Constant")


def restore_interrupts():
    """For `preexec_fn`: tests that run as a background job inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def cli(*arguments, status=0, **keywords):
    """Runs the `gimbal` program, checks its exit status, and returns the finished process."""
    command = [PROGRAM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)
    assert done.returncode == status, done.stderr
    return done
