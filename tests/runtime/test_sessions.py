"""One session under changing shapes, many threads and fork."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gimbal
from support.models import assert_runs_like_oracle, assert_same, draw_inputs, oracle, parse

ENCODER = """
g (float[N,T,48] x, float[48,48] w, float[48] ws) => (y) {
    n = LayerNormalization(x, ws)  q = MatMul(n, w)  k = Transpose<perm = [0,2,1]>(n)
    s = MatMul(q, k)  p = Softmax(s)  o = MatMul(p, n)  y = Add(o, x) }
"""


@pytest.fixture(scope="module")
def encoder():
    """A session on two threads, and more cases than it keeps plans for."""
    model = parse(ENCODER, weights=("w", "ws"))
    reference = oracle(model)
    feeds = [draw_inputs(model, length, N=1 + length % 3, T=length) for length in range(1, 120, 3)]
    return gimbal.Session(model, threads=2), [(feed, reference.run(None, feed)) for feed in feeds]


def check_all(session, cases):
    outputs = [session.run(None, feed) for feed, _ in cases]
    for got, (_, wanted) in zip(outputs, cases, strict=True):
        assert_same(got, wanted, rtol=1e-3, atol=1e-3)


def test_shapes_change_and_earlier_outputs_stay(encoder):
    session, cases = encoder
    check_all(session, cases + cases[::-1])


def test_many_threads_run_one_session(encoder):
    session, cases = encoder
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: check_all(session, cases[start::2]), range(8)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.forks
def test_a_forked_child_goes_on(encoder):
    session, cases = encoder
    check_all(session, cases[-2:])
    child = os.fork()
    if child == 0:
        try:
            check_all(session, cases[-6:])
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_outputs_share_no_memory():
    model = parse("g (float[4] x) => (a, b, x) { a = Relu(x)  b = Identity(a) }")
    feed = draw_inputs(model)
    arrays = [*gimbal.Session(model).run(None, feed), feed["x"]]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


def test_an_overridden_initializer_is_not_taken_from_the_packed_weights():
    model = parse(
        "g (float[1,2] x, float[2,2] w) => (y) <float[2,2] w = {1,2,3,4}> { y = MatMul(x, w) }"
    )
    session, x = gimbal.Session(model), np.ones((1, 2), np.float32)
    feeds = [{"x": x}, {"x": x, "w": np.eye(2, dtype=np.float32)}, {"x": x}]
    assert [session.run(None, feed)[0].tolist() for feed in feeds] == [[[4, 6]], [[1, 1]], [[4, 6]]]


def test_a_failed_run_leaves_the_session_usable():
    session = gimbal.Session(parse("g (float[3] x, int64[1] i) => (y) { y = Gather(x, i) }"))
    x = np.arange(3, dtype=np.float32)
    with pytest.raises(gimbal.Error, match="index 3 is out of range for size 3"):
        session.run(None, {"x": x, "i": np.array([3])})
    assert session.run(None, {"x": x, "i": np.array([-1])})[0] == [2]


def test_each_run_draws_anew():
    model = parse("g (float[8] x) => (y) { y = RandomNormalLike(x) }")
    session, feed = gimbal.Session(model), draw_inputs(model)
    assert not np.array_equal(session.run(None, feed), session.run(None, feed))


def test_half_precision():
    text = """g (float16[3,16] x, float16[16,16] w) => (y, r) {
        m = MatMul(x, w)  r = Relu(m)  t = Transpose(r)  y = Softmax(t) }"""
    assert_runs_like_oracle(parse(text, weights=("w",)), rtol=1e-2, atol=1e-2)


def test_operators_are_expanded_once_ranks_are_known():
    text = """g (float[] x, float[3] ws, float[3] wb) => (y, z) <float[3] v = {1,2,3}> {
        y = BatchNormalization(x, ws, wb, wb, v)  z = Einsum<equation = "...->...">(x) }"""
    model = parse(text, weights=("ws", "wb"))
    for shape in (2, 3), (2, 3, 4, 5):
        feed = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
        assert_runs_like_oracle(model, feed)
