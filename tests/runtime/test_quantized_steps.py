"""Quantised models run on integer kernels and agree with onnxruntime."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

import gimbal
from support.models import assert_same, cli, oracle, parse, save

RANDOM = np.random.default_rng(0)


def codes(dtype, *shape):
    # Seven bits, because onnxruntime's sums saturate on processors without VNNI.
    low = -64 if dtype == np.int8 else 0
    return RANDOM.integers(low, low + 128, shape).astype(dtype)


def scales(size, *shape):
    return np.asarray(size * RANDOM.uniform(0.5, 1, shape), np.float32)


def check(text, constants, feed, tmp_path, steps, atol=1e-5):
    """Compares the results, and the kinds of step that gave them."""
    model = parse(text)
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in constants.items())
    expected = oracle(model).run(None, feed)
    for threads in (1, 2):
        actual = gimbal.Session(model, threads=threads).run(None, feed)
        for got, want in zip(actual, expected, strict=True):
            assert got.dtype == want.dtype
            assert_same(got.astype(float), want.astype(float), atol=atol)
    np.savez(tmp_path / "x.npz", **feed)
    path = save(model, tmp_path / "m.onnx")
    report = cli("bench", path, "--input", tmp_path / "x.npz", "--profile", "--json", "--runs", 1)
    kinds = [step["kernel"] for step in json.loads(report.stdout)["steps"]]
    assert [kind for kind in kinds if kind != "copy"] == steps


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("group", [1, 2, 20])
def test_linear_convolution(dtype, group, tmp_path):
    name = np.dtype(dtype).name
    text = f"""g ({name}[2,20,9,11] x) => ({name}[2,20,5,11] y) {{
        y = QLinearConv<group={group}, pads=[1,1,1,1], strides=[2,1]>(x, xs, xz, w, ws, wz, ys, yz, b)
    }}"""
    constants = {
        "xs": scales(0.1),
        "xz": codes(dtype),
        "w": codes(np.int8, 20, 20 // group, 3, 3),
        "ws": scales(0.01, 20),
        "wz": np.zeros(20, np.int8),
        "ys": scales(1),
        "yz": codes(dtype),
        "b": RANDOM.integers(-999, 999, 20).astype(np.int32),
    }
    feed = {"x": codes(dtype, 2, 20, 9, 11)}
    check(text, constants, feed, tmp_path, ["integer product"], atol=0)


def test_integer_sums(tmp_path):
    text = "g (uint8[2,5,37] x, uint8 xz) => (int32[2,5,21] y) { y = MatMulInteger(x, w, xz, wz) }"
    constants = {"w": codes(np.uint8, 37, 21), "wz": codes(np.uint8, 21)}
    feed = {"x": codes(np.uint8, 2, 5, 37), "xz": codes(np.uint8)}
    check(text, constants, feed, tmp_path, ["integer product"], atol=0)


def test_dynamic_quantization(tmp_path):
    text = """g (float[3,50,400] x) => (float[3,50,24] y) {
        q, qs, qz = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, qz, wz)
        reals = Cast<to=1>(sums)
        scale = Mul(qs, ws)
        scaled = Mul(reals, scale)
        y = Add(scaled, b)
    }"""
    constants = {
        "w": codes(np.int8, 400, 24),
        "wz": codes(np.int8),
        "ws": scales(0.001),
        "b": scales(1, 24),
    }
    feed = {"x": RANDOM.standard_normal((3, 50, 400), np.float32)}
    check(text, constants, feed, tmp_path, ["quantization", "element-wise", "integer product"])


def test_residual_block_in_qdq_form(tmp_path):
    text = """g (float[1,24,7,7] x) => (float[1,24,7,7] y) {
        xq = QuantizeLinear(x, xs, z)
        xr = DequantizeLinear(xq, xs, z)
        wr = DequantizeLinear<axis=0>(w, ws)
        br = DequantizeLinear<axis=0>(b, bs)
        c = Conv<pads=[1,1,1,1]>(xr, wr, br)
        r = Relu(c)
        rq = QuantizeLinear(r, ys, z)
        rr = DequantizeLinear(rq, ys, z)
        s = Add(rr, xr)
        sq = QuantizeLinear(s, ys, z)
        y = DequantizeLinear(sq, ys, z)
    }"""
    # With powers of two for scales, onnxruntime's sums of floats are exact too.
    weight_scales = np.exp2(RANDOM.integers(-9, -7, 24)).astype(np.float32)
    constants = {
        "xs": np.array(1 / 32, np.float32),
        "ys": np.array(1 / 16, np.float32),
        "z": np.array(120, np.uint8),
        "w": codes(np.int8, 24, 24, 3, 3),
        "ws": weight_scales,
        "b": RANDOM.integers(-999, 999, 24).astype(np.int32),
        "bs": weight_scales / 32,
    }
    feed = {"x": RANDOM.standard_normal((1, 24, 7, 7), np.float32)}
    check(
        text,
        constants,
        feed,
        tmp_path,
        ["quantization", "integer product", "quantization", "quantization"],
    )


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("zero_points", ["", ", z"])
def test_four_bit_weights(rows, zero_points, tmp_path):
    text = f"""g (float[{rows},80] x) => (float[{rows},70] y) {{
        y = com.microsoft.MatMulNBits<K=80, N=70, bits=4, block_size=32>(x, w, s{zero_points})
    }}"""
    constants = {"w": RANDOM.integers(0, 256, (70, 3, 16), np.uint8), "s": scales(0.1, 70, 3)}
    if zero_points:
        constants["z"] = RANDOM.integers(0, 256, (70, 2), np.uint8)
    feed = {"x": RANDOM.standard_normal((rows, 80), np.float32)}
    check(text, constants, feed, tmp_path, ["matrix product"])
