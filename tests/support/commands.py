"""A command line for each kind of output that the program writes."""

from support.paths import ROOT

EXAMPLES = ROOT / "examples"
CHIP = EXAMPLES / "accelerators/camera_npu.yaml"


def writing_commands(model, symbol="batch"):
    """By the name of the output, for a model of images that has one symbolic size."""
    fixed = "--set", f"{symbol}=1"
    return {
        "out.onnx": ("optimize", model, "--explain", "-o", "out.onnx"),
        "out.onnxtxt": ("convert", model, "-o", "out.onnxtxt"),
        "split.onnx": ("convert", model, "--external-data", "-o", "split.onnx"),
        "out.tflite": ("convert", model, "--channels-last", "-o", "out.tflite"),
        "out.nnef": ("convert", model, "-o", "out.nnef"),
        "out.nnef.tgz": ("convert", model, "-o", "out.nnef.tgz"),
        "nhwc.onnx": ("adapt", model, "--backend", "nhwc", "-o", "nhwc.onnx"),
        "int8.onnx": ("quantize", model, "--weights-only", "-o", "int8.onnx"),
        "firmware": ("export", model, *fixed, "-o", "firmware"),
        "out.npz": ("run", model, "-o", "out.npz"),
        "bench.html": ("bench", model, "--runs=1", "--profile", "--html", "bench.html"),
        "verify.html": ("verify", model, model, "--per-node", "--html", "verify.html"),
        "out.html": ("inspect", model, "--html", "out.html"),
        "out.dot": ("inspect", model, "--dot", "out.dot"),
        "out.mmd": ("inspect", model, "--mermaid", "out.mmd"),
        "small.onnx": ("reduce", model, "--while", "false", "-o", "small.onnx"),
        "plan": ("schedule", model, *fixed, "--hardware", CHIP, "--time-budget=0", "-o", "plan"),
        "saved_model": ("onnx2tf", "-i", model, "-b", "1"),
        "tract.tar": (
            *("tract", model, "--nnef-extended-identifier"),
            *("dump", "--nnef-tar", "tract.tar"),
        ),
    }
