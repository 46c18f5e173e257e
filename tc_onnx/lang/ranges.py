"""Range inference: the largest box of index values, starting at 0, for which no read leaves its tensor."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.faults import always_evaluated, may_stop
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Var, call, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.operators import BUILTINS, COMPARISONS
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.traverse import reads, walk


class _Condition(NamedTuple):
    read: Read
    slack: Expr  # at least 0 where the read is inside its tensor


def infer_ranges(indices: Sequence[Var], given: Mapping[Var, Range], values: Sequence[Expr]) -> dict[Var, Range]:
    """Finds a range for each index that has none, from the reads in `values`.

    A read in an arm of a choice is consulted only when the others settle nothing more, and last of all on a side
    where the choice itself keeps it inside.
    """
    ranges = dict(given)
    while unresolved := [variable for variable in indices if variable not in ranges]:
        found = next(filter(None, (_resolve(each, unresolved, ranges) for each in _by_priority(values))), None)
        if not found:
            names = ", ".join(f"'{variable.name}'" for variable in unresolved)
            raise InputError(f"no range can be inferred for {names}; {_how_to_resolve(unresolved, values)}")
        ranges |= found
    return ranges


def stray_read(values: Sequence[Expr], ranges: Mapping[Var, Range]) -> Read | None:
    """One that is certain to leave its tensor. Kernels check those that merely might."""
    if all(Simplifier().bounds(stop - start)[1] > 0 for start, stop in ranges.values()):
        for read, slack in _certain(values):
            worst = _worst_case(Simplifier(ranges).linear(slack), ranges)
            if worst is not None and Simplifier().bounds(worst.expr())[1] < 0:
                return read
    return None


def preconditions(statement: Statement) -> Iterator[Expr]:
    """What its size variables must meet to keep inside those reads that sizes alone decide."""
    simplify = Simplifier.over(statement.extents)
    is_empty = [call("le", extent, 0) for extent in dict.fromkeys(statement.extents.values())]
    for _, slack in _certain([statement.value]):
        worst = None if simplify.bounds(slack)[0] >= 0 else _worst_case(simplify.linear(slack), simplify.ranges)
        if worst is not None and not any(may_stop(node, simplify) for node in walk(worst.expr())):
            yield reduce(partial(call, "or"), is_empty, worst.expr() >= 0)


def check_preconditions(comprehension: Comprehension) -> None:
    """Refuses the sizes that are bound by now, if a read is certain to leave its tensor at them."""
    for statement in comprehension.statements:
        ranges = {variable: Range(index(0), extent) for variable, extent in statement.extents.items()}
        if read := stray_read([statement.value], ranges):
            place = "".join(f"line {line}: " for line in statement.origins)
            extents = ", ".join(f"{v.name} in 0:{format_expression(ranges[v].stop)}" for v in statement.extents)
            shape = ", ".join(map(format_expression, read.tensor.shape))
            raise InputError(
                f"{place}'{format_expression(read)}' reads outside '{read.tensor.name}', "
                f"whose shape is ({shape})" + f", for {extents}" * bool(extents)
            )


def extent_to_hold(subscript: Expr, ranges: Mapping[Var, Range]) -> Expr | None:
    """One more than the subscript's highest value, if that can be told."""
    negated = None if subscript.depends_on_data else _worst_case(Simplifier(ranges).linear(subscript) * -1, ranges)
    return None if negated is None else Simplifier()(call("max", 1 - negated.expr(), 0))


def _how_to_resolve(unresolved: Sequence[Var], values: Sequence[Expr]) -> str:
    """Any unknown name is taken for an index, even one like `eps` that is in no subscript."""
    advice = f"add 'where {unresolved[0].name} in 0:...'"
    used = {variable for value in values for variable in value.variables}
    used.difference_update(*(read.variables for value in values for read in reads(value)))
    if name := next((variable.name for variable in reversed(unresolved) if variable in used), None):
        return f"{advice}, or if '{name}' is no index, declare it, as in the parameter 'float {name}'"
    return advice


def _by_priority(values: Sequence[Expr]) -> Iterator[list[_Condition]]:
    yield _certain(values)
    possible = _conditions(read for value in values for read in reads(value))
    guarded = {condition for value in values for condition in _met_by_guards(value)}
    yield [condition for condition in possible if condition not in guarded]
    yield possible


