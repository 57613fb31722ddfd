"""ONNX's textual syntax, against onnx.parser."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from support.models import cli, parse, save

HEADER = '<ir_version: 10, opset_import: ["" : 21, "a.b" : 1]>\n'

CORNERS = r"""# A comment, with "quotes" and <brackets>.
"my graph" (float[N,"odd size",?,-1] "x:0", float[2] d = {1, -2.e0}, sparse_tensor(int8[3]) s,
    seq(map(string, float[])) q) => (float[N] "out\"put\\") <int64 k = {-9223372036854775808},
    uint64[1] u = {18446744073709551615}, float16[2] h = {15360, 0}, string[2] w = {"a#b", ""}> {
  [ "a/b" ] a, , c = a.b.Op:fast (, "x:0", "", d,) <f = -inf, g: float = 3, l = [1.5, 2, 1e-45],
      n = -7, t = double[1] named = {2.5E+300}, v = bool {1}, p = optional(float[1])>
  [] = a.b.Sink(a, k, u, h, w)
  "out\"put\\" = a.b.Last<body = inner (i) => (o) { o = Neg(i) }>(c)  # to the end of the line
}"""


@pytest.mark.parametrize(
    "saved",
    [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")],
    ids=["clean", "windows"],
)
def test_text_means_what_it_does_to_the_official_parser(tmp_path, saved):
    (tmp_path / "in.ONNXTXT").write_bytes(saved(HEADER + CORNERS))
    expected = onnx.parser.parse_model(HEADER + CORNERS)
    for name in ("out.onnx", "out.onnxtxt"):
        cli("convert", tmp_path / "in.ONNXTXT", "-o", tmp_path / name, "--no-verify")
        assert onnx.load(tmp_path / name) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_reals_survive_to_the_bit(tmp_path, dtype):
    reals = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    reals = np.append(reals[~np.isnan(reals)], np.array([0, -0.0, np.inf, 0.1, 1e-45], dtype))
    model = parse("g () => () {}")
    model.graph.initializer.append(numpy_helper.from_array(reals, "w"))
    cli("convert", save(model, tmp_path / "a.onnx"), "-o", tmp_path / "b.onnxtxt", "--no-verify")
    cli("convert", tmp_path / "b.onnxtxt", "-o", tmp_path / "c.onnx", "--no-verify")
    for name in ("b.onnxtxt", "c.onnx"):
        result = numpy_helper.to_array(onnx.load(tmp_path / name).graph.initializer[0])
        assert result.tobytes() == reals.tobytes()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g (float x) => (float y) {\n  y = Neg(x\n}", 'line 4, column 1: expected ")"'),
        ("g (flaot[2] x) => (float y) {}", 'line 2, column 4: expected a type but found "flaot"'),
        ("g (float x) => (float y) { y = Neg(x)", "found the end of the text"),
        ("g (float “x”) => (float y) {}", 'column 10: expected a name but found "“"'),
        ('g (float "x) => (float y) {}', "column 10: this string has no closing quote"),
        ("g () => () <float w = {1e39}> {}", "too large for a float"),
        ("g () => () <int64 w = {9223372036854775808}> {}", "out of range"),
        ("g () => () <float16 w = {1.5}> {}", "the integer that has its bits"),
        ("g () => () <float[N] w = {1}> {}", "constant sizes"),
        ("g () => () { y = F<a = []>() }", "an empty list needs its type"),
        ("g () => () { y = F<a = [1, 2.5]>() }", "of type float, but int was expected"),
        ("g (" + "seq(" * 5000, "nested too deeply"),
        ("g () => () { y = F<a = " * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_errors_say_where_and_what(tmp_path, text, message):
    (tmp_path / "bad.onnxtxt").write_text(HEADER + text, encoding="utf-8")
    assert message in cli("inspect", tmp_path / "bad.onnxtxt", status=1).stderr
