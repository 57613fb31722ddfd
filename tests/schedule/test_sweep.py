import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

import gimbal
from support.models import parse, save
from support.schedules import CAMERA, RING, check_folder


def dense(rows):
    return parse(f"""g (float[{rows},64] x, float[64,96] w) => (float[] y) {{
        m = MatMul(x, w)
        y = Relu(m) }}""")


class Counting(ThreadPoolExecutor):
    count = 0

    def submit(self, *arguments):
        self.count += 1
        return super().submit(*arguments)


def test_a_sweep_resumes_and_redoes_only_what_changed(tmp_path):
    shutil.copytree(CAMERA.parent, tmp_path / "chips")
    chips = {"npu": tmp_path / "chips/camera_npu.yaml", "ring": yaml.safe_load(RING.read_text())}
    models = {"few": dense(8), "many": save(dense(64), tmp_path / "m.onnx")}
    journal = tmp_path / "sweep.jsonl"

    def run(**options):
        with Counting(1) as pool:
            return gimbal.sweep(models, chips, executor=pool, resume=journal, **options), pool.count

    rows, count = run()
    assert count == 4 and (rows[3]["model"], rows[3]["hardware"]) == ("many", "ring")
    assert rows[3]["energy_pj"] == gimbal.schedule(dense(64), RING)["energy_pj"]
    assert all(isinstance(cell, str | int | float | None) for cell in rows[0].values())
    assert run() == (rows, 0)
    journal.write_text(journal.read_text()[:-9])
    assert run()[1] == 1
    core = tmp_path / "chips/cores/lpddr.yaml"
    core.write_text(core.read_text().replace("r_cost: 380", "r_cost: 999"))
    changed, count = run()
    assert count == 2 and changed[0]["energy_pj"] > rows[0]["energy_pj"]
    assert run(objective="latency")[1] == 4


def test_a_failed_point_is_a_row_and_a_wrong_option_an_error():
    with pytest.warns(gimbal.GimbalWarning, match="1 of 2"):
        good, bad = gimbal.sweep([dense(8)], [CAMERA, {"name": "empty"}])
    assert good["error"] is None and '"cores" is missing' in bad["error"]
    with pytest.raises(gimbal.UsageError, match="objective"):
        gimbal.sweep([dense(8)], [CAMERA], objective="speed")


def test_a_sweep_runs_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    ring = yaml.safe_load(RING.read_text())
    chips = {f"{cost} pJ": ring | {"unit_energy_cost": cost} for cost in (10, 1000)}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=2,
            scheduler_kwargs={"dashboard": False, **loopback},
            **loopback,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        rows = gimbal.sweep([dense(8), dense(16)], chips, executor=client.get_executor())
    here = gimbal.sweep([dense(8), dense(16)], chips)
    assert [row["edp"] for row in rows] == [row["edp"] for row in here]


def test_streams_entry_point(tmp_path):
    arguments = {
        "hardware": str(CAMERA),
        "workload": str(save(dense(64), tmp_path / "m.onnx")),
        "mapping": [{"name": "default", "core_allocation": [0, 1], "intra_core_tiling": ["D, 4"]}],
        "mode": "fused",
        "layer_stacks": [tuple(range(11)), *((i,) for i in range(11, 49))],
        "nb_ga_generations": 4,
        "nb_ga_individuals": 4,
        "experiment_id": "first",
        "output_path": str(tmp_path / "outputs"),
    }
    found = gimbal.stream.optimize_allocation_ga(**arguments)
    events = check_folder(tmp_path / "outputs/first")
    assert found.latency == max(transfer["end"] for transfer in events["transfers"])
    assert found.report["stack_count"] == 1
    arguments |= {"hardware": "gone.yaml", "skip_if_exists": True}
    assert gimbal.stream.optimize_allocation_ga(**arguments).energy == found.energy
