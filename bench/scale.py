"""Times every command through the program, the C library and Python, on generated models: a tiny
one, a very long one and a very heavy one. Linux only."""

import argparse
import ctypes
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
HARDWARE = str(ROOT / "examples/accelerators/transformer_ring.yaml")
CPU_LIMIT = 120

# A convolution, attention over its positions with computed shapes, and a residual.
BLOCK = """
    c@ = Conv(t@, filters@)
    r@ = Relu(c@)
    s@ = Shape<end=2>(r@)
    target@ = Concat<axis=0>(s@, rest)
    flat@ = Reshape(r@, target@)
    tokens@ = Transpose<perm=[0,2,1]>(flat@)
    scores@ = MatMul(tokens@, flat@)
    scaled@ = Mul(scores@, scale)
    odds@ = Softmax(scaled@)
    mixed@ = MatMul(odds@, tokens@)
    dense@ = MatMul(mixed@, matrix@)
    biased@ = Add(dense@, bias@)
    back@ = Transpose<perm=[0,2,1]>(biased@)
    sizes@ = Shape(t@)
    image@ = Reshape(back@, sizes@)
    sum@ = Add(image@, t0)
    same@ = Identity(sum@)
    t# = Tanh(same@)"""
BLOCK_NODES = BLOCK.count("\n")

