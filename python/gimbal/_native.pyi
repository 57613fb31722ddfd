from collections.abc import Callable
from typing import Any, TypeAlias

_Settings: TypeAlias = list[tuple[str, str | bytes]]
_Callback: TypeAlias = Callable[[list[Any], list[str], list[Any]], list[Any] | str]
_Operators: TypeAlias = list[tuple[str, str, _Callback, _Callback | None]]
_Progress: TypeAlias = Callable[[str, float], object] | None
_Port: TypeAlias = tuple[str, str, list[int | str | None] | None, int, bool]

version: str

def call(
    command: str,
    settings: _Settings,
    feed: dict[str, Any],
    operators: _Operators,
    progress: _Progress,
    /,
) -> tuple[str, str, str, bytes, list[Any]]:
    """Returns the result's text, JSON, warnings, model and values."""

def open_session(
    command: str,
    settings: _Settings,
    feed: dict[str, Any],
    operators: _Operators,
    progress: _Progress,
    /,
) -> tuple[object, list[_Port], list[_Port]]:
    """Returns the session's handle, inputs and outputs."""

def run(handle: object, feed: dict[str, Any], ports: dict[str, Any], /) -> list[Any]: ...
def open_stream(
    session: object, /
) -> tuple[object, list[_Port], list[_Port], list[tuple[int, int]]]: ...
def run_stream(
    stream: object, feed: dict[str, Any], ports: dict[str, Any], flushes: bool, /
) -> list[Any]: ...
def reset_stream(stream: object, /) -> None: ...
def element_bits(element: int, /) -> int: ...
