import numpy as np
import pytest

import gimbal
from support.models import assert_same, count_operators, parse

MODEL = parse("""g (float[N,3] x) => (float[N,3] y, int64[2] s) {
    scaled, total = my.Scale <factor = 2.5, mode = "up", axes = [0, 1]> (x)
    y = Add(scaled, total)
    s = Shape(scaled)
}""")
X = np.arange(6, dtype=np.float32).reshape(2, 3)


def scale(x, factor, mode, axes):
    assert (mode, axes.tolist()) == ("up", [0, 1])
    return x * np.float32(factor), x.sum()


def scale_types(x, **_):
    return x, gimbal.TensorType(x.dtype, ())


@pytest.mark.parametrize("infer", [None, scale_types])
def test_runs_with_or_without_a_shape_callback(infer):
    session = gimbal.Session(MODEL, operators=[gimbal.Operator("my", "Scale", scale, infer)])
    assert_same(session.run(None, {"x": X}), [X * np.float32(2.5) + 15, np.array([2, 3])])


def test_a_shape_callback_keeps_symbols_and_lets_shapes_fold():
    operators = [gimbal.Operator("my", "Scale", scale, scale_types)]
    nodes = gimbal.inspect(MODEL, operators=operators)["nodes"]
    assert nodes[0]["outputs"][0]["shape"] == ["N", 3]
    result = gimbal.optimize(MODEL, operators=operators, set={"N": 2})
    assert count_operators(result) == {"Scale": 1, "Add": 1}


def test_without_a_callback_the_model_is_written_unverified_and_does_not_run():
    with pytest.warns(gimbal.GimbalWarning, match="not verified"):
        assert "Scale" in count_operators(gimbal.optimize(MODEL))
    with pytest.raises(gimbal.Error, match=r"not supported:\s+my\.Scale"):
        gimbal.Session(MODEL)


@pytest.mark.parametrize(
    ("evaluate", "cause"),
    [
        (lambda x, **_: 1 / 0, "Scale.*ZeroDivisionError"),
        (lambda x, **_: x, "did not set output 1"),
        (lambda x, **_: (x, x.sum(), x), "set output 2, and the node has 2"),
        (
            lambda x, **_: (x.T, x.sum()),
            r"float\[3,2\], where the shape callback gave float\[2,3\]",
        ),
    ],
)
def test_a_faulty_callback_is_an_error(evaluate, cause):
    session = gimbal.Session(
        MODEL, operators=[gimbal.Operator("my", "Scale", evaluate, scale_types)]
    )
    with pytest.raises(gimbal.Error, match=cause):
        session.run(None, {"x": X})
