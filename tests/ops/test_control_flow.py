"""If, Loop, Scan and sequences, against onnxruntime."""

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_runs_like_oracle, assert_same, draw_inputs, oracle, parse

GROWING = """g (int64 n, float[1,K] x) => (float[] all, float[] doubled) {
    grown, doubled = Loop(n, "", x) <body = b (int64 i, bool go, float[] a) => (bool again, float[] c, float[K] s) {
        again = Identity(go)
        c = Concat <axis = 0> (a, x)
        zero = Constant <value = int64[1] {0}> ()
        s = ReduceSum <keepdims = 0> (c, zero)
    }>
    all = Flatten <axis = 0> (grown)
}"""
SWAPPING = """g (int64 n, float[9000] x, float[3] y) => (float[] p, float[] q) {
    p, q = Loop(n, "", x, y) <body = b (int64 i, bool go, float[] a, float[] c) => (bool again, float[] d, float[] e) {
        again = Identity(go)
        d = Identity(c)
        e = Neg(a)
    }>
}"""
COLLECTING = """g (int64 n, float[2] x) => (float[] y) {
    empty = SequenceEmpty()
    first = SequenceInsert(empty, x)
    all = Loop(n, "", first) <body = b (int64 i, bool go, seq(float[2]) s) => (bool again, seq(float[2]) t) {
        again = Identity(go)
        f = Cast <to = 1> (i)
        item = Add(x, f)
        t = SequenceInsert(s, item%s)
    }>
    y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
}"""


@pytest.mark.parametrize("trips", [0, 1, 41])
@pytest.mark.parametrize(
    "text",
    [GROWING, SWAPPING, COLLECTING % "", COLLECTING % ", i"],
    ids=["growing", "swapping", "appending", "inserting"],
)
def test_loop(text, trips):
    model = parse(text.replace("K", "3"))
    assert_runs_like_oracle(model, draw_inputs(model) | {"n": np.array(trips)})


def test_long_loop_of_appends():
    x, n = np.zeros(2, np.float32), 20000
    (y,) = gimbal.Session(parse(COLLECTING % "")).run(None, {"n": np.array(n), "x": x})
    np.testing.assert_array_equal(y[1:, 0], np.arange(n))


@pytest.mark.parametrize("size", [0, 1, 3])
def test_branch_that_would_fail_is_not_taken(size):
    model = parse("""g (float[N,2] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        size = Shape <end = 1> (x)
        single = Equal(size, one)
        y = If(single) <then_branch = t () => (float[] a) { a = Squeeze(x, zero) },
                        else_branch = e () => (float[] b) { b = Identity(x) }>
    }""")
    assert_runs_like_oracle(model, draw_inputs(model, N=size))


SUMS = "body = b (float[2] a, float[2] r) => (float[2] c, float[2] o) { c = Add(a, r) o = Neg(c) }"


def test_scan_axes_and_directions():
    assert_runs_like_oracle(f"""g (float[2] s, float[2,T] x) => (float[] t, float[] y) {{
        t, y = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_input_directions = [1],
                           scan_output_axes = [1], scan_output_directions = [1], {SUMS}>
    }}""")


def test_scan_of_opset_8():
    model = parse(
        f"""g (int64[2] n, float[2,2] s, float[2,3,2] x) => (float[] t, float[] y) {{
        t, y = Scan(n, s, x) <num_scan_inputs = 1, directions = [1], {SUMS}>
    }}""",
        opset=8,
    )
    assert_runs_like_oracle(model, draw_inputs(model) | {"n": np.array([3, 2])})


@pytest.mark.parametrize(("lengths", "opset"), [("", 9), ("n", 11), ("n", 21)])
def test_scan_of_opset_8_moves_to_later_ones(lengths, opset):
    model = parse(
        f"""g (int64[B] n, float[B,2] s, float[B,3,2] x, float[2] k) => (float[B,2] t, float[B,3,2] y) {{
        t, y = Scan("{lengths}", s, x) <num_scan_inputs = 1, directions = [1],
                                       {SUMS.replace("Neg(c)", "Mul(c, k)")}>
    }}""",
        opset=8,
    )
    moved = gimbal.optimize(model, opset=opset, no_verify=True)
    onnx.checker.check_model(moved, full_check=True)
    feed = draw_inputs(model) | {"n": np.array([3, 2])}
    assert_same(oracle(moved).run(None, feed), oracle(model).run(None, feed))


@pytest.mark.parametrize(("kind", "oldest"), [("seq", 14), ("optional", 16)])
def test_identity_of_a_container_needs_its_opset(kind, oldest):
    model = parse(f"g ({kind}(float[2]) x) => ({kind}(float[2]) y) {{ y = Identity(x) }}")
    onnx.checker.check_model(gimbal.optimize(model, opset=oldest, no_verify=True), full_check=True)
    with pytest.raises(gimbal.Error, match=f"Identity needs opset {oldest}"):
        gimbal.optimize(model, opset=oldest - 1, no_verify=True)
