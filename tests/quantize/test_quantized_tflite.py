"""Quantised TFLite files, run in LiteRT."""

import numpy as np
import pytest

import gimbal
from gimbal import onnx2tf
from support import litert
from support.calibration import CLASSIFIER, images, relative_error, results
from support.models import cli, parse, save

GATED = parse(
    """gated (float[1,3,12,12] image, float[3,1,1] mean, float[4,3,3,3] w1, float[4,4,1,1] w2,
        float[4,2,2,2] w3) => (float[1,6,24,24] y) <float[4] twice = {1, 1, 2, 2}, float two = {2}> {
    centred = Sub(image, mean)
    halved = Div(centred, two)
    stem = Conv <pads = [1, 1, 1, 1]> (halved, w1)
    active = HardSwish(stem)
    pooled = GlobalAveragePool(active)
    squeezed = Conv(pooled, w2)
    gate = HardSigmoid(squeezed)
    gated = Mul(active, gate)
    large = Resize(gated, , twice)
    spread = ConvTranspose <strides = [2, 2]> (active, w3)
    bounded = Sigmoid(spread)
    y = Concat <axis = 1> (large, bounded)
}""",
    weights=["mean", "w1", "w2", "w3"],
)


def run(path, samples):
    """The decoded results, and the types of what the file's operators make."""
    interpreter = litert.load(path)
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    found = []
    for sample in samples:
        scale, zero = source["quantization"]
        if scale:
            limits = np.iinfo(source["dtype"])
            sample = np.clip(np.round(sample / scale) + zero, limits.min, limits.max)
        interpreter.set_tensor(source["index"], sample[None].astype(source["dtype"]))
        interpreter.invoke()
        scale, zero = result["quantization"]
        found.append((interpreter.get_tensor(result["index"]).astype(float) - zero) * (scale or 1))
    types = {np.dtype(tensor["dtype"]).name for tensor in interpreter.get_tensor_details()}
    return np.concatenate(found), types


@pytest.mark.parametrize("model", [CLASSIFIER, GATED], ids=["classifier", "gated"])
@pytest.mark.parametrize("ports", ["int8", "uint8"])
def test_no_float_is_left(model, ports, tmp_path):
    path, unseen = tmp_path / "int8.tflite", images(seed=1)
    gimbal.quantize(model, path, calibration=images(), input_type=ports, output_type=ports)
    found, types = run(path, unseen["image"])
    assert "float32" not in types
    assert relative_error(found, results(model, unseen)) < 0.06


QDQ = """g (int8[1,4,6,6] x) => (y)
    <float s = {0.03}, int8 z = {3}, float t = {%r}, int8 low = {-128}, float zero = {0}, float one = {1},
     float six = {6}, int64[4] twice = {1, 1, 2, 1}, int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 2},
     bool[6] mask = {1, 0, 1, 0, 0, 1}> {
    a = DequantizeLinear(x, s, z)
    %s
    y = QuantizeLinear(b, t, low)
}"""


@pytest.mark.filterwarnings("ignore:.*scale that LiteRT dictates")
@pytest.mark.parametrize(
    "body, scale",
    [
        ("b = Sigmoid(a)", 0.0037),
        ("b = Softmax <axis = 1> (a)", 1 / 255),
        ("b = HardSigmoid(a)", 0.0037),
        ("b = AveragePool <kernel_shape = [2, 2]> (a)", 0.025),
        ("b = Clip(a, zero, six)", 0.01),
        ("m = Mul(a, a) b = Clip(m, one, six)", 0.03),
        ("b = Pad(a, pads, one)", 0.02),
        ("b = Where(mask, a, one)", 0.02),
        ("b = Tile(a, twice)", 0.02),
    ],
)
def test_scales_of_other_quantizers_stay_in_integers(body, scale, tmp_path):
    model, path = parse(QDQ % (scale, body)), tmp_path / "int8.tflite"
    gimbal.convert(model, path)
    codes = np.random.default_rng(0).integers(-128, 128, (4, 4, 6, 6), np.int8)
    found, types = run(path, (codes - 3.0) * 0.03)
    assert "float32" not in types
    assert np.abs(found / scale - 128 - results(model, {"x": codes})).max() < 1.01


def test_an_outlying_channel_of_a_result_spares_the_others(tmp_path):
    text = "dense (float[1,8] x, float[8,5] w) => (y) <float[5] b = {900, 0, 0, 0, 0}> {%s}"
    model = parse(text % "sums = Gemm(x, w, b) y = Softsign(sums)", weights=["w"])
    feed, path = {"x": images()["image"][:, 0, 0, :8]}, tmp_path / "int8.tflite"
    gimbal.quantize(model, path, calibration=feed)
    assert relative_error(run(path, feed["x"])[0], results(model, feed)) < 0.03


def test_onnx2tf_writes_every_quantised_file(tmp_path):
    pixels = (images()["image"].transpose(0, 2, 3, 1) * 255).astype(np.uint8)
    mean, deviation = np.float32([[[[10, 20, 30]]]]), 255
    np.save(tmp_path / "pixels.npy", pixels)
    onnx2tf.convert(
        save(CLASSIFIER, tmp_path / "net.onnx"),
        output_folder_path=tmp_path,
        batch_size=1,
        output_integer_quantized_tflite=True,
        custom_input_op_name_np_data_path=[["image", tmp_path / "pixels.npy", mean, deviation]],
        input_quant_dtype="uint8",
    )
    samples = (pixels - mean) / deviation
    expected = results(CLASSIFIER, {"image": samples.transpose(0, 3, 1, 2)})
    for name, present, absent in [
        ("dynamic_range_quant", "int8", "int16"),
        ("integer_quant", "float32", "uint8"),
        ("full_integer_quant", "uint8", "float32"),
        ("integer_quant_with_int16_act", "int16", "uint8"),
        ("full_integer_quant_with_int16_act", "int16", "float32"),
    ]:
        found, types = run(tmp_path / f"net_{name}.tflite", samples)
        assert present in types and absent not in types, name
        assert relative_error(found, expected) < 0.04, name


@pytest.mark.parametrize(
    "words, status, message",
    [
        ("-oiqt", 2, "needs samples"),
        ("-oiqt -cind image first.npy", 1, "float[samples,12,12,3] is expected"),
        ("-oiqt -cind image first.npy [1,2] 1", 1, "do not fit"),
        ("-oiqt -cind image first.npy 0", 2, "NAME FILE [MEAN STD]"),
        ("-odrqt -qt per-row", 2, "per-channel or per-tensor"),
    ],
)
def test_onnx2tf_refuses_wrong_samples(words, status, message, tmp_path):
    np.save(tmp_path / "first.npy", images(2)["image"])
    model = save(CLASSIFIER, tmp_path / "net.onnx")
    assert (
        message in cli("onnx2tf", "-i", model, *words.split(), status=status, cwd=tmp_path).stderr
    )
