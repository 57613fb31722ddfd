"""What firmware needs: integer arithmetic, little RAM, state, the user's kernels, a safe folder."""

import re
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gimbal
from support.exported import assert_exports, compile_folder, execute, split
from support.models import assert_same, cli, draw_inputs, oracle, parse, save

CHAIN = """g (float[1,2,32,32] x, float[16,2,3,3] a, float[16,1,3,3] b, float[16,16,1,1] c, float[2,16,3,3] d)
    => (float[1,2,16,16] y) {
    p = Conv <pads=[1,1,1,1]> (x, a)
    q = Relu(p)
    r = Conv <pads=[1,1,1,1], group=16> (q, b)
    s = Conv(r, c)
    t = Add(s, q)
    y = Conv <pads=[1,1,1,1], strides=[2,2]> (t, d)
}"""
RELU = "g (float[3] x) => (float[3] y) { y = Relu(x) }"


def quantized_model():
    def pair(name, scale, zero):
        return f"{name}q = QuantizeLinear({name}, {scale}, {zero})\n{name}d = DequantizeLinear({name}q, {scale}, {zero})"

    model = parse(f"""g (int8[1,8,10,10] x) => (int8[1,32] y)
        <float s = {{0.021}}, float t = {{0.047}}, float u = {{0.0041}}, int8 z = {{-5}}, int8 low = {{-128}}> {{
        xd = DequantizeLinear(x, s, z)
        wd = DequantizeLinear <axis=0> (w, ws)
        bd = DequantizeLinear <axis=0> (b, bs)
        conv = Conv <pads=[1,1,1,1]> (xd, wd, bd)
        a = Relu(conv)
        {pair("a", "s", "low")}
        gate = Sigmoid(ad)
        {pair("gate", "u", "low")}
        m = Mul(gated, ad)
        {pair("m", "t", "z")}
        r = Add(md, ad)
        {pair("r", "t", "low")}
        j = Concat <axis=1> (rd, xd, xd)
        {pair("j", "t", "z")}
        peak = MaxPool <kernel_shape=[2,2], strides=[2,2]> (jd)
        {pair("peak", "t", "z")}
        mean = GlobalAveragePool(peakd)
        flat = Flatten(mean)
        y = QuantizeLinear(flat, s, z)
    }}""")
    random = np.random.default_rng(3)
    scales = random.uniform(1e-3, 2e-3, 16).astype(np.float32)
    weights = {
        "w": random.integers(-127, 128, (16, 8, 3, 3), np.int8),
        "ws": scales,
        "b": random.integers(-9999, 9999, 16, np.int32),
        "bs": scales * np.float32(0.021),
    }
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    return model, {"x": random.integers(-128, 128, (1, 8, 10, 10), np.int8)}


def test_quantized_model_has_no_float(tmp_path):
    model, feed = quantized_model()
    assert_exports(model, tmp_path, feed, flags=["-O2"], steps=1)
    assert not re.search(r"float|double", (tmp_path / "model.c").read_text())


@pytest.mark.skipif(
    not shutil.which("arm-none-eabi-gcc") or not shutil.which("qemu-system-arm"),
    reason="needs the Arm tools",
)
def test_self_test_passes_on_a_cortex_m(tmp_path):
    gimbal.export(quantized_model()[0], tmp_path, scalar=True)
    (tmp_path / "start.c").write_text(
        'void _start(void);\n__attribute__((section(".vectors"), used))\n'
        "static void (*const vectors[])(void) = {(void (*)(void))0x20400000, _start};\n"
    )
    printed = execute(
        "make",
        "-s",
        "-C",
        tmp_path,
        "test",
        "CC=arm-none-eabi-gcc",
        "CFLAGS=-O2 -mcpu=cortex-m3 -mthumb",
        "LDFLAGS=start.c --specs=rdimon.specs -Wl,--section-start=.vectors=0",
        "RUN=qemu-system-arm -M mps2-an385 -display none -semihosting -kernel",
    )
    assert b"passed: 0 of 4" in printed


def test_max_ram_goes_depth_first(tmp_path):
    model = parse(CHAIN, weights="abcd")
    whole = gimbal.export(model, tmp_path)
    assert whole["arena_bytes"] == whole["peak_bytes"] == 2 * 16 * 32 * 32 * 4
    report = assert_exports(model, tmp_path, max_ram="30K", flags=["-O1", "-fsanitize=address"])
    assert report["ram_bytes"] <= 30 * 1024
    with pytest.raises(gimbal.Error, match="does not fit in 4096 bytes"):
        gimbal.export(model, tmp_path / "small", max_ram=4096)
    assert not (tmp_path / "small").exists()


