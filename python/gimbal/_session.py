"""Running a model many times."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from . import _native
from ._errors import UsageError
from ._request import Model, SessionOptions, make_request
from ._stream import Stream
from ._values import Port


class Session:
    """A model made ready to run, used as onnxruntime's InferenceSession is.

    Many threads may run it at once, and so may a forked child. A run releases the GIL.
    """

    def __init__(self, model: Model, **options: Unpack[SessionOptions]) -> None:
        # The library borrows the model's bytes and the operators' callbacks from the request.
        self._request = make_request("run", model=model, **options)
        self._handle, inputs, outputs = _native.open_session(*self._request)
        self._inputs = {port[0]: Port(*port) for port in inputs}
        self._outputs = [Port(*port) for port in outputs]
        self._positions = {port.name: position for position, port in enumerate(self._outputs)}

    def get_inputs(self) -> list[Port]:
        """Those that a run must be given."""
        return [port for port in self._inputs.values() if not port.has_default]

    def get_overridable_initializers(self) -> list[Port]:
        """The inputs that a run may leave out."""
        return [port for port in self._inputs.values() if port.has_default]

    def get_outputs(self) -> list[Port]:
        return list(self._outputs)

    def stream(self) -> Stream:
        """A new stream with a state of its own, for a session with `pulse` or `state`."""
        return Stream(self, self._handle)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """Returns the named outputs, or all of them for None.

        A tensor is an array, a sequence a list, a map a dict, and an empty optional None.
        """
        if not isinstance(input_feed, dict):
            input_feed = dict(input_feed)
        if not output_names:
            return _native.run(self._handle, input_feed, self._inputs)
        try:
            positions = [self._positions[name] for name in output_names]
        except KeyError as name:
            known = list(self._positions)
            raise UsageError(f"there is no output {name}; the model gives {known}") from None
        outputs = _native.run(self._handle, input_feed, self._inputs)
        return [outputs[position] for position in positions]
