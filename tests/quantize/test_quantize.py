"""Quantised models, judged by onnxruntime against their float originals."""

import numpy as np
import onnx
import onnxruntime
import pytest

import gimbal
from support.calibration import CLASSIFIER, images, relative_error, results
from support.models import cli, count_operators, oracle, parse, save

ENCODER = """encoder (int64[N,T] ids, float[N,1,T] mask, float[64,32] table, float[32] gain,
        float[32,32] wq, float[32,32] wk, float[32,32] wo, float[32] bo) => (float[N,T,32] y)
    <float small = {0.005}> {
    x = Gather(table, ids)
    normal = LayerNormalization(x, gain)
    q = MatMul(normal, wq)
    k = MatMul(normal, wk)
    turned = Transpose <perm = [0, 2, 1]> (k)
    scores = MatMul(q, turned)
    scaled = Mul(scores, small)
    masked = Add(scaled, mask)
    shares = Softmax(masked)
    mixed = MatMul(shares, normal)
    product = MatMul(mixed, wo)
    y = Add(product, bo)
}"""
DENSE = "dense (float[N,64] x, float[64,48] w, float[48] b) => (float[N,48] y) { %s }"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def dense(body="y = Gemm(x, w, b)"):
    return parse(DENSE % body, weights=["w", "b"])


def constants(model):
    return {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}


def replace(model, name, array):
    (found,) = [each for each in model.graph.initializer if each.name == name]
    found.CopyFrom(onnx.numpy_helper.from_array(array.astype(np.float32), name))


def quantize(model, feed, **options):
    result = gimbal.quantize(model, calibration=feed, threads=1, **options)
    onnx.checker.check_model(result, full_check=True)
    return result


def error_of(model, feed, **options):
    return relative_error(results(quantize(model, feed, **options), feed), results(model, feed))


@pytest.mark.parametrize(
    "options, bound",
    [
        ({}, 0.04),
        ({"ranges": "min-max", "activations": "int8"}, 0.04),
        ({"percentile": 99.99, "per_tensor": True}, 0.05),
        ({"activations": "int16"}, 0.015),
        ({"weights_only": True}, 0.015),
    ],
)
def test_unseen_samples_come_out_close(options, bound):
    result, unseen = quantize(CLASSIFIER, images(), **options), images(seed=1)
    assert 0 < relative_error(results(result, unseen), results(CLASSIFIER, unseen)) < bound


def test_onnxruntime_fuses_every_layer(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "fused.onnx"), 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(quantize(CLASSIFIER, images()).SerializeToString(), options)
    fused = count_operators(onnx.load(tmp_path / "fused.onnx"))
    assert (fused["QLinearConv"], fused["QGemm"], fused["QuantizeLinear"]) == (4, 1, 1)
    assert not fused["DequantizeLinear"]


@pytest.mark.parametrize(
    "signature, node, axis",
    [
        ("float[1,4,6,6] x, float[6,2,3,3] w", "Conv <group = 2> (x, w)", 0),
        ("float[1,4,6,6] x, float[4,6,3,3] w", "ConvTranspose(x, w)", 1),
        ("float[1,4,6,6] x, float[4,3,3,3] w", "ConvTranspose <group = 2> (x, w)", None),
        ("float[1,8] x, float[8,8] w", "Gemm <transB = 1> (x, w)", 0),
        ("float[1,8] x, float[8,8] w", "Gemm <alpha = 2.0> (x, w)", 1),
        ("float[1,8,8] x, float[8,8] w", "MatMul(x, w)", 1),
        ("float[1,8,8] x, float[8,8] w", "MatMul(w, x)", None),
        ("float[1,2,8,8] x, float[2,8,8] w", "MatMul(x, w)", None),
    ],
)
def test_weights_have_a_scale_for_each_output_channel(signature, node, axis):
    model = parse(f"one ({signature}) => (y) {{ y = {node} }}", weights=["w"])
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    feed = {"x": normal(16, *shape[1:])}
    result = quantize(model, feed)
    weights = np.abs(constants(model)["w"])
    others = tuple(other for other in range(weights.ndim) if other != axis)
    scales = constants(result)["w_quantized_scale"]
    np.testing.assert_allclose(scales, weights.max(others) / 127, rtol=1e-6)
    assert relative_error(results(result, feed), results(model, feed)) < 0.03


