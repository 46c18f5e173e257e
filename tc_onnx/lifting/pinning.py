"""Fits a lifted program to the arrays and sizes of a call."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Simplifier, address, product, ravel, unravel
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Statement, Tensor, Var, index, select
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.transform import value_of, with_value
from tc_onnx.lang.traverse import fresh_names, rewrite_reads, substitute
from tc_onnx.lifting.guards import rewritten
from tc_onnx.lifting.integers import FALSE, TRUE, both
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.inlining import as_outputs, inlined

Shapes = Mapping[str, Sequence[int]]


def pinned(lifted: Lifted, shapes: Shapes, sizes: Mapping[str, int]) -> Lifted:
    """With numbers for all sizes, and whole arrays for inputs and outputs. What is not given is worked out."""
    values = size_values(lifted, shapes, sizes)
    lifted = bound(lifted, values)
    for argument in lifted.arguments:
        if isinstance(argument.value, Tensor) and (name := argument.parameter.name) in shapes:
            _require_fit(argument, argument.value, tuple(shapes[name]))
    return with_whole_arrays(lifted, {name: tuple(map(index, shape)) for name, shape in shapes.items()})


def size_values(lifted: Lifted, shapes: Shapes, sizes: Mapping[str, int]) -> dict[str, int]:
    """A size that nothing states is taken to be the one at which the loops cover an array."""
    parameters = (argument.parameter for argument in lifted.arguments if isinstance(argument.value, Var))
    values = {each.name: int(each.default) for each in parameters if each.default is not None} | dict(sizes)
    stated: list[tuple[Expr, int]] = []
    covered: list[tuple[Expr, int]] = []
    for argument in lifted.arguments:
        if isinstance(corner := argument.value, Tensor) and (shape := shapes.get(corner.name)) is not None:
            parameter, count = argument.parameter, math.prod(shape)
            stated += zip(parameter.tensor.shape, [count] if parameter.is_flat else shape, strict=False)
            is_alike = len(corner.shape) == len(shape)
            covered += zip(corner.shape, shape, strict=True) if is_alike else [(product(corner.shape), count)]
    clues = [*stated, *sorted(covered, key=lambda clue: clue[0].depth)]
    while found := next(filter(None, (_solved(extent, number, values) for extent, number in clues)), None):
        values |= found
    if unknown := [size for size in lifted.sizes if size.name not in values]:
        raise lacking(unknown)
    return {size.name: values[size.name] for size in lifted.sizes}


def lacking(sizes: Sequence[Var]) -> InputError:
    names, first = ", ".join(size.name for size in sizes), sizes[0].name
    advice = f"give the arrays' shapes with --input-shapes, or a size with --dim {first}=N"
    return InputError(f"this target needs a number for {names}; {advice}")


def bound(lifted: Lifted, values: Mapping[str, int]) -> Lifted:
    """Puts numbers for some or all of the sizes."""
    if negative := next((name for name, value in values.items() if value < 0), None):
        raise InputError(f"'{negative}' is a size, so it must not be negative")
    numbers = {Var(name, INDEX): index(value) for name, value in values.items()}
    conditions = {Simplifier()(substitute(condition, numbers)): condition for condition in lifted.conditions}
    if FALSE in conditions:
        broken = conditions[FALSE]
        given = ", ".join(f"{size.name} = {values[size.name]}" for size in numbers if size in broken.variables)
        raise InputError(f"the lift holds where {format_expression(broken)}, but {given}")
    lifted = lifted.with_sizes(numbers)
    statements = tuple(map(_pruned, lifted.statements))
    return replace(lifted, statements=statements, conditions=tuple(each for each in conditions if each is not TRUE))


def with_whole_arrays(lifted: Lifted, shapes: Mapping[str, tuple[Expr, ...]]) -> Lifted:
    """Each of those arrays is an input in that shape, and if it is updated, an output too."""
    for argument in lifted.arguments:
        if isinstance(corner := argument.value, Tensor) and shapes.get(corner.name, corner.shape) != corner.shape:
            lifted = _with_whole(lifted, argument, corner, Tensor(corner.name, corner.dtype, shapes[corner.name]))
    return replace(lifted, statements=tuple(as_outputs(inlined(lifted.statements, lifted.outputs), lifted.outputs)))


def _with_whole(lifted: Lifted, argument: Argument, corner: Tensor, whole: Tensor) -> Lifted:
    is_flat = len(argument.parameter.tensor.shape) == 1
    part = Tensor(next(fresh_names("corner", lifted.names)), corner.dtype, corner.shape)

    def moved(read: Read) -> Expr:
        if read.tensor is not corner:
            return read
        return whole(*(unravel(address(read), whole.shape) if is_flat else read.subscripts))

    renamed = lifted.with_tensors(lambda tensor: part if tensor is argument.updated else tensor)
    statements = [with_value(statement, rewrite_reads(statement.value, moved)) for statement in renamed.statements]
    updated = argument.updated and Tensor(argument.updated.name, whole.dtype, whole.shape)
    statements += [_put_back(part, whole, updated, renamed.names, is_flat=is_flat)] if updated else []
    arguments = (Argument(each.parameter, whole, updated) if each == argument else each for each in lifted.arguments)
    return replace(lifted, arguments=tuple(arguments), statements=tuple(statements))


def _put_back(part: Tensor, whole: Tensor, updated: Tensor, taken: Sequence[str], *, is_flat: bool) -> Statement:
    indices = tuple(Var(name, INDEX) for name, _ in zip(fresh_names("i", taken), whole.shape, strict=False))
    if is_flat:
        position = ravel(indices, whole.shape)
        inside, new = position < product(part.shape), part(*unravel(position, part.shape))
    else:
        inside, new = both(*(i < extent for i, extent in zip(indices, part.shape, strict=True))), part(*indices)
    statement = Statement(updated, indices, new)
    return with_value(statement, select(inside, new, whole(*indices)))


def _pruned(statement: Statement) -> Statement:
    statement = with_value(statement, statement.value)
    points = Points.within(statement.extents)
    return with_value(statement, rewritten([statement.value], points)[0]) if points else statement


def _solved(extent: Expr, number: int, values: Mapping[str, int]) -> dict[str, int]:
    """The one size in the extent that has no value yet, if some value makes the two equal."""
    match [size.name for size in extent.variables if size.name not in values]:
        case [name]:
            value = bisect_left(range(64 * number + 64), number, key=lambda n: value_of(extent, {**values, name: n}))
            return {name: value} if value_of(extent, {**values, name: value}) == number else {}
    return {}


def _require_fit(argument: Argument, corner: Tensor, shape: tuple[int, ...]) -> None:
    parameter = argument.parameter
    declared = parameter.tensor.shape
    if not parameter.is_flat and len(shape) != len(declared):
        raise InputError(f"'{corner.name}' has rank {len(declared)}, not {len(shape)}")
    given, used = ([math.prod(shape)], [math.prod(corner.sizes)]) if len(declared) == 1 else (list(shape), corner.sizes)
    for size, extent, least in zip(given, declared, used, strict=True):
        if size < least or (isinstance(extent, Const) and size != extent.value):
            wanted = "x".join(map(str, corner.sizes))
            raise InputError(f"'{corner.name}' is {'x'.join(map(str, shape))}, but the loops take it for {wanted}")
