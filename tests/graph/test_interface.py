"""--shape, --set, --inputs, --outputs and --freeze-inputs."""

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_same, count_operators, draw_inputs, oracle, parse

MODEL = parse("""g (float[N,T] "in:0", float[N,1] scale) => (float[N,T] y) <float[N,T] b> {
    a = Tanh("in:0")
    b = Mul(a, scale)
    y = Neg(b)
}""")


def interface(model):
    onnx.checker.check_model(model, full_check=True)
    return [
        {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in side}
        for side in (model.graph.input, model.graph.output)
    ]


@pytest.mark.parametrize(
    ("options", "n", "t"),
    [
        ({"shape": "in:0:2,5"}, 2, 5),
        ({"shape": "in:0:?, 5"}, "N", 5),
        ({"shape": {"scale": ["batch", 1]}}, "batch", "T"),
        ({"shape": "in:0:T,N"}, "T", "N"),
        ({"shape": "in:0:4,N"}, 4, "N"),
        ({"shape": "in:0:B,5", "set": "B=2"}, 2, 5),
        ({"set": "N=4,T=7"}, 4, 7),
        ({"set": {"T": 3}, "shape": {"scale": [2, 1]}}, 2, 3),
    ],
)
def test_a_size_reaches_every_port_that_names_it(options, n, t):
    result = gimbal.convert(MODEL, **options)
    assert interface(result) == [{"in:0": [n, t], "scale": [n, 1]}, {"y": [n, t]}]


def test_a_fixed_size_can_be_freed():
    model = parse("g (float[1,3] x) => (float[1,3] y) <float[1,3] a> { a = Relu(x) y = Neg(a) }")
    assert interface(gimbal.convert(model, shape="x:N,3")) == [{"x": ["N", 3]}, {"y": ["N", 3]}]


def test_cuts_keep_only_what_is_needed():
    middle = gimbal.convert(MODEL, inputs=["a"], outputs=["b"], shape="a:2,3")
    assert interface(middle) == [{"a": [2, 3], "scale": [2, 1]}, {"b": [2, 3]}]
    assert count_operators(middle) == {"Mul": 1}
    feed = draw_inputs(middle)
    assert_same(oracle(middle).run(None, feed), [feed["a"] * feed["scale"]])
    assert interface(gimbal.convert(MODEL, outputs="a")) == [
        {"in:0": ["N", "T"]},
        {"a": ["N", "T"]},
    ]
    assert list(interface(gimbal.convert(MODEL, outputs="y,a"))[1]) == ["y", "a"]


def test_a_cut_gets_past_a_fault():
    broken = parse("g (float[2,3] x) => (float[2,3] y) { a = Relu(x) y = MatMul(a, x) }")
    assert count_operators(gimbal.convert(broken, outputs="a")) == {"Relu": 1}


def test_a_default_stays_overridable_unless_frozen():
    model = parse("g (float[2] x, float[2] b = {1, 2}) => (float[2] y) { y = Add(x, b) }")
    x = np.float32([10, 20])
    assert_same(oracle(gimbal.optimize(model)).run(None, {"x": x, "b": x}), [2 * x])
    frozen = gimbal.optimize(model, freeze_inputs=True)
    assert interface(frozen)[0] == {"x": [2]}
    assert_same(oracle(frozen).run(None, {"x": x}), [np.float32([11, 22])])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "scales:1,1"}, 'no input "scales"; did you mean "scale"'),
        ({"shape": "scale:1"}, "cannot take a shape of rank 1"),
        ({"shape": "scale"}, "takes the form NAME:1,3,224,224"),
        ({"shape": "scale:-1,1"}, "takes the form"),
        ({"set": "n=1"}, 'no input has a size named "n"; did you mean "N"'),
        ({"set": "N=four"}, "takes the form N=4"),
        ({"outputs": "a,bb"}, 'no tensor "bb"; did you mean "b"'),
    ],
)
def test_a_mistake_is_named(options, cause):
    with pytest.raises(gimbal.Error, match=cause):
        gimbal.convert(MODEL, **options)
