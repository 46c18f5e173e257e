"""Which of a file's functions to lift, in any language."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tc_onnx.errors import InputError

_HARNESS_NAME = re.compile(
    r"_*(main|init|initiali[sz]e|setup|print|dump|test|check|verify|bench|benchmark)(_\w*|[A-Z]\w*)?"
)


@dataclass(frozen=True)
class Candidate:
    name: str
    has_loops: bool  # in its own body
    calls: Collection[str] = ()  # names that are no candidate's are ignored
    is_harness: bool = False  # whether its own body does such things as I/O, timing or drawing random numbers


def choose(candidates: Sequence[Candidate], wanted: str | None) -> str:
    """The name of the function that was asked for, or else of the only one that looks like the file's kernel."""
    names = [candidate.name for candidate in candidates]
    if not names:
        raise InputError("the file defines no function")
    if wanted is not None:
        if wanted not in names:
            raise InputError(f"there is no function '{wanted}'; --function takes one of: {', '.join(names)}")
        return wanted
    harness = _with_callers(candidates, {each.name for each in candidates if each.is_harness or each.name == "main"})
    rest = [each for each in candidates if each.name not in harness] or list(candidates)
    rest = [each for each in rest if not _HARNESS_NAME.fullmatch(each.name)] or rest
    looping = _with_callers(candidates, {each.name for each in candidates if each.has_loops})
    rest = [each for each in rest if each.name in looping] or rest
    called = {name for each in rest for name in each.calls if name != each.name}
    outermost = [each.name for each in rest if each.name not in called]
    if len(outermost) != 1:
        raise InputError(f"the file has several functions; choose one with --function: {', '.join(names)}")
    return outermost[0]


def _with_callers(candidates: Sequence[Candidate], names: set[str]) -> set[str]:
    """Those functions, and all that call one of them, however indirectly."""
    while more := {each.name for each in candidates if not names.isdisjoint(each.calls)} - names:
        names = names | more
    return names
