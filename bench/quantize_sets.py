"""Trained models for bench/quantize.py, with real samples to calibrate on and others to test."""

import re
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
import onnx.version_converter
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file
from tokenizers import Tokenizer
from workload import Feed

import gimbal

# Photographs that scikit-image and scikit-learn ship. No crop to test on is of one to calibrate on.
CALIBRATION_PHOTOS = ["astronaut.png", "coffee.png", "china.jpg", "ihc.png", "grass.png"]
TEST_PHOTOS = ["chelsea.png", "rocket.jpg", "flower.jpg", "motorcycle_left.png", "camera.png"]
SAMPLES = 64
TOKENS = 32


def photo(name: str) -> Image.Image:
    files = (
        file for each in ("scikit-image", "scikit-learn") for file in distribution(each).files or ()
    )
    return Image.open(str(next(f for f in files if f.name == name).locate())).convert("RGB")


def crops(names: list[str], size: int) -> np.ndarray:
    """Seeded square crops, channels last, from 0 to 255."""
    random, photos, found = np.random.default_rng(0), [photo(name) for name in names], []
    for position in range(SAMPLES):
        image = photos[position % len(photos)]
        side = int(min(image.size) * random.uniform(0.4, 1))
        left, top = (int(random.integers(0, extent - side + 1)) for extent in image.size)
        found.append(image.crop((left, top, left + side, top + side)).resize((size, size)))
    return np.array(found, np.float32)


def resnet18_text() -> str:
    lines = []

    def convolve(x: str, conv: str, norm: str, stride: int, pad: int) -> str:
        window = f"strides = [{stride}, {stride}], pads = [{pad}, {pad}, {pad}, {pad}]"
        statistics = ", ".join(
            f"{norm}_{part}" for part in ("weight", "bias", "running_mean", "running_var")
        )
        lines.append(f"{conv} = Conv <{window}> ({x}, {conv}_weight)")
        lines.append(f"{norm} = BatchNormalization({conv}, {statistics})")
        return norm

    lines.append(f"stem = Relu({convolve('image', 'conv1', 'bn1', 2, 3)})")
    lines.append(
        "x = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (stem)"
    )
    x = "x"
    for stage, block in np.ndindex(4, 2):
        at, stride = f"layer{stage + 1}_{block}", 2 if stage and not block else 1
        lines.append(f"{at}_act = Relu({convolve(x, f'{at}_conv1', f'{at}_bn1', stride, 1)})")
        y = convolve(f"{at}_act", f"{at}_conv2", f"{at}_bn2", 1, 1)
        if stride == 2:
            x = convolve(x, f"{at}_downsample_0", f"{at}_downsample_1", 2, 0)
        lines += [f"{at}_sum = Add({y}, {x})", f"{at} = Relu({at}_sum)"]
        x = at
    lines += [f"pooled = GlobalAveragePool({x})", "flat = Flatten(pooled)"]
    lines.append("logits = Gemm <transB = 1> (flat, fc_weight, fc_bias)")
    return (
        '<ir_version: 8, opset_import: ["": 17]>\n'
        "resnet18 (float[1,3,224,224] image) => (float[1,1000] logits) {" + "\n".join(lines) + "}"
    )


def resnet18(path: Path) -> tuple[Feed, Feed]:
    model = onnx.parser.parse_model(resnet18_text())
    for name, weights in load_file(
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    ).items():
        if weights.dtype == np.float32:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(weights, name.replace(".", "_"))
            )
    onnx.save(model, path)

    def feed(names: list[str]) -> Feed:
        images = (crops(names, 224) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"image": np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)}

    return feed(CALIBRATION_PHOTOS), feed(TEST_PHOTOS)


def minilm(path: Path) -> tuple[Feed, Feed]:
    """The sentences are those of the reference manual that Python ships for help()."""
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    # onnxruntime's quantizer does not itself raise the opset to one with per-channel scales.
    onnx.save(onnx.version_converter.convert_version(model, 13), path)
    tokenizer = Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    tokenizer.no_padding()
    prose = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{40,160}\.", prose)))
    np.random.default_rng(0).shuffle(sentences)

    def feed(chosen: list[str]) -> Feed:
        ids = np.zeros((len(chosen), TOKENS), np.int64)
        for row, sentence in zip(ids, chosen, strict=True):
            tokens = tokenizer.encode(sentence).ids[:TOKENS]
            row[: len(tokens)] = tokens
        mask = (ids != 0).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    return feed(sentences[:SAMPLES]), feed(sentences[SAMPLES : 2 * SAMPLES])


def tiny_resnet(source: Path, path: Path) -> tuple[Feed, Feed]:
    """MLPerf Tiny's float ResNet, which takes pixels from 0 to 255 with the channels last."""
    gimbal.convert(source, path)
    name = onnx.load(path).graph.input[0].name
    return {name: crops(CALIBRATION_PHOTOS, 32)}, {name: crops(TEST_PHOTOS, 32)}


Obtainer = Callable[[Path], tuple[Feed, Feed]]
MODELS: dict[str, Obtainer] = {"resnet18": resnet18, "minilm": minilm}
