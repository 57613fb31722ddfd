"""Gimbal's scheduler beside Stream and ZigZag. Each table is one job; see docs/benchmarks.md."""

import argparse
import json
import logging
import os
import random
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import MagicMock

import numpy as np
import onnx
import onnx.parser

import gimbal

Result = TypeVar("Result")
WINDOW = "<kernel_shape=[3,3], pads=[1,1,1,1], strides=[1,1], dilations=[1,1], group=1>"

# For each: the graph, the shapes of its weights, and the loop that its nodes a, b and c step along.
WORKLOADS: dict[str, tuple[str, list[Any], str]] = {
    "three convolutions": (
        f"""(float[1,32,32,32] x) => (float[1,64,32,32] y) {{ [a] p = Conv {WINDOW} (x, w0)
            [b] q = Conv {WINDOW} (p, w1) [c] y = Conv {WINDOW} (q, w2) }}""",
        [(64, 32, 3, 3), (64, 64, 3, 3), (64, 64, 3, 3)],
        "OY",
    ),
    "residual block": (
        f"""(float[1,64,28,28] x) => (float[1,64,28,28] y) {{ [a] p = Conv {WINDOW} (x, w0)
            [b] q = Conv {WINDOW} (p, w1) [r] t = Relu(q) [c] u = Conv {WINDOW} (t, w2)
            [d] y = Add(u, p) }}""",
        [(64, 64, 3, 3)] * 3,
        "OY",
    ),
    "three dense layers": (
        """(float[64,256] x) => (float[64,256] y) {
            [a] p = Gemm(x, w0) [b] q = Gemm(p, w1) [c] y = Gemm(q, w2) }""",
        [(256, 512), (512, 512), (512, 256)],
        "D",
    ),
}


def timed(action: Callable[..., Result], *arguments: Any, **options: Any) -> tuple[Result, float]:
    start = time.perf_counter()
    return action(*arguments, **options), time.perf_counter() - start


