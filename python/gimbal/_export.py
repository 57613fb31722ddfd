"""Standalone C."""

from typing import Unpack

from ._errors import Report
from ._request import Model, Path, RunningOptions, call


class ExportOptions(RunningOptions, total=False):
    prefix: str
    max_ram: int | str
    external_io: bool
    scalar: bool
    backend: Path
    atol: float
    rtol: float
    no_verify: bool
    keep_failed: bool


def export(model: Model, output: Path, **options: Unpack[ExportOptions]) -> Report:
    """Writes a model as a folder of C99, and reports the flash and RAM that it takes."""
    return call("export", model=model, output=output, **options).report