def test_ranges_follow_their_method():
    x = np.random.default_rng(0).laplace(size=(1000, 64)).astype(np.float32)

    def scale_and_error(**options):
        found = constants(quantize(dense(), {"x": x}, **options))
        scale, zero = found["x_scale"], found["x_zero_point"].astype(int)
        return scale, np.mean((np.clip(np.round(x / scale), -zero, 255 - zero) * scale - x) ** 2)

    whole, whole_error = scale_and_error(ranges="min-max")
    assert whole == pytest.approx(np.ptp(x) / 255)
    expected = np.ptp(np.percentile(x, [1, 99])) / 255
    assert scale_and_error(percentile=99)[0] == pytest.approx(expected, rel=0.04)
    least, least_error = scale_and_error()
    assert least < whole and least_error < whole_error


@pytest.mark.parametrize("body", ["y = Gemm(x, w)", "p = MatMul(x, w) y = Add(b, p)"])
def test_bias_correction_removes_the_mean_error(body):
    model, feed = dense(body), {"x": normal(200, 64) + 10 * normal(64, seed=1)}

    def mean_error(**options):
        error = results(quantize(model, feed, **options), feed) - results(model, feed)
        return np.linalg.norm(error.mean(0))

    assert mean_error() < mean_error(no_bias_correction=True) / 4


def test_the_rounding_errors_of_a_window_cancel():
    found = constants(gimbal.quantize(CLASSIFIER, weights_only=True))
    exact = constants(CLASSIFIER)["w4"] / found["w4_quantized_scale"][:, None, None, None]
    errors = found["w4_quantized"] - exact
    assert np.abs(errors).max() < 1 and np.abs(errors.sum((2, 3))).max() < 0.501


def test_a_large_bias_beside_tiny_weights_survives():
    model = dense()
    replace(model, "w", normal(64, 48) * 1e-9)
    assert error_of(model, {"x": normal(8, 64)}) < 1e-4


def test_smoothing_tames_outlying_channels():
    model, x = dense("u = Abs(x) y = Gemm(u, w, b)"), normal(32, 64)
    x[:, 3] *= 200
    replace(model, "w", normal(64, 48) * np.where(np.arange(64) == 3, 0.005, 1)[:, None])
    assert error_of(model, {"x": x}) < error_of(model, {"x": x}, no_smoothing=True) / 4


@pytest.mark.parametrize("product", ["p = MatMul(u, w) s = Add(p, b)", "s = Gemm(u, w, b)"])
def test_a_channel_that_is_huge_for_one_token_is_multiplied_in_floats(product):
    model, x = dense(f"u = Abs(x) {product} y = Softsign(s)"), normal(32, 64)
    x[:, 3] = np.where(np.arange(32) % 16, 0, 3000)
    result = quantize(model, {"x": x})
    (picker,) = [node for node in result.graph.node if node.op_type == "Gather"]
    assert constants(result)[picker.input[1]].tolist() == [3]
    assert count_operators(result)["QuantizeLinear"] == 1
    assert error_of(model, {"x": x}) < 0.02 < 0.2 < error_of(model, {"x": x}, no_smoothing=True)


def test_threads_do_not_change_the_result():
    assert gimbal.quantize(CLASSIFIER, calibration=images(), threads=3) == quantize(
        CLASSIFIER, images()
    )


@pytest.mark.parametrize("hidden", [-1e4, -np.inf])
def test_an_attention_mask_stays_in_float(hidden):
    model = parse(ENCODER, weights=["table", "gain", "wq", "wk", "wo", "bo"])
    mask = np.broadcast_to(np.float32([0, 0, 0, 0, hidden]), (16, 1, 5))
    feed = {"ids": np.random.default_rng(0).integers(0, 64, (16, 5)), "mask": mask}
    assert error_of(model, feed) < 0.03
    assert constants(quantize(model, feed))["table_quantized"].dtype == np.int8


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16"])
def test_integer_ports_come_with_their_coding(kind, tmp_path):
    feed, path = images(), tmp_path / "ports.onnx"
    report = gimbal.quantize(CLASSIFIER, path, calibration=feed, input_type=kind, output_type=kind)
    source, result = report["integer_ports"]
    codes = np.round(feed["image"] / source["scale"]) + source["zero_point"]
    found = results(
        path, {"image": codes.clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)}
    )
    assert found.dtype == kind
    decoded = (found.astype(float) - result["zero_point"]) * result["scale"]
    assert relative_error(decoded, results(CLASSIFIER, feed)) < 0.04


def test_the_reported_error_is_the_real_one(tmp_path):
    feed, path = images(8), tmp_path / "int8.onnx"
    report = gimbal.quantize(CLASSIFIER, path, calibration=feed)
    error = relative_error(results(path, feed), results(CLASSIFIER, feed))
    assert report["errors"][0]["error"] == pytest.approx(error, rel=0.05)
    assert report["layers"][-1]["snr"] == pytest.approx(-20 * np.log10(error), abs=0.5)
    assert report["layers"][0]["operators"] == "Conv+Relu"


