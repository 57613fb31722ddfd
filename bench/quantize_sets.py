"""Trained models for bench/quantize.py, with real samples to calibrate on and others to test."""

import json
import re
from collections.abc import Callable
from functools import partial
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


def build(path: Path, signature: str, lines: list[str], weights: Feed) -> None:
    """Saves a graph in ONNX text with those of the weights that it names, `_` standing for `.`."""
    body = "\n".join(lines)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17]> g {signature} {{{body}}}'
    )
    named = {name for node in model.graph.node for name in node.input}
    for name, array in weights.items():
        if name.replace(".", "_") in named:
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(array, name.replace(".", "_"))
            )
    onnx.save(model, path)


def resnet_lines(weights: Feed) -> list[str]:
    lines = []

    def convolve(x: str, conv: str, norm: str, stride: int) -> str:
        pad = weights[f"{conv}.weight"].shape[-1] // 2
        conv, norm = conv.replace(".", "_"), norm.replace(".", "_")
        window = f"strides = [{stride}, {stride}], pads = [{pad}, {pad}, {pad}, {pad}]"
        statistics = ", ".join(
            f"{norm}_{part}" for part in ("weight", "bias", "running_mean", "running_var")
        )
        lines.append(f"{conv} = Conv <{window}> ({x}, {conv}_weight)")
        lines.append(f"{norm} = BatchNormalization({conv}, {statistics})")
        return norm

    def rectify(x: str) -> str:
        lines.append(f"{x}_act = Relu({x})")
        return f"{x}_act"

    stem = rectify(convolve("image", "conv1", "bn1", 2))
    x = "x"
    lines.append(
        f"x = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> ({stem})"
    )
    depth = 3 if "layer1.0.conv3.weight" in weights else 2
    for at in sorted({name[: len("layer1.0")] for name in weights if name.startswith("layer")}):
        stride, y = 2 if at.endswith(".0") and at != "layer1.0" else 1, x
        for step in range(1, depth + 1):
            y = rectify(y) if step > 1 else y
            y = convolve(
                y, f"{at}.conv{step}", f"{at}.bn{step}", stride if step == depth - 1 else 1
            )
        if f"{at}.downsample.0.weight" in weights:
            x = convolve(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        lines.append(f"{y}_sum = Add({y}, {x})")
        x = rectify(f"{y}_sum")
    lines += [f"pooled = GlobalAveragePool({x})", "flat = Flatten(pooled)"]
    return [*lines, "logits = Gemm <transB = 1> (flat, fc_weight, fc_bias)"]


def resnet(repository: str, path: Path) -> tuple[Feed, Feed]:
    weights = load_file(hf_hub_download(repository, "model.safetensors"))
    signature = "(float[1,3,224,224] image) => (float[1,1000] logits)"
    build(path, signature, resnet_lines(weights), weights)

    def feed(names: list[str]) -> Feed:
        images = (crops(names, 224) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        return {"image": np.ascontiguousarray(images.transpose(0, 3, 1, 2), np.float32)}

    return feed(CALIBRATION_PHOTOS), feed(TEST_PHOTOS)


def sentences(repository: str) -> tuple[Feed, Feed]:
    """They are those of the reference manual that Python ships for help()."""
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.no_padding()
    prose = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{40,160}\.", prose)))
    np.random.default_rng(0).shuffle(found)

    def feed(chosen: list[str]) -> Feed:
        ids = np.zeros((len(chosen), TOKENS), np.int64)
        for row, sentence in zip(ids, chosen, strict=True):
            tokens = tokenizer.encode(sentence).ids[:TOKENS]
            row[: len(tokens)] = tokens
        mask = (ids != 0).astype(np.int64)
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    return feed(found[:SAMPLES]), feed(found[SAMPLES : 2 * SAMPLES])


def minilm(path: Path) -> tuple[Feed, Feed]:
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    # onnxruntime's quantizer does not itself raise the opset to one with per-channel scales.
    onnx.save(onnx.version_converter.convert_version(model, 13), path)
    return sentences("Xenova/all-MiniLM-L6-v2")


BERT_START = """
words = Gather(embeddings_word_embeddings_weight, input_ids)
kinds = Gather(embeddings_token_type_embeddings_weight, token_type_ids)
both = Add(words, kinds)
sum = Add(both, positions)
x0 = LayerNormalization <epsilon = 1e-12>
    (sum, embeddings_LayerNorm_weight, embeddings_LayerNorm_bias)
is_token = Cast <to = 9> (attention_mask)
mask = Where(is_token, zero, lowest)
"""

# `@` is the layer's prefix. A line that ends in `dense(x)` stands for a product and its bias.
BERT_LAYER = """
@attention_self_query = dense(INPUT)
@attention_self_key = dense(INPUT)
@attention_self_value = dense(INPUT)
@q4 = Reshape(@attention_self_query, heads)
@k4 = Reshape(@attention_self_key, heads)
@v4 = Reshape(@attention_self_value, heads)
@q = Transpose <perm = [0, 2, 1, 3]> (@q4)
@k = Transpose <perm = [0, 2, 3, 1]> (@k4)
@v = Transpose <perm = [0, 2, 1, 3]> (@v4)
@scores = MatMul(@q, @k)
@scaled = Div(@scores, root)
@masked = Add(@scaled, mask)
@shares = Softmax(@masked)
@mixed = MatMul(@shares, @v)
@turned = Transpose <perm = [0, 2, 1, 3]> (@mixed)
@context = Reshape(@turned, joined)
@attention_output_dense = dense(@context)
@attended = Add(@attention_output_dense, INPUT)
@middle = LayerNormalization <epsilon = 1e-12>
    (@attended, @attention_output_LayerNorm_weight, @attention_output_LayerNorm_bias)
@intermediate_dense = dense(@middle)
@narrow = Div(@intermediate_dense, root_two)
@erf = Erf(@narrow)
@gate = Add(@erf, one)
@gated = Mul(@intermediate_dense, @gate)
@gelu = Mul(@gated, half)
@output_dense = dense(@gelu)
@sum = Add(@output_dense, @middle)
OUTPUT = LayerNormalization <epsilon = 1e-12>
    (@sum, @output_LayerNorm_weight, @output_LayerNorm_bias)
"""


def bert(repository: str, path: Path) -> tuple[Feed, Feed]:
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    depth, width, heads = (
        config[key] for key in ("num_hidden_layers", "hidden_size", "num_attention_heads")
    )
    weights = {
        name: array.T if name.startswith("encoder") else array
        for name, array in load_file(hf_hub_download(repository, "model.safetensors")).items()
    }
    weights["positions"] = weights["embeddings.position_embeddings.weight"][:TOKENS]
    weights |= {"heads": np.array([1, TOKENS, heads, -1]), "joined": np.array([1, TOKENS, -1])}
    numbers = {"zero": 0, "half": 0.5, "one": 1, "root_two": 2**0.5, "lowest": -3e38}
    numbers["root"] = (width / heads) ** 0.5
    weights |= {name: np.array(number, np.float32) for name, number in numbers.items()}
    product = r"\1_sums = MatMul(\2, \1_weight)\n\1 = Add(\1_sums, \1_bias)"
    layer = re.sub(r"(\S+) = dense\((\S+)\)", product, BERT_LAYER)
    lines = [
        layer.replace("@", f"encoder_layer_{i}_")
        .replace("INPUT", f"x{i}")
        .replace("OUTPUT", f"x{i + 1}")
        for i in range(depth)
    ]
    inputs = ", ".join(
        f"int64[1,{TOKENS}] {name}" for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    build(
        path, f"({inputs}) => (float[1,{TOKENS},{width}] x{depth})", [BERT_START, *lines], weights
    )
    return sentences(repository)


def tiny_resnet(source: Path, path: Path) -> tuple[Feed, Feed]:
    """MLPerf Tiny's float ResNet, which takes pixels from 0 to 255 with the channels last."""
    gimbal.convert(source, path)
    name = onnx.load(path).graph.input[0].name
    return {name: crops(CALIBRATION_PHOTOS, 32)}, {name: crops(TEST_PHOTOS, 32)}


Obtainer = Callable[[Path], tuple[Feed, Feed]]
MODELS: dict[str, Obtainer] = {
    "resnet18": partial(resnet, "timm/resnet18.a1_in1k"),
    "minilm": minilm,
    "resnet50": partial(resnet, "timm/resnet50.a1_in1k"),
    "e5-small": partial(bert, "intfloat/e5-small-v2"),
}
