"""Closed forms for the integers that a loop steps, and for how often it runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Tensor, Var, call, index, select
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.traverse import substitute
from tc_onnx.lifting.integers import FALSE, TRUE, Index, indices_in, is_affine, linear, simplified
from tc_onnx.lifting.program import Refusal


@dataclass(frozen=True)
class Level:
    """One loop of a nest. Its counter takes each value in `start:stop`, rising or falling."""

    line: int
    serial: int  # its place among all loops and blocks
    counter: Var
    start: Expr
    stop: Expr
    is_falling: bool = False

    @property
    def limits(self) -> tuple[Expr, Expr]:
        """What its counter meets in each iteration."""
        return self.counter >= self.start, self.counter < self.stop


def courses(
    entries: Mapping[Tensor, Expr], probes: Mapping[Tensor, Var], exits: Mapping[Tensor, Expr], done: Var
) -> dict[Tensor, Expr]:
    """Each variable's value once `done` iterations have run, given what one iteration makes of the `probes`.

    It either moves by a fixed step, or it follows those that do, as `t` does in `t = n; n -= 1`.
    """
    found = {}
    for variable, value in exits.items():
        if (step := simplified(value - probes[variable])).variables.isdisjoint(probes.values()):
            found[variable] = simplified(entries[variable] + step * done)
    previous = {probes[variable]: substitute(course, {done: done - 1}) for variable, course in found.items()}
    for variable, value in exits.items():
        course = simplified(substitute(value, previous))
        if variable not in found and simplified(substitute(course, {done: index(0)})) is entries[variable]:
            found[variable] = course
    return {variable: course for variable, course in found.items() if course.variables.isdisjoint(probes.values())}


def trip_count(line: int, condition: Expr, done: Var) -> Expr:
    """After how many iterations the condition first fails. It is negative if that is at once."""
    if condition.depends_on_data:
        raise Refusal(line, "how often this loop runs depends on the data")
    tests = sorted((part for part in conjuncts(condition) if part is not TRUE), key=lambda part: is_call(part, "ne"))
    if not tests:
        raise Refusal(line, "this loop never ends")
    count = _trips(line, tests[0], done)
    for test in tests[1:]:
        other = _trips(line, test, done)
        least = call("min", count, other)
        # A counter that starts beyond the value which it must not equal is never stopped by that test.
        least = select(count < 0, other, least) if is_call(tests[0], "ne") else least
        count = select(other < 0, count, least) if is_call(test, "ne") else least
    return simplified(count)


def level_of(line: int, serial: int, trips: Expr, done: Var, tested: Mapping[Tensor, Expr]) -> tuple[Level, Expr]:
    """The loop's level, and `done` in terms of its counter. That is the variable that the loop tests, if it can be."""
    for variable, course in tested.items():
        step, first = linear(course).stride(done), simplified(substitute(course, {done: index(0)}))
        counter = Index.named(variable.name)
        if step == 1 and is_affine(first):
            return Level(line, serial, counter, first, simplified(first + trips)), counter - first
        if step == -1 and is_affine(first):
            start, stop = simplified(first - trips + 1), simplified(first + 1)
            return Level(line, serial, counter, start, stop, is_falling=True), first - counter
    counter = Index.named(next((variable.name for variable in tested), "i"))
    return Level(line, serial, counter, index(0), trips), counter


def _trips(line: int, condition: Expr, done: Var) -> Expr:
    match condition:
        case _ if condition is FALSE:
            return index(0)
        case Call("lt" | "le" | "gt" | "ge" | "ne" as op, (left, right)) if left.dtype == INDEX:
            gap = linear(right - left if op in ("lt", "le") else left - right)
            change, first = gap.collect(done)
            if op == "ne" and change == Linear({}, 1):
                change, first = change * -1, first * -1
            step, length = (change * -1).expr(), (first + (op in ("le", "ge"))).expr()
            is_steady = done not in length.variables and not indices_in(step)
            if is_steady and Simplifier().bounds(step)[0] >= 0 and step is not index(0):
                if op != "ne":
                    return (length + step - 1) // step
                if isinstance(step, Const) and (steps := first.exact_quotient(change * -1)) is not None:
                    return steps.expr()
    raise Refusal(line, "this loop does not count towards a fixed end by a fixed step")
