"""Times `gimbal optimize --no-verify` on a very large file and on very long graphs.

Usage: scale.py FOLDER [GIGABYTES]. The generated models are removed again. Linux only.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "gimbal"
WIDTH = 4096


def save(
    path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int
) -> None:
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", width])]
        for name in ("t0", nodes[-1].output[0])
    ]
    graph = helper.make_graph(nodes, path.stem, ports[0], ports[1], weights)
    onnx.save(
        helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), path
    )


def write_large(folder: Path, gigabytes: float) -> None:
    """Two models over one file of weights; the second transposes each, so all are rewritten."""
    block = np.random.default_rng(0).standard_normal((WIDTH, WIDTH), np.float32) / 64
    weights = []
    with (folder / "weights").open("wb") as file:
        for layer in range(int(gigabytes * 1e9 / block.nbytes) + 1):
            weight = onnx.TensorProto(
                name=f"w{layer}", data_type=onnx.TensorProto.FLOAT, dims=block.shape
            )
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (
                ("location", "weights"),
                ("offset", file.tell()),
                ("length", block.nbytes),
            ):
                weight.external_data.add(key=key, value=str(value))
            weights.append(weight)
            np.roll(block, layer).tofile(file)
    for name, kind in (("plain", "Identity"), ("transposed", "Transpose")):
        nodes = []
        for layer in range(len(weights)):
            nodes.append(helper.make_node(kind, [f"w{layer}"], [f"v{layer}"]))
            nodes.append(helper.make_node("MatMul", [f"t{layer}", f"v{layer}"], [f"p{layer}"]))
            nodes.append(helper.make_node("Tanh", [f"p{layer}"], [f"t{layer + 1}"]))
        save(folder / f"{name}.onnx", nodes, weights, WIDTH)


def write_long(path: Path, count: int) -> None:
    kinds = [
        "Transpose",
        "Relu",
        "Transpose",
        "Add",
        "Identity",
        "Neg",
        "Neg",
        "Mul",
        "Tanh",
        "Sub",
    ]
    nodes = []
    for position in range(count):
        kind = kinds[position % len(kinds)]
        residual = [f"t{position - position % len(kinds)}"] if kind in ("Add", "Mul", "Sub") else []
        nodes.append(helper.make_node(kind, [f"t{position}", *residual], [f"t{position + 1}"]))
    save(path, nodes, [], 8)


def optimize(model: Path, *options: str) -> tuple[float, float]:
    """Seconds, and the most megabytes of memory that no file backs."""
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        start, peak = time.perf_counter(), 0
        command = [str(PROGRAM), "optimize", str(model), "-q", "-o", f"{folder}/out.onnx", *options]
        with subprocess.Popen(command) as process:
            while process.poll() is None:
                fields = Path(f"/proc/{process.pid}/status").read_text().split()
                peak = max(
                    peak, int(fields[fields.index("RssAnon:") + 1]) if "RssAnon:" in fields else 0
                )
                time.sleep(0.002)
        if process.returncode:
            sys.exit(f"optimizing {model.name} failed")
        return time.perf_counter() - start, peak / 1024


def main(parent: str, gigabytes: str = "6") -> None:
    with tempfile.TemporaryDirectory(dir=parent) as name:
        folder = Path(name)
        for count in (20_000, 200_000):
            write_long(folder / "long.onnx", count)
            seconds = min(optimize(folder / "long.onnx", "--no-verify")[0] for _ in range(3))
            print(f"{count} nodes: {seconds:.3f} s", flush=True)
        write_large(folder, float(gigabytes))
        start = time.perf_counter()
        shutil.copyfile(folder / "weights", folder / "copy")
        print(f"copying the weights: {time.perf_counter() - start:.1f} s", flush=True)
        (folder / "copy").unlink()
        for model, *options in (
            ("plain", "--no-verify"),
            ("transposed", "--no-verify"),
            ("plain",),
        ):
            seconds, heap = optimize(folder / f"{model}.onnx", *options)
            print(
                f"{model} {' '.join(options)}: {seconds:.1f} s, {heap:.0f} MB of heap", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
