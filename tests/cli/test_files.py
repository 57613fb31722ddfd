"""No model reaches outside its folder, and no output or failure loses a file."""

import os
import resource
import shutil
import subprocess
import time

import numpy as np
import onnx
import pytest

import gimbal
from support.commands import CHIP, EXAMPLES, writing_commands
from support.models import ENDLESS, assert_same, cli, draw_inputs, oracle, parse, save
from support.paths import PROGRAM

COMMANDS = writing_commands(EXAMPLES / "classifier.onnxtxt")


def layer(width, sign=1):
    """From a width of 512 on, its file is large enough to be mapped."""
    model = parse(
        f"g (float[1,{width}] x, float[{width},{width}] w) => (float[1,{width}] y) "
        "{ y = MatMul(x, w) }",
        weights=["w"],
    )
    weights = model.graph.initializer[0]
    weights.raw_data = (sign * onnx.numpy_helper.to_array(weights)).tobytes()
    return model


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_computes(path, model):
    feed = draw_inputs(model)
    assert_same(gimbal.Session(path).run(None, feed), oracle(model).run(None, feed), atol=1e-3)


@pytest.mark.parametrize("output", COMMANDS)
def test_a_full_disk_leaves_the_old_output(output, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40))

    cli(*COMMANDS[output], cwd=tmp_path)
    before = contents(tmp_path)
    done = cli(*COMMANDS[output], status=1, cwd=tmp_path, preexec_fn=limit_files)
    assert "File too large" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAM, "ops"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "standard output: No space left" in done.stderr


def test_a_kill_leaves_the_old_output_and_the_next_run_tidies_up(tmp_path):
    save(ENDLESS, tmp_path / "m.onnx")
    np.save(tmp_path / "start.npy", np.int64(0))
    (tmp_path / "out.onnx").write_text("old")
    words, before = ("convert", "m.onnx", "-o", "out.onnx"), set(tmp_path.iterdir())
    with subprocess.Popen([PROGRAM, *words, "--input", "start.npy"], cwd=tmp_path) as process:
        while not list(tmp_path.glob(".gimbal-*/*")) and process.poll() is None:
            time.sleep(0.005)
        drafts = list(tmp_path.glob(".gimbal-*/*"))
        cli(*words, "--no-verify", cwd=tmp_path)
        survived = drafts == list(tmp_path.glob(".gimbal-*/*"))
        (tmp_path / "out.onnx").write_text("old")
        process.kill()
    assert survived
    assert (tmp_path / "out.onnx").read_text() == "old"
    cli(*words, "--no-verify", cwd=tmp_path)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "words",
    [
        "run m.onnx --input in.npz -o in.npz",
        "bench m.onnx --runs 1 --input in.npz --html in.npz",
        "inspect m.onnx --dot m.onnx.data",
        "inspect m.onnx --html m.onnx.data",
        "optimize m.onnx --rule rule.onnxtxt -o rule.onnxtxt",
        "quantize m.onnx --weights-only -o m.onnx",
        "reduce m.onnx --while false -o m.onnx",
    ],
)
def test_an_output_does_not_replace_an_input(words, tmp_path):
    gimbal.convert(layer(32), tmp_path / "m.onnx", external_data=True)
    np.savez(tmp_path / "in.npz", **draw_inputs(layer(32)))
    shutil.copy(EXAMPLES / "leaky_relu.rule.onnxtxt", tmp_path / "rule.onnxtxt")
    before = contents(tmp_path)
    done = cli(*words.split(), status=2 if words.endswith("-o m.onnx") else 1, cwd=tmp_path)
    assert "would lose it" in done.stderr
    assert contents(tmp_path) == before


def test_a_result_that_differs_is_not_kept_in_place_of_its_model(tmp_path):
    path = save(layer(32), tmp_path / "m.onnx")
    cli("optimize", path, "-o", path, "--fp16", "--atol=0", "--rtol=0", "--keep-failed", status=1)
    assert onnx.load(path) == layer(32)


def test_the_weights_of_a_renamed_output_survive_the_next(tmp_path):
    out = tmp_path / "out.onnx"
    gimbal.convert(layer(32), out, external_data=True)
    out.rename(tmp_path / "kept.onnx")
    for _ in range(2):
        gimbal.convert(layer(32, sign=-1), out, external_data=True)
    assert_computes(tmp_path / "kept.onnx", layer(32))
    assert_computes(out, layer(32, sign=-1))
    assert len(contents(tmp_path)) == 4


