"""ONNX's own node tests, which take seconds to collect."""

import functools
import warnings

from onnx.backend.test.case.node import collect_testcases

from support.paths import ROOT


@functools.cache
def node_cases():
    with warnings.catch_warnings(action="ignore"):
        return collect_testcases(None)


def listed_misses():
    """The reason for each case that Gimbal does not pass."""
    lines = (ROOT / "tests/python/node_misses.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))
