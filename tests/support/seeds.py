"""The seeds of a property test."""

import os

import pytest


def seeds(quick, slow=0, *, variable="TC_TEST_SEEDS", step=1):
    """So many for `make test` and so many more for `make test-slow`, unless the variable gives a range like 0:99."""
    if chosen := os.environ.get(variable):
        return range(*map(int, chosen.split(":")), step)
    return [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= quick)) for seed in range(0, quick + slow, step)]