@pytest.mark.parametrize(
    ("output", "link"), [("out.onnx", "out.onnx.data"), ("out.nnef", "out.nnef/graph.nnef")]
)
def test_nothing_is_written_through_a_link_that_was_not_named(output, link, tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "inner/out.nnef").mkdir(parents=True)
    (tmp_path / "inner" / link).symlink_to(tmp_path / "notes")
    gimbal.convert(layer(32), tmp_path / "inner" / output, external_data=True)
    assert (tmp_path / "notes").read_text() == "mine"
    assert_computes(tmp_path / "inner" / output, layer(32))


@pytest.mark.parametrize(
    "own", ["plan/mapping.yaml", "plan/summary.json", "out.nnef/bias.dat", "firmware/Makefile"]
)
def test_a_users_file_in_an_output_folder_is_not_replaced(own, tmp_path):
    (tmp_path / own).parent.mkdir()
    (tmp_path / own).write_text("mine")
    before = contents(tmp_path)
    done = cli(*COMMANDS[own.split("/")[0]], status=1, cwd=tmp_path)
    assert f"{own} is there already" in done.stderr
    assert contents(tmp_path) == before


def test_a_plan_is_replayed_into_its_folder_beside_other_files(tmp_path):
    cli(*COMMANDS["plan"], cwd=tmp_path)
    (tmp_path / "plan/pareto_9.yaml").write_text("mine")
    cli(*COMMANDS["plan"], "--mapping", "plan/mapping.yaml", cwd=tmp_path)
    assert (tmp_path / "plan/pareto_9.yaml").read_text() == "mine"


def test_an_nnef_folder_is_read_through_a_caches_links_and_no_others(tmp_path):
    folder, blobs = tmp_path / "snapshots/main/m.nnef", tmp_path / "blobs"
    folder.parent.mkdir(parents=True)
    blobs.mkdir()
    gimbal.convert(layer(32), folder)
    for number, path in enumerate(sorted(folder.iterdir())):
        path.symlink_to(path.rename(blobs / str(number)))
    assert_computes(folder, layer(32))
    weights = folder / "w.dat"
    moved = weights.resolve().rename(tmp_path / "private")
    weights.unlink()
    weights.symlink_to(moved)
    assert "outside the model's folder" in cli("run", folder, status=1).stderr
    weights.unlink()
    os.mkfifo(weights)
    assert "not a regular file" in cli("run", folder, status=1).stderr


@pytest.mark.parametrize("name", ["secret.txt", "pipe.yaml"])
def test_a_chip_reads_only_yaml_files_as_its_cores(name, tmp_path):
    (tmp_path / "secret.txt").write_text("password: swordfish")
    os.mkfifo(tmp_path / "pipe.yaml")
    (tmp_path / "chip").mkdir()
    chip = tmp_path / "chip/chip.yaml"
    chip.write_text(CHIP.read_text().replace("array_16x16.yaml", f"../{name}"))
    model = save(layer(32), tmp_path / "m.onnx")
    message = cli("schedule", model, "--hardware", chip, status=1).stderr
    assert "is not a regular .yaml file" in message


@pytest.mark.parametrize("width", [32, 512])
def test_a_session_never_runs_on_weights_that_were_overwritten(width, tmp_path):
    path, feed = save(layer(width), tmp_path / "m.onnx"), draw_inputs(layer(width))
    os.utime(path, (0, 0))
    session = gimbal.Session(path)
    save(layer(width, sign=-1), path)
    if width == 32:
        assert_same(session.run(None, feed), oracle(layer(width)).run(None, feed))
    else:
        with pytest.raises(gimbal.Error, match="was changed while it was in use"):
            session.run(None, feed)


def test_a_job_whose_input_changes_writes_nothing(tmp_path):
    path = save(layer(512), tmp_path / "m.onnx")

    def cut_short(stage, fraction):
        if stage == "writing":
            os.truncate(path, size - 1)

    size = path.stat().st_size
    with pytest.raises(gimbal.Error, match="was changed while it was in use"):
        gimbal.convert(path, tmp_path / "out.onnx", progress=cut_short)
    assert list(tmp_path.iterdir()) == [path]


def test_an_input_that_is_cut_short_under_the_program_is_an_error(tmp_path):
    path = save(layer(512), tmp_path / "m.onnx")
    os.mkfifo(tmp_path / "in.npy")
    np.save(tmp_path / "x.npy", draw_inputs(layer(512))["x"])
    words = PROGRAM, "run", path, "--input", tmp_path / "in.npy"
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        with open(tmp_path / "in.npy", "wb") as pipe:  # opens once the model is loaded
            os.truncate(path, 0)
            pipe.write((tmp_path / "x.npy").read_bytes())
        assert "while it was in use" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
