"""The models in a folder, and inputs for each."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

# What a symbolic size becomes if nothing else says: on the first axis, and on any other.
BATCH, LENGTH = 1, 128


def find_models(paths: Iterable[Path]) -> list[Path]:
    return [m for path in paths for m in (sorted(path.glob("*.onnx")) if path.is_dir() else [path])]


def feed_for(path: Path) -> Feed:
    """NAME.npz beside the model, or else seeded values in the shapes that shapes.json lists."""
    if path.with_suffix(".npz").exists():
        return dict(np.load(path.with_suffix(".npz")))
    listing = path.with_name("shapes.json")
    shapes = json.loads(listing.read_text()).get(path.stem, {}) if listing.exists() else {}
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)
    feed = {}
    for value in (value for value in graph.input if value.name not in weights):
        tensor = value.type.tensor_type
        guess = [d.dim_value or (LENGTH if i else BATCH) for i, d in enumerate(tensor.shape.dim)]
        shape = shapes.get(value.name, guess)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        # A one is a valid token, mask and type alike.
        data = random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        feed[value.name] = np.asarray(data, dtype)
    return feed
