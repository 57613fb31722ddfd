import json
import random
import re
import shutil
import signal
import subprocess
import time
from html.parser import HTMLParser

import pytest
import yaml

import gimbal
from support.models import cli, parse, restore_interrupts, save
from support.paths import PROGRAM
from support.schedules import CAMERA, RING, check_folder, checked_schedule

BLOCK = """g (float[1,16,96,96] x, float[32,16,3,3] u, float[32] bias, float[32,1,3,3] v,
              float[32,32,1,1] w, float[10,32] head) => (float[1,10] y) {
    [first] a = Conv <pads = [1,1,1,1]> (x, u, bias)
    b = Relu(a)
    c = Conv <pads = [1,1,1,1], group = 32> (b, v)
    d = Conv(c, w)
    e = Add(d, b)
    f = MaxPool <kernel_shape = [3,3], strides = [2,2]> (e)
    g = GlobalAveragePool(f)
    h = Flatten(g)
    y = Gemm <transB = 1> (h, head)
}"""
ATTENTION = """g (int64[256] ids, float[5000,128] table, float[128,384] w, float[128] gain) => (float[] y)
<int64[4] heads = {256,3,2,64}, int64 zero = {0}, int64 one = {1}, int64 two = {2}> {
    x = Gather(table, ids)
    n = LayerNormalization(x, gain)
    m = MatMul(n, w)
    r = Reshape(m, heads)
    t = Transpose <perm = [1,2,0,3]> (r)
    q = Gather(t, zero)
    k = Gather(t, one)
    v = Gather(t, two)
    kt = Transpose <perm = [0,2,1]> (k)
    s = MatMul(q, kt)
    p = Softmax(s)
    y = MatMul(p, v)
}"""


def camera(sram_bits=None):
    """The example as a dict, with cores of another size."""
    chip = yaml.safe_load(CAMERA.read_text())
    for number, name in chip["cores"].items():
        chip["cores"][number] = core = yaml.safe_load((CAMERA.parent / "cores" / name).read_text())
        core["memories"]["sram"]["size"] = sram_bits or core["memories"]["sram"]["size"]
    return chip | {"offchip_core": CAMERA.parent / "cores/lpddr.yaml"}


def plan_of(folder):
    return yaml.safe_load((folder / "mapping.yaml").read_text())["plan"]


@pytest.mark.parametrize("text", [BLOCK, ATTENTION], ids=["block", "attention"])
@pytest.mark.parametrize("hardware", [CAMERA, RING, camera(200_000)], ids=["npu", "ring", "tight"])
def test_a_searched_schedule_is_sound(text, hardware, tmp_path):
    report, _ = checked_schedule(parse(text), hardware, tmp_path, as_it_stands=True)
    assert all(layer["busy_cycles"] and layer["energy_pj"] for layer in report["layers"])
    front = [(point["latency_cycles"], -point["energy_pj"]) for point in report["pareto"]]
    assert front == sorted(front) == sorted(front, key=lambda point: point[1])
    assert report["edp"] == min(point["edp"] for point in report["pareto"])


def test_random_plans_are_sound_when_memory_is_short(tmp_path):
    model, chance, kinds = parse(BLOCK), random.Random(5), set()
    gimbal.schedule(model, CAMERA, tmp_path, time_budget=0)
    plan = plan_of(tmp_path)
    for _ in range(12):
        for layer in plan[:6]:
            layer["steps"] = [1, chance.choice([1, 2]), chance.choice([1, 4, 16]), 1]
            layer["splits"] = [1, chance.choice([1, 2]), 1, chance.choice([1, 2])]
            count = layer["splits"][1] * layer["splits"][3]
            layer |= {"cores": chance.choices(range(3), k=count), "fused": chance.random() < 0.6}
        chip = camera(chance.choice([150_000, 600_000]))
        report = gimbal.schedule(model, chip, tmp_path, mapping={"plan": plan})
        check_folder(tmp_path, model)
        kinds |= {part for part, energy in report["energy_breakdown_pj"].items() if energy}
    assert kinds >= {"eviction", "streaming", "core_to_core"}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda events: events["tiles"][-1].update(begin=1),
        lambda events: events["stores"][0].update(bits=1000),
        lambda events: events["transfers"].pop(0),
        lambda events: events["channels"][-1].update(bandwidth=32),
    ],
)
def test_the_checker_notices_a_spoiled_schedule(spoil, tmp_path):
    gimbal.schedule(parse(BLOCK), CAMERA, tmp_path, time_budget=0)
    events = check_folder(tmp_path)
    spoil(events)
    (tmp_path / "events.json").write_text(json.dumps(events))
    with pytest.raises(AssertionError):
        check_folder(tmp_path)


