"""Random graphs as TFLite, in LiteRT against onnxruntime. GIMBAL_SEEDS=0:10000 makes it a soak."""

import os

import onnx
import pytest

from support.litert import assert_converts
from support.random_graphs import random_feeds, random_graph

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:150").split(":")))
BATCH = 50


@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_random_graphs(first, tmp_path):
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        model = random_graph(seed)
        try:
            assert_converts(model, tmp_path / "model.tflite", random_feeds(model))
        except Exception as error:
            error.add_note(f"seed {seed}\n{onnx.printer.to_text(model)}")
            raise
