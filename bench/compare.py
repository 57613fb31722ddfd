#!/usr/bin/env python3
"""Times Gimbal beside its peers, as a runtime and as an optimizer, and prints Markdown tables."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from peers import OPTIMIZERS, RUNTIMES, Run, onnxruntime_runtime
from workload import feed_for, find_models

import gimbal

# The tools take turns, so that a slow moment of the machine does not fall on one alone.
ROUNDS = 3
# Long enough for the spinning workers of the last tool to fall asleep.
PAUSE_SECONDS = 0.05


class Table:
    """Prints each row as it comes, and last how many times faster Gimbal is than each peer."""

    def __init__(self, title: str, tools: list[str]) -> None:
        self.tools = tools
        self.ratios: dict[str, list[float]] = {tool: [] for tool in tools}
        print(f"\n{title}\n")
        self.print_row("Model", tools)
        self.print_row("---", ["---:"] * len(tools))

    def print_row(self, label: str, cells: list[str]) -> None:
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    def add(self, model: Path, seconds: dict[str, float], notes: dict[str, str]) -> None:
        cells = {tool: f"{1e3 * time:,.3f}{notes.get(tool, '')}" for tool, time in seconds.items()}
        self.print_row(model.stem, [cells.get(tool, "-") for tool in self.tools])
        for tool in seconds if "gimbal" in seconds else ():
            self.ratios[tool].append(seconds[tool] / seconds["gimbal"])

    def finish(self) -> None:
        for label, summarise in (("geometric mean", statistics.geometric_mean), ("least", min)):
            cells = [f"{summarise(r):.2f}x" if r else "-" for r in self.ratios.values()]
            self.print_row(f"**time over Gimbal's, {label}**", cells)


@contextmanager
def attempt(tool: str, model: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a tool that fails leaves an empty cell
        print(f"{tool} on {model.stem}: {' '.join(str(error).split())[:200]}", file=sys.stderr)


def seconds_of(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def median_seconds(run: Run, budget: float) -> float:
    time.sleep(PAUSE_SECONDS)
    samples: list[float] = []
    end = time.perf_counter() + budget
    while len(samples) < 3 or time.perf_counter() < end:
        samples.append(seconds_of(run))
    return statistics.median(samples)


def agrees(run: Run, reference: Run) -> bool:
    return all(
        np.shape(a) == b.shape and np.allclose(a, b, 1e-2, 1e-3 * np.abs(b).max(initial=0), True)
        for a, b in zip(run(), reference(), strict=True)
    )


def compare_runtimes(models: list[Path], tools: list[str], threads: int, budget: float) -> None:
    table = Table(f"Milliseconds for a run on {threads} thread(s)", tools)
    for model in models:
        feed, runs, notes = feed_for(model), {}, {}
        for tool in tools:
            with attempt(tool, model):
                run = RUNTIMES[tool](model, feed, threads)
                is_right = agrees(run, onnxruntime_runtime(model, feed, 1))
                runs[tool], notes[tool] = run, "" if is_right else " (differs)"
        rounds = [
            {tool: median_seconds(run, budget / ROUNDS) for tool, run in runs.items()}
            for _ in range(ROUNDS)
        ]
        table.add(model, {tool: min(each[tool] for each in rounds) for tool in runs}, notes)
    table.finish()


def compare_optimizers(models: list[Path], tools: list[str]) -> None:
    table = Table("Milliseconds to read, optimize and write (nodes, Transposes left)", tools)
    for model in models:
        seconds, notes = {}, {}
        for tool in tools:
            with attempt(tool, model), tempfile.TemporaryDirectory() as folder:
                output = Path(folder, "out.onnx")
                seconds[tool] = seconds_of(partial(OPTIMIZERS[tool](), model, output))
                totals = gimbal.inspect(output, summary=True)["totals"]
                notes[tool] = f" ({totals['nodes']}, {totals['operators'].get('Transpose', 0)})"
        table.add(model, seconds, notes)
    table.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files, or folders of them")
    parser.add_argument("--job", choices=["run", "optimize"], help="do only this one")
    parser.add_argument("--peers", nargs="+", choices=sorted({*RUNTIMES, *OPTIMIZERS}))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1, help="for each runtime and model")
    arguments = parser.parse_args()
    models = find_models(arguments.models)

    def chosen(tools: list[str]) -> list[str]:
        return [tool for tool in tools if tool in ("gimbal", *(arguments.peers or tools))]

    if arguments.job != "optimize":
        for threads in arguments.threads:
            compare_runtimes(models, chosen(list(RUNTIMES)), threads, arguments.seconds)
    if arguments.job != "run":
        compare_optimizers(models, chosen(list(OPTIMIZERS)))


if __name__ == "__main__":
    main()
