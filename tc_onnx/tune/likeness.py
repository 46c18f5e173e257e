"""When a schedule for one kernel is worth trying on another."""

import math
import re
from collections.abc import Iterable

_NUMBER = re.compile(r"\b[0-9]{1,19}\b")


def outline(source: str) -> str:
    """A comprehension without its numbers, which is the same at all sizes as long as fusion makes the same of it."""
    return _NUMBER.sub("", source)


def numbers(source: str) -> list[int]:
    return list(map(int, _NUMBER.findall(source)))


def distance(some: Iterable[int], others: Iterable[int]) -> float:
    """Between two lists of sizes, by ratio."""
    return sum(abs(math.log(max(1, a) / max(1, b))) for a, b in zip(some, others, strict=False))
