"""Post-training quantisation."""

from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, Literal, TypeAlias, Unpack, overload

from ._errors import Report
from ._request import Model, ModelProto, Path, Proto, WritingOptions, call, written

IntegerType: TypeAlias = Literal["int8", "uint8", "int16"]


class QuantizeOptions(WritingOptions, total=False):
    calibration: Mapping[str, Any] | Path | Sequence[Path]
    weights_only: bool
    activations: IntegerType
    input_type: IntegerType | Literal["float"]
    output_type: IntegerType | Literal["float"]
    ranges: Literal["least-error", "min-max", "percentile"]
    percentile: float
    per_tensor: bool
    no_bias_correction: bool
    no_smoothing: bool
    keep_float: Sequence[str]
    max_error: float
    channels_last: bool | Sequence[str]


@overload
def quantize(model: Model, output: Path, **options: Unpack[QuantizeOptions]) -> Report: ...
@overload
def quantize(model: Path | bytes | BinaryIO, **options: Unpack[QuantizeOptions]) -> bytes: ...
@overload
def quantize(model: Proto, **options: Unpack[QuantizeOptions]) -> Proto: ...
def quantize(
    model: Model, output: Path | None = None, **options: Unpack[QuantizeOptions]
) -> Report | bytes | ModelProto:
    """Makes a model int8. `calibration` is files, or an array of samples for each input's name."""
    keywords: dict[str, Any] = dict(options)
    samples = keywords.get("calibration")
    if isinstance(samples, Mapping):
        keywords["input"] = keywords.pop("calibration")
    elif hasattr(samples, "__array__"):
        raise TypeError("give calibration arrays by name, as calibration={'x': samples}")
    return written(call("quantize", model=model, output=output, **keywords), model, output)
