"""A small classifier with samples for it, and how close two results are."""

import numpy as np

from support.models import oracle, parse

CLASSIFIER = parse(
    """classifier (float[N,3,12,12] image, float[8,3,3,3] w1, float[8] b1, float[8,1,3,3] w2,
        float[8,8,1,1] w3, float[8] b3, float[16,16,3,3] w4, float[10,16] w5, float[10] b5)
        => (float[N,10] logits) {
    stem = Conv <pads = [1, 1, 1, 1]> (image, w1, b1)
    active = Relu(stem)
    small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
    spread = Conv <group = 8, pads = [1, 1, 1, 1]> (small, w2)
    sum = Add(spread, small)
    side = Conv(small, w3, b3)
    joined = Concat <axis = 1> (sum, side)
    deep = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (joined, w4)
    positive = Relu(deep)
    pooled = GlobalAveragePool(positive)
    flat = Flatten(pooled)
    logits = Gemm <transB = 1> (flat, w5, b5)
}""",
    opset=17,
    weights=["w1", "b1", "w2", "w3", "b3", "w4", "w5", "b5"],
)


def images(count=16, seed=0):
    return {"image": np.random.default_rng(seed).random((count, 3, 12, 12), np.float32)}


def results(model, feed):
    """onnxruntime's first output for each sample, joined."""
    session, count = oracle(model), len(next(iter(feed.values())))
    samples = [{name: array[i : i + 1] for name, array in feed.items()} for i in range(count)]
    return np.concatenate([session.run(None, sample)[0] for sample in samples])


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