def test_the_seed_decides_the_result_and_the_threads_do_not():
    one, two = (gimbal.schedule(parse(ATTENTION), RING, seed=3, threads=n) for n in (1, 3))
    assert one == two


def test_each_objective_wins_on_its_own_terms_and_fusing_pays():
    model, chip = parse(BLOCK), camera(600_000)
    fast, thrifty = (gimbal.schedule(model, chip, objective=o) for o in ("latency", "energy"))
    assert fast["latency_cycles"] < thrifty["latency_cycles"]
    assert thrifty["energy_pj"] < fast["energy_pj"]
    unfused = gimbal.schedule(model, chip, objective="energy", mode="lbl")
    assert unfused["stack_count"] == len(unfused["layers"])
    assert thrifty["energy_pj"] < 0.8 * unfused["energy_pj"]


def test_a_2024_mapping_and_layer_stacks_bind_the_search(tmp_path):
    mapping = [
        {"name": "default", "core_allocation": [2], "intra_core_tiling": ["D, 4"]},
        {"name": "Conv", "core_allocation": [0, 1], "inter_core_tiling": ["K, *"]},
        {
            "name": "first",
            "core_allocation": [1, 0],
            "core_allocation_is_fixed": True,
            "intra_core_tiling": ["OY, all"],
            "inter_core_tiling": ["K, 2"],
        },
    ]
    stacks = [(0, 1, 2), (99, 100)]
    checked_schedule(parse(BLOCK), CAMERA, tmp_path, mapping=mapping, layer_stacks=stacks)
    a, b, c, d, *rest = plan = plan_of(tmp_path)
    assert [layer["fused"] for layer in plan] == [False, True, True] + [False] * 5
    assert (a["steps"], a["splits"], a["cores"]) == ([1, 1, 96, 1], [1, 2, 1, 1], [1, 0])
    assert b["steps"] == c["steps"] == [1, 1, 4, 1] and d["steps"] == [1, 1, 1, 1]
    assert d["splits"][2:] == [1, 1] and set(c["cores"] + d["cores"]) <= {0, 1}
    assert all(set(layer["cores"]) == {2} for layer in [b, *rest])


def test_a_2026_mapping_numbers_its_loops(tmp_path):
    split = {"core_allocation": [[2, 3]], "inter_core_tiling": [[{"dim": "D6", "split": 2}]]}
    group = {"layers": ["first", "Relu"], "intra_core_tiling": [{"dim": "first.D2", "tile": 8}]}
    mapping = {"layers": [{"name": "first", **split}], "fused_groups": [group]}
    report, _ = checked_schedule(parse(BLOCK), RING, tmp_path, mapping=mapping, time_budget=0)
    a, b, c, *_ = plan_of(tmp_path)
    assert (a["steps"], a["splits"], a["cores"]) == ([1, 1, 12, 1], [1, 2, 1, 1], [2, 3])
    assert b["fused"] and not c["fused"] and set(b["cores"]) <= {4, 5}
    assert report["bits"] == {"activation": [32], "weight": [32], "partial": [32]}


def test_widths_follow_the_format_the_node_and_the_user(tmp_path):
    def bits(attributes="", **options):
        text = (
            f"g (float[4,64] x, float[64,64] w) => (float[] y) {{ y = Gemm {attributes} (x, w) }}"
        )
        report, events = checked_schedule(parse(text), CAMERA, tmp_path, **options)
        moved = sum(block["bits"] for block in events["blocks"] if block["tensor"] == "w")
        assert moved == 64 * 64 * report["bits"]["weight"][0]
        return [width for (width,) in report["bits"].values()]

    assert bits() == [8, 8, 16]
    assert bits("<weight_size = 4, output_size = 24>") == [8, 4, 24]
    assert bits("<weight_size = 4>", weight_bits=2, activation_bits=16) == [16, 2, 16]


