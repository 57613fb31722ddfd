"""Stream's entry point, so that a script written for stream.api changes only its import."""

import pathlib
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ._accelerator import Description, schedule
from ._errors import Report
from ._request import Model, Path


class Evaluation(NamedTuple):
    latency: int
    """In cycles."""
    energy: float
    """In pJ."""
    report: Report


def optimize_allocation_ga(
    hardware: Description,
    workload: Model,
    mapping: Description | None,
    mode: Literal["lbl", "fused"],
    layer_stacks: Iterable[Iterable[int]] | None,
    nb_ga_generations: int,
    nb_ga_individuals: int,
    experiment_id: str,
    output_path: Path,
    skip_if_exists: bool = False,
) -> Evaluation:
    """Finds the fastest schedule, and writes its files to output_path/experiment_id.

    Layer ids past the last are ignored. The search is not genetic, so the counts have no effect.
    """
    folder = pathlib.Path(output_path, experiment_id)
    summary = folder / "summary.json"
    if skip_if_exists and summary.exists():
        report = Report(summary.read_text("utf-8"))
    else:
        report = schedule(
            workload,
            hardware,
            folder,
            mapping=mapping,
            mode=mode,
            layer_stacks=layer_stacks,
            objective="latency",
        )
    return Evaluation(report["latency_cycles"], report["energy_pj"], report)
