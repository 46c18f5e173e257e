"""Trades a program's large literal sizes for variables, so that its lift can be checked at small ones, and back."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Tensor, Var, cast, const, index
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lang.traverse import fresh_names, walk
from tc_onnx.lifting.analysis.liveness import read_by
from tc_onnx.lifting.integers import simplified
from tc_onnx.lifting.program import Allocate, Loop, Parameter, Program, Store, expressions_of, steps_in

_SMALL = 8  # a size up to this costs a check nothing


def generalised(program: Program, *, keeps_divisors: bool = True) -> tuple[Program, dict[str, int]]:
    """The program with further integer parameters, and the values at which it is the one that was given.

    1000, 999 and 1000000 become `N + 1`, `N` and `(N + 1) * (N + 1)`, so that it stays inside its arrays for any `N`.
    """
    fixed = {*_structural(program), *(_divisors(program) if keeps_divisors else ())}
    names, meanings, values = fresh_names("size_", _names(program)), dict[int, Expr](), {}
    for number in sorted(set(_sizes(program)) - fixed):
        if (meaning := _explained(number, meanings)) is None:
            meaning = Var(next(names), INDEX)
            values[meaning.name] = number
        meanings[number] = meaning

    def general(node: Expr) -> Expr:
        number = node.value if isinstance(node, Const) and node.dtype.kind in "iu" else 0
        meaning = None if abs(number) in fixed else _explained(abs(number), meanings)
        return cast(simplified(meaning * (1 if number > 0 else -1)), node.dtype) if meaning else node

    added = tuple(Parameter(Tensor(name, INDEX, ()), is_value=True) for name in values)
    changed = program.mapped(general)
    return replace(changed, parameters=changed.parameters + added), values


def specialised(program: Program, sizes: Mapping[str, int]) -> Program:
    """The program for those values of its integer parameters and extents, whatever it is given."""
    changed = program.mapped(
        lambda node: index(sizes[node.name]) if isinstance(node, Var) and node.name in sizes else node
    )
    pinned = [each.tensor for each in program.parameters if each.is_value and each.name in sizes]
    stores = tuple(Store(program.line, scalar(), const(sizes[scalar.name], scalar.dtype)) for scalar in pinned)
    return replace(changed, body=stores + changed.body)


def _explained(number: int, meanings: Mapping[int, Expr]) -> Expr | None:
    """As one of the known sizes or a product of a few, give or take a little."""
    if number <= _SMALL or not meanings:
        return None
    products = (parts for count in (1, 2, 3) for parts in combinations_with_replacement(meanings, count))
    parts = min(products, key=lambda parts: abs(number - math.prod(parts)))
    gap = number - math.prod(parts)
    if abs(gap) > min(_SMALL, number // _SMALL):
        return None
    return simplified(math.prod((meanings[part] for part in parts), start=index(1)) + gap)


def _sizes(program: Program) -> Iterator[int]:
    return (number for expr in _deciding(program) for number in _numbers(expr) if number > _SMALL)


def _deciding(program: Program) -> list[Expr]:
    """The shapes, and what decides how often loops run."""
    steps = list(steps_in(program.body))
    deciding = [extent for parameter in program.parameters for extent in parameter.tensor.shape]
    deciding += [expr for step in steps if isinstance(step, Loop | Allocate) for expr in expressions_of(step)]
    stores = [step for step in steps if isinstance(step, Store) and not step.target.subscripts]
    while feeding := [store for store in stores if store.target.tensor in read_by(deciding)]:
        deciding += [store.value for store in feeding]
        stores = [store for store in stores if store not in feeding]
    return deciding


def _structural(program: Program) -> Iterator[int]:
    """A loop's step, and a counter's factor in a loop's end, must stay numbers for all to stay affine."""
    parameters = {parameter.tensor for parameter in program.parameters}
    for product in (node for expr in _deciding(program) for node in walk(expr) if is_call(node, "mul")):
        if read_by([product]) - parameters:
            yield from (
                number for factor in product.operands if isinstance(factor, Const) for number in _numbers(factor)
            )
    for step in steps_in(program.body):
        for advance in step.advance if isinstance(step, Loop) else ():
            if isinstance(advance, Store) and advance.target.tensor in read_by(expressions_of(step)):
                yield from _numbers(advance.value)


def _divisors(program: Program) -> Iterator[int]:
    nodes = (node for step in steps_in(program.body) for expr in expressions_of(step) for node in walk(expr))
    return (number for node in nodes if is_call(node, *DIVISIONS) for number in _numbers(node.operands[1]))


def _numbers(expr: Expr) -> Iterator[int]:
    return (abs(node.value) for node in walk(expr) if isinstance(node, Const) and node.dtype.kind in "iu")


def _names(program: Program) -> Iterator[str]:
    parts = [expr for step in steps_in(program.body) for expr in expressions_of(step)]
    tensors = read_by(parts) | {parameter.tensor for parameter in program.parameters}
    yield from (tensor.name for tensor in tensors)
    yield from (size.name for tensor in tensors for extent in tensor.shape for size in extent.variables)