def test_no_operator_is_silently_free(tmp_path):
    model = parse("""g (float[N,2,8,16] x) => (float[1,2,8,16] y) <float[1,2,8,16] u> {
        a = Attention(x, x, x)
        u = my.Unknown(a)
        y = Erf(u)
    }""", opset=23)  # fmt: skip
    with pytest.warns(gimbal.GimbalWarning, match="(?s)taking N=1.*Unknown has no index map"):
        report, _ = checked_schedule(model, CAMERA, tmp_path, time_budget=0)
    operators = [layer["operator"] for layer in report["layers"] if layer["busy_cycles"]]
    assert operators.count("MatMul") == 2 and {"Softmax", "Unknown", "Erf"} <= set(operators)


def test_the_files_hold_names_as_text(tmp_path):
    model = parse("g (float[64] x) => (float[64] y) { y = Relu(x) }")
    name = model.graph.node[0].output[0] = model.graph.output[0].name = '<script>"\n\U0001f600\\'
    (tmp_path / "notes.txt").write_text("mine")
    checked_schedule(model, CAMERA, tmp_path)
    assert (tmp_path / "notes.txt").read_text() == "mine"
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert {event["name"] for event in trace if event.get("cat") == "compute"} == {name}
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page := (tmp_path / "schedule.html").read_text())
    assert {"rect", "path", "circle"} <= set(tags) and "script" not in tags
    assert not re.search(r"src=|href=|url\(", page)


def test_an_interrupted_search_keeps_its_best(tmp_path):
    path, folder = save(BLOCK, tmp_path / "m.onnx"), tmp_path / "a/b"
    command = [PROGRAM, "schedule", path, "--hardware", CAMERA, "-o", folder, "--time-budget=100"]
    with subprocess.Popen(
        [*command, "--json", "--threads=1"],
        stdout=subprocess.PIPE,
        preexec_fn=restore_interrupts,
    ) as process:
        while not folder.exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=50)[0])["interrupted"]
    check_folder(folder)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("camera_npu.yaml", "bandwidth:", "bandwith:", 'unknown key "bandwith"'),
        ("camera_npu.yaml", "2: vector_32", "2: vector_64", 'cannot find the core file "vector_64'),
        ("camera_npu.yaml", "- 1, 2", "- 1, 7", '"7" is not a whole number from 0 to 3'),
        ("cores/vector_32.yaml", "r_cost: 47", "r_cost: cheap", 'r_cost: "cheap" is not a number'),
        ("cores/vector_32.yaml", "sizes: [32]", "sizes: [32], is_imc: true", "in-memory-compute"),
        ("cores/vector_32.yaml", "name: vector_32", "type: aie2.compute", "AIE cores"),
        (
            "cores/lpddr.yaml",
            "dram:\n    {size: 17_179_869_184",
            "dram:\n    {size: 9",
            "cannot fit",
        ),
    ],
)
def test_a_fault_gets_its_file_line_and_cause(file, old, new, message, tmp_path):
    shutil.copytree(CAMERA.parent, tmp_path / "chip")
    text = (CAMERA.parent / file).read_text()
    (tmp_path / "chip" / file).write_text(text.replace(old, new))
    hardware = ["--hardware", tmp_path / "chip/camera_npu.yaml", "--time-budget=0"]
    error = cli("schedule", save(BLOCK, tmp_path / "m.onnx"), *hardware, status=1).stderr
    line = text[: text.index(old)].count("\n") + 1
    assert f"{file}:{line}: " in error and message in error


def test_a_layer_that_cannot_fit_or_a_foreign_plan_is_refused(tmp_path):
    core = CAMERA.parent / "cores/vector_32.yaml"
    with pytest.raises(gimbal.Error, match=r'vector_32.yaml:\d+: .*Conv that makes "a" cannot fit'):
        gimbal.schedule(parse(BLOCK), core)
    with pytest.raises(gimbal.Error, match="has no core 3 that computes"):
        gimbal.schedule(parse(BLOCK), CAMERA, mapping=[{"name": "Conv", "core_allocation": [3]}])
    gimbal.schedule(parse(BLOCK), CAMERA, tmp_path, time_budget=0)
    with pytest.raises(gimbal.Error, match="this plan has 8 layers"):
        gimbal.schedule(parse(ATTENTION), CAMERA, mapping=tmp_path / "mapping.yaml")


