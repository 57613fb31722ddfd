#!/usr/bin/env python3
"""Times loading a model up to its first result, and its peak memory, each in a new process."""

import argparse
import multiprocessing
import statistics
import time
from importlib import import_module
from pathlib import Path

from peers import RUNTIMES
from workload import Feed, feed_for, find_models

TOOLS = ("gimbal", "onnxruntime")


def measure(tool: str, model: Path, feed: Feed, threads: int) -> tuple[float, float]:
    """Milliseconds, and megabytes at the peak, both beyond what importing the tool takes."""
    import_module(tool)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, start = peak_megabytes(), time.perf_counter()
    RUNTIMES[tool](model, feed, threads)()
    return 1e3 * (time.perf_counter() - start), peak_megabytes() - before


def peak_megabytes() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".onnx files, or folders of them")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is shown")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["peers", *TOOLS])
    print("| Model | ms, Gimbal | ms, onnxruntime | sooner | MB, Gimbal | MB, onnxruntime |")
    print("| --- |" + " ---: |" * 5)
    with context.Pool(1, maxtasksperchild=1) as pool:
        for model in find_models(arguments.models):
            feed = feed_for(model)
            rounds = [
                [pool.apply(measure, (tool, model, feed, arguments.threads)) for tool in TOOLS]
                for _ in range(arguments.rounds)
            ]
            (our_time, our_size), (time_taken, size) = (
                map(statistics.median, zip(*results, strict=True))
                for results in zip(*rounds, strict=True)
            )
            times = f"{our_time:.1f} | {time_taken:.1f} | {time_taken / our_time:.1f}x"
            print(f"| {model.stem} | {times} | {our_size:.0f} | {size:.0f} |", flush=True)


if __name__ == "__main__":
    main()
