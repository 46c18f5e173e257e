"""Joining conditions, and taking them apart."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Call, Expr, call, const, select

TRUE: Expr = const(True, BOOL)
FALSE: Expr = const(False, BOOL)


def all_of(conditions: Iterable[Expr]) -> Expr:
    """It leaves out those that are `TRUE`, and is `TRUE` if none is left."""
    parts = [condition for condition in conditions if condition is not TRUE]
    return reduce(partial(call, "and"), parts) if parts else TRUE


def guarded(guards: Sequence[Expr], value: Expr, otherwise: Expr) -> Expr:
    """The value where all guards hold. Unlike in `all_of`, each is evaluated only where those before it hold."""
    for guard in reversed(guards):
        value = select(guard, value, otherwise)
    return value


def conjuncts(condition: Expr) -> list[Expr]:
    match condition:
        case Call("and", parts):
            return [conjunct for part in parts for conjunct in conjuncts(part)]
    return [condition]
