"""Makes the run-time checks of a layer's reads explicit, so that they outlast whatever becomes of the reads."""

from collections.abc import Iterator, Mapping

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.ir import Call, Comprehension, Expr, Read, Tensor, Var, call, index, select
from tc_onnx.lang.traverse import walk


def with_checks(value: Expr, extents: Mapping[Var, Expr]) -> Expr:
    """`X(s)` becomes `X(checked(s, X.0))`, unless the indices' extents and the guards around it keep `s` inside."""
    done: dict[tuple[Expr, Simplifier], Expr] = {}

    def visit(node: Expr, simplify: Simplifier) -> Expr:
        if (node, simplify) not in done:
            done[node, simplify] = rewritten(node, simplify)
        return done[node, simplify]

    def rewritten(node: Expr, simplify: Simplifier) -> Expr:
        match node:
            case Call("select", (condition, chosen, otherwise)):
                arms = (
                    visit(arm, simplify.assuming(condition, on)) for arm, on in ((chosen, True), (otherwise, False))
                )
                return select(visit(condition, simplify), *arms)
            case Read(tensor, subscripts):
                return tensor(*(checked(s, e, simplify) for s, e in zip(subscripts, tensor.shape, strict=True)))
        return node.with_operands([visit(operand, simplify) for operand in node.operands])

    def checked(subscript: Expr, extent: Expr, simplify: Simplifier) -> Expr:
        inner = visit(subscript, simplify)
        return inner if is_inside(subscript, extent, simplify) else call("checked", inner, extent)

    return visit(value, Simplifier.over(extents))


def is_inside(subscript: Expr, extent: Expr, simplify: Simplifier) -> bool:
    """Whether a subscript is certain to lie in `0:extent`, or else to stop the run."""
    if isinstance(subscript, Var) and simplify.ranges.get(subscript) == (index(0), extent):
        return True
    return (is_call(subscript, "checked") and subscript.operands[1] is extent) or simplify.within(subscript, extent)


def subscripts_among_inputs(layer: Comprehension) -> Iterator[tuple[Tensor, Expr]]:
    """Each input whose elements are checked against an extent as they stand, and that extent."""
    for statement in layer.statements:
        for node in walk(with_checks(statement.value, statement.extents)):
            match node:
                case Call("checked", (Read(tensor) | Call("cast", (Read(tensor),)), extent)):
                    if tensor in layer.inputs and not extent.depends_on_data:
                        yield tensor, extent
