"""Names from a model, and the names of files, stay text in all that is written."""

import json
import os
import re
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest

import gimbal
from support.commands import EXAMPLES, writing_commands
from support.models import cli, draw_inputs

MARKUP = b"=\"'</script><img>&*/??/\\%s$(x)`#{}|;../"
CONTROLS = b"\nforged\r\x1b[31m\xc2\x9b\xe2\x80\xae"
AWKWARD = {"valid": MARKUP + CONTROLS + "é模".encode(), "invalid": b"\xff\xc3(\xed\xa0\x80"}
NOT_TEXT = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]|\nforged")
CLASSIFIER = onnx.parser.parse_model((EXAMPLES / "classifier.onnxtxt").read_text())


def with_prefix(prefix, change=lambda model: None):
    """The classifier's bytes, with the prefix before each name. Protobuf would refuse some."""
    model, mark = onnx.load_from_string(CLASSIFIER.SerializeToString()), "@" * len(prefix)
    change(model)
    graph = model.graph
    for named in (graph, *graph.input, *graph.output, *graph.initializer, *graph.node):
        named.name = mark + named.name
    for node in graph.node:
        node.input[:] = [mark + name for name in node.input]
        node.output[:] = [mark + name for name in node.output]
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = mark + "batch"
    return model.SerializeToString().replace(mark.encode(), prefix)


def tags_of(page):
    tags, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(page)
    return tags


@pytest.mark.parametrize("kind", AWKWARD)
def test_names_stay_text_in_every_output(kind, tmp_path):
    prefix = os.fsdecode(AWKWARD[kind])
    model = "a " + prefix.replace("/", "") + ".ONNX"
    (tmp_path / model).write_bytes(with_prefix(AWKWARD[kind]))
    for words in writing_commands(model, prefix + "batch").values():
        done = cli(*words, cwd=tmp_path)
        assert not NOT_TEXT.search(done.stdout + done.stderr), words
        if words[0] not in ("tract", "onnx2tf"):
            json.loads(cli(*words, "--json", cwd=tmp_path).stdout or "{}")
    for suffix in ("html", "dot", "mmd", "json", "yaml", "c", "h"):
        for path in tmp_path.rglob(f"*.{suffix}"):
            assert not NOT_TEXT.search(path.read_text()), path
            assert suffix != "html" or "img" not in tags_of(path.read_text())
    subprocess.run(["make", "-s", "CFLAGS=-Werror", "test"], cwd=tmp_path / "firmware", check=True)
    for written in ("out.onnxtxt", "out.tflite", "out.nnef", "out.nnef.tgz"):
        assert gimbal.Session(tmp_path / written).get_inputs()[0].name == prefix + "image"


@pytest.mark.parametrize("prefix", [AWKWARD["valid"], b"/../../up/"], ids=["valid", "path"])
def test_names_pass_through_npz_files(prefix, tmp_path):
    (tmp_path / "m.onnx").write_bytes(with_prefix(prefix))
    np.savez(tmp_path / "in.npz", **{prefix.decode() + "image": draw_inputs(CLASSIFIER)["image"]})
    cli("run", "m.onnx", "--input", "in.npz", "-o", "OUT.NPZ", cwd=tmp_path)
    assert list(np.load(tmp_path / "OUT.NPZ")) == [prefix.decode() + "scores"]


@pytest.mark.parametrize("prefix", [*AWKWARD.values(), b"long" * 300], ids=[*AWKWARD, "long"])
def test_an_error_is_text_and_keeps_its_cause(prefix, tmp_path):
    def turn_weights(model):
        model.graph.initializer[5].dims[:] = [8, 3]

    path = tmp_path / os.fsdecode(CONTROLS + b".onnx")
    with pytest.raises(gimbal.Error) as missing:
        gimbal.Session(path)
    path.write_bytes(with_prefix(prefix, turn_weights))
    with pytest.raises(gimbal.Error, match="8 is not 3") as misshapen:
        gimbal.Session(path)
    assert not NOT_TEXT.search(f"{missing.value}{misshapen.value}".encode().decode())


@pytest.mark.parametrize(
    ("prefix", "cause"),
    [(b"a\0b", "a name holds a zero byte"), (b"x" * 70000, "at most 65535")],
    ids=["zero", "long"],
)
def test_a_name_that_cannot_be_kept_is_refused(prefix, cause, tmp_path):
    (tmp_path / "m.onnx").write_bytes(with_prefix(prefix))
    assert cause in cli("run", "m.onnx", "-o", "out.npz", status=1, cwd=tmp_path).stderr


@pytest.mark.parametrize("suffix", [".ONNX", ".OnnxTxt", ".TFLITE", ".NNEF", ".NNEF.TGZ"])
def test_paths_may_have_any_case_spaces_and_accents(suffix, tmp_path):
    (tmp_path / "mes modèles").mkdir()
    path = tmp_path / "mes modèles" / f"模型 1{suffix}"
    gimbal.convert(CLASSIFIER, path)
    assert path.is_dir() == (suffix == ".NNEF")
    assert gimbal.verify(CLASSIFIER, path)["verification"]["verdict"] == "same"
