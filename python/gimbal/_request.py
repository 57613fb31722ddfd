"""Keyword arguments as the library's options. The library parses and checks them."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias, TypedDict, TypeVar, cast

from . import _native
from ._errors import GimbalWarning, Report
from ._operator import Callback, Operator


class ModelProto(Protocol):
    """onnx.ModelProto, which Gimbal does not need to import."""

    def SerializeToString(self) -> bytes: ...


Path: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = Path | bytes | BinaryIO | ModelProto
Proto = TypeVar("Proto", bound=ModelProto)
Setting: TypeAlias = tuple[str, str | bytes]


class LoadingOptions(TypedDict, total=False):
    shape: Mapping[str, Sequence[int | str | None]] | Sequence[str]
    set: Mapping[str, int] | Sequence[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    freeze_inputs: bool
    operators: Sequence[Operator]
    progress: Callable[[str, float], object]


class SessionOptions(LoadingOptions, total=False):
    threads: int
    seed: int
    no_optimize: bool
    pulse: Mapping[str, int] | str
    state: Mapping[str, str] | Sequence[str]


class RunningOptions(SessionOptions, total=False):
    input: Mapping[str, Any] | Path | Sequence[Path]


class ComparingOptions(RunningOptions, total=False):
    atol: float
    rtol: float
    html: Path


class WritingOptions(ComparingOptions, total=False):
    no_verify: bool
    keep_failed: bool
    external_data: bool


class Request(NamedTuple):
    command: str
    settings: list[Setting]
    feed: dict[str, Any]
    operators: list[tuple[str, str, Callback, Callback | None]]
    progress: Callable[[str, float], object] | None


class Answer(NamedTuple):
    report: Report
    model: bytes
    values: list[Any]


def _spell(value: Any) -> Iterator[str | bytes]:
    """The option's value for each time that a command line would give it."""
    if value is None:
        return
    if isinstance(value, str | os.PathLike):
        yield os.fsdecode(value)
    elif isinstance(value, bytes | bytearray | memoryview):
        yield bytes(value)
    elif hasattr(value, "SerializeToString"):
        yield value.SerializeToString()
    elif hasattr(value, "read"):
        yield value.read()
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if isinstance(item, Iterable) and not isinstance(item, str):
                yield f"{name}:{','.join('?' if size is None else str(size) for size in item)}"
            else:
                yield f"{name}={item}"
    elif isinstance(value, Iterable):
        for item in value:
            yield from _spell(item)
    else:
        yield str(value)


def source_of(model: Model) -> str | bytes:
    """A model as its path or its contents."""
    return next(_spell(model))


def make_request(command: str, **options: Any) -> Request:
    feed = dict(options.pop("input")) if isinstance(options.get("input"), Mapping) else {}
    operators = [operator.callbacks() for operator in options.pop("operators", None) or ()]
    progress = options.pop("progress", None)
    settings = [(name, text) for name, value in options.items() for text in _spell(value)]
    return Request(command, settings, feed, operators, progress)


def call(command: str, **options: Any) -> Answer:
    """For the package's public functions, whose caller sees the warnings."""
    text, json_text, reservations, model, values = _native.call(*make_request(command, **options))
    if reservations:
        warnings.warn(reservations.rstrip(), GimbalWarning, stacklevel=3)
    return Answer(Report(json_text, text), model, values)


def written(answer: Answer, model: Model, output: Path | None) -> Report | bytes | ModelProto:
    """The report of a job that wrote a file; or else its model, in the form that it was given."""
    if output is not None:
        return answer.report
    if hasattr(model, "FromString"):
        return cast(ModelProto, model.FromString(answer.model))
    return answer.model