def test_a_size_that_a_loop_over_constants_gives_is_computed(tmp_path):
    model = parse("""g (float[64] x) => (float[] y) <int64 times = {3}, int64[1] start = {5}> {
        picks = Loop(times, "", start) <body = step (int64 i, bool go, int64[?] a) => (bool again, int64[?] b) {
            again = Identity(go)
            b = Concat <axis = 0> (a, a)
        }>
        g = Gather(x, picks)
        y = Relu(g)
    }""")
    _, events = checked_schedule(model, CAMERA, tmp_path, mode="lbl", objective="energy")
    assert [tile["box"] for tile in events["tiles"]] == [[[0, 8]]]


def test_memories_that_ask_for_cacti_are_estimated_aloud():
    """CACTI 7 gives 134.9 and 139.6 pJ for 2 MiB with a read and a write port of 256 bits."""
    ports = [{"fh": "w_port_1", "tl": "r_port_1"}] * 2
    memory = {"size": 2**24, "r_bw": 256, "w_bw": 256, "auto_cost_extraction": True}
    memory |= {"operands": ["I1", "I2", "O"], "served_dimensions": ["D1"]}
    memory["ports"] = [*ports, ports[0] | {"fl": "w_port_1", "th": "r_port_1"}]
    array = {"dimensions": ["D1"], "sizes": [16], "unit_energy": 0}
    model = parse("g (float[64] x) => (float[] y) { y = Relu(x) }")

    def energy(**costs):
        core = {"name": "core", "operational_array": array, "memories": {"sram": memory | costs}}
        return gimbal.schedule(model, core)["energy_pj"]

    with pytest.warns(gimbal.GimbalWarning, match='"sram" takes r_cost 135 .* from the file'):
        exact = energy(r_cost=134.9, w_cost=139.6)
    with pytest.warns(gimbal.GimbalWarning, match='CACTI is not run: "sram" .* from a fit'):
        assert energy() == pytest.approx(exact, rel=0.15)
    assert energy(r_cost=134.9, w_cost=139.6, auto_cost_extraction=False) == exact


def test_groups_that_overlap_share_one_memory(tmp_path):
    chip = camera()
    chip["cores"][2] = chip["cores"][0]
    chip |= {"core_memory_sharing": ["1, 2", "0, 2"], "core_connectivity": []}
    _, events = checked_schedule(parse(BLOCK), chip, tmp_path, time_budget=0)
    assert len({str(core["stores"]) for core in events["cores"][:3]}) == 1


def test_a_ring_of_many_cores_is_routed_the_short_way(tmp_path):
    chip = camera()
    chip["cores"] = dict.fromkeys(range(200), CAMERA.parent / "cores/vector_32.yaml")
    chip["core_connectivity"] = [f"{core}, {(core + 1) % 200}" for core in range(200)]
    model = parse("g (float[64] x) => (float[] y) { [first] a = Relu(x) y = Exp(a) }")
    mapping = [
        {"name": "first", "core_allocation": [2]},
        {"name": "default", "core_allocation": [198]},
    ]
    _, events = checked_schedule(model, chip, tmp_path, mapping=mapping, time_budget=0)
    route = max((transfer["channels"] for transfer in events["transfers"]), key=len)
    names = [events["channels"][channel]["name"] for channel in route]
    assert names == ["link 199 to 198", "link 0 to 199", "link 1 to 0", "link 2 to 1"]


def test_a_plan_replays_at_the_prices_under_which_it_was_found(tmp_path):
    """Where a block is fetched from depends on them, and a slow bus makes that matter."""
    chip = yaml.safe_load(RING.read_text())
    chip["core_connectivity"][-1]["bandwidth"] = 3
    split = {"core_allocation": [[2, 3]], "inter_core_tiling": [[{"dim": "D6", "split": 3}]]}
    group = {"layers": ["first", "Relu"], "intra_core_tiling": [{"dim": "first.D2", "tile": 8}]}
    mapping = {"layers": [{"name": "first", **split}], "fused_groups": [group]}
    checked_schedule(parse(BLOCK), chip, tmp_path, mapping=mapping)
