"""Holds a comprehension against the shapes of its inputs, which may be open."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Comprehension, Const, Expr, Var, call
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.ranges import check_preconditions, preconditions
from tc_onnx.lang.transform import substitute_sizes
from tc_onnx.lang.traverse import substitute


@dataclass(frozen=True)
class Fit:
    """All of it is in terms of the given shapes."""

    sizes: dict[Var, Expr]  # the value of each size variable
    conditions: list[Expr]  # those that only a run can settle

    def shape(self, extents: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(Simplifier()(substitute(extent, self.sizes)) for extent in extents)


def fit(comprehension: Comprehension, shapes: Sequence[Sequence[Expr]]) -> Fit:
    """The shapes have the inputs' ranks. Raises InputError if they cannot fit at any sizes."""
    dimensions = [
        (f"dimension {axis} of '{tensor.name}'", declared, actual)
        for tensor, shape in zip(comprehension.inputs, shapes, strict=True)
        for axis, (declared, actual) in enumerate(zip(tensor.shape, shape, strict=True))
    ]
    sizes: dict[Var, Expr] = {}
    for _, declared, actual in sorted(dimensions, key=lambda dimension: bool(dimension[2].variables)):
        if isinstance(declared, Var):
            sizes.setdefault(declared, actual)
    for variable in comprehension.size_variables:
        if variable not in sizes:
            raise InputError(f"the size '{variable.name}' is no input's whole dimension, so no shape gives its value")

    simplify, conditions = Simplifier(), list[Expr]()

    def require(condition: Expr, mistake: str) -> None:
        condition = simplify(condition)
        if condition.variables:
            conditions.append(condition)
        elif not (isinstance(condition, Const) and condition.value):
            raise InputError(mistake)

    for dimension, declared, actual in dimensions:
        expected = simplify(substitute(declared, sizes))
        wanted = " = ".join(map(format_expression, dict.fromkeys([declared, expected])))
        require(call("eq", actual, expected), f"{dimension} is {format_expression(actual)}, but must be {wanted}")
    for extent in comprehension.extents:
        require(substitute(extent, sizes) >= 0, f"the extent '{format_expression(extent)}' is negative at these sizes")
    pinned = substitute_sizes(comprehension, {name: size for name, size in sizes.items() if not size.variables})
    check_preconditions(pinned)
    for condition in chain.from_iterable(map(preconditions, pinned.statements)):
        require(substitute(condition, sizes), "a read leaves its tensor at these sizes")
    return Fit(sizes, list(dict.fromkeys(conditions)))