def test_named_layers_stay_in_float():
    kept = constants(quantize(CLASSIFIER, images(), keep_float=["stem", "Gemm"]))
    assert {"w1", "w5", "w2_quantized"} <= set(kept)
    with pytest.raises(gimbal.Error, match='no node "steam"'):
        quantize(CLASSIFIER, images(), keep_float=["steam"])


def test_a_budget_leaves_the_worst_layer_in_float(tmp_path):
    model = parse(
        """chain (float[1,16] x, float[16,16] a, float[16,16] b, float[16,16] c) => (y) {
            first = MatMul(x, a) s = Neg(first) r = Relu(s)
            second = MatMul(r, b) t = Softsign(second)
            y = MatMul(t, c)
        }""",
        weights="abc",
    )
    # A huge row, which never meets a number, leaves the other rows few codes.
    replace(model, "a", normal(16, 16) * np.where(np.arange(16), 1, 0)[None, :])
    replace(model, "b", normal(16, 16, seed=2) * np.where(np.arange(16), 0.05, 10)[:, None])
    feed, path = {"x": normal(16, 16)}, tmp_path / "int8.onnx"
    options = {"calibration": feed, "no_smoothing": True, "threads": 1}
    report = gimbal.quantize(model, path, max_error=0.03, **options)
    assert [layer["name"] for layer in report["layers"] if layer["state"] == "budget"] == ["second"]
    assert relative_error(results(path, feed), results(model, feed)) <= 0.03
    with pytest.raises(gimbal.Error, match="no layer can be quantised within"):
        gimbal.quantize(model, max_error=1e-6, **options)


def test_weights_alone_need_no_samples():
    result = gimbal.quantize(CLASSIFIER, weights_only=True)
    assert not count_operators(result)["QuantizeLinear"]
    assert count_operators(result)["DequantizeLinear"] == 5
    with pytest.raises(gimbal.Error, match="nothing to quantise"):
        gimbal.quantize(result, weights_only=True)


def test_files_and_arrays_give_the_same_model(tmp_path):
    feed, output = images(), tmp_path / "int8.onnx"
    np.save(tmp_path / "stacked.npy", feed["image"][:, None])
    np.savez(tmp_path / "plain.npz", **feed)
    np.savez_compressed(tmp_path / "packed.npz", feed["image"])
    model, expected = save(CLASSIFIER, tmp_path / "float.onnx"), quantize(CLASSIFIER, feed)
    for name in ["stacked.npy", "plain.npz", "packed.npz"]:
        cli("quantize", model, "--calibration", tmp_path / name, "-o", output, "--threads", 1)
        assert onnx.load(output) == expected
    assert oracle(output).get_inputs()[0].shape == ["N", 3, 12, 12]


@pytest.mark.parametrize(
    "data, message",
    [
        (normal(4, 12, 12, 3), r"float\[samples,3,12,12\] is expected\n.*moveaxis\(data, -1, 1\)"),
        (normal(4, 3, 10, 12), r"is float\[4,3,10,12\], but float\[samples,3,12,12\]"),
        (normal(3, 12, 12), r"float\[samples,3,12,12\] is expected"),
        (np.zeros((4, 3, 12, 12), np.uint8), r"is uint8.*\n.*convert it to float"),
        (normal(0, 3, 12, 12), "has no samples"),
        (normal(2, 3, 12, 12) * np.float32([1, np.nan])[:, None, None, None], "sample 1.*NaN"),
    ],
)
def test_wrong_samples_are_refused(data, message, tmp_path):
    with pytest.raises(gimbal.Error, match=message):
        gimbal.quantize(CLASSIFIER, tmp_path / "int8.onnx", calibration={"image": data})
    assert not list(tmp_path.iterdir())


def test_inputs_need_as_many_samples_as_each_other():
    model = parse(ENCODER, weights=["table", "gain", "wq", "wk", "wo", "bo"])
    ids = np.zeros((4, 5), np.int64)
    with pytest.raises(gimbal.Error, match='4 samples for input "ids", but 3 for "mask"'):
        quantize(model, {"ids": ids, "mask": normal(3, 1, 5)})
    with pytest.raises(gimbal.Error, match='input "mask" is missing'):
        quantize(model, {"ids": ids})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights_only": True, "max_error": 0.1},
        {"weights_only": True, "input_type": "int8"},
        {"weights_only": True, "ranges": "entropy"},
        {"weights_only": True, "percentile": 0.9999},
    ],
)
def test_contradictions_are_wrong_usage(options):
    with pytest.raises(gimbal.UsageError):
        gimbal.quantize(CLASSIFIER, **options)
