#!/usr/bin/env python3
"""Usage: obtain.py FOLDER. Downloads trained public models, and writes inputs for each."""

import shutil
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from workload import Feed

TOKENS = np.random.default_rng(0).integers(1, 100, (1, 128))
SENTENCE: Feed = {
    "input_ids": 1000 + TOKENS,
    "attention_mask": np.ones_like(TOKENS),
    "token_type_ids": np.zeros_like(TOKENS),
}
# With both noise scales at 0 the voice gives the same samples in every runtime.
PHONEMES: Feed = {
    "input": TOKENS[:, :64],
    "input_lengths": np.array([64]),
    "scales": np.array([0, 1, 0], np.float32),
}
MODELS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", SENTENCE),
    "minilm_int8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", SENTENCE),
    "piper": (
        "rhasspy/piper-voices",
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
        PHONEMES,
    ),
}


def obtain(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (repository, file, feed) in MODELS.items():
        print(shutil.copyfile(hf_hub_download(repository, file), folder / f"{name}.onnx"))
        np.savez(folder / f"{name}.npz", allow_pickle=False, **feed)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    obtain(Path(sys.argv[1]))
