"""A stand-in for the onnx2tf package: `from gimbal import onnx2tf`."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._errors import Report
from ._request import ModelProto, call


def _words(keyword: str, value: Any) -> Iterator[str]:
    """A keyword as a command line gives it. One that is off or empty is left out."""
    if value is None or value is False or (isinstance(value, str | list | tuple) and not value):
        return
    values = value if isinstance(value, list | tuple) else [] if value is True else [value]
    if values and isinstance(values[0], list | tuple):
        for each in values:
            yield from _words(keyword, each)
        return
    yield f"--{keyword}"
    for item in values:
        plain = item.tolist() if hasattr(item, "tolist") else item
        yield os.fsdecode(plain) if isinstance(plain, os.PathLike) else str(plain)


def convert(
    input_onnx_file_path: str | os.PathLike[str] = "",
    *,
    onnx_graph: ModelProto | None = None,
    **keywords: Any,
) -> Report:
    """Does what `gimbal onnx2tf` does, with onnx2tf's keywords, and returns its report.

    The files of an `onnx_graph` are named after `input_onnx_file_path`, or else "model".
    """
    words = [word for keyword, value in keywords.items() for word in _words(keyword, value)]
    if onnx_graph is None:
        words += _words("input_onnx_file_path", input_onnx_file_path)
        return call("onnx2tf", arguments=words).report
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, Path(input_onnx_file_path).name or "model.onnx")
        path.write_bytes(onnx_graph.SerializeToString())
        return call("onnx2tf", arguments=[*words, "-i", str(path)]).report
