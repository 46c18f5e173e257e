"""A carried value of which each iteration changes only its own part, as in `out[i] = f(x[i], out[i])`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from tc_onnx.lang.algebra import Simplifier, is_call, is_ordering
from tc_onnx.lang.conditions import all_of, conjuncts
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var, index
from tc_onnx.lang.traverse import reads, substitute
from tc_onnx.patterns.loops.body import Body, redirected
from tc_onnx.patterns.operator import indices_of

_MOST_CHANGES = 256  # their number may double with each choice


@dataclass(frozen=True)
class Slots:
    """Along an axis, iteration `n` owns `width` places from `origin + step * n` on, in the direction of the step."""

    axis: int
    origin: Expr
    step: int
    width: int

    def offset(self, position: Expr) -> Expr:
        return position - self.origin if self.step > 0 else self.origin - position

    def position(self, iteration: Expr, within: Expr) -> Expr:
        return self.origin + iteration * self.step + within * (1 if self.step > 0 else -1)

    def owner(self, position: Expr) -> tuple[Expr, Expr]:
        """The iteration, and the place within its slot."""
        return self.offset(position) // abs(self.step), self.offset(position) % abs(self.step)

    def is_owned(self, position: Expr, trips: Expr) -> Expr:
        offset = self.offset(position)
        return all_of([offset >= 0, offset < trips * abs(self.step), offset % abs(self.step) < self.width])


def find_slots(body: Body, current: Tensor, following: Expr) -> Slots | None:
    """`following` is an element after an iteration, in terms of the value before it."""
    extents, iteration = indices_of(current), body.loop.iteration
    simplify = body.simplifier(extents)
    changes = list(islice(_changes(following, simplify(current(*extents)), []), _MOST_CHANGES))
    if len(changes) == _MOST_CHANGES:
        return None
    for axis, (variable, extent) in enumerate(extents.items()):
        windows = [_window(guards, variable, {*extents}, iteration, simplify) for guards in changes]
        if None in windows or not (ends := [end for window in windows for end in window or ()]):
            continue
        distances = [simplify(end - ends[0]) for end in ends]
        numbers = [distance.value for distance in distances if isinstance(distance, Const)]
        step = simplify.linear(ends[0]).stride(iteration)
        if step and len(numbers) == len(ends) and (width := max(numbers) - min(numbers) + 1) <= abs(step):
            origin = substitute(ends[0], {iteration: index(0)}) + (min(numbers) if step > 0 else max(numbers))
            slots = Slots(axis, origin, step, width)
            if all(simplify.within(slots.position(iteration, index(end)), extent) for end in (0, width - 1)):
                return slots
    return None


def slot_after(body: Body, slots: Slots, current: Tensor, following: Tensor) -> Tensor:
    """A new tensor for what an iteration leaves in its slot."""
    extents = indices_of(current)
    at: list[Expr] = [*extents]
    at[slots.axis] = slots.position(body.loop.iteration, variable := [*extents][slots.axis])
    return body.temporary(extents | {variable: index(slots.width)}, following(*at))


def read_unchanged(body: Body, slots: Slots, current: Tensor, initial: Tensor) -> None:
    """Each statement that reads only what no earlier iteration has changed gets the initial value instead.

    One that reads more, such as a view of the whole, moves into its readers, which may need less of it.
    """
    too_wide: set[Tensor] = set()

    def is_unchanged(read: Read, simplify: Simplifier) -> bool:
        offset = slots.offset(read.subscripts[slots.axis])
        ahead = offset - body.loop.iteration * abs(slots.step)
        beyond = offset - body.loop.trips * abs(slots.step)
        return any(simplify.bounds(slack)[0] >= 0 for slack in (ahead, beyond, -1 - offset))

    for target, statement in list(body.statements.items()):
        simplify = body.simplifier(statement.extents)
        value = body.inlined(statement.value, too_wide, simplify)
        if all(is_unchanged(read, simplify) for read in reads(value) if read.tensor is current):
            body.add(replace(statement, value=redirected(value, current, initial)))
        else:
            too_wide.add(target)


def _changes(value: Expr, kept: Expr, guards: list[Expr]) -> Iterator[list[Expr]]:
    """For each way in which an element may change, conditions that hold there."""
    if is_call(value, "select"):
        condition, chosen, otherwise = value.operands
        yield from _changes(chosen, kept, guards + conjuncts(condition))
        yield from _changes(otherwise, kept, guards)
    elif value is not kept:
        yield guards


def _window(
    guards: Sequence[Expr], variable: Var, indices: set[Var], iteration: Var, simplify: Simplifier
) -> tuple[Expr, Expr] | None:
    """The first and the last value that the guards allow an index, if those move with the iteration."""
    slacks = []
    for guard in guards:
        match guard:
            case Call("eq", (left, right)) if left.dtype == INDEX:
                slacks += [simplify.linear(left - right), simplify.linear(right - left)]
            case Call() if is_ordering(guard):
                slacks.append(simplify.slack(guard))
    firsts = [simplify(variable - slack.expr()) for slack in slacks if slack.stride(variable) == 1]
    lasts = [simplify(variable + slack.expr()) for slack in slacks if slack.stride(variable) == -1]
    for first, last in product(firsts, lasts):
        moves = iteration in first.variables and first.variables.isdisjoint(indices) and not first.depends_on_data
        if moves and isinstance(simplify(last - first), Const):
            return first, last
    return None
