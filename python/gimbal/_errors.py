"""What a job reports, and how it fails."""

import json
from typing import Any, NoReturn

_WRONG_USAGE = 2


class Report(dict[str, Any]):
    """What a command prints with --json. As a string, it is what the command prints without."""

    def __init__(self, json_text: str = "", text: str = "") -> None:
        super().__init__(json.loads(json_text or "{}"))
        self.text = text

    def __str__(self) -> str:
        return self.text


class Error(Exception):
    """Bad input, or results that differ. `report` has what the job found before it failed."""

    report: Report


class UsageError(Error, ValueError):
    """An option that is unknown or malformed."""


class GimbalWarning(UserWarning):
    """A job was done with a reservation, such as a model that could not be verified."""


def fail(status: int, message: str, json_text: str, text: str) -> NoReturn:
    error = UsageError(message) if status == _WRONG_USAGE else Error(message)
    error.report = Report(json_text, text)
    raise error
