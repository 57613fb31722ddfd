"""The commands that run or describe a model and leave it as it is."""

from typing import Any, Unpack

from ._errors import Report
from ._request import ComparingOptions, LoadingOptions, Model, Path, RunningOptions, call


def run(
    model: Model, output: Path | None = None, **options: Unpack[RunningOptions]
) -> dict[str, Any]:
    """Runs a model once, on `input` or on seeded random inputs, and returns its outputs by name."""
    answer = call("run", model=model, output=output, **options)
    names = (port["name"] for port in answer.report["outputs"])
    return dict(zip(names, answer.values, strict=True))


def bench(
    model: Model, *, runs: int = 0, profile: bool = False, **options: Unpack[RunningOptions]
) -> Report:
    """Times a model, and with `profile` each of its steps."""
    return call("bench", model=model, runs=runs, profile=profile, **options).report


def verify(
    model: Model, other: Model, *, per_node: bool = False, **options: Unpack[ComparingOptions]
) -> Report:
    """Compares two models on the same inputs. If they differ, raises an Error with the report."""
    return call("verify", model=model, other=other, per_node=per_node, **options).report


def inspect(
    model: Model,
    *,
    summary: bool = False,
    mermaid: Path | None = None,
    dot: Path | None = None,
    **options: Unpack[LoadingOptions],
) -> Report:
    """Lists a model's nodes with their symbolic shapes, parameters and multiply-adds."""
    return call("inspect", model=model, summary=summary, mermaid=mermaid, dot=dot, **options).report


def ops(*, markdown: bool = False) -> Report:
    """Lists the operators and what is supported for each."""
    return call("ops", markdown=markdown).report
