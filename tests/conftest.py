"""Puts the build under test, GIMBAL_BUILD or else build/, before any installed package."""

import os
import sys

import numpy as np
import pytest

pytest.register_assert_rewrite("support.models")

from support.paths import BUILD  # noqa: E402

sys.path.insert(0, str(BUILD / "python"))


@pytest.fixture(autouse=True)
def restart_random(request):
    """A module's shared generator gives each test the same numbers, in whatever order they run."""
    if hasattr(request.module, "RANDOM"):
        request.module.RANDOM.bit_generator.state = np.random.default_rng(0).bit_generator.state


def pytest_runtest_setup(item):
    if item.get_closest_marker("forks") and "libasan" in os.environ.get("LD_PRELOAD", ""):
        pytest.skip("AddressSanitizer's allocator can stay locked in a forked child")
