"""The commands that run or describe a model and leave it as it is."""

from collections.abc import Sequence
from typing import Any, Unpack

from ._errors import Report, UsageError
from ._judges import Engine, judged
from ._request import ComparingOptions, LoadingOptions, Model, Path, RunningOptions, call, source_of


def run(
    model: Model, output: Path | None = None, **options: Unpack[RunningOptions]
) -> dict[str, Any]:
    """Runs a model once, on `input` or on seeded random inputs, and returns its outputs by name."""
    answer = call("run", model=model, output=output, **options)
    names = (port["name"] for port in answer.report["outputs"])
    return dict(zip(names, answer.values, strict=True))


def bench(
    model: Model,
    *,
    runs: int = 0,
    profile: bool = False,
    html: Path | None = None,
    **options: Unpack[RunningOptions],
) -> Report:
    """Times a model, and with `profile` each of its steps."""
    return call("bench", model=model, runs=runs, profile=profile, html=html, **options).report


def verify(
    model: Model,
    other: Model | None = None,
    *,
    against: Engine | None = None,
    per_node: bool = False,
    channels_last: bool | Sequence[str] = False,
    **options: Unpack[ComparingOptions],
) -> Report:
    """Compares two models on the same inputs. If they differ, raises an Error with the report.

    With `against`, that engine runs `other`, or `model` itself if there is no other. onnxruntime
    also runs `model` beside an `other`, so that the verdict does not rest on Gimbal's runtime.
    """
    settings: dict[str, Any] = {"model": source_of(model), **options}
    if against is None:
        return call(
            "verify", other=other, per_node=per_node, channels_last=channels_last, **settings
        ).report
    if per_node:
        raise UsageError(f"{against} gives only a model's outputs, so per_node cannot be used")
    if other is not None and against == "onnxruntime":
        call("verify", **settings | judged(settings["model"], against, options))
    judging = judged(settings["model"] if other is None else source_of(other), against, options)
    return call("verify", channels_last=channels_last, **settings | judging).report


def inspect(
    model: Model,
    *,
    summary: bool = False,
    trace: str | Sequence[str] | None = None,
    html: Path | None = None,
    mermaid: Path | None = None,
    dot: Path | None = None,
    **options: Unpack[LoadingOptions],
) -> Report:
    """Lists a model's nodes with their symbolic shapes, parameters and multiply-adds.

    With `trace="r:1"` it says where axis 1 of the tensor r comes from and where it goes.
    """
    return call(
        "inspect",
        model=model,
        summary=summary,
        trace=trace,
        html=html,
        mermaid=mermaid,
        dot=dot,
        **options,
    ).report


def ops(*, markdown: bool = False) -> Report:
    """Lists the operators and what is supported for each."""
    return call("ops", markdown=markdown).report


def tract(*words: Path) -> Report:
    """Runs one of tract's command lines, given word by word."""
    return call("tract", words=words).report
