#!/usr/bin/env python3
"""Converts models with `gimbal onnx2tf` and with onnx2tf, from one command line, and runs both
files in LiteRT. Times are CPU time, so that other work on the machine counts for neither."""

import argparse
import os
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

# Where a load puts the weights in memory changes its speed by a few percent.
LOADS, TURNS = 6, 5
COLUMNS = ["Seconds to convert", "With verification", "Transposes", "Milliseconds for a run"]

# A measurement, or why there is none.
Figure = float | str


def cpu_seconds(command: list[str], timeout: float) -> Figure:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # onnx2tf simplifies a model only if it finds onnxsim, which lies beside it.
    search = (
        f"{Path(shutil.which(command[0]) or command[0]).parent}{os.pathsep}{os.environ['PATH']}"
    )
    before = used()
    try:
        subprocess.run(
            command,
            check=True,
            capture_output=True,
            timeout=timeout,
            env=os.environ | {"PATH": search},
        )
    except subprocess.SubprocessError as error:
        return "times out" if isinstance(error, subprocess.TimeoutExpired) else "fails"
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


def runs_in_litert(file: Path) -> bool:
    try:
        load(file)
    except (RuntimeError, ValueError):
        return False
    return True


def least_milliseconds(files: list[Path]) -> dict[Path, float]:
    """The files take turns, and each is loaded first as often as last."""
    times: dict[Path, list[float]] = {file: [] for file in files if runs_in_litert(file)}
    for number in range(LOADS):
        engines = {file: load(file) for file in list(times)[:: 1 if number % 2 else -1]}
        for _ in range(TURNS):
            for file, engine in engines.items():
                times[file].append(run_milliseconds(engine))
    return {file: min(own) for file, own in times.items()}


def measure(model: Path, tools: dict[str, list[list[str]]], timeout: float) -> list[list[Figure]]:
    """The figures of each tool."""
    shapes = [f"{name}:{','.join(map(str, x.shape))}" for name, x in feed_for(model).items()]
    rows: dict[Path, list[Figure]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for tool, commands in tools.items():
            file = Path(folder, tool, f"{model.stem}_float32.tflite")
            rows[file] = []
            for command in commands:
                source = shutil.copy(model, folder)  # onnx2tf overwrites its input
                arguments = ["-i", source, "-o", str(file.parent), "-ois", *shapes]
                rows[file].append(cpu_seconds(command + arguments, timeout))
            rows[file].append(count_transposes(file) if file.exists() else "-")
        times = least_milliseconds([file for file in rows if file.exists()])
        return [
            [*row, times.get(file, "fails" if file.exists() else "-")] for file, row in rows.items()
        ]


def figure_text(figure: Figure) -> str:
    return figure if isinstance(figure, str) else f"{figure:.3g}"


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
        cells = [" / ".join(map(figure_text, pair)) for pair in zip(*rows, strict=True)]
        print(f"| {model.stem} | {' | '.join(cells)} |", flush=True)
        for column, mine, theirs in zip(ratios, *rows, strict=True):
            if not isinstance(mine, str) and not isinstance(theirs, str) and mine and theirs:
                column.append(theirs / mine)
    means = [f"{statistics.geometric_mean(column):.2f}x" if column else "-" for column in ratios]
    print(f"| **onnx2tf over Gimbal, geometric mean** | {' | '.join(means)} |")


if __name__ == "__main__":
    main()
