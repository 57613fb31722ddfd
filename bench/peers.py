"""Gimbal and its peers behind one interface. Each imports its tool, so a missing one is skipped."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from workload import Feed

Run = Callable[[], Sequence[Any]]
Rewrite = Callable[[Path, Path], object]


def gimbal_runtime(path: Path, feed: Feed, threads: int) -> Run:
    import gimbal

    return partial(gimbal.Session(path, threads=threads).run, None, feed)


def onnxruntime_runtime(path: Path, feed: Feed, threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, feed)


def openvino_runtime(path: Path, feed: Feed, threads: int) -> Run:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feed, share_inputs=True).to_tuple()


def litert_runtime(path: Path, feed: Feed, threads: int) -> Run:
    """With XNNPACK, on Gimbal's conversion of the model at these shapes."""
    from ai_edge_litert.interpreter import Interpreter

    import gimbal

    shapes = {name: array.shape for name, array in feed.items()}
    with tempfile.TemporaryDirectory() as folder:
        converted = Path(folder, "model.tflite")
        gimbal.convert(path, converted, shape=shapes, no_verify=True)
        engine = Interpreter(model_content=converted.read_bytes(), num_threads=threads)
    engine.allocate_tensors()
    inputs, outputs = engine.get_input_details(), engine.get_output_details()

    def run() -> list[Any]:
        for port in inputs:
            engine.set_tensor(port["index"], feed[port["name"]])
        engine.invoke()
        return [engine.get_tensor(port["index"]) for port in outputs]

    return run


def tract_runtime(path: Path, feed: Feed, threads: int) -> Run:
    import tract

    if threads != 1:
        raise NotImplementedError("its Python package runs on one thread")
    model = tract.onnx().load(str(path))
    arrays = [feed[model.input_name(i)] for i in range(model.input_count())]
    for position, array in enumerate(arrays):
        element = f"{array.dtype.kind}{8 * array.itemsize}"
        model.set_input_fact(position, ",".join([*map(str, array.shape), element]))
    for position in range(model.output_count()):
        model.set_output_fact(position, None)
    runnable = model.into_model().into_runnable()
    return lambda: [value.to_numpy() for value in runnable.run(arrays)]


def gimbal_optimizer(verify: bool) -> Rewrite:
    import gimbal

    return lambda path, output: gimbal.optimize(path, output, no_verify=not verify)


def onnxruntime_optimizer() -> Rewrite:
    import onnxruntime

    def rewrite(path: Path, output: Path) -> None:
        options = onnxruntime.SessionOptions()
        # The higher levels write operators that only onnxruntime has.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.log_severity_level = str(output), 3
        onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    return rewrite


def onnxscript_optimizer() -> Rewrite:
    import onnx_ir
    from onnxscript.optimizer import optimize

    return lambda path, output: onnx_ir.save(optimize(onnx_ir.load(path)), output)


def onnxslim_optimizer() -> Rewrite:
    from onnxslim import slim

    return lambda path, output: onnx.save(slim(str(path)), output)


def onnxsim_optimizer() -> Rewrite:
    from onnxsim import simplify

    return lambda path, output: onnx.save(simplify(str(path))[0], output)


RUNTIMES: dict[str, Callable[[Path, Feed, int], Run]] = {
    "gimbal": gimbal_runtime,
    "litert": litert_runtime,
    "onnxruntime": onnxruntime_runtime,
    "openvino": openvino_runtime,
    "tract": tract_runtime,
}

OPTIMIZERS: dict[str, Callable[[], Rewrite]] = {
    "gimbal": partial(gimbal_optimizer, verify=False),
    "gimbal, verified": partial(gimbal_optimizer, verify=True),
    "onnxruntime": onnxruntime_optimizer,
    "onnxscript": onnxscript_optimizer,
    "onnxsim": onnxsim_optimizer,
    "onnxslim": onnxslim_optimizer,
}
