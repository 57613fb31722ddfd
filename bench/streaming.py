"""Times one pulse of a model beside tract's.

Usage: streaming.py MODEL SYMBOL FRAMES
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import tract

import gimbal


def median_seconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(2000):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def main(path: str, symbol: str, frames: str) -> None:
    stream = gimbal.Session(path, pulse={symbol: int(frames)}, threads=1).stream()
    random = np.random.default_rng(0)
    feed = {
        port.name: random.standard_normal([int(size or 0) for size in port.shape or []], np.float32)
        for port in stream.get_inputs()
    }
    loaded = tract.onnx().load(path)
    for position in range(loaded.output_count()):
        loaded.set_output_fact(position, None)
    model = loaded.into_model()
    model.transform(tract.Pulse(frames, symbol=symbol))
    state = model.into_runnable().spawn_state()
    arrays = list(feed.values())
    calls: dict[str, Callable[[], object]] = {
        "gimbal": lambda: stream.run(feed),
        "tract": lambda: [value.to_numpy() for value in state.run(arrays)],
    }
    rounds = [{name: median_seconds(call) for name, call in calls.items()} for _ in range(3)]
    for name in calls:
        print(f"{name}: {1e6 * min(times[name] for times in rounds):.1f} us a pulse")


if __name__ == "__main__":
    main(*sys.argv[1:])
