import json
import re

import pytest

import gimbal
from support.models import cli, parse, save
from support.paths import ROOT


def test_inspect_counts_parameters_and_multiply_adds():
    model = parse(
        """g (float[N,3,8,8] x, float[4,3,3,3] w, float[6,5] m) => (float[N,4,6,5] y) {
            c = Conv(x, w)
            y = MatMul(c, m)
        }""",
        weights=["w", "m"],
    )
    report = gimbal.inspect(model)
    assert [node["parameters"] for node in report["nodes"]] == [108, 30]
    assert report["nodes"][0]["outputs"][0]["shape"] == ["N", 4, 6, 6]
    per_image = 4 * 6 * 6 * 27 + 4 * 6 * 5 * 6
    assert report["totals"]["multiply_adds"] == f"{per_image}*N"
    totals = gimbal.inspect(model, set={"N": 2}, summary=True)["totals"]
    assert (totals["multiply_adds"], totals["weight_bytes"]) == (2 * per_image, 4 * 138)


@pytest.mark.parametrize(
    ("option", "edge"),
    [
        ("mermaid", r'n\d+ -->\|"float\[N,2\]<br>1→0"\| n\d+'),
        ("dot", r'n\d+ -> n\d+ \[label="float\[N,2\]\\n1→0"\];'),
    ],
)
def test_a_drawing_has_types_and_ports_on_its_edges(option, edge, tmp_path):
    model = parse("""g (float[N,4] x) => (float[N,2] y) {
        a, b = Split <axis = 1, num_outputs = 2> (x)
        y = Sub(b, a)
    }""")
    gimbal.inspect(model, **{option: tmp_path / "graph"})
    drawing = (tmp_path / "graph").read_text()
    assert re.search(edge, drawing)
    assert str(gimbal.inspect(model, **{option: "-"})) == drawing


def test_an_output_shows_its_inferred_size_and_not_the_exporters_name():
    model = parse("g (float[N] x) => (float[Concat_dim_0] y) { y = Concat<axis=0>(x, x) }")
    assert gimbal.inspect(model)["outputs"][0]["shape"] == ["2*N"]


def test_names_stay_text(tmp_path):
    name = '"]<b>\\\033[31m\n'
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    path = save(model, tmp_path / "m.onnx")
    for words in (
        ["inspect"],
        ["run"],
        ["verify", "--per-node", path],
        ["bench", "--runs=1", "--profile"],
    ):
        assert "\033" not in cli(*words, path).stdout
    assert json.loads(cli("inspect", path, "--json").stdout)["outputs"][0]["name"] == name
    assert "<b>" not in cli("inspect", path, "--mermaid", "-").stdout
    assert r"\"]<b>\\" in cli("inspect", path, "--dot", "-").stdout


def test_the_page_of_operators_is_current():
    page = (ROOT / "docs/operators.md").read_text()
    assert page == str(gimbal.ops(markdown=True)), "run `make docs`"


def test_the_table_of_operators_says_what_converts(tmp_path):
    table = {row["name"]: row["backends"] for row in gimbal.ops()["operators"]}
    for name in ("Relu", "Softsign", "Acos"):
        model = save(f"g (float[2,3,3] x) => (float[] y) {{ y = {name}(x) }}", tmp_path / "m.onnx")
        for backend in ("tflite", "tflite-gpu"):
            status = int(table[name][backend] == "no")
            cli("convert", model, "--backend", backend, "-o", tmp_path / "m.tflite", status=status)
