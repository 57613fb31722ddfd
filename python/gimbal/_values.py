"""Values that are not plain NumPy arrays, to and from the tuples that the native module takes."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native

TENSOR, SEQUENCE, MAP, NOTHING = range(4)
STRING = 8

# In the order of ONNX's numbers, from 1. Those from bfloat16 on are ml_dtypes'.
_TYPE_NAMES = (
    "float32 uint8 int8 uint16 int16 int32 int64 object bool float16 float64 uint32 uint64 "
    "complex64 complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz "
    "uint4 int4 float4_e2m1fn float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn"
)
_ELEMENTS = {name: number for number, name in enumerate(_TYPE_NAMES.split(), 1)}


class Port(NamedTuple):
    """An input or output. A size is a number, a name, or None; so is an unknown shape."""

    name: str
    type: str
    shape: list[int | str | None] | None
    element: int
    has_default: bool

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """Of a tensor, or of the tensors inside."""
        return dtype_of(self.element) if self.element else None


class Lowered(NamedTuple):
    kind: int
    element: int
    dims: tuple[int, ...]
    contents: NDArray[Any] | list[Any] | None


@cache
def dtype_of(element: int) -> np.dtype[Any]:
    if element >= _ELEMENTS["bfloat16"]:
        import ml_dtypes  # noqa: F401 - teaches NumPy the names, and is too slow to import always
    return np.dtype(_TYPE_NAMES.split()[element - 1])


def element_of(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OUST":
        return STRING
    if dtype.name not in _ELEMENTS:
        raise TypeError(f"ONNX has no element type for {dtype}")
    return _ELEMENTS[dtype.name]


def _encode(string: object) -> bytes:
    if isinstance(string, str):
        return string.encode(errors="surrogateescape")
    if isinstance(string, bytes):
        return string
    raise TypeError(f"an array of objects must hold strings, not {type(string).__name__}")


def _lower_tensor(value: Any, port: Port | None) -> Lowered:
    array = np.asarray(value)
    wanted = port.dtype if port else None
    # Python's own numbers take the input's type; an array's type is never changed in silence.
    if wanted is not None and not hasattr(value, "dtype"):
        is_fraction = array.dtype.kind == "f" and wanted.kind in "iub" and array.size > 0
        array = array if is_fraction else np.asarray(value, wanted)
    element = element_of(array.dtype)
    if element == STRING:
        return Lowered(TENSOR, element, array.shape, [_encode(item) for item in array.flat])
    contents = np.require(array, dtype_of(element), ["C", "A"])
    bits = _native.element_bits(element)
    if bits < 8:
        codes = contents.reshape(-1, 1).view(np.uint8)
        contents = np.packbits(np.unpackbits(codes, 1, bits, "little"), bitorder="little")
    return Lowered(TENSOR, element, array.shape, contents)


def _is_sequence(value: Any, port: Port | None) -> bool:
    """A list may also spell a tensor."""
    if not isinstance(value, list | tuple):
        return False
    return "seq(" in port.type if port else any(isinstance(v, np.ndarray | Mapping) for v in value)


def lower(value: Any, port: Port | None = None) -> Lowered:
    if isinstance(value, Lowered):
        return value
    if value is None:
        return Lowered(NOTHING, 0, (), None)
    if isinstance(value, Mapping):
        is_named = port is not None and "map(string" in port.type
        keys = np.array(list(value), object if is_named else None if value else np.int64)
        parts = [_lower_tensor(keys, None), _lower_tensor(list(value.values()), port)]
        return Lowered(MAP, parts[0].element, (2,), parts)
    if _is_sequence(value, port):
        inner = port and port._replace(type=port.type.replace("seq(", "", 1))
        items = [lower(item, inner) for item in value]
        return Lowered(SEQUENCE, port.element if port else 0, (len(items),), items)
    return _lower_tensor(value, port)


def lift(lowered: tuple[int, int, tuple[int, ...], Any]) -> Any:
    kind, element, dims, contents = lowered
    if kind == MAP:
        keys, values = contents
        return dict(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))
    if element == STRING:
        return np.array(contents, object).reshape(dims)
    bits = _native.element_bits(element)
    if bits < 8:
        spread = np.unpackbits(contents, count=bits * math.prod(dims), bitorder="little")
        contents = np.packbits(spread.reshape(-1, bits), 1, "little")
    return contents.view(dtype_of(element)).reshape(dims)
