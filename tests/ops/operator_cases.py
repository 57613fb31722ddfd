"""Runs solved cases through tool_check_operators, which proves values, shape rules and maps."""

import subprocess

import numpy as np
import onnx
from onnx import numpy_helper

from support.paths import BUILD


def as_proto(value, declared):
    if isinstance(value, onnx.TensorProto):
        return value
    if declared.HasField("optional_type"):
        return numpy_helper.from_optional(value)
    if declared.HasField("sequence_type"):
        return numpy_helper.from_list(value)
    return numpy_helper.from_array(np.asarray(value))


def write_case(folder, model, inputs, outputs):
    folder.mkdir()
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    graph = model.graph
    for role, values, ports in (("input", inputs, graph.input), ("output", outputs, graph.output)):
        for position, (value, port) in enumerate(zip(values, ports, strict=True)):
            proto = as_proto(value, port.type)
            (folder / f"{role}_{position}.pb").write_bytes(proto.SerializeToString())


def check_cases(root):
    """What is wrong with each failing case under `root`, and how much of each kind was checked."""
    names = "".join(f"{folder.name}\n" for folder in sorted(root.iterdir()))
    tool = BUILD / "tests" / "tool_check_operators"
    result = subprocess.run(
        [tool], input=names, cwd=root, text=True, stdout=subprocess.PIPE, check=True
    )
    *failures, tally = result.stdout.splitlines()
    counts = (entry.split("=") for entry in tally.split())
    return dict(line.split(": ", 1) for line in failures), {name: int(n) for name, n in counts}
