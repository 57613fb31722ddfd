"""A user's own operator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._values import TENSOR, Lowered, dtype_of, element_of, lower

Callback = Callable[[list[Any], list[str], list[Any]], list[Any] | str]


class TensorType(NamedTuple):
    """A negative size stands for a symbolic one: pass it on, or give -1 for an unknown size."""

    dtype: DTypeLike
    shape: Sequence[int]


@dataclass(frozen=True)
class Operator:
    """`evaluate(*inputs, **attributes)` returns a value, or a tuple with one for each output.

    `infer` is optional. It does the same on `TensorType`s, so that shapes are known past the node.
    """

    domain: str
    name: str
    evaluate: Callable[..., Any]
    infer: Callable[..., TensorType | tuple[TensorType, ...]] | None = None

    def callbacks(self) -> tuple[str, str, Callback, Callback | None]:
        infer = self.infer and _adapt(self.infer, _lift_type, _lower_type)
        return self.domain, self.name, _adapt(self.evaluate, lambda value: value, lower), infer


def _lift_type(pair: tuple[int, tuple[int, ...]] | None) -> TensorType | None:
    return pair and TensorType(dtype_of(pair[0]), pair[1])


def _lower_type(given: TensorType) -> Lowered:
    dims = tuple(int(size) for size in given.shape)
    return Lowered(TENSOR, element_of(np.dtype(given.dtype)), dims, None)


def _adapt(
    function: Callable[..., Any], take: Callable[[Any], Any], give: Callable[[Any], Lowered]
) -> Callback:
    def callback(inputs: list[Any], names: list[str], values: list[Any]) -> list[Any] | str:
        plain = (v.item() if v.ndim == 0 else v for v in values)
        try:
            answer = function(*map(take, inputs), **dict(zip(names, plain, strict=True)))
            return [give(output) for output in (answer if type(answer) is tuple else (answer,))]
        except Exception as error:  # the library adds the model and the node to the message
            return f"{type(error).__name__}: {error}"

    return callback
