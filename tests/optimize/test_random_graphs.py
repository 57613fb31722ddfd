"""Random graphs, optimized and run, against onnxruntime. GIMBAL_SEEDS=0:100000 makes it a soak."""

import os

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_same, oracle
from support.random_graphs import random_feeds, random_graph

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:500").split(":")))
BATCH = 100


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same(got, wanted, rtol=1e-3, atol=1e-4 * np.abs(wanted).max(initial=1))


def check(seed):
    model = random_graph(seed)
    result = gimbal.optimize(model, no_verify=True)
    onnx.checker.check_model(result, full_check=True)
    original, engines = oracle(model), (oracle(result), gimbal.Session(model, threads=1))
    for feed in random_feeds(model):
        expected = original.run(None, feed)
        for engine in engines:
            assert_close(engine.run(None, feed), expected)


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_random_graphs(first):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        try:
            check(seed)
        except Exception as error:
            error.add_note(f"seed {seed}\n{onnx.printer.to_text(random_graph(seed))}")
            raise
