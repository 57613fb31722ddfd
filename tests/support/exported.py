"""Exporting a model, compiling the C and running it."""

import os
import subprocess

import numpy as np

import gimbal
from support.models import assert_same, draw_inputs, oracle, parse

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]

# The compiler and what it builds are not under test, so they run without a preloaded sanitizer.
PLAIN = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def execute(*command, **keywords):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, timeout=300, env=PLAIN, **keywords
    )
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout


def compile_folder(folder, *flags):
    execute("cc", *STRICT, *flags, *folder.glob("*.c"), "-lm", "-o", folder / "program")
    return folder / "program"


def split(raw, patterns):
    """Raw bytes as arrays of the same types and shapes as `patterns`."""
    starts = np.cumsum([0] + [x.nbytes for x in patterns])
    assert starts[-1] == len(raw)
    return [
        np.frombuffer(raw, x.dtype, x.size, at).reshape(x.shape)
        for x, at in zip(patterns, starts, strict=False)
    ]


def assert_exports(model, folder, feed=None, flags=("-O0",), steps=0, **options):
    """The compiled C agrees with onnxruntime, integers to within `steps`. Returns the report."""
    model = parse(model) if isinstance(model, str) else model
    feed = draw_inputs(model) if feed is None else feed
    report = gimbal.export(model, folder, threads=1, **options)
    raw = execute(
        compile_folder(folder, *flags), input=b"".join(x.tobytes() for x in feed.values())
    )
    expected = oracle(model).run(None, feed)
    for got, wanted in zip(split(raw, expected), expected, strict=True):
        if steps:
            assert np.abs(got.astype(int) - wanted).max() <= steps
            assert np.mean(got != wanted) < 0.02
        else:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            assert_same(got, wanted, rtol=1e-3, atol=1e-4 * scale)
    return report