def parse(graph: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')


def describe(report: gimbal.Report, seconds: float) -> str:
    return (
        f"{report['latency_cycles']:,} | {report['energy_pj']:.3g} | {report['edp']:.3g} | "
        f"{report['edp'] / report['lower_bound']['edp']:.1f} | {seconds:.2f}"
    )


def against_zigzag(records: Path, scratch: Path) -> Iterator[str]:
    yield "layer | core | ZigZag's cycles, pJ | same mapping | searched"
    recorded = json.loads(records.read_text())
    layers = scratch / "layers.yaml"
    for record in recorded["results"]:
        layers.write_text(json.dumps([record["layer"]]))
        entry = {"name": "default", "spatial_mapping": {"D1": ["K, 32"], "D2": ["C, 32"]}}
        order = [loop for level in record["temporal_allocated"]["O"] for loop in level]
        figures = [(record["latency_total2"], record["energy_total"])]
        for mapping in ([entry | {"temporal_ordering": order}], [entry]):
            core = recorded["cores"][record["core"]]
            report = gimbal.schedule(layers, core, mapping=mapping, objective="latency")
            figures.append((report["latency_cycles"], report["energy_pj"]))
        cells = (f"{cycles:.0f}, {energy:.3f}" for cycles, energy in figures)
        yield " | ".join([record["layer"]["name"], record["core"], *cells])


def import_stream(checkout: Path) -> Any:
    """Stream imports a commercial solver and a plotting package that its GA does not use."""
    sys.modules.update(gurobipy=MagicMock(), brokenaxes=MagicMock())
    sys.path.insert(0, str(checkout))
    os.chdir(checkout)
    api = __import__("stream.api").api
    logging.disable(logging.CRITICAL)
    random.seed(0)
    return api


def write_fixed_case(graph: str, shapes: list[Any], loop: str, scratch: Path) -> list[str]:
    model = parse(graph)
    for number, shape in enumerate(shapes):
        weights = onnx.numpy_helper.from_array(np.zeros(shape, np.float32), f"w{number}")
        model.graph.initializer.append(weights)
    onnx.save(onnx.shape_inference.infer_shapes(model), scratch / "model.onnx")
    mapping = [
        {
            "name": name,
            "core_allocation": [core],
            "core_allocation_is_fixed": True,
            "intra_core_tiling": [f"{loop if name in ('a', 'b', 'c') else 'D'}, 4"],
            "inter_core_tiling": ["K, 1"],
        }
        for name, core in {"default": 0, "a": 0, "b": 1, "r": 1, "c": 2, "d": 5}.items()
    ]
    (scratch / "mapping.yaml").write_text(json.dumps(mapping))
    return [str(scratch / "model.onnx"), str(scratch / "mapping.yaml")]


def against_stream(checkout: Path, hardware: Path, scratch: Path) -> Iterator[str]:
    yield "workload | mode | Stream's cycles, pJ, s | Gimbal's cycles, pJ, s"
    tools = import_stream(checkout), gimbal.stream
    for name, case in WORKLOADS.items():
        files = write_fixed_case(*case, scratch)
        for mode in ("lbl", "fused"):
            call = [str(hardware), *files, mode, [tuple(range(9))], 4, 4, name + mode, str(scratch)]
            runs = [timed(tool.optimize_allocation_ga, *call) for tool in tools]
            cells = (f"{run.latency:.0f}, {run.energy:.4g}, {took:.3f}" for run, took in runs)
            yield " | ".join([name, mode, *cells])


def schedule_models(folder: Path, hardware: Path, **options: Any) -> Iterator[str]:
    """Every .onnx file, and every folder that onnxruntime.training.artifacts wrote."""
    yield "model | cycles | pJ | EDP | over the bound | s"
    listed = folder / "shapes.json"
    shapes = json.loads(listed.read_text()) if listed.exists() else {}
    for path in sorted([*folder.glob("*.onnx"), *folder.glob("*/training_model.onnx")]):
        name = path.stem if path.parent == folder else path.parent.name
        step = {"optimizer": path.with_name("optimizer_model.onnx")} if name != path.stem else {}
        given = {"shape": shapes.get(name, {}), **step, **options}
        yield f"{name} | {describe(*timed(gimbal.schedule, path, hardware, **given))}"


def many_tiles(program: Path, scratch: Path) -> Iterator[str]:
    """Through the program, since Python takes far longer to read the JSON than that to write it."""
    yield "a million tiles | s"
    model = parse(f"""(float[1,64,1000,1000] x, float[64,64,3,3] w) => (float[1,64,1000,1000] y)
        <int64[2] rows = {{64000, 1000}}> {{ c = Conv {WINDOW} (x, w) y = Conv {WINDOW} (c, w)
        t = Transpose <perm = [0,2,3,1]> (c) r = Reshape(t, rows) q = Relu(r) }}""")
    onnx.save(model, scratch / "tiles.onnx")
    cases = {"two convolutions": "y:2=500 y:3=1000", "no common factors": "q:0=32000 q:1=16"}
    for name, splits in cases.items():
        options = [f"--split={split}" for split in f"c:2=1000 c:3=500 {splits}".split()]
        command = [program, "tiles", scratch / "tiles.onnx", "--json", *options]
        _, seconds = timed(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        yield f"{name} | {seconds:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardware", type=Path, default="examples/accelerators/camera_npu.yaml")
    parser.add_argument("--mapping", type=Path)
    parser.add_argument("--models", type=Path, help="a folder of models to schedule")
    parser.add_argument("--stream", type=Path, help="a checkout of Stream at commit ed4e12ef")
    parser.add_argument("--zigzag", type=Path, help="ZigZag's recorded results, as JSON")
    parser.add_argument("--tiles", type=Path, metavar="PROGRAM", help="time `gimbal tiles`")
    given = parser.parse_args()
    warnings.simplefilter("ignore", gimbal.GimbalWarning)
    with tempfile.TemporaryDirectory() as name:
        scratch, hardware = Path(name), given.hardware.resolve()
        tables = [
            given.models and schedule_models(given.models, hardware, mapping=given.mapping),
            given.zigzag and against_zigzag(given.zigzag, scratch),
            given.tiles and many_tiles(given.tiles, scratch),
            given.stream and against_stream(given.stream.resolve(), hardware, scratch),
        ]
        for table in filter(None, tables):
            for line in table:
                print(f"| {line} |", flush=True)
            print()


if __name__ == "__main__":
    main()
