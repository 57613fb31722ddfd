import gc
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest

import gimbal
import gimbal.backend
from support.models import (
    ENDLESS,
    assert_runs_like_oracle,
    assert_same,
    draw_inputs,
    oracle,
    parse,
    save,
)

LAYER = parse(
    """layer (float[N,64] x, float[64,64] w) => (float[N,64] y, float[N,64] z) {
        y = MatMul(x, w)
        z = Relu(y)
    }""",
    weights=["w"],
)


@pytest.mark.parametrize("form", ["proto", "bytes", "path", "string"])
def test_takes_a_model_in_any_form(form, tmp_path):
    path = save(LAYER, tmp_path / "a model.ONNX")
    model = {"proto": LAYER, "bytes": path.read_bytes(), "path": path, "string": str(path)}[form]
    feed = draw_inputs(LAYER)
    assert_same(gimbal.Session(model).run(None, feed), oracle(LAYER).run(None, feed))


def test_describes_its_ports_as_onnxruntime_does():
    model = parse("""g (float[N,3] x, seq(int64[2]) s, float[3] b = {1,2,3}) => (float[N,3] y, int64 n) {
        y = Add(x, b)
        n = SequenceLength(s)
    }""")
    ours, theirs = gimbal.Session(model), oracle(model)
    for getter in ("get_inputs", "get_outputs", "get_overridable_initializers"):
        for port, expected in zip(getattr(ours, getter)(), getattr(theirs, getter)(), strict=True):
            assert (port.name, port.type) == (expected.name, expected.type)
            assert (port.shape or []) == expected.shape


def test_picks_outputs_by_name():
    session, feed = gimbal.Session(LAYER), draw_inputs(LAYER)
    assert_same(session.run(["z", "y"], feed), oracle(LAYER).run(["z", "y"], feed))
    with pytest.raises(gimbal.UsageError, match="no output 'q'"):
        session.run(["q"], feed)


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape),
        lambda x: x.tolist(),
    ],
)
def test_reads_any_layout_of_an_array(disguise):
    feed = draw_inputs(LAYER)
    outputs = gimbal.Session(LAYER).run(None, {"x": disguise(feed["x"])})
    assert_same(outputs, oracle(LAYER).run(None, feed))


@pytest.mark.parametrize(
    "dtype",
    [
        *(np.float16, np.float64, np.int8, np.uint64, np.longlong, np.bool_, np.complex64),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn),
        *(ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.float6_e2m3fn),
    ],
)
def test_carries_every_element_type(dtype):
    x = np.array([[1, 0, -1], [0, -2, 1], [1, 1, 0]]).astype(dtype)
    node = onnx.helper.make_node("Transpose", ["x"], ["y"])
    assert_same(gimbal.backend.run_node(node, [x]), [x.T], 0, 0)


def test_carries_strings():
    x = np.array([["", "a\0b"], ["žluť", "🙂"]], object)
    session = gimbal.Session(parse("g (string[2,2] x) => (string[2,2] y) { y = Transpose(x) }"))
    assert_same(session.run(None, {"x": x}), [x.T])
    assert_same(session.run(None, {"x": x.astype(str)}), [x.T])


@pytest.mark.parametrize("count", [0, 2])
def test_carries_sequences(count):
    assert_runs_like_oracle(
        "g (seq(float[N]) s, float[2] x) => (seq(float[M]) t) { t = SequenceInsert(s, x) }",
        {"s": [np.ones(i, np.float32) for i in range(count)], "x": np.zeros(2, np.float32)},
    )


@pytest.mark.parametrize("value", [None, np.ones(2, np.float32)])
def test_carries_optionals(value):
    model = parse("""g (optional(float[2]) x) => (optional(float[2]) y, bool has) {
        y = Identity(x)
        has = OptionalHasElement(x)
    }""")
    assert_same(gimbal.Session(model).run(None, {"x": value}), [value, value is not None])


def test_carries_maps():
    assert_runs_like_oracle(
        """g (map(string, float) m) => (seq(map(int64, float)) z) {
            v = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "b", "c"]> (m)
            z = ai.onnx.ml.ZipMap <classlabels_int64s = [7, 8, 9]> (v)
        }""",
        {"m": {"c": 1.5, "a": -2.0}},
    )


@pytest.mark.parametrize(
    ("feed", "cause"),
    [
        ({}, '"x".* is missing'),
        ({"X": np.zeros((2, 64), np.float32)}, 'no input "X"; did you mean "x"'),
        ({"x": np.zeros((2, 64))}, r"double\[2,64\] but the model takes float\[N,64\]"),
        ({"x": np.zeros((2, 63), np.float32)}, r"float\[2,63\] but the model takes"),
        ({"x": np.zeros((1,) * 13, np.float32)}, "its rank is 13"),
    ],
)
def test_names_what_is_wrong_with_an_input(feed, cause):
    with pytest.raises(gimbal.Error, match=cause):
        gimbal.Session(LAYER).run(None, feed)


def test_outputs_outlive_the_session_and_share_nothing():
    model = parse("g (float[N] x) => (float[N] a, float[N] b) { a = Identity(x) b = Identity(x) }")
    x = np.arange(5000, dtype=np.float32)
    session = gimbal.Session(model)
    a, b = session.run(None, {"x": x})
    session.run(None, {"x": -x})
    del session
    gc.collect()
    a += 1
    assert_same([a - 1, b, x], [np.arange(5000, dtype=np.float32)] * 3)


def test_runs_from_many_threads():
    session, reference = gimbal.Session(LAYER, threads=2), oracle(LAYER)
    feeds = [draw_inputs(LAYER, seed, N=1 + seed % 7) for seed in range(64)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed), feeds))
    assert_same(results, [reference.run(None, feed) for feed in feeds])


@pytest.mark.forks
def test_runs_in_a_forked_child():
    session, feed = gimbal.Session(LAYER, threads=2), draw_inputs(LAYER, N=512)
    expected = session.run(None, feed)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            os._exit(not np.array_equal(session.run(None, feed)[0], expected[0]))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_signal_interrupts_a_loop():
    session = gimbal.Session(parse(ENDLESS))
    # The timer's thread can only send it because the run has released the GIL.
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1))
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            session.run(None, {"start": np.array(0)})
    finally:
        signal.signal(signal.SIGUSR1, before)
