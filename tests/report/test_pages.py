"""The pages of --html, as headless Chromium draws them."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import gimbal
from support.models import cli, draw_inputs, parse, save
from support.paths import ROOT

CLASSIFIER = ROOT / "examples/classifier.onnxtxt"
MARKUP = "</script><!--<img src=x><marquee>\"'&"
LONG = 10_000
ROWS = parse("""g (float[B,T,4] x, float[4,4] w) => (float[T,B,4] y) {
    rows = Flatten <axis = 2> (x)
    product = Gemm(rows, w)
    sizes = Shape(x)
    again = Reshape(product, sizes)
    y = Transpose <perm = [1, 0, 2]> (again)
}""")


def write_pages():
    gimbal.inspect(ROWS, html="rows.html")
    gimbal.optimize(CLASSIFIER, html="optimize.html")
    gimbal.bench(CLASSIFIER, runs=1, set={"batch": 1}, html="bench.html")
    gimbal.quantize(
        CLASSIFIER, calibration=draw_inputs(parse(CLASSIFIER.read_text())), html="quantize.html"
    )

    pair = "g (float[4] x) => (float[4] y) { a = Relu(x) b = %s(a) y = Abs(b) }"
    with pytest.raises(gimbal.Error):
        gimbal.verify(parse(pair % "Exp"), parse(pair % "Sin"), html="verify.html")
    with pytest.raises(gimbal.Error):
        broken = "g (float[2] x, float[3] z) => (float[2] y) { a = Add(x, z) y = Relu(a) }"
        gimbal.inspect(parse(broken), html="broken.html")

    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = MARKUP
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = MARKUP
    gimbal.convert(save(model, Path("<img>.onnx")), html="names.html")

    nodes = "".join(f"t{i + 1} = Add(t{i}, t{i // 2})\n" for i in range(LONG))
    gimbal.inspect(parse(f"g (float[N] t0) => (float[N] t{LONG}) {{ {nodes} }}"), html="long.html")


def visit_pages():
    """What visit.js sees on each page. One browser shows them all, as it is slow to start."""
    frames = ""
    for page in sorted(Path().glob("*.html")):
        script = (ROOT / "tests/report/visit.js").read_text()
        page.write_text(f"{page.read_text()}<script>{{{script}}}</script>")
        frames += f"<iframe name={page.stem} src={page} width=1200 height=800></iframe>"
    collect = "seen = {}; onmessage = ({data}) => { seen[data[0]] = data[1]; out.textContent = JSON.stringify(seen) }"
    Path("all.html").write_text(f"<pre id=out></pre><script>{collect}</script>{frames}")
    # The sandbox cannot start as root, which CI is. No name resolves, so that nothing goes out.
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", "--virtual-time-budget=2000", "--dump-dom"]
    done = subprocess.run(
        ["chromium", *flags, Path("all.html").resolve().as_uri()],
        env={**os.environ, "LD_PRELOAD": ""},
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    return json.loads(html.unescape(re.search("<pre id=.out.>(.*)</pre>", done.stdout)[1]))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_pages_in_a_browser(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pages()
    seen = visit_pages()

    assert set(seen["rows"]["paths"]["again:1"]) == {"x:1", "rows:0", "product:0", "again:1", "y:0"}
    for axis, lit in seen["rows"]["paths"].items():
        (trace,) = gimbal.inspect(ROWS, trace=axis)["traces"]
        ends = [link[end] for link in trace["before"] + trace["after"] for end in ("from", "to")]
        assert set(lit) == {axis} | {f"{end['tensor']}:{end['axis']}" for end in ends if end}

    assert {"What changed", "Rewrites", "Largest error per node"} < set(seen["optimize"]["titles"])
    assert {"last", "sizes"} < set(seen["optimize"]["marks"]["removed"])
    assert not {"edges", "active", "pooled"} & set(seen["optimize"]["marks"]["removed"])
    assert "Relative error per layer" in seen["quantize"]["titles"]
    assert "Time per step" in seen["bench"]["titles"]
    assert [text.split(":")[0] for text in seen["verify"]["differing"]] == ["Exp b", "Abs y"]
    assert seen["broken"]["marks"]["fails"] == [seen["broken"]["last"]] == ["a"]
    assert (seen["names"]["last"], seen["names"]["injected"]) == (MARKUP, 0)
    assert seen["long"]["last"] == f"t{LONG}"
    assert f"t{LONG - 20}:0" in seen["long"]["paths"][f"t{LONG}:0"]
    assert seen["long"]["elements"] < LONG / 5


@pytest.mark.parametrize(("page", "status"), [("m.onnx", 2), ("out.onnx", 2), ("m.onnx/p.html", 1)])
def test_a_page_that_cannot_be_written_is_refused_before_the_work(page, status, tmp_path):
    before = save(ROWS, tmp_path / "m.onnx").read_bytes()
    cli("optimize", "m.onnx", "-o", "out.onnx", "--html", page, cwd=tmp_path, status=status)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
