"""Affine expressions, and the maps and sets that are made of them."""

from collections.abc import Callable
from functools import partial, reduce

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Const, Expr, call, const, index
from tc_onnx.lifting.sources.mlir.tokens import DEEPEST, Cursor
from tc_onnx.lifting.sources.mlir.translation import Translation

Leaf = Callable[[Cursor], Expr]  # reads a dimension or a symbol

_SUMS: dict[str, Callable[[Expr, Expr], Expr]] = {"+": partial(call, "add"), "-": partial(call, "sub")}
_PRODUCTS: dict[str, Callable[[Expr, Expr], Expr]] = {
    "*": partial(call, "mul"),
    "mod": partial(call, "mod"),
    "floordiv": partial(call, "div"),
    "ceildiv": lambda a, b: (a + (index(b.value - 1) if isinstance(b, Const) else b - 1)) // b,  # b is positive
}


def read_inline(translation: Translation, cursor: Cursor) -> Expr:
    """An expression of values, such as `%i + symbol(%n) - 1`."""

    def leaf(cursor: Cursor) -> Expr:
        if not cursor.accept("symbol"):
            return translation.subscript(cursor)
        return _parenthesised(cursor, translation.subscript)

    return _sum(cursor, leaf)


def read_map(translation: Translation, cursor: Cursor) -> list[Expr]:
    """The results of a map that is applied to values, as in `#map(%i)[%n]`."""
    results = _read_applied(translation, cursor, "affine_map", "->", _sum)
    if not results:
        raise cursor.error("the map has no result")
    return results


def read_set(translation: Translation, cursor: Cursor) -> Expr:
    """Whether the values lie in the set, as in `#set(%i)[%n]`."""
    constraints = _read_applied(translation, cursor, "affine_set", ":", _constraint)
    return combined(cursor, "and", constraints or [const(True, BOOL)])


def combined(cursor: Cursor, op: str, values: list[Expr]) -> Expr:
    return reduce(lambda a, b: _shallow(cursor, call(op, a, b)), values)


def _read_applied(
    translation: Translation, cursor: Cursor, keyword: str, separator: str, read: Callable[[Cursor, Leaf], Expr]
) -> list[Expr]:
    if cursor.ahead.startswith("#"):
        raise cursor.error(f"'{cursor.ahead}' is not defined")
    definition = Cursor(cursor.expect(keyword))
    values: dict[str, Expr] = {}
    for bracket, kind in ("(", "dimensions"), ("[", "symbols"):
        names = definition.bracketed(bracket, _identifier) if definition.ahead == bracket else []
        operands = cursor.bracketed(bracket, translation.subscript) if cursor.ahead == bracket else []
        if len(names) != len(operands):
            raise cursor.error(f"the {keyword} has {len(names)} {kind}, but is given {len(operands)}")
        values.update(zip(names, operands, strict=True))

    def leaf(cursor: Cursor) -> Expr:
        if cursor.ahead not in values:
            raise cursor.unexpected("a dimension or a symbol")
        return values[_identifier(cursor)]

    definition.expect(separator)
    results = definition.bracketed("(", lambda item: read(item, leaf))
    definition.finish()
    return results


def _identifier(cursor: Cursor) -> str:
    return cursor.next("a name such as d0", r"[A-Za-z_].*").text


def _constraint(cursor: Cursor, leaf: Leaf) -> Expr:
    left = _sum(cursor, leaf)
    relation = cursor.next("'>=', '<=' or '=='", ">|<=|==").text
    if relation == ">":  # which is a token of its own, since it may close a bracket
        cursor.expect("=")
    return call({">": "ge", "<=": "le", "==": "eq"}[relation], left, _sum(cursor, leaf))


def _sum(cursor: Cursor, leaf: Leaf) -> Expr:
    total = _product(cursor, leaf)
    while cursor.ahead in _SUMS:
        total = _shallow(cursor, _SUMS[cursor.next("a sign").text](total, _product(cursor, leaf)))
    return total


def _product(cursor: Cursor, leaf: Leaf) -> Expr:
    total = _factor(cursor, leaf)
    while cursor.ahead in _PRODUCTS:
        total = _shallow(cursor, _PRODUCTS[cursor.next("an operator").text](total, _factor(cursor, leaf)))
    return total


def _factor(cursor: Cursor, leaf: Leaf) -> Expr:
    is_negated = False
    while cursor.accept("-"):
        is_negated = not is_negated
    if cursor.ahead == "(":
        value = _parenthesised(cursor, lambda inner: _sum(inner, leaf))
    elif cursor.ahead[:1].isdigit():
        value = read_index(cursor)
    else:
        value = leaf(cursor)
    return call("neg", value) if is_negated else value


def read_index(cursor: Cursor) -> Expr:
    number = cursor.integer()
    if abs(number) >= 1 << 63:
        raise cursor.error(f"{number} is too large for an index")
    return index(number)


def _parenthesised(cursor: Cursor, read: Leaf) -> Expr:
    inner = Cursor(cursor.expect("("))
    value = read(inner)
    inner.finish()
    return value


def _shallow(cursor: Cursor, value: Expr) -> Expr:
    if value.depth > DEEPEST:
        raise cursor.error(f"an affine expression has more than {DEEPEST} levels")
    return value