def test_a_result_is_written_over_the_input_lines_that_are_used_up(tmp_path):
    model = parse(
        """g (float[1,16,16,4] x, float[3,4,3,3] w) => (float[1,16,16,3] y) {
        t = Transpose <perm=[0,3,1,2]> (x)
        c = Conv <pads=[1,1,1,1]> (t, w)
        y = Transpose <perm=[0,2,3,1]> (c)
    }""",
        weights="w",
    )
    # The second line of the result is written while the first of the input is still needed.
    least = 4 * (16 * 16 * 4 + 2 * 16 * 3)
    assert assert_exports(model, tmp_path, max_ram=least, flags=["-O2"])["ram_bytes"] == least


PRODUCTS = """g (float[1,3,9,11] x, float[10,3,3,3] a, float[12,5,3,2] b, float[12,6,2,2] c, float[7,27] d,
    float[27,5] e, float[12,12,1,4] f) => (y, z) <int64[2] rows = {-1, 27}> {
    p = Conv <pads=[1,1,1,1]> (x, a)
    q = Conv <group=2, pads=[2,0,1,2], dilations=[1,2], strides=[2,1]> (p, b)
    r = Conv <pads=[0,1,0,0]> (q, f)
    t = ConvTranspose <strides=[2,2]> (r, c)
    flat = Reshape(t, rows)
    y = Gemm <transB=1> (flat, d)
    z = MatMul(flat, e)
}"""


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_patches_give_the_same_integers_as_plain_loops(kind, tmp_path):
    samples = np.random.default_rng(0).standard_normal((4, 3, 9, 11), np.float32)
    ports = {"activations": kind, "input_type": kind, "output_type": kind}
    model = gimbal.quantize(parse(PRODUCTS, weights="abcdef"), calibration={"x": samples}, **ports)
    raw = np.random.default_rng(1).bytes(samples.size)
    results = []
    for scalar in (False, True):
        gimbal.export(model, tmp_path, scalar=scalar, threads=1)
        assert ("patch[" in (tmp_path / "model.c").read_text()) != scalar
        results.append(execute(compile_folder(tmp_path, "-O0"), input=raw))
    assert results[0] == results[1] and len(set(results[0])) > 100


def test_order_views_and_joins_save_memory(tmp_path):
    model = parse(
        """g (float[4] x, float[4,1000] a, float[4,1000] b, float[1000,4] c) => (float[8] y) {
        p = MatMul(x, a)
        q = MatMul(x, b)
        r = MatMul(p, c)
        s = MatMul(q, c)
        y = Concat <axis=0> (r, s)
    }""",
        weights="abc",
    )
    report = assert_exports(model, tmp_path, no_optimize=True)
    assert report["arena_bytes"] == 4 * (1000 + 4 + 8)
    assert len(report["stages"]) == 4


def test_a_pulsed_model_keeps_its_state(tmp_path):
    model = parse(
        """g (float[1,2,T] x, float[3,2,3] a, float[1,3,2] b) => (float[1,1,T] y) {
        p = Conv <pads=[2,0]> (x, a)
        q = Tanh(p)
        y = Conv <pads=[3,0], dilations=[3]> (q, b)
    }""",
        weights="ab",
    )
    assert gimbal.export(model, tmp_path, pulse={"T": 4})["state_bytes"] > 0
    signal = draw_inputs(model, T=20)["x"]
    pulses = np.split(signal, 5, axis=2)
    expected = np.split(oracle(model).run(None, {"x": signal})[0], 5, axis=2)
    raw = execute(compile_folder(tmp_path), input=b"".join(x.tobytes() for x in pulses))
    assert_same(split(raw, expected), expected)
    assert b"passed" in execute("make", "-C", tmp_path, "test", "CFLAGS=-O0")


KERNELS = """#include "model_kernels.h"
void npu_conv(const kernel_tensor *in, const kernel_tensor *out, const npu_conv_attributes *a) {
    const float *x = in[0].data, *w = in[1].data;
    const int32_t *xs = in[0].dims, *ws = in[1].dims, *ys = out[0].dims;
    float *y = out[0].data;
    for (int at = 0; at < ys[1] * ys[2] * ys[3]; at++) {
        y[at] = 0;
        for (int tap = 0; tap < ws[1] * ws[2]; tap++) {
            int row = at / ys[3] / ys[2] * a->strides.items[0] + tap / ws[2] - a->pads.items[0];
            int column = at / ys[3] % ys[2] * a->strides.items[1] + tap % ws[2] - a->pads.items[1];
            for (int c = 0; c < xs[3] && row >= 0 && row < xs[1] && column >= 0 && column < xs[2]; c++)
                y[at] += x[(row * xs[2] + column) * xs[3] + c] * w[(at % ys[3] * ws[1] * ws[2] + tap) * ws[3] + c];
        }
    }
}
"""


def test_a_backend_is_called_in_its_layouts(tmp_path):
    (tmp_path / "kernels.c").write_text(KERNELS)
    (tmp_path / "npu.yaml").write_text(
        "operators:\n  - op: Conv\n    attributes: {group: 1}\n"
        "    inputs: [channels-last, channels-last]\n    outputs: [channels-last]\n"
    )
    report = assert_exports(parse(CHAIN, weights="abcd"), tmp_path, backend=tmp_path / "npu.yaml")
    assert report["kernel_calls"] == 3  # the depthwise Conv is generated


