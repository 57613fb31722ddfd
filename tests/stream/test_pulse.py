"""Streamed results against onnxruntime on the whole sequence."""

import itertools
import os
import random
import subprocess

import numpy as np
import onnx
import pytest

import gimbal
from support.models import assert_same, draw_inputs, oracle, parse
from support.paths import BUILD, ROOT
from support.rewrites import with_weights

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:80").split(":")))


def streamed(stream, x, pulse, axis=2):
    """The first output over the whole of `x`, without its delay."""
    whole = x.shape[axis] // pulse * pulse
    *pulses, rest = np.split(x, range(pulse, whole + 1, pulse), axis)
    parts = [stream.run({"x": frames})[0] for frames in pulses] + [stream.flush({"x": rest})[0]]
    delay = stream.delays[0]
    return np.split(np.concatenate(parts, delay.axis), [delay.frames], delay.axis)[1]


def random_layer(draw, x, y):
    """A layer from `x` to `y` over [1, 2, time], and the step that it takes along time."""
    kernel, stride, dilation = draw.randint(1, 4), draw.choice([1, 1, 2, 3]), draw.randint(1, 2)
    pads = [draw.randrange(kernel), draw.randrange(kernel)]
    window = f"kernel_shape=[{kernel}], strides=[{stride}], pads={pads}"
    reach = (kernel - 1) * dilation
    left = draw.randint(0, reach)

    def numbers(name, *values):
        return f"{y}_{name} = Constant<value_ints={list(values)}>() "

    cell, weights = draw.choice([("GRU", "wg, wg"), ("LSTM", "wl, wl, , , w0, w0")])
    return draw.choice([
        (f"{y} = Conv<{window}, dilations=[{dilation}]>({x}, w{kernel}, wb)", stride),
        (f"{y} = ConvTranspose<{window}, output_padding=[{draw.randrange(stride)}]>({x}, w{kernel}, wb)", 1),
        (f"{y} = MaxPool<{window}>({x})", stride),
        (f"{y} = AveragePool<{window}, count_include_pad={draw.randint(0, 1)}>({x})", stride),
        (f"{y}_c = Conv<pads=[{left},{reach - left}], dilations=[{dilation}]>({x}, w{kernel}) "
         f"{y}_t = Tanh({y}_c) {y} = Add({x}, {y}_t)", 1),
        (numbers("p", 0, 0, pads[0], 0, 0, pads[1] - 1) + f"{y} = Pad({x}, {y}_p, wf)", 1),
        (numbers("s", pads[0]) + numbers("e", -1 - pads[1]) + numbers("a", 2) + numbers("t", stride)
         + f"{y} = Slice({x}, {y}_s, {y}_e, {y}_a, {y}_t)", stride),
        (f"{y} = Softmax<axis=1>({x})", 1),
        (numbers("s", -1, 1, 2) + f"{y}_i = Transpose<perm=[2,0,1]>({x}) "
         f"{y}_h = {cell}<hidden_size=2>({y}_i, {weights}) {y}_r = Reshape({y}_h, {y}_s) "
         f"{y} = Transpose<perm=[1,2,0]>({y}_r)", 1),
    ])  # fmt: skip


def temporal_model(body, outputs="float[1,2,?] y"):
    kernels = ", ".join(f"float[2,2,{taps}] w{taps}" for taps in range(1, 5))
    model = with_weights(
        f"""g (float[1,2,T] x, {kernels}, float[2] wb, float wf, float[1,6,2] wg, float[1,8,2] wl,
        float[1,1,2] w0) => ({outputs}) {{ {body} }}"""
    )
    return model


@pytest.mark.parametrize("seed", SEEDS)
def test_random_chains(seed):
    draw = random.Random(seed)
    names = ["x", *(f"t{i}" for i in range(draw.randint(0, 3))), "y"]
    layers = [random_layer(draw, x, y) for x, y in itertools.pairwise(names)]
    model = temporal_model(" ".join(text for text, _ in layers))
    pulse = int(np.prod([step for _, step in layers])) * draw.randint(1, 4)
    stream = gimbal.Session(model, pulse={"T": pulse}, threads=1).stream()
    for length in (draw.randint(500, 600), draw.randint(500, 600)):
        feed = draw_inputs(model, seed=length, T=length)
        expected = oracle(model).run(None, feed)[0]
        assert_same(streamed(stream, feed["x"], pulse), expected, 1e-3, 1e-3)


