import numpy as np
import pytest

import gimbal
from support.models import assert_same, draw_inputs, oracle, parse, save
from support.schedules import CAMERA, checked_schedule

# As onnxruntime.training.artifacts lays one out: weights are inputs, and accumulators come last.
TRAINING = """g (float[2,4,16,16] x, int64[2] labels, float[8,4,3,3] w, float[8] b, float[512,10] fc,
    float[8,4,3,3] "w_grad.accumulation.buffer", float[512,10] "fc_grad.accumulation.buffer",
    bool[1] reset) => (float loss, bool[1] w_done, bool[1] fc_done) <float one = {1}> {
    c = Conv <pads = [1,1,1,1]> (x, w, b)
    r = Relu(c)
    p, mask = MaxPool <kernel_shape = [2,2], strides = [2,2]> (r)
    f = Flatten(p)
    y = Gemm(f, fc)
    loss, log_p = SoftmaxCrossEntropyLoss(y, labels)
    dy = com.microsoft.SoftmaxCrossEntropyLossGrad <reduction = "mean"> (one, log_p, labels)
    fc_grad = Gemm <transA = 1> (f, dy)
    df = Gemm <transB = 1> (dy, fc)
    sizes = Shape(p)
    dp = Reshape(df, sizes)
    dr = MaxPoolGrad <kernel_shape = [2,2], strides = [2,2]> (dp, mask)
    dc = com.microsoft.ReluGrad(dr, r)
    "", w_grad = com.microsoft.ConvGrad <pads = [1,1,1,1]> (dc, x, w)
    w_done = com.microsoft.InPlaceAccumulatorV2("w_grad.accumulation.buffer", w_grad, reset)
    fc_done = com.microsoft.InPlaceAccumulatorV2("fc_grad.accumulation.buffer", fc_grad, reset)
}"""
OPTIMIZER = """g (float[1] rate, int64[1] step, seq(float[]) weights, seq(float[]) gradients,
    seq(float[]) first, seq(float[]) second) => (bool[1] done) {
    done = com.microsoft.AdamWOptimizer <alpha = 0.9> (rate, step, weights, gradients, first, second)
}"""
WEIGHT_BYTES = 8 * 4 * 3 * 3 + 512 * 10


def test_a_training_step_has_three_phases(tmp_path):
    report, events = checked_schedule(parse(TRAINING), CAMERA, tmp_path, time_budget=0)
    phases, layers = report["phases"], {layer["tensor"]: layer for layer in report["layers"]}
    assert sum(phase["energy_pj"] for phase in phases.values()) == pytest.approx(
        report["energy_pj"]
    )
    backward = ["dy", "fc_grad", "df", "dr", "dc", "w_grad"]
    assert phases["backward"]["busy_cycles"] == sum(layers[t]["busy_cycles"] for t in backward)
    assert [layer["operator"] for layer in report["layers"]].count("ConvGrad") == 1
    results = [t["block"] for t in events["transfers"] if t["kind"] == "result"]
    assert sum(events["blocks"][block]["bits"] for block in results) == 8 * (WEIGHT_BYTES + 1)
    # The images, labels, bias, the constant and the loss; the weights and their buffers.
    assert report["peak_dram_bytes"] == pytest.approx(2048 + 2 * WEIGHT_BYTES, abs=20)


def test_an_optimizer_adds_its_moments_and_its_step(tmp_path):
    optimizer = save(OPTIMIZER, tmp_path / "optimizer_model.onnx")
    plain = gimbal.schedule(parse(TRAINING), CAMERA, time_budget=0)
    full, _ = checked_schedule(
        parse(TRAINING), CAMERA, tmp_path, time_budget=0, optimizer=optimizer
    )
    assert full["peak_dram_bytes"] - plain["peak_dram_bytes"] == pytest.approx(
        2 * WEIGHT_BYTES, abs=2
    )
    assert [layer["operator"] for layer in full["layers"]].count("AdamWOptimizer") == 6
    assert full["phases"]["update"]["energy_pj"] > 2 * plain["phases"]["update"]["energy_pj"]
    with pytest.raises(gimbal.Error, match="give this file as --optimizer"):
        gimbal.schedule(optimizer, CAMERA)


@pytest.mark.parametrize(
    ("forward", "gradient"),
    [
        ("Relu(x)", "ReluGrad(one, y)"),
        ("LeakyRelu <alpha = 0.2> (x)", "LeakyReluGrad <alpha = 0.2> (one, y)"),
        ("Sigmoid(x)", "SigmoidGrad(one, y)"),
        ("Tanh(x)", "TanhGrad(one, y)"),
        ("com.microsoft.QuickGelu(x)", "QuickGeluGrad(one, x)"),
        ("Gelu(x)", "GeluGrad(one, x)"),
        ("com.microsoft.FastGelu(x)", "FastGeluGrad(one, x)"),
    ],
)
def test_an_elementwise_gradient_is_the_slope_of_its_operator(forward, gradient):
    model = parse(f"g (float[32] x) => (float[32] y) {{ y = {forward} }}")
    x, step = draw_inputs(model)["x"], np.float32(2**-8)
    above, below = (oracle(model).run(None, {"x": x + shift})[0] for shift in (step, -step))
    both = parse(f"""g (float[32] x) => (float[32] slope) <float one = {{1}}> {{
        y = {forward}
        slope = com.microsoft.{gradient} }}""")
    assert_same(gimbal.run(both, input={"x": x})["slope"], (above - below) / (2 * step), atol=1e-3)
