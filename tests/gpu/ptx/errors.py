"""A kernel's mistakes, and the interpreter's limits."""

import numpy as np


class Violation(Exception):
    """The kernel, or the host, did something that CUDA leaves undefined."""


class Unsupported(Exception):
    """The PTX has a form that the interpreter does not know."""


class Fault(Exception):
    """A violation by the threads in the mask `culprits`. The scheduler adds where it happened."""

    def __init__(self, kind, culprits):
        super().__init__(kind)
        self.culprits = culprits


def forbid(culprits, kind):
    if np.count_nonzero(culprits):  # faster than any()
        raise Fault(kind, culprits)
