"""tract's command lines."""

import numpy as np
import pytest

import gimbal
from support.models import assert_same, cli, draw_inputs, oracle, parse, save

MODEL = parse(
    """g (float[N,2,S] x, float[3,2,3] w) => (float[N,3,T] y) {
        c = Conv(x, w)
        y = Tanh(c)
    }""",
    weights=["w"],
)


@pytest.fixture
def model(tmp_path):
    return save(MODEL, tmp_path / "model.onnx")


@pytest.fixture
def recording(tmp_path):
    feed = draw_inputs(MODEL, N=1, S=16)
    np.savez(tmp_path / "io.npz", **feed, y=oracle(MODEL).run(None, feed)[0])
    return tmp_path / "io.npz"


def test_dump_is_the_default_and_takes_shapes(model):
    assert (
        "float[2,3,7]"
        in cli("tract", "-O", "-f", "onnx", model, "-i", "_,2,9,f32", "--set", "N=2").stdout
    )
    assert "float[1,3,L - 2]" in gimbal.tract(model, "--input=x:1,2,L", "dump", "--cost").text


@pytest.mark.parametrize(
    ("flag", "start"),
    [("--nnef", b"\x1f\x8b"), ("--nnef-tar", b"graph.nnef"), ("--nnef-dir", None)],
)
def test_the_flag_chooses_the_container(model, recording, tmp_path, flag, start):
    saved = tmp_path / "saved"
    cli("tract", "--nnef-tract-core", model, "dump", "-q", flag, saved)
    assert saved.read_bytes().startswith(start) if start else (saved / "graph.nnef").exists()
    checks = ["--input-from-bundle", recording, "--assert-output-bundle", recording]
    assert (
        "agrees"
        in cli("tract", "-f", "nnef", saved, "run", *checks, "--approx", "approximate").stdout
    )


def test_a_pulsed_run_gives_the_whole_output(model, recording, tmp_path):
    files = ["--input-from-bundle", recording, "--save-outputs-npz", tmp_path / "out.npz"]
    cli("tract", model, "-i", "1,2,S,f32", "--pulse", "4", "run", *files)
    assert_same(np.load(tmp_path / "out.npz")["y"], np.load(recording)["y"])


def test_the_level_decides_whether_outputs_agree(model, recording, tmp_path):
    np.savez(tmp_path / "near.npz", output_0=np.load(recording)["y"] + 0.01)
    line = [
        "tract",
        model,
        "run",
        "--input-from-bundle",
        recording,
        "--assert-output-bundle",
        tmp_path / "near.npz",
    ]
    assert '"y" differs at --approx close' in cli(*line, status=1).stderr
    cli(*line, "--approx", "very")


def test_random_inputs_and_timing(model):
    assert (
        "float[1,3,6]" in cli("tract", model, "-i", "1,2,8", "run", "--allow-random-input").stdout
    )
    assert "median" in cli("tract", model, "-i", "1,2,8", "bench").stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("dump --audit-json", "--audit-json is not supported"),
        ("--pass declutter dump", "--pass is not supported"),
        ("compare", "subcommand compare"),
        ("-f tf", 'format "tf"'),
        ("run", "--allow-random-input"),
        ("run --nnef-tar x", '--nnef-tar belongs after "dump"'),
        ("-i 1,2,8,i64", "which is float"),
        ("--pulse", "needs a value"),
    ],
)
def test_the_rest_is_refused_by_name(model, words, cause):
    assert cause in cli("tract", model, *words.split(), status=2).stderr
