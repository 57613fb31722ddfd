"""The commands that make a model.

With an `output` path, each writes it and returns its report. Without one, it returns the model:
an onnx.ModelProto for a ModelProto, and bytes for a path or bytes.
"""

from collections.abc import Sequence
from typing import BinaryIO, Unpack, overload

from ._errors import Report
from ._request import LoadingOptions, Model, ModelProto, Path, Proto, WritingOptions, call, written


class OptimizeOptions(WritingOptions, total=False):
    opset: int
    fp16: bool
    rule: Path | Sequence[Path]
    skip: Sequence[str]
    only: Sequence[str]
    also: Sequence[str]
    stop_after: int
    explain: bool


class AdaptOptions(WritingOptions, total=False):
    channels_last: bool | Sequence[str]


class ConvertOptions(AdaptOptions, total=False):
    backend: Path
    fp16: bool


@overload
def optimize(model: Model, output: Path, **options: Unpack[OptimizeOptions]) -> Report: ...
@overload
def optimize(model: Path | bytes | BinaryIO, **options: Unpack[OptimizeOptions]) -> bytes: ...
@overload
def optimize(model: Proto, **options: Unpack[OptimizeOptions]) -> Proto: ...
def optimize(
    model: Model, output: Path | None = None, **options: Unpack[OptimizeOptions]
) -> Report | bytes | ModelProto:
    """Rewrites a model into a smaller one with the same results, and verifies it."""
    return written(call("optimize", model=model, output=output, **options), model, output)


@overload
def convert(model: Model, output: Path, **options: Unpack[ConvertOptions]) -> Report: ...
@overload
def convert(model: Path | bytes | BinaryIO, **options: Unpack[ConvertOptions]) -> bytes: ...
@overload
def convert(model: Proto, **options: Unpack[ConvertOptions]) -> Proto: ...
def convert(
    model: Model, output: Path | None = None, **options: Unpack[ConvertOptions]
) -> Report | bytes | ModelProto:
    """Writes a model in the format that the output's suffix names, and verifies it."""
    return written(call("convert", model=model, output=output, **options), model, output)


@overload
def adapt(
    model: Model, output: Path, *, backend: Path, **options: Unpack[AdaptOptions]
) -> Report: ...
@overload
def adapt(
    model: Path | bytes | BinaryIO, *, backend: Path, **options: Unpack[AdaptOptions]
) -> bytes: ...
@overload
def adapt(model: Proto, *, backend: Path, **options: Unpack[AdaptOptions]) -> Proto: ...
def adapt(
    model: Model, output: Path | None = None, *, backend: Path, **options: Unpack[AdaptOptions]
) -> Report | bytes | ModelProto:
    """Fits a model to a built-in backend such as "nhwc", or one in a YAML file, and verifies it."""
    answer = call("adapt", model=model, output=output, backend=backend, **options)
    return written(answer, model, output)


def list_rules() -> Report:
    """The optimizer's rules, whose names `skip`, `only` and `also` take."""
    return call("optimize", list_rules=True).report


def check_rule(rule: Model, attempts: int | None = None) -> Report:
    """Tries a rule of your own on small cases. Raises an Error whose report has counterexamples."""
    return call("check-rule", rule=rule, attempts=attempts).report


def reduce(model: Model, command: str, output: Path, **options: Unpack[LoadingOptions]) -> Report:
    """Cuts a model down while a shell command, with {} for the file, still fails on it."""
    return call("reduce", model=model, output=output, **{"while": command, **options}).report
