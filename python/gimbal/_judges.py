"""Other engines as judges. Each stands in a model of one node, whose operator is a call to it, so
that the library draws the inputs and compares the results as it always does."""

import importlib
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Literal, TypeAlias

from ._errors import UsageError
from ._operator import Operator
from ._request import call
from ._session import Session
from ._values import Port

Engine: TypeAlias = Literal["onnxruntime", "litert"]
Runner: TypeAlias = Callable[[dict[str, Any]], Mapping[str, Any]]


def _module(name: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise UsageError(f"this judge needs the package {package}") from None


def _open_onnxruntime(source: str | bytes) -> Runner:
    onnxruntime = _module("onnxruntime", "onnxruntime")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    if isinstance(source, str) and not source.lower().endswith(".onnx"):
        source = call("convert", model=source, no_verify=True).model
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _open_litert(source: str | bytes) -> Runner:
    litert = _module("ai_edge_litert.interpreter", "ai-edge-litert")
    if not (
        source.lower().endswith(".tflite") if isinstance(source, str) else source[4:8] == b"TFL3"
    ):
        raise UsageError("LiteRT runs only TFLite models: give the converted one as `other`")
    interpreter = litert.Interpreter(
        **{"model_path" if isinstance(source, str) else "model_content": source}
    )

    def run_by_tensor_names(feed: dict[str, Any]) -> Mapping[str, Any]:
        for port in interpreter.get_input_details():
            interpreter.resize_tensor_input(port["index"], feed[port["name"]].shape)
        interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], feed[port["name"]])
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        return {port["name"]: interpreter.get_tensor(port["index"]) for port in outputs}

    signatures = list(interpreter.get_signature_list())
    if not signatures:
        return run_by_tensor_names
    runner = interpreter.get_signature_runner(signatures[0])
    return lambda feed: runner(**feed)


def _quoted(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _declared(port: Port) -> str:
    """An input with its fixed sizes, which are then the only ones tried."""
    if not port.type.startswith("tensor(") or port.shape is None:
        return _quoted(port.name)
    sizes = ",".join(str(size) if isinstance(size, int) else "?" for size in port.shape)
    return f"{port.type[len('tensor(') : -1]}{f'[{sizes}]' if sizes else ''} {_quoted(port.name)}"


def judged(source: str | bytes, engine: Engine, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options `other` and `operators` that make `verify` run the model in the engine."""
    openers = {"onnxruntime": _open_onnxruntime, "litert": _open_litert}
    if engine not in openers:
        raise UsageError(f'against is "onnxruntime" or "litert", not {engine!r}')
    own = Session(source, no_optimize=True, operators=options.get("operators", ()))
    run = openers[engine](source)
    inputs, outputs = own.get_inputs(), own.get_outputs()

    def evaluate(*values: Any) -> tuple[Any, ...]:
        feed = {port.name: value for port, value in zip(inputs, values, strict=True)}
        # Both engines fail on empty tensors in operators for which ONNX allows them.
        if any(getattr(value, "size", 1) == 0 for value in values):
            return tuple(own.run(None, feed))
        results = run(feed)
        return tuple(results[port.name] for port in outputs)

    def listed(ports: list[Port]) -> str:
        return ", ".join(_quoted(port.name) for port in ports)

    text = f"""<ir_version: 10, opset_import: ["": 21, "gimbal.judge": 1]>
        {engine} ({", ".join(map(_declared, inputs))}) => ({listed(outputs)}) {{
            {listed(outputs)} = gimbal.judge.{engine}({listed(inputs)})
        }}"""
    operator = Operator("gimbal.judge", engine, evaluate)
    return {"other": text.encode(), "operators": [*options.get("operators", ()), operator]}
