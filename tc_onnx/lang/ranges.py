"""Range inference: the largest box of index values, starting at 0, for which no read leaves its tensor."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import NamedTuple

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var, call, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.traverse import reads, walk


class _Condition(NamedTuple):
    read: Read
    slack: Expr  # at least 0 where the read is inside its tensor


def infer_ranges(indices: Sequence[Var], given: Mapping[Var, Range], values: Sequence[Expr]) -> dict[Var, Range]:
    """Finds a range for each index that has none, from the reads in `values`.

    A read in an arm of a choice is consulted only when the others settle nothing more. A read that is
    certain to leave its tensor is an error; one that merely might is checked when it runs.
    """
    certain = _conditions([node for value in values for node in walk(value, _always_evaluated)])
    possible = _conditions([read for value in values for read in reads(value)])
    ranges = dict(given)
    while unresolved := [variable for variable in indices if variable not in ranges]:
        found = _resolve(certain, unresolved, ranges) or _resolve(possible, unresolved, ranges)
        if not found:
            names = ", ".join(f"'{variable.name}'" for variable in unresolved)
            raise InputError(f"no range can be inferred for {names}; add 'where {unresolved[0].name} in 0:...'")
        ranges |= found
    if all(Simplifier().bounds(stop - start)[1] > 0 for start, stop in ranges.values()):
        for read, slack in certain:
            worst = _worst_case(Simplifier(ranges).linear(slack), ranges)
            if worst is not None and Simplifier().bounds(worst.expr())[1] < 0:
                raise InputError(f"'{format_expression(read)}' reads outside '{read.tensor.name}'")
    return ranges


def _always_evaluated(node: Expr) -> tuple[Expr, ...]:
    return node.operands[:1] if is_call(node, "select") else node.operands


def _conditions(nodes: Sequence[Expr]) -> list[_Condition]:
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
            raise InputError(f"the range of '{variable.name}' is empty: no value keeps every read inside")
        found[variable] = Range(index(0), simplify(call("max", stop, 0)))
    return found


def _worst_case(slack: Linear, ranges: Mapping[Var, Range]) -> Linear | None:
    """The least slack over all values of the resolved indices, or None if it is not linear in them."""
    for variable, (start, stop) in ranges.items():
        stride = slack.stride(variable)
        if stride is None:
            return None
        if stride:
            slack = slack.replace(variable, Simplifier().linear(start if stride > 0 else stop - 1))
    return slack


def _stops(variable: Var, slack: Linear) -> Iterator[Expr]:
    """The first value of `variable` at which the slack is negative, if it shrinks as the variable grows."""
    match [(atom, k) for atom, k in slack.terms.items() if variable in atom.variables]:
        case [(atom, k)] if k < 0:
            stop = slack.replace(atom, Linear()).expr() // -k + 1
            match atom:
                case Var():
                    yield stop
                case Call("div", (dividend, Const(divisor))) if divisor > 0:
                    yield from _stops(variable, Simplifier().linear(stop * divisor - 1 - dividend))
