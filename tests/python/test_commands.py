import io
import json

import onnx
import pytest

import gimbal
from support.models import assert_same, cli, count_operators, draw_inputs, oracle, parse, save

MODEL = parse("""g (float[N,3] x) => (float[N,3] y) {
    a = Identity(x)
    b = Tanh(a)
    y = Neg(b)
}""")


def test_optimize_returns_a_model_in_the_form_that_it_was_given(tmp_path):
    proto = gimbal.optimize(MODEL)
    assert count_operators(proto) == {"Tanh": 1, "Neg": 1}
    contents = MODEL.SerializeToString()
    for model in (contents, io.BytesIO(contents), save(MODEL, tmp_path / "in.onnx")):
        assert onnx.load_from_string(gimbal.optimize(model)) == proto


def test_a_report_is_what_the_command_line_prints(tmp_path):
    path, out = save(MODEL, tmp_path / "in.onnx"), tmp_path / "out.onnx"
    report = gimbal.optimize(path, out, set={"N": 2})
    assert str(report) == cli("optimize", path, "-o", out, "--set", "N=2").stdout
    assert report == json.loads(cli("optimize", path, "-o", out, "--set=N=2", "--json").stdout)
    assert (report["before"]["nodes"], report["after"]["nodes"]) == (3, 2)
    assert report["verification"]["verdict"] == "same"


def test_rules_can_be_listed_and_left_out():
    assert "Identity" in count_operators(gimbal.optimize(MODEL, stop_after=0))
    every_rule = list(gimbal.list_rules()["rules"])
    assert "Identity" in count_operators(gimbal.optimize(MODEL, skip=every_rule))


def test_run_gives_outputs_by_name():
    feed = draw_inputs(MODEL)
    assert_same([gimbal.run(MODEL, input=feed)["y"]], oracle(MODEL).run(None, feed))
    assert gimbal.run(MODEL, shape={"x": [5, None]})["y"].shape == (5, 3)


def test_verify_raises_with_its_report():
    other = parse("g (float[N,3] x) => (float[N,3] y) { b = Sigmoid(x) y = Neg(b) }")
    with pytest.raises(gimbal.Error, match="differs") as raised:
        gimbal.verify(MODEL, other, per_node=True)
    assert '"b"' in raised.value.report["verification"]["first_node"]
    assert gimbal.verify(MODEL, other, atol=2)["verification"]["verdict"] == "same"


def test_bench_counts_its_runs_and_profiles_steps():
    report = gimbal.bench(MODEL, runs=5, profile=True, threads=1, set={"N": 4})
    assert (report["runs"], report["inputs"]) == (5, {"x": "float[4,3]"})
    assert report["best_seconds"] <= report["median_seconds"] <= report["worst_seconds"]
    assert "Tanh" in "".join(step["operators"] for step in report["steps"])


def test_bench_warns_when_it_chooses_sizes():
    with pytest.warns(gimbal.GimbalWarning, match="symbolic sizes"):
        gimbal.bench(MODEL, runs=1)


def test_a_wrong_keyword_gets_a_suggestion():
    with pytest.raises(gimbal.UsageError, match='no option "treads"; did you mean "threads"'):
        gimbal.Session(MODEL, treads=2)
    with pytest.raises(gimbal.UsageError, match='did you mean "no-verify"'):
        gimbal.optimize(MODEL, verify=False)


def test_what_a_progress_callback_raises_stops_the_job(tmp_path):
    def stop(stage, fraction):
        raise TimeoutError(stage)

    with pytest.raises(TimeoutError, match="reading"):
        gimbal.optimize(MODEL, tmp_path / "out.onnx", progress=stop)
    assert not list(tmp_path.iterdir())
