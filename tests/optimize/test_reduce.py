"""Cutting a model down to what makes a command fail."""

import onnx.parser
import pytest

import gimbal
from support.models import cli, count_operators, draw_inputs, oracle, save
from support.rewrites import with_weights

MODEL = """g (float[N,8,5] x, float[8,8,3] w, float[5,20] wm) => (float[N,8,20] y, float[N,8,5] z)
{ a = Conv<pads=[1,1]>(x, w)  b = Relu(a)  c = Erf(b)  d = Add(c, a)  e = Tanh(d)
  y = MatMul(e, wm)  z = Sigmoid(b) }"""


def test_only_what_the_failure_needs_is_left(tmp_path):
    model = save(with_weights(MODEL), tmp_path / "a model's $file.onnx")
    output = tmp_path / "the $(result).onnxtxt"
    cli("reduce", model, "--while", "! (grep -q Erf {} && grep -q MatMul {})", "-o", output)
    result = onnx.parser.parse_model(output.read_text())
    assert count_operators(result) == {"Erf": 1, "MatMul": 1}
    assert not result.graph.initializer
    assert len(oracle(result).run(None, draw_inputs(result))) == 2
    assert set(tmp_path.iterdir()) == {model, output}


@pytest.mark.parametrize(("command", "cause"), [("true", "succeeds"), ("./absent", "cannot start")])
def test_a_command_that_shows_no_failure_is_refused(tmp_path, command, cause):
    with pytest.raises(gimbal.Error, match=cause):
        gimbal.reduce(with_weights(MODEL), command, tmp_path / "small.onnxtxt")
    assert not list(tmp_path.iterdir())
