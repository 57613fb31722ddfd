import json
import os
import re
import shlex
import signal
import subprocess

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
from support.paths import BUILD, PROGRAM, ROOT

COMMANDS = re.findall(r"^  (?!gimbal)([\w-]+)  ", cli("help").stdout, re.MULTILINE)
PAIR = parse("g (float[N,2] a, float[N,2] b) => (float[N,2] y) { y = Sub(a, b) }")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_the_man_page_show_an_example_with_real_options(command):
    text = cli("help", command).stdout
    assert cli(command, "--help").stdout == text
    options, example = text.split("example:\n")
    assert example.strip() in cli("man").stdout
    for word in shlex.split(example):
        assert not word.startswith("-") or word in options


def test_bash_completes_commands_and_options():
    def complete(*words):
        script = cli("completion", "bash").stdout
        script += f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}\n"
        script += '_gimbal; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("gimbal", "opt") == ["optimize"]
    assert complete("gimbal", "completion", "z") == ["zsh"]
    assert complete("gimbal", "bench", "--prof") == ["--profile"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "usage: gimbal COMMAND"),
        ("optimise", 'no command "optimise"; did you mean "optimize"'),
        ("optimize", "optimize needs MODEL"),
        ("optimize m.onnx", "optimize needs --output FILE"),
        ("optimize m.onnx x.onnx", "optimize needs --output FILE"),
        ("hlep", 'did you mean "help"'),
        ("optimize m.onnx -o", '"output" needs a value'),
        ("optimize m.onnx n.onnx -o x.onnx", 'no further operand, such as "n.onnx"'),
        ("run m.onnx --thraeds 2", 'no option "--thraeds"; did you mean "--threads"'),
        ("ops --jsno", 'did you mean "--json"'),
        ("run m.onnx --threads two", 'takes a whole number from 0 to 2147483647, not "two"'),
        ("run m.onnx -x", 'no option "-x"'),
        ("inspect m.onnx --input x.npz", 'no option "--input"'),
        ("verify m.onnx n.onnx --atol=-1", "a number that is not negative"),
    ],
)
def test_wrong_usage_exits_with_2(words, cause):
    done = cli(*words.split(), status=2)
    assert cause in done.stderr
    assert not done.stdout
    assert "\033" not in done.stderr


@pytest.mark.parametrize(
    ("words", "stage"),
    [
        ("run", b"running"),
        ("bench", b"running"),
        ("optimize -o out.onnx --html page.html", b"verifying"),
    ],
)
def test_a_terminal_shows_progress_and_colour_until_ctrl_c(words, stage, tmp_path):
    save(ENDLESS, tmp_path / "m.onnx")
    np.save(tmp_path / "start.npy", np.int64(0))
    ours, theirs = os.openpty()
    with (
        subprocess.Popen(
            [PROGRAM, *words.split(), "m.onnx", "--input", "start.npy"],
            cwd=tmp_path,
            stdout=subprocess.DEVNULL,
            stderr=theirs,
            env={**os.environ, "TERM": "xterm", "NO_COLOR": ""},
            preexec_fn=lambda: (restore_interrupts(), signal.alarm(60)),
        ) as process,
        open(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        shown = b""
        while stage not in shown:
            shown += terminal.read(100)
        process.send_signal(signal.SIGINT)
        assert b"\r\033[K\033[1;31merror:\033[0m interrupted" in shown + terminal.readline()
    assert process.returncode == -signal.SIGINT
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "start.npy"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run m.onnx --input c=a.npy", 'there is no input "c"'),
        ("tiles m.onnx --split yy:0=1", 'did you mean "y"'),
        ("optimize absent.onnx -o nowhere/out.onnx", "nowhere/out.onnx: cannot write"),
        ("run absent.onnx -o nowhere/out.npz", "nowhere/out.npz: cannot write"),
    ],
)
def test_a_wrong_name_or_path_is_the_cause_that_is_given(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(PAIR, tmp_path / "m.onnx")
    np.save("a.npy", np.zeros((1, 2), np.float32))
    assert cause in cli(*words.split(), status=1).stderr


def test_quiet_prints_nothing_and_json_only_json(tmp_path):
    words = "optimize", save(PAIR, tmp_path / "m.onnx"), "-o", tmp_path / "out.onnx"
    done = cli(*words, "-q")
    assert done.stdout == done.stderr == ""
    assert json.loads(cli(*words, "--json").stdout)["output"] == str(tmp_path / "out.onnx")


@pytest.mark.parametrize(
    "files",
    [["named.npz"], ["unnamed.npz"], ["a.npy", "b.npy"], ["b=b.npy", "a.npy"], ["b.pb", "a.pb"]],
)
def test_run_takes_inputs_from_any_file(files, tmp_path):
    feed = draw_inputs(PAIR)
    np.savez(tmp_path / "named.npz", b=feed["b"], a=feed["a"], y=feed["a"])
    np.savez(tmp_path / "unnamed.npz", feed["a"], feed["b"])
    for name, array in feed.items():
        np.save(tmp_path / name, array)
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), tmp_path / f"{name}.pb")
    save(PAIR, tmp_path / "m.onnx")
    cli("run", "m.onnx", *(f"--input={name}" for name in files), "-o", "out.npz", cwd=tmp_path)
    assert_same([np.load(tmp_path / "out.npz")["y"]], oracle(PAIR).run(None, feed))


def test_random_inputs_are_announced_and_follow_the_seed(tmp_path):
    path = save(PAIR, tmp_path / "m.onnx")
    first, again, other = (cli("run", path, "--seed", seed).stdout for seed in (1, 1, 2))
    assert first == again != other
    assert "random input a" in first


def test_the_c_example_agrees_with_onnxruntime():
    path = ROOT / "examples/classifier.onnxtxt"
    image = np.eye(8, dtype=np.float32)[None, None]
    (expected,) = oracle(parse(path.read_text())).run(None, {"image": image})
    lines = subprocess.check_output([BUILD / "classify", path], text=True).splitlines()
    assert [float(line.split()[-1]) for line in lines] == pytest.approx(expected[0], abs=1e-4)
