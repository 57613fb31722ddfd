"""Optimize, convert, verify and run ONNX models.

Each function does what the `gimbal` command of its name does, with the command's options as
keywords. A model is a path, bytes or an onnx.ModelProto.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._accelerator import schedule, tiles
from ._errors import Error, GimbalWarning, Report, UsageError
from ._examine import bench, inspect, ops, run, tract, verify
from ._export import export
from ._native import version as __version__
from ._operator import Operator, TensorType
from ._quantize import quantize
from ._session import Session
from ._stream import Stream
from ._transform import adapt, check_rule, convert, list_rules, optimize, reduce
from ._values import Port

if TYPE_CHECKING:
    from . import onnx2tf, stream
    from ._sweep import sweep
else:

    def __getattr__(name: str) -> Any:
        """These would take most of the time of importing the package."""
        if name == "sweep":
            return import_module("._sweep", __name__).sweep
        if name in ("onnx2tf", "stream"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Error",
    "GimbalWarning",
    "Operator",
    "Port",
    "Report",
    "Session",
    "Stream",
    "TensorType",
    "UsageError",
    "__version__",
    "adapt",
    "bench",
    "check_rule",
    "convert",
    "export",
    "inspect",
    "list_rules",
    "onnx2tf",
    "ops",
    "optimize",
    "quantize",
    "reduce",
    "run",
    "schedule",
    "stream",
    "sweep",
    "tiles",
    "tract",
    "verify",
]