# Each job is a command and its options, named as the library names them.
FIXED = {"set": "N=1"}
ONE_THREAD = {"threads": "1"}
JOBS: dict[str, tuple[str, dict[str, str]]] = {
    "inspect": ("inspect", {}),
    "inspect --trace --html": ("inspect", {"trace": "t1:1", "html": "page.html"}),
    "optimize --no-verify": ("optimize", {"output": "out.onnx", "no_verify": "true"}),
    "optimize": ("optimize", {"output": "out.onnx", **ONE_THREAD}),
    "convert, TFLite": ("convert", {"output": "out.tflite", **ONE_THREAD}),
    "convert, NNEF": ("convert", {"output": "out.nnef", **ONE_THREAD}),
    "adapt": ("adapt", {"output": "out.onnx", "backend": "nhwc", **ONE_THREAD}),
    "quantize": ("quantize", {"output": "out.onnx", "calibration": "../x.npy", **ONE_THREAD}),
    "export": ("export", {"output": "out", **FIXED, **ONE_THREAD}),
    "run": ("run", ONE_THREAD),
    "bench --runs 3": ("bench", {"runs": "3", **FIXED, **ONE_THREAD}),
    "verify": ("verify", {"other": "../model.onnx", **ONE_THREAD}),
    "tiles": ("tiles", {"split": "c0:2=2", **FIXED}),
    "schedule": ("schedule", {"hardware": HARDWARE, "time_budget": "0", **FIXED, **ONE_THREAD}),
}


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def write_model(folder: Path, blocks: int, width: int) -> None:
    import onnx.parser  # here, so that the processes that are timed do not load it

    body = "".join(BLOCK.replace("@", str(i)).replace("#", str(i + 1)) for i in range(blocks))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[N,{width},2,2] t0) => (float[N,{width},2,2] t{blocks})
        <int64[1] rest = {{4}}, float scale = {{{1 / width:f}}}> {{ {body} }}""")
    random = np.random.default_rng(0)
    pool = random.standard_normal(width * width + 3 * blocks, np.float32) / (2 * width**0.5)
    shapes = {"filters": (width, width, 1, 1), "matrix": (width, width), "bias": (width,)}
    with (folder / "weights").open("wb") as file:
        for start, (block, name) in enumerate((i, name) for i in range(blocks) for name in shapes):
            weight = model.graph.initializer.add(name=f"{name}{block}", dims=shapes[name])
            weight.data_type, weight.data_location = weight.FLOAT, weight.EXTERNAL
            weight.external_data.add(key="location", value="weights")
            weight.external_data.add(key="offset", value=str(file.tell()))
            size = file.write(pool[start : start + np.prod(shapes[name])].data)
            weight.external_data.add(key="length", value=str(size))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "x.npy", random.standard_normal((4, width, 2, 2), np.float32))


def call_c(command: str, options: dict[str, str]) -> float:
    library = ctypes.CDLL(str(ROOT / "build/libgimbal.so"))
    library.gimbal_request_create.restype = ctypes.c_void_p
    library.gimbal_request_run.restype = ctypes.POINTER(ctypes.c_int)
    start = time.thread_time()
    request = ctypes.c_void_p(library.gimbal_request_create(command.encode()))
    for name, value in options.items():
        library.gimbal_request_set(request, name.encode(), value.encode())
    if library.gimbal_request_run(request).contents.value:
        sys.exit(1)
    return time.thread_time() - start


def call_python(command: str, options: dict[str, Any]) -> float:
    import gimbal

    start = time.thread_time()
    getattr(gimbal, command)(**options)
    return time.thread_time() - start


def command_line(command: str, options: dict[str, str]) -> list[str]:
    words = [str(ROOT / "build/gimbal"), command]
    for name, value in options.items():
        flag = [] if name in ("model", "other") else ["--" + name.replace("_", "-")]
        words += flag + ([] if value == "true" else [value])
    return words


def heap_megabytes(process: int) -> float:
    """What no file backs. The weights are mapped, and the system may drop them at any time."""
    fields = Path(f"/proc/{process}/status").read_text().split()
    return int(fields[fields.index("RssAnon:") + 1]) / 1024 if "RssAnon:" in fields else 0


def measure(interface: str, job: str, folder: Path) -> Usage | None:
    """CPU time of the whole program, or of the call alone; None if the job fails."""
    command, own = JOBS[job]
    options = {"model": "../model.onnx", **own}
    worker = [sys.executable, __file__, "--call", json.dumps([interface, command, options])]
    words = command_line(command, options) if interface == "program" else worker
    with tempfile.TemporaryDirectory(dir=folder) as place, tempfile.TemporaryFile() as output:
        process = subprocess.Popen(words, cwd=place, stdout=output)
        resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_LIMIT, CPU_LIMIT))
        peak = 0.0
        while not (ending := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, heap_megabytes(process.pid))
            time.sleep(0.01)
        _, process.returncode, usage = ending
        if process.returncode:
            return None
        output.seek(0)
        whole = usage.ru_utime + usage.ru_stime
        return Usage(whole if interface == "program" else float(output.read()), peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default="/dev/shm", help="for the models, which are removed")
    parser.add_argument("--nodes", type=int, default=36_000, help="of the long model")
    parser.add_argument("--gigabytes", type=float, default=2.08, help="of the heavy model")
    parser.add_argument("--model", nargs="+", default=["tiny", "long", "heavy"])
    parser.add_argument("--job", nargs="+", default=list(JOBS), choices=list(JOBS), metavar="JOB")
    parser.add_argument("--interface", nargs="+", default=["program", "c", "python"])
    parser.add_argument("--call", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        interface, *call = json.loads(options.call)
        print((call_c if interface == "c" else call_python)(*call))
        return
    sizes = {
        "tiny": (1, 8),
        "long": (options.nodes // BLOCK_NODES, 8),
        "heavy": (round(options.gigabytes * 1e9 / (8 * 2048**2)), 2048),
    }
    for name in options.model:
        print(f"\n| {name}: CPU ms / MB of heap | {' | '.join(options.interface)} |")
        print("|---|" + "--:|" * len(options.interface))
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            write_model(Path(folder), *sizes[name])
            for job in options.job:
                usages = [measure(interface, job, Path(folder)) for interface in options.interface]
                cells = [
                    f"{u.seconds * 1e3:,.1f} / {u.megabytes:,.0f}" if u else "fails" for u in usages
                ]
                print(f"| {job} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
