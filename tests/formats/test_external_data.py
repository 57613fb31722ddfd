"""Weights beside the model, and what happens to files that an output replaces."""

import resource
import stat
import subprocess

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.models import cli, parse, save
from support.paths import PROGRAM

TEXT = "g (float[2,40] x, float[40,40] a, float[40,40] b) => (float[2,40] y) { t = MatMul(x, a) r = Relu(t) y = MatMul(r, b) }"


def weights(path):
    return {t.name: numpy_helper.to_array(t).tolist() for t in onnx.load(path).graph.initializer}


def split(folder, location="model.onnx.data"):
    folder.mkdir(exist_ok=True)
    model = parse(TEXT, weights=["a", "b"])
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location=location)
    return folder / "model.onnx"


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    save(model, path)


def test_weights_move_in_and_out(tmp_path):
    source = split(tmp_path / "with space")
    cli("convert", source, "-o", tmp_path / "whole.onnx")
    cli("convert", tmp_path / "whole.onnx", "-o", tmp_path / "apart.onnx", "--external-data")
    assert (tmp_path / "apart.onnx").stat().st_size < 1000
    assert weights(tmp_path / "whole.onnx") == weights(tmp_path / "apart.onnx") == weights(source)
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"with space", "whole.onnx", "apart.onnx", "apart.onnx.data"}


def test_overwriting_the_input_keeps_model_and_data_consistent(tmp_path):
    source = split(tmp_path)
    before = weights(source)
    cli("optimize", source, "-o", source, "--external-data", "--inputs", "r")
    assert weights(source) == {"b": before["b"]}


def test_the_data_of_the_input_survives_an_output_of_the_same_name(tmp_path):
    source = split(tmp_path, "out.onnx.data")
    before = weights(source)
    cli("optimize", source, "-o", tmp_path / "out.onnx", "--external-data", "--inputs", "r")
    assert weights(source) == before
    assert weights(tmp_path / "out.onnx") == {"b": before["b"]}


def test_missing_weights_stay_references(tmp_path):
    source = split(tmp_path)
    (tmp_path / "model.onnx.data").unlink()
    assert "not verified" in cli("convert", source, "-o", tmp_path / "out.onnx").stderr
    assert (tmp_path / "out.onnx").read_bytes() == source.read_bytes()
    assert '"model.onnx.data" is missing' in cli("run", source, status=1).stderr


@pytest.mark.parametrize(
    "location", ["../secret", "a/../../secret", "ABSOLUTE", "link", "up/secret"]
)
def test_paths_that_escape_are_refused(tmp_path, location):
    source = split(tmp_path / "model")
    (tmp_path / "secret").write_bytes(bytes(20000))
    (tmp_path / "model/link").symlink_to("../secret")
    (tmp_path / "model/up").symlink_to("..")
    relocate(source, location.replace("ABSOLUTE", str(tmp_path / "secret")))
    assert "outside the model's folder" in cli("inspect", source, status=1).stderr


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(bytes(7000), "is truncated"), (b"version https://git-lfs.github.com/spec/v1", "Git LFS")],
    ids=["short", "pointer"],
)
def test_a_data_file_that_is_not_whole_is_refused(tmp_path, contents, cause):
    source = split(tmp_path)
    (tmp_path / "model.onnx.data").write_bytes(contents)
    assert cause in cli("inspect", source, status=1).stderr


def test_a_hugging_face_snapshot_is_read_through_its_links(tmp_path):
    before = weights(split(tmp_path / "blobs"))
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    for name, blob in [("model.onnx", "0a"), ("model.onnx.data", "1b")]:
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    cli("convert", snapshot / "model.onnx", "-o", tmp_path / "out.onnx")
    assert weights(tmp_path / "out.onnx") == before


def test_a_replaced_file_keeps_its_permissions_and_link(tmp_path):
    source, target, link = split(tmp_path), tmp_path / "target.bin", tmp_path / "link.onnx"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to("target.bin")
    cli("convert", source, "-o", link)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert weights(link) == weights(source)


@pytest.mark.parametrize("options", [[], ["--external-data"]])
def test_a_failed_write_leaves_the_old_files(tmp_path, options):
    source = split(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    done = cli("convert", source, "-o", source, *options, status=1, preexec_fn=fill_the_disk)
    assert "cannot write" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_model_may_come_through_a_pipe(tmp_path):
    model = parse(TEXT, weights=["a", "b"]).SerializeToString()
    command = [PROGRAM, "convert", "/dev/stdin", "-o", tmp_path / "out.onnx"]
    subprocess.run(command, input=model, check=True, capture_output=True)
    assert (tmp_path / "out.onnx").read_bytes() == model
    assert np.shape(weights(tmp_path / "out.onnx")["a"]) == (40, 40)
