"""Many models on many accelerators, in parallel and resumably."""

import contextlib
import hashlib
import json
import os
import pathlib
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple, TypeAlias, TypeVar, Unpack

from . import _native
from ._accelerator import Description, ScheduleOptions, spell_description, spell_options
from ._errors import Error, GimbalWarning, Report, UsageError
from ._request import Model, Path, make_request

Row: TypeAlias = dict[str, Any]
Item = TypeVar("Item")


class Outcome(NamedTuple):
    figures: Row
    core_files: list[str]


def _figures(report: Report) -> Row:
    row = {key: report[key] for key in ("latency_cycles", "energy_pj", "edp", "peak_dram_bytes")}
    row["bottleneck"] = report["bottleneck"]["name"]
    row |= {f"lower_bound_{key}": value for key, value in report["lower_bound"].items()}
    row |= {f"{part}_pj": energy for part, energy in report["energy_breakdown_pj"].items()}
    for phase, totals in report.get("phases", {}).items():
        row |= {f"{phase}_{key}": totals[key] for key in ("busy_cycles", "energy_pj")}
    return row


def _evaluate(options: dict[str, Any]) -> Outcome:
    """Runs on a worker, so warnings travel in the row."""
    start = time.perf_counter()
    try:
        text, json_text, notes, _, _ = _native.call(*make_request("schedule", **options))
    except UsageError:
        raise
    except Error as error:
        return Outcome({"error": str(error)}, [])
    report = Report(json_text, text)
    extras = {"seconds": time.perf_counter() - start, "warnings": notes.rstrip(), "error": None}
    return Outcome(_figures(report) | extras, report["core_files"])


def _portable(value: Any) -> Any:
    """What a worker with another working folder, and without onnx, can use."""
    if hasattr(value, "SerializeToString"):
        return value.SerializeToString()
    is_file = isinstance(value, str | os.PathLike) and os.path.isfile(value)
    return os.path.abspath(value) if is_file else value


def _digest(value: Any) -> str:
    """Of a file's contents if `value` names one here, and else of the value."""
    if isinstance(value, str) and os.path.isfile(value):
        with open(value, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


def _named(items: Mapping[str, Item] | Iterable[Item]) -> Iterator[tuple[str, Item]]:
    if isinstance(items, Mapping):
        yield from items.items()
        return
    for position, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            yield os.fsdecode(item), item
        else:
            yield item.get("name", "") if isinstance(item, Mapping) else str(position), item


class _Journal:
    """Finished points, as lines of JSON. A point counts while its files are unchanged."""

    def __init__(self, path: Path | None) -> None:
        self.path = pathlib.Path(path) if path is not None else None
        self.figures: dict[str, Row] = {}
        if not self.path or not self.path.exists():
            return
        for line in self.path.read_text("utf-8").splitlines():
            # A line that an interruption cut short is done again.
            with contextlib.suppress(json.JSONDecodeError):
                record = json.loads(line)
                if all(_digest(file) == digest for file, digest in record["files"].items()):
                    self.figures[record["key"]] = record["figures"]

    def add(self, key: str, outcome: Outcome) -> None:
        self.figures[key] = outcome.figures
        if self.path and not outcome.figures["error"]:
            files = {file: _digest(file) for file in outcome.core_files}
            with self.path.open("a", encoding="utf-8") as file:
                record = {"key": key, "files": files, "figures": outcome.figures}
                file.write("\n" + json.dumps(record))


def _run(points: dict[str, dict[str, Any]], executor: Executor, journal: _Journal) -> None:
    keys = {
        executor.submit(_evaluate, options): key
        for key, options in points.items()
        if key not in journal.figures
    }
    try:
        for future in as_completed(keys):
            journal.add(keys[future], future.result())
    finally:
        for future in keys:
            future.cancel()


def sweep(
    models: Mapping[str, Model] | Iterable[Model],
    hardware: Mapping[str, Description] | Iterable[Description],
    *,
    executor: Executor | None = None,
    resume: Path | None = None,
    **options: Unpack[ScheduleOptions],
) -> list[Row]:
    """Schedules every model on every accelerator, and returns a flat row for each pair.

    Either may be a list, or a dict from the names that the rows get. `executor` is any of
    concurrent.futures', such as a Dask client's get_executor(); its workers must see the files that
    are named. Each finished pair is added to the file `resume`, and is not run again while its
    files and options stay the same. A pair that fails has its message under "error".
    """
    if isinstance(models, str | bytes | os.PathLike) or isinstance(hardware, str | os.PathLike):
        raise UsageError("sweep takes a list of models and a list of accelerators")
    shared: dict[str, Any] = {"threads": 1, **spell_options(options)}
    shared |= {name: _portable(shared.get(name)) for name in ("mapping", "optimizer")}
    settings = [(name, _digest(shared[name])) for name in sorted(shared.keys() - {"threads"})]
    chips = [(name, _portable(spell_description(chip))) for name, chip in _named(hardware)]
    rows: list[tuple[str, Row]] = []
    points: dict[str, dict[str, Any]] = {}
    for model_name, given in _named(models):
        model = _portable(given)
        model_digest = _digest(model)
        for chip_name, chip in chips:
            key = _digest((_native.version, model_digest, chip, _digest(chip), settings))
            points[key] = {"model": model, "hardware": chip, **shared}
            rows.append((key, {"model": model_name, "hardware": chip_name}))
    journal = _Journal(resume)
    with (
        contextlib.nullcontext(executor) if executor else ThreadPoolExecutor(os.cpu_count()) as pool
    ):
        _run(points, pool, journal)
    if failed := sum(journal.figures[key]["error"] is not None for key, _ in rows):
        message = f'{failed} of {len(rows)} schedules failed; their rows say why under "error"'
        warnings.warn(message, GimbalWarning, stacklevel=2)
    return [row | journal.figures[key] for key, row in rows]
