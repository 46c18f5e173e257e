"""Scatters in a loop's body. Their places follow a formula, so each element can tell which update it gets."""

from collections.abc import Callable, Sequence

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Var, call, cast, index, number, select
from tc_onnx.lang.traverse import substitute
from tc_onnx.patterns.loops.body import Body
from tc_onnx.patterns.operator import Operator, Point, Refused, from_the_end, replaced


def _scatter_nd(body: Body, op: Operator) -> None:
    data, indices, updates = op.inputs
    rank, length = len(indices.shape) - 1, number(indices.shape[-1])
    op.require_equal(updates.shape, [*indices.shape[:rank], *data.shape[length:]])
    _scatter(body, op, lambda at: [*(indices(*at[:rank], n) for n in range(length)), *at[rank:]])


def _scatter_elements(body: Body, op: Operator) -> None:
    data, indices, updates = op.inputs
    op.require_equal(updates.shape, indices.shape)
    _scatter(body, op, lambda at: replaced(at, [op.axis(len(data.shape))], [index(indices(*at))]))


def _scatter(body: Body, op: Operator, place_of: Callable[[Point], Sequence[Expr]]) -> None:
    """`place_of` tells where an element of the updates goes."""
    data, _, updates = op.inputs
    reduction = op.attribute("reduction", "none")
    box = {Var(f"u{axis}", INDEX): extent for axis, extent in enumerate(updates.shape)}
    simplify = body.simplifier(box)
    place = [
        simplify(call("checked", from_the_end(body.resolved(subscript, simplify), extent), extent))
        for subscript, extent in zip(place_of(list(box)), data.shape, strict=True)
    ]

    def value(at: Point) -> Expr:
        source, conditions = _inverse(place, at, box, simplify)
        update: Expr = updates(*source)
        if reduction != "none":
            update = cast(call(reduction, data(*at), update), data.dtype)
        return select(all_of(conditions), update, data(*at)) if conditions else update

    op.result(value)


def _inverse(place: Point, at: Point, box: dict[Var, Expr], simplify: Simplifier) -> tuple[list[Expr], list[Expr]]:
    """The point of the box that goes to an element, and the conditions on which there is one."""
    source = {variable: index(0) for variable, extent in box.items() if extent is index(1)}
    conditions: list[Expr] = []
    for subscript, position in zip(place, at, strict=True):
        if subscript.variables.isdisjoint(box):
            conditions.append(call("eq", position, subscript))
            continue
        variable, *others = subscript.variables.intersection(box)
        if others or variable in source or not (step := simplify.linear(subscript).stride(variable)):
            raise Refused("its places are not at equal steps, or may be out of range")
        offset = (position - substitute(subscript, {variable: index(0)})) * (1 if step > 0 else -1)
        source[variable] = offset // abs(step)
        conditions += [offset >= 0, offset < (box[variable] - 1) * abs(step) + 1, call("eq", offset % abs(step), 0)]
    if len(source) < len(box):
        raise Refused("it writes some places more than once")
    return [source[variable] for variable in box], conditions


PATTERNS: dict[str, Callable[[Body, Operator], None]] = {
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
}
