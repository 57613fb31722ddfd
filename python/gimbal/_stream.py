"""Running a model frame by frame."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _native
from ._values import Port


class Delay(NamedTuple):
    """Along `axis`, an output has `frames` frames before its first real one."""

    axis: int
    frames: int


class Stream:
    """What Session.stream returns. It keeps the state of the model from call to call."""

    def __init__(self, session: object, handle: object) -> None:
        self._session = session
        self._handle, inputs, outputs, delays = _native.open_stream(handle)
        self._inputs = {port[0]: Port(*port) for port in inputs}
        self._outputs = [Port(*port) for port in outputs]
        self._lock = threading.Lock()
        self.delays = [Delay(*delay) for delay in delays]

    def get_inputs(self) -> list[Port]:
        return list(self._inputs.values())

    def get_outputs(self) -> list[Port]:
        return list(self._outputs)

    def run(self, input_feed: Mapping[str, Any]) -> list[Any]:
        """Takes one pulse of each input and returns one of each output."""
        with self._lock:
            return _native.run_stream(self._handle, dict(input_feed), self._inputs, False)

    def flush(self, input_feed: Mapping[str, Any] | None = None) -> list[Any]:
        """Takes the last frames, however many, returns all that is still to come, and resets."""
        with self._lock:
            return _native.run_stream(self._handle, dict(input_feed or {}), self._inputs, True)

    def reset(self) -> None:
        with self._lock:
            _native.reset_stream(self._handle)
