"""One layer on one core, against what ZigZag 3.8.0 gives for the same files."""

import json

import pytest

import gimbal
from support.models import parse
from support.schedules import CAMERA

CORE = CAMERA.parent / "cores/array_16x16.yaml"
LOOPS = ["B", "K", "C", "OY", "OX", "FY", "FX"]


def convolution(sizes, **more):
    return {
        "id": 0,
        "operator_type": "Conv",
        "equation": "O[b][k][oy][ox]+=W[k][c][fy][fx]*I[b][c][iy][ix]",
        "dimension_relations": ["ix=1*ox+1*fx", "iy=1*oy+1*fy"],
        "loop_dims": LOOPS,
        "loop_sizes": sizes,
        "operand_precision": {"W": 8, "I": 8, "O": 16, "O_final": 8},
    } | more


def cost(workload, hardware=CORE, **entry):
    report = gimbal.schedule(
        workload, hardware, mapping=[{"name": "default"} | entry], objective="latency"
    )
    return report["latency_cycles"], pytest.approx(report["energy_pj"], rel=1e-9)


@pytest.fixture
def listed(tmp_path):
    def write(*layers):
        (tmp_path / "layers.yaml").write_text(json.dumps(layers))
        return tmp_path / "layers.yaml"

    return write


@pytest.mark.parametrize(
    ("sizes", "order", "cycles", "energy"),
    [
        ([1, 40, 24, 12, 12, 3, 3], "K,3 FX,3 OY,12 OX,12 FY,3 C,2", 7801, 344239.2),
        ([1, 64, 64, 10, 10, 1, 1], "K,4 C,4 OY,5 OY,2 OX,5 OX,2", 1618, 77983.84),
        ([2, 20, 3, 15, 15, 5, 5], "K,2 FX,5 FY,5 OY,15 OX,15 B,2", 22511, 767746.0),
    ],
)
def test_a_mapping_costs_what_it_does_in_zigzag(sizes, order, cycles, energy, listed):
    layers = listed(convolution(sizes))
    assert cost(layers, temporal_ordering=order.split()) == (cycles, energy)
    assert cost(layers)[0] <= cycles


def test_an_onnx_node_is_the_nest_that_its_equation_is(listed):
    grouped = convolution(
        [1, 8, 6, 5, 5, 3, 3, 4],
        equation="O[b][g][k][oy][ox]+=W[g][k][c][fy][fx]*I[b][g][c][iy][ix]",
        dimension_relations=["ix=2*ox+1*fx", "iy=2*oy+1*fy"],
        loop_dims=[*LOOPS, "G"],
        pr_loop_dims=["IX", "IY"],
        padding=[[1, 1], [1, 1]],
    )
    model = parse("""g (float[1,24,9,9] x, float[32,6,3,3] w) => (float[] y) {
        y = Conv <group = 4, strides = [2,2], pads = [1,1,1,1]> (x, w) }""")
    order = ["FX,3", "G,4", "OY,*", "FY,3", "OX,5"]
    cycles, energy = cost(listed(grouped), temporal_ordering=order)
    assert cost(model, temporal_ordering=order) == (cycles, energy.expected)


def test_a_list_names_a_source_that_it_lacks(listed):
    layers = listed(convolution([1] * 7, operand_source={"I": 3}))
    with pytest.raises(gimbal.Error, match=r"layers\.yaml:1: I: no layer with the id 3"):
        gimbal.schedule(layers, CORE)
