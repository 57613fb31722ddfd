#!/usr/bin/env python3
"""Usage: standalone.py MODEL.tflite... Exported C against tflite-micro's arena and Aidge's C++.

Needs aidge-export-cpp, aidge-onnx, aidge-backend-cpu, aidge-quantization and tflite-micro, and
GIMBAL for the program.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.reference

GIMBAL = os.environ.get("GIMBAL", "build/gimbal")
ROUNDS = 5

# Prints the least seconds of a run, and then the outputs.
TIMER = """#include <stdio.h>
#include <time.h>
#include "{header}"
static {element} x[{inputs}], outputs[{outputs}], *y = outputs;
int main(void) {{
    double least = 1e9, spent = 0;
    if (!fread(x, sizeof x, 1, stdin)) return 1;
    while (spent < 0.1) {{
        struct timespec a, b;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &a);
        {call};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &b);
        double seconds = (double)(b.tv_sec - a.tv_sec) + (double)(b.tv_nsec - a.tv_nsec) * 1e-9;
        least = seconds < least ? seconds : least;
        spent += seconds;
    }}
    printf("%g", least);
    for (int i = 0; i < {outputs}; i++) printf(" %g", (double)y[i]);
}}
"""

MICRO = """import sys
from tflite_micro.python.tflite_micro import runtime
runtime.Interpreter.from_file(sys.argv[1]).print_allocations()
"""

AIDGE = """import sys
import aidge_backend_cpu, aidge_core, aidge_export_cpp, aidge_onnx, numpy
from aidge_core.export_utils import export
from aidge_core.export_utils.config import ExportConfig
sample = aidge_core.Tensor(numpy.random.default_rng(0).random(list(map(int, sys.argv[4:])), "f"))
config = ExportConfig(export_folder=sys.argv[2], dtype=sys.argv[3], compile=False, cuda=False,
                      dformat="nchw")
export(aidge_onnx.load_onnx(sys.argv[1]), config, [sample])
"""


def run(*command: object, **keywords: Any) -> str:
    done = subprocess.run(
        list(map(str, command)), capture_output=True, check=True, timeout=900, **keywords
    )
    return str((done.stdout + done.stderr).decode())


def sizes(value: onnx.ValueInfoProto) -> list[int]:
    return [d.dim_value or 1 for d in value.type.tensor_type.shape.dim]


def micro_arena(model: Path) -> list[str]:
    """All of tflite-micro's arena, and the part that holds tensors."""
    try:
        printed = run(sys.executable, "-c", MICRO, model)
    except subprocess.CalledProcessError:
        return ["fails", ""]
    sizes = [re.findall(rf"allocation {part} (\d+)", printed)[0] for part in ("total", "head")]
    return [f"{int(size):,}" for size in sizes]


def convert(model: Path, folder: Path) -> onnx.ModelProto:
    """As ONNX at batch 1."""
    path = folder / "model.onnx"
    run(GIMBAL, "convert", model, "-o", path, "--no-verify")
    source = onnx.load(path).graph.input[0]
    shape = f"{source.name}:{','.join(map(str, sizes(source)))}"
    run(GIMBAL, "optimize", path, "--shape", shape, "-o", path)
    return onnx.load(path)


def dequantize(model: onnx.ModelProto) -> None:
    """The same layers in float, as Aidge cannot read Q/DQ and has a quantiser of its own."""
    graph = model.graph
    constants = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for node in graph.node:
        if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
            continue
        source = node.input[0]
        if source in constants:
            feed = {name: constants[name] for name in node.input}
            (reals,) = onnx.reference.ReferenceEvaluator(node).run(None, feed)
            source = f"{node.output[0]}_reals"
            graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(reals), source))
        node.CopyFrom(onnx.helper.make_node("Identity", [source], node.output))
    graph.ClearField("value_info")
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT


def export_with_aidge(kind: str, folder: Path) -> None:
    """Aidge gets the model from the first Conv on, channels-first."""
    path, model = folder / "cut.onnx", onnx.load(folder / "model.onnx")
    dequantize(model)
    onnx.save(model, path)
    start = next(node.input[0] for node in model.graph.node if node.op_type == "Conv")
    run(GIMBAL, "optimize", path, "--inputs", start, "-o", path)
    shape = sizes(onnx.load(path).graph.input[0])
    run(sys.executable, "-c", AIDGE, "cut.onnx", "aidge", kind, *shape, cwd=folder)
    sources = (folder / "aidge").glob("dnn/src/**/*.cpp")
    (folder / "aidge/all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources))


def build_timer(folder: Path, compiler: list[object], **fields: object) -> Path:
    (folder / "timer.c").write_text(TIMER.format(**fields))
    run(*compiler, "-O2", folder / "timer.c", "-lm", "-o", folder / "timer")
    return folder / "timer"


def compare(model: Path, folder: Path) -> list[str]:
    graph = convert(model, folder).graph
    is_float = graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    sample = (
        np.random.default_rng(0)
        .uniform(0, 10, sizes(graph.input[0]))
        .astype(np.float32 if is_float else np.int8)
    )
    fields = {
        "element": "float" if is_float else "int8_t",
        "inputs": sample.size,
        "outputs": np.prod(sizes(graph.output[0])),
    }
    ours, theirs = folder / "gimbal", folder / "aidge"
    report = json.loads(run(GIMBAL, "export", folder / "model.onnx", "-o", ours, "--json"))
    timers = [
        build_timer(
            ours, ["cc", ours / "model.c"], header="model.h", call="model_run(x, y)", **fields
        )
    ]
    try:
        export_with_aidge("float32" if is_float else "int8", folder)
        compiler: list[object] = [
            "c++",
            "-std=c++17",
            f"-I{theirs}",
            f"-I{theirs}/dnn",
            f"-I{theirs}/dnn/include",
            theirs / "all.cpp",
        ]
        timers.append(
            build_timer(
                theirs, compiler, header="forward.hpp", call="model_forward(x, &y)", **fields
            )
        )
    except subprocess.TimeoutExpired:
        print(f"Aidge does not finish {model.name}", file=sys.stderr)
    except subprocess.CalledProcessError as failure:
        print(
            f"Aidge fails on {model.name}: {failure.stderr.decode().strip().splitlines()[-1:]}",
            file=sys.stderr,
        )
    feeds = list(zip(timers, (sample, sample.transpose(0, 3, 1, 2)), strict=False))
    rounds = np.array(
        [[run(timer, input=x.tobytes()).split() for timer, x in feeds] for _ in range(ROUNDS)],
        float,
    )
    seconds = rounds[:, :, 0].min(axis=0)
    # Two quantisers give different codes.
    agrees = not is_float or np.allclose(rounds[0, 0, 1:], rounds[0, -1, 1:], atol=1e-3)
    peer = (
        [
            f"{seconds[1] * 1e3:.3f}",
            f"{seconds[1] / seconds[0]:.1f}x{'' if agrees else ' (differs)'}",
        ]
        if len(timers) > 1
        else ["fails", ""]
    )
    memory = [f"{report[key]:,}" for key in ("peak_bytes", "arena_bytes")] + micro_arena(model)
    return [model.stem, *memory, f"{seconds[0] * 1e3:.3f}", *peer]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print("| Model | Live peak | Arena | tflite-micro | its tensors | ms | Aidge's ms | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {' | '.join(compare(Path(name).resolve(), Path(scratch)))} |", flush=True)
