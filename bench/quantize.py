#!/usr/bin/env python3
"""Quantises trained models with Gimbal and onnxruntime, and prints how soon and how close."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import quantization
from quantize_sets import MODELS, SAMPLES, Obtainer, tiny_resnet
from workload import Feed

import gimbal

Quantizer = Callable[[Path, Path, Path], object]


def samples_of(data: Feed) -> list[Feed]:
    return [{name: array[i : i + 1] for name, array in data.items()} for i in range(SAMPLES)]


class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, calibration: Path) -> None:
        self.samples = iter(samples_of(dict(np.load(calibration))))

    def get_next(self) -> Feed | None:
        return next(self.samples, None)


def with_gimbal(model: Path, calibration: Path, output: Path) -> None:
    gimbal.quantize(model, output, calibration=calibration)


def with_onnxruntime(method: str, model: Path, calibration: Path, output: Path) -> None:
    """As its manual advises, with weights per channel, and in a transformer only the products."""
    quantization.quant_pre_process(model, output, skip_symbolic_shape=True)
    prepared = onnx.load(output)
    is_transformer = any(node.op_type == "MatMul" for node in prepared.graph.node)
    quantization.quantize_static(
        prepared,
        output,
        Reader(calibration),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
        op_types_to_quantize=["MatMul", "Gather"] if is_transformer else None,
        extra_options={"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]},
    )


QUANTIZERS: dict[str, Quantizer] = {
    "gimbal": with_gimbal,
    "gimbal tflite": with_gimbal,
    "onnxruntime min-max": partial(with_onnxruntime, "MinMax"),
    "onnxruntime percentile": partial(with_onnxruntime, "Percentile"),
}


def results_of(model: Path, data: Feed) -> np.ndarray:
    if model.suffix == ".tflite":
        runner = Interpreter(str(model), num_threads=1).get_signature_runner()
        return np.concatenate(
            [next(iter(runner(**sample).values())) for sample in samples_of(data)]
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return np.concatenate([session.run(None, sample)[0] for sample in samples_of(data)])


def timed(tool: str, *paths: Path) -> tuple[float, float]:
    """Seconds, and CPU seconds."""
    start, processor = time.perf_counter(), time.process_time()
    with redirect_stdout(None):
        QUANTIZERS[tool](*paths)
    return time.perf_counter() - start, time.process_time() - processor


def compare(name: str, obtain: Obtainer, tools: list[str], rounds: int, folder: Path) -> None:
    model, calibration = folder / "float.onnx", folder / "samples.npz"
    seen, unseen = obtain(model)
    np.savez(calibration, allow_pickle=False, **seen)
    expected = results_of(model, unseen)
    for tool in tools:
        output = folder / ("int8.tflite" if tool.endswith("tflite") else "int8.onnx")
        seconds, processor = min(timed(tool, model, calibration, output) for _ in range(rounds))
        noise = np.sum((results_of(output, unseen) - expected) ** 2)
        decibels = 10 * np.log10(np.sum(expected**2) / noise)
        cells = (
            f"{seconds:.2f} | {processor:.2f} | {decibels:.1f} | {output.stat().st_size / 1e6:.2f}"
        )
        print(f"| {name} | {tool} | {cells} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tools", nargs="+", choices=QUANTIZERS, default=list(QUANTIZERS))
    parser.add_argument("--tiny-resnet", type=Path, help="MLPerf Tiny's pretrainedResnet.tflite")
    parser.add_argument("--rounds", type=int, default=3, help="of which the fastest counts")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Model | Quantiser | Seconds | CPU seconds | Output SNR, dB | MB |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    models = {name: MODELS[name] for name in arguments.models}
    if arguments.tiny_resnet:
        models["tiny resnet"] = partial(tiny_resnet, arguments.tiny_resnet)
    for name, obtain in models.items():
        with tempfile.TemporaryDirectory() as folder:
            compare(name, obtain, arguments.tools, arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
