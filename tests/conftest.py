"""Puts the build under test, GIMBAL_BUILD or else build/, before any installed package."""

import sys

import pytest

pytest.register_assert_rewrite("support.models")

from support.paths import BUILD  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))