def _certain(values: Sequence[Expr]) -> list[_Condition]:
    return _conditions(node for value in values for node in walk(value, always_evaluated))


def _met_by_guards(value: Expr) -> Iterator[_Condition]:
    for guard, *arms in (node.operands for node in walk(value) if is_call(node, "select")):
        for arm, holds in zip(arms, (True, False), strict=True):
            simplify = Simplifier().assuming(guard, holds)
            yield from (each for each in _conditions(reads(arm)) if simplify.bounds(each.slack)[0] >= 0)


def _conditions(nodes: Iterable[Expr]) -> list[_Condition]:
    return [
        _Condition(node, slack)
        for node in nodes
        if isinstance(node, Read)
        for subscript, extent in zip(node.subscripts, node.tensor.shape, strict=True)
        if not subscript.depends_on_data
        for slack in (subscript, extent - 1 - subscript)
    ]


def _resolve(
    conditions: Sequence[_Condition], unresolved: Sequence[Var], ranges: Mapping[Var, Range]
) -> dict[Var, Range]:
    """One round: every index that is the only unresolved one in some condition gets its range."""
    simplify = Simplifier(ranges)
    stops: dict[Var, list[Expr]] = defaultdict(list)
    for _, slack in conditions:
        match [variable for variable in unresolved if variable in slack.variables]:
            case [variable] if (worst := _worst_case(simplify.linear(slack), ranges)) is not None:
                stops[variable].extend(_stops(variable, worst))
    found = {}
    for variable in filter(stops.get, unresolved):
        stop = simplify(reduce(partial(call, "min"), dict.fromkeys(map(simplify, stops[variable]))))
        if isinstance(stop, Const) and stop.value <= 0:
            advice = "guard the read with '? :', or make its tensor larger"
            raise InputError(f"the range of '{variable.name}' is empty, as no value keeps every read inside; {advice}")
        found[variable] = Range(index(0), simplify(call("max", stop, 0)))
    return found


def _worst_case(slack: Linear, ranges: Mapping[Var, Range]) -> Linear | None:
    """The least slack over all values of the resolved indices, if it is linear in each and sizes can settle it."""
    for variable, (start, stop) in ranges.items():
        if any(variable in atom.variables for atom in slack.terms):
            stride, rest = slack.collect(variable)
            lowest, highest = Simplifier(ranges).bounds(stride.expr())
            if lowest < 0 < highest or any(variable in atom.variables for atom in (*stride.terms, *rest.terms)):
                return None
            slack = rest + stride.times(Simplifier().linear(start if highest > 0 else stop - 1))
    return slack if all(map(_becomes_a_number, walk(slack.expr()))) else None


def _becomes_a_number(node: Expr) -> bool:
    """Whether the simplifier works it out, once its operands are numbers."""
    match node:
        case Call(op, (left, _)) if op in COMPARISONS:
            return left.dtype == INDEX
        case Call(op) if op in BUILTINS:
            return op in ("min", "max", "checked") and not node.dtype.is_float
    return not node.dtype.is_float


def _stops(variable: Var, slack: Linear) -> Iterator[Expr]:
    """The first value of `variable` at which the slack is negative, if it shrinks as the variable grows."""
    match [factor for factor in slack.factors if variable in factor.variables]:
        case [factor]:
            growth, rest = slack.collect(factor)
            if factor in growth.factors or Simplifier().bounds(growth.expr())[1] > 0:
                return
            stop = _steps_in(rest, growth * -1) + 1
            match factor:
                case Var():
                    yield stop
                case Call("div", (dividend, divisor)) if _is_natural(divisor) and variable not in divisor.variables:
                    yield from _stops(variable, Simplifier().linear(stop * divisor - 1 - dividend))


def _steps_in(length: Linear, step: Linear) -> Expr:
    """How many whole ones fit. A step that is a size may turn out to be 0, and then counts as 1."""
    if step.terms and (count := length.exact_quotient(step)) is not None:
        return count.expr()
    return length.expr() // Simplifier()(call("max", step.expr(), 1))


def _is_natural(divisor: Expr) -> bool:
    lowest, highest = Simplifier().bounds(divisor)
    return lowest >= 0 and highest > 0
