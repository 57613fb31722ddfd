"""Bad input gets its cause and exit status 1, and no failure loses a file."""

import os
import re
import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from support.models import (
    ENDLESS,
    assert_same,
    cli,
    draw_inputs,
    oracle,
    parse,
    restore_interrupts,
    save,
)
from support.paths import PROGRAM

LAYER = parse(
    "g (float[N,64] x, float[64,64] w) => (float[N,64] y) { t = MatMul(x, w) y = Identity(t) }",
    weights=["w"],
)
WHOLE = LAYER.SerializeToString()
MISSHAPEN = """g (float[2,3] x, float[4,2] w) => (float[2,2] y) {
    a = Relu(x)
    [head] b = MatMul(a, w)
    y = Neg(b)
}"""


def with_weights_at(location):
    model = onnx.load_from_string(WHOLE)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


def binary(text):
    return parse(text).SerializeToString()


BAD_MODELS = {
    "empty": (b"", "empty"),
    "truncated": (WHOLE[: len(WHOLE) // 2], "truncated"),
    "no model": (b"name,score\nann,3\n", "not an? .*model"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
    "cyclic": (binary("g (float[2] x) => (float[2] y) { a = Add(x, y) y = Neg(a) }"), "cycle"),
    "undefined": (binary("g (float[2] x) => (float[2] y) { y = Add(x, z) }"), '"z"'),
    "misshapen": (binary(MISSHAPEN), 'node "head".* 3 is not 4'),
    "missing weights": (with_weights_at("gone.bin"), "gone.bin"),
    "escaping weights": (with_weights_at("../beside.bin"), "outside"),
}


@pytest.mark.parametrize("kind", BAD_MODELS)
def test_a_bad_model_is_refused_with_its_cause(kind, tmp_path):
    contents, cause = BAD_MODELS[kind]
    (tmp_path / "beside.bin").write_bytes(LAYER.graph.initializer[0].raw_data)
    (tmp_path / "inner").mkdir()
    path = tmp_path / "inner/bad.onnx"
    path.write_bytes(contents)
    message = cli("run", "bad.onnx", status=1, cwd=path.parent).stderr
    assert message.startswith("error: bad.onnx")
    assert re.search(cause, message), message


def test_a_missing_file_or_an_unknown_suffix_is_named(tmp_path):
    assert "No such file" in cli("inspect", tmp_path / "none.onnx", status=1).stderr
    path = save(LAYER, tmp_path / "m.onnx")
    assert "out.doc" in cli("convert", path, "-o", tmp_path / "out.doc", status=1).stderr
    assert "nowhere" in cli("convert", path, "-o", tmp_path / "nowhere/m.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros((2, 5), np.float32)}, "is float[2,5] but the model takes float[N,64]"),
        ({"x": np.zeros((2, 64), np.int32)}, "is int32[2,64] but the model takes float[N,64]"),
        ({"z": np.zeros((2, 64), np.float32)}, 'in.npz: there is no input "z"'),
    ],
)
def test_a_wrong_input_is_refused_with_what_is_expected(arrays, cause, tmp_path):
    np.savez(tmp_path / "in.npz", **arrays)
    save(LAYER, tmp_path / "m.onnx")
    for words in (["run"], ["bench"], ["optimize", "-o", "out.onnx"]):
        assert cause in cli(*words, "m.onnx", "--input", "in.npz", status=1, cwd=tmp_path).stderr


def test_unsupported_operators_are_listed_at_once(tmp_path):
    text = "g (float[2] x) => (float[2] y) { [one] a = my.Foo(x) [two] y = my.Bar(a) }"
    message = cli("run", save(text, tmp_path / "m.onnx"), status=1).stderr
    assert 'my.Foo: node "one"' in message
    assert 'my.Bar: node "two"' in message


@pytest.mark.parametrize("command", ["run", "bench"])
@pytest.mark.parametrize(
    "body",
    [
        "[vast] y = ConstantOfShape <value = double[1] {1}> (s)",
        "zero = Sub(s, s) size = Add(s, zero) x = Cast <to = 11> (s) top = ReduceMax(x) "
        "[vast] y = Expand(top, size)",
        "size = Constant <value_ints = [1048576, 1048576]> () x = Cast <to = 11> (s) "
        "top = ReduceMax(x) [vast] y = Expand(top, size)",
    ],
)
def test_running_out_of_memory_names_the_file_and_the_node(tmp_path, command, body):
    text = f"g (int64[2] s) => (double[A,B] y) {{ {body} }}"
    np.save(tmp_path / "s.npy", np.array([2**20, 2**20]))

    def limit_memory():
        if "ASAN_OPTIONS" not in os.environ:  # which maps terabytes, and has a limit of its own
            resource.setrlimit(resource.RLIMIT_AS, (2**33, 2**33))

    words = command, save(text, tmp_path / "m.onnx"), "--input", tmp_path / "s.npy", "--threads=1"
    message = cli(*words, status=1, preexec_fn=limit_memory).stderr
    assert 'm.onnx: node "vast": ' in message
    assert message.endswith("out of memory\n")


def test_inspect_lists_a_broken_model_up_to_the_fault(tmp_path):
    done = cli("inspect", save(MISSHAPEN, tmp_path / "m.onnx"), status=1)
    assert re.search(r"Relu +a +float\[2,3\].*\nMatMul +b +\(fails\)", done.stdout)
    assert "Neg" not in done.stdout
    assert "3 is not 4" in done.stderr


@pytest.mark.parametrize("options", [[], ["--external-data"]])
def test_writing_over_the_input_is_safe(options, tmp_path):
    path, feed = save(LAYER, tmp_path / "m.onnx"), draw_inputs(LAYER)
    for _ in range(2):
        cli("optimize", path, "-o", path, *options)
        assert_same(oracle(path).run(None, feed), oracle(LAYER).run(None, feed))
    assert len(list(tmp_path.iterdir())) == 1 + len(options)


def test_a_drawing_never_replaces_its_model(tmp_path):
    path = save(LAYER, tmp_path / "m.onnx")
    assert "is the model" in cli("inspect", path, "--dot", path, status=2).stderr
    assert path.read_bytes() == WHOLE


def test_a_mismatch_writes_nothing_unless_it_is_kept(tmp_path):
    # Folding the scale into the weights changes the rounding, which no tolerance then allows.
    text = """g (float[4,64] x, float[64,64] w, float[64] s) => (float[4,64] y) {
        t = MatMul(x, w)
        y = Mul(t, s)
    }"""
    path, out = save(parse(text, weights=["w", "s"]), tmp_path / "m.onnx"), tmp_path / "out.onnx"
    words = "optimize", path, "-o", out, "--atol=0", "--rtol=0"
    assert "nothing was written" in cli(*words, status=1).stderr
    assert list(tmp_path.iterdir()) == [path]
    cli(*words, "--keep-failed", status=1)
    onnx.checker.check_model(out)


def test_ctrl_c_stops_a_job_and_leaves_nothing(tmp_path):
    path, start = save(ENDLESS, tmp_path / "m.onnx"), tmp_path / "start.npy"
    np.save(start, np.int64(0))
    with subprocess.Popen(
        [PROGRAM, "convert", path, "--input", start, "-o", tmp_path / "out.onnx"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_interrupts,
    ) as process:
        # Its draft appears before it starts to verify.
        while len(list(tmp_path.iterdir())) == 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == "error: interrupted\n"
    assert process.returncode == -signal.SIGINT
    assert sorted(tmp_path.iterdir()) == [path, start]
