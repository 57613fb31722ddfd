#!/usr/bin/env python3
"""Converts models with `gimbal onnx2tf` and with onnx2tf, from one command line, and runs both
files in LiteRT. Times are CPU time, so that other work on the machine counts for neither."""

import argparse
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from workload import feed_for, find_models

RUNS = 9
COLUMNS = ["Seconds to convert", "With verification", "Transposes", "Milliseconds for a run"]


def cpu_seconds(command: list[str], timeout: float) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(command, check=True, capture_output=True, timeout=timeout)
    return used() - before


def count_transposes(file: Path) -> int:
    model = schema.ModelT.InitFromPackedBuf(file.read_bytes(), 0)
    codes = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    used = [codes[op.opcodeIndex] for graph in model.subgraphs for op in graph.operators]
    return used.count(schema.BuiltinOperator.TRANSPOSE)


def load(file: Path) -> Interpreter:
    engine = Interpreter(model_path=str(file), num_threads=1)
    engine.allocate_tensors()
    for slot in engine.get_input_details():
        engine.set_tensor(slot["index"], np.ones(slot["shape"], slot["dtype"]))
    engine.invoke()
    return engine


def run_milliseconds(engine: Interpreter) -> float:
    start = time.thread_time()
    engine.invoke()
    return 1e3 * (time.thread_time() - start)


def measure(model: Path, tools: dict[str, list[list[str]]], timeout: float) -> list[list[float]]:
    """The figures of each tool. One that fails leaves the rest of its figures out."""
    shapes = [f"{name}:{','.join(map(str, x.shape))}" for name, x in feed_for(model).items()]
    rows: list[list[float]] = []
    engines = []
    with tempfile.TemporaryDirectory() as folder:
        for tool, commands in tools.items():
            rows.append([])
            output = Path(folder, tool)
            try:
                for command in commands:
                    source = shutil.copy(model, folder)  # onnx2tf overwrites its input
                    arguments = ["-i", source, "-o", str(output), "-ois", *shapes]
                    rows[-1].append(cpu_seconds(command + arguments, timeout))
                file = output / f"{model.stem}_float32.tflite"
                rows[-1].append(count_transposes(file))
                engines.append((rows[-1], load(file)))
            except (subprocess.SubprocessError, RuntimeError, ValueError):
                continue
        turns = [[run_milliseconds(engine) for _, engine in engines] for _ in range(RUNS)]
    for (row, _), times in zip(engines, zip(*turns, strict=True), strict=True):
        row.append(min(times))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files, or folders of them")
    parser.add_argument("--gimbal", default="build/gimbal")
    parser.add_argument("--onnx2tf", default="onnx2tf", help="it needs an environment of its own")
    parser.add_argument("--timeout", type=float, default=600, help="for each conversion")
    arguments = parser.parse_args()
    ours = [arguments.gimbal, "onnx2tf"]
    tools = {
        "gimbal": [[*ours, "--no-verify"], ours],
        "onnx2tf": [[arguments.onnx2tf], [arguments.onnx2tf, "-cotof"]],
    }
    print(f"Gimbal / onnx2tf\n\n| Model | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    ratios: list[list[float]] = [[] for _ in COLUMNS]
    for model in find_models(arguments.models):
        rows = measure(model, tools, arguments.timeout)
        cells = [
            " / ".join(f"{row[i]:.3g}" if i < len(row) else "-" for row in rows)
            for i in range(len(COLUMNS))
        ]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
        for column, mine, theirs in zip(ratios, *rows, strict=False):
            column += [theirs / mine] if mine and theirs else []
    means = [f"{statistics.geometric_mean(column):.2f}x" if column else "-" for column in ratios]
    print(f"| **onnx2tf over Gimbal, geometric mean** | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