SMOOTHER = "c = Conv<pads=[1,1]>(x, w3, wb)  r = Relu(c)  y = Conv<pads=[2,0]>(r, w3)"


def test_streams_of_one_session_are_independent_and_reset():
    model = temporal_model(SMOOTHER)
    session = gimbal.Session(model, pulse="T=4")
    first, second = session.stream(), session.stream()
    feed = draw_inputs(model, T=21)
    for stream in (first, second):
        stream.run({"x": np.ones((1, 2, 4), np.float32)})
    second.reset()
    assert second.delays == [(2, 1)]
    assert_same(streamed(second, feed["x"], 4), oracle(model).run(None, feed)[0])


def test_run_takes_the_whole_axis_in_pulses():
    model = temporal_model(SMOOTHER)
    feed = draw_inputs(model, T=30)
    assert_same(gimbal.run(model, pulse="T=4", input=feed)["y"], oracle(model).run(None, feed)[0])


def test_a_pulsed_model_is_plain_onnx_with_explicit_state(tmp_path):
    model = temporal_model(SMOOTHER)
    stream = gimbal.convert(model, tmp_path / "pulsed.onnx", pulse="T=4")["stream"]
    pulsed = onnx.load(tmp_path / "pulsed.onnx")
    onnx.checker.check_model(pulsed, full_check=True)
    engine = oracle(pulsed)
    feed = {name: np.zeros_like(value) for name, value in draw_inputs(pulsed).items()}
    x, parts = draw_inputs(model, T=40)["x"], []
    for frames in np.split(x, 10, axis=2):
        y, *states = engine.run(["y", *stream["states"].values()], feed | {"x": frames})
        feed |= dict(zip(stream["states"], states, strict=True))
        parts.append(y)
    delay = stream["outputs"][0]["delay"]
    assert_same(
        np.concatenate(parts, 2)[..., delay:], oracle(model).run(None, {"x": x})[0][..., :-delay]
    )


def test_a_model_with_state_of_its_own_streams():
    model = with_weights(
        "g (float[2] total, float[2] x) => (float[2] next, float[2] y) { next = Add(total, x)  y = Neg(next) }"
    )
    stream = gimbal.Session(model, state={"total": "next"}).stream()
    frames = np.arange(8, dtype=np.float32).reshape(4, 2)
    assert [port.name for port in (*stream.get_inputs(), *stream.get_outputs())] == ["x", "y"]
    assert_same(np.stack([stream.run({"x": x})[0] for x in frames]), -frames.cumsum(0))
    assert gimbal.bench(model, state={"total": "next"}, runs=5)["worst_seconds"] > 0


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("[wide] y = Softmax<axis=2>(x)", '"wide": it needs the whole time axis'),
        ("m = GlobalAveragePool(x)  y = Mul(x, m)", "GlobalAveragePool.* whole time axis"),
        ("[skip] y = Conv<strides=[3]>(x, w3)", '"skip": it steps by 3 frames'),
        ("s = Shape<start=2>(x)  n = Cast<to=1>(s)  [mean] y = Div(x, n)", '"mean": it reads "n"'),
    ],
)
def test_what_needs_the_whole_axis_is_refused(body, cause):
    with pytest.raises(gimbal.Error, match=cause):
        gimbal.Session(temporal_model(body), pulse="T=4")


def test_the_example_streams_audio_through_two_stages():
    audio = np.random.default_rng(0).standard_normal((12, 16), np.float32)
    audio[4:8] *= 0.01
    models = [ROOT / "examples" / name for name in ("level.onnxtxt", "gate.onnxtxt")]
    written = subprocess.check_output([BUILD / "stream_audio", *models], input=audio.tobytes())
    level, gate = (oracle(parse(path.read_text())) for path in models)
    loudness = level.run(None, {"audio": audio.reshape(1, 1, -1)})[0].reshape(12, 1, 1, 16)
    gain = np.zeros((1, 1, 1), np.float32)
    for frame, loud, got in zip(
        audio, loudness, np.frombuffer(written, np.float32).reshape(12, 16), strict=True
    ):
        gated, gain = gate.run(None, {"audio": frame[None, None], "loudness": loud, "gain": gain})
        assert_same(got, gated[0, 0])