INTEGER_KERNELS = """#include "model_kernels.h"
#include <math.h>
#define AT(type, input, position) ((const type *)in[input].data)[position]
void kernel_qlinearconv(const kernel_tensor *in, const kernel_tensor *out, const kernel_qlinearconv_attributes *a) {
    const int32_t *xs = in[0].dims, *ws = in[3].dims, *ys = out[0].dims;
    int taps = ws[1] * ws[2] * ws[3];
    for (int at = 0; at < ys[1] * ys[2] * ys[3]; at++) {
        int32_t channel = at % ys[3], sum = AT(int32_t, 8, channel);
        for (int tap = 0; tap < taps; tap++) {
            int row = at / ys[3] / ys[2] + tap / ws[3] / ws[2] - a->pads.items[0];
            int column = at / ys[3] % ys[2] + tap / ws[3] % ws[2] - a->pads.items[1];
            if (row >= 0 && row < xs[1] && column >= 0 && column < xs[2])
                sum += (AT(int8_t, 0, (row * xs[2] + column) * xs[3] + tap % ws[3]) - AT(int8_t, 2, 0)) *
                       AT(int8_t, 3, channel * taps + tap);
        }
        float code = rintf(sum * AT(float, 1, 0) * AT(float, 4, channel) / AT(float, 6, 0));
        ((int8_t *)out[0].data)[at] = (int8_t)fmaxf(fminf(code + AT(int8_t, 7, 0), 127), -128);
    }
}
"""


def test_a_backend_gets_integers(tmp_path):
    (tmp_path / "kernels.c").write_text(INTEGER_KERNELS)
    (tmp_path / "kernel.yaml").write_text(
        "operators:\n  - op: QLinearConv\n"
        "    inputs: [channels-last, onnx, onnx, channels-last]\n    outputs: [channels-last]\n"
    )
    model, feed = quantized_model()
    report = assert_exports(model, tmp_path, feed, steps=1, backend=tmp_path / "kernel.yaml")
    assert report["kernel_calls"] == 1


def test_large_weights_compile(tmp_path):
    model = parse(
        "g (float[600] x, float[600,500] w) => (float[500] y) { y = MatMul(x, w) }", weights="w"
    )
    assert assert_exports(model, tmp_path)["flash_bytes"] == 600 * 500 * 4


def test_the_self_test_sees_a_wrong_result(tmp_path):
    gimbal.export(parse(RELU), tmp_path)
    source = tmp_path / "model.c"
    source.write_text(source.read_text().replace("0.0f)", "9.0f)"))
    with pytest.raises(AssertionError, match="FAILED: 1 of 1"):
        execute("make", "-C", tmp_path, "test", "CFLAGS=-O0")


def test_names_stay_text(tmp_path):
    model = parse("g (float[3] a, float[3] b) => (float[3] y) { y = Sub(a, b) }")
    names = ['*/ #error "x"\n/* ??/', "*/ #ERROR 'x'\\", "int\u00e9\x1b[2J"]
    for value, name in zip([*model.graph.input, *model.graph.output], names, strict=True):
        value.name = name
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Sub", names[:2], names[2:], name=names[0]))
    assert_exports(model, tmp_path, prefix="Net_2")
    assert b"passed" in execute("make", "-C", tmp_path, "test", "CFLAGS=-O0 -Wall -Werror")
    assert all(path.read_text().isascii() for path in tmp_path.glob("*.[ch]"))


def test_other_files_are_never_replaced(tmp_path):
    model, folder = save(RELU, tmp_path / "m.onnx"), tmp_path / "out"
    assert "bytes alive" in cli("export", model, "-o", folder).stdout
    (folder / "notes.txt").write_text("mine")
    cli("export", model, "-o", f"{folder}/")
    (folder / "main.c").write_text("mine")
    (folder / "model.c").unlink()
    assert "main.c is there already" in cli("export", model, "-o", folder, status=1).stderr
    assert (folder / "notes.txt").read_text() == (folder / "main.c").read_text() == "mine"
    assert not (folder / "model.c").exists()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("g (float[N] x) => (float[N] y) { y = Relu(x) }", {}, "--shape"),
        ("g (float[3] x) => (int64[1,?] y) { y = NonZero(x) }", {}, "NonZero.*not a fixed shape"),
        ("g (float16[3] x) => (float16[3] y) { y = Relu(x) }", {}, "C has no type"),
        (RELU, {"prefix": "a-b"}, "prefix"),
        (RELU, {"max_ram": "12 parsecs"}, "takes a size"),
        (
            "g () => (y) <int64[1] n = {1000000000000}> { y = ConstantOfShape(n) }",
            {},
            "ConstantOfShape node .* past the limit of 2 GiB",
        ),
    ],
)
def test_refusals(text, options, message, tmp_path):
    with pytest.raises(gimbal.Error, match=message):
        gimbal.export(parse(text), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
