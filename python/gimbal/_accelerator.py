"""The commands for accelerators."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, Unpack

from ._errors import Report
from ._request import LoadingOptions, Model, Path, call

Description: TypeAlias = Path | Mapping[Any, Any] | Sequence[Mapping[str, Any]]


class ScheduleOptions(LoadingOptions, total=False):
    mapping: Description | None
    objective: Literal["edp", "latency", "energy"]
    mode: Literal["fused", "lbl"]
    layer_stacks: str | Iterable[Iterable[int]] | None
    time_budget: float
    optimizer: Path
    activation_bits: int
    weight_bits: int
    partial_bits: int
    seed: int
    threads: int


def _plain(value: Any) -> Any:
    """What JSON lacks: a path, or one of NumPy's numbers."""
    return os.fspath(value) if isinstance(value, os.PathLike) else value.tolist()


def spell_description(description: Description) -> str:
    """A path, or the contents of a YAML file as the JSON that stands in for it."""
    if isinstance(description, str | os.PathLike):
        return os.fsdecode(description)
    return json.dumps(description, default=_plain, ensure_ascii=False)


def spell_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the mapping and the stacks as the command line has them."""
    spelled = dict(options)
    if (mapping := options.get("mapping")) is not None:
        spelled["mapping"] = spell_description(mapping)
    if not isinstance(stacks := options.get("layer_stacks"), str | None):
        spelled["layer_stacks"] = json.dumps([[int(layer) for layer in stack] for stack in stacks])
    return spelled


def tiles(
    model: Model,
    split: Mapping[str, Mapping[int, int]] | Sequence[str] = (),
    **options: Unpack[LoadingOptions],
) -> Report:
    """Splits nodes into tiles and finds the exact edges between them.

    `split` gives, for each tensor, the number of parts along each axis: {"conv1": {2: 8}}.
    """
    if isinstance(split, Mapping):
        split = [
            f"{tensor}:{axis}={count}"
            for tensor, counts in split.items()
            for axis, count in counts.items()
        ]
    return call("tiles", model=model, split=split, **options).report


def schedule(
    model: Model,
    hardware: Description,
    output: Path | None = None,
    **options: Unpack[ScheduleOptions],
) -> Report:
    """Searches for the best schedule on an accelerator.

    The hardware and the mapping are YAML files, or what such a file holds as dicts and lists.
    """
    spelled = spell_options(options)
    hardware = spell_description(hardware)
    return call("schedule", model=model, hardware=hardware, output=output, **spelled).report
