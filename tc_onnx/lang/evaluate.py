"""The reference meaning of a comprehension, in NumPy. It shares no code with the kernels.

Each float operation is done in float64 and rounded to its type. Sums and products round only at the end.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tc_onnx.errors import InputError, RunError
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Var, identity, number
from tc_onnx.lang.numerics import NUMPY_NAMES, compute
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lang.printer import format_expression
from tc_onnx.lang.scatters import Scatter, as_scatter
from tc_onnx.lang.transform import bind_sizes, value_of
from tc_onnx.lang.traverse import reads

Array = NDArray[Any]

_SLAB = 1 << 23  # elements


def evaluate(
    comprehension: Comprehension, arrays: Sequence[Array], sizes: Mapping[str, int] | None = None
) -> list[Array]:
    """The outputs for the given inputs."""
    comprehension = bind_sizes(comprehension, sizes_of(comprehension, arrays, sizes))
    tensors = {tensor.name: np.asarray(array) for tensor, array in zip(comprehension.inputs, arrays, strict=True)}
    with np.errstate(all="ignore"):
        for statement in comprehension.statements:
            tensors[statement.target.name] = _run(statement, tensors)
    return [tensors[tensor.name] for tensor in comprehension.outputs]


def sizes_of(
    comprehension: Comprehension, arrays: Sequence[Array], sizes: Mapping[str, int] | None = None
) -> dict[str, int]:
    """The value of each size variable, after checking that the arrays fit. `sizes` has those that no shape gives."""
    if len(arrays) != len(comprehension.inputs):
        raise InputError(f"'{comprehension.name}' takes {len(comprehension.inputs)} inputs, not {len(arrays)}")
    known, dimensions = dict(sizes or {}), []
    for tensor, array in zip(comprehension.inputs, arrays, strict=True):
        if array.dtype != tensor.dtype.numpy or array.ndim != len(tensor.shape):
            wanted = f"{tensor.dtype.numpy} of rank {len(tensor.shape)}"
            raise InputError(f"'{tensor.name}' must be {wanted}, not {array.dtype} of rank {array.ndim}")
        for axis, (extent, size) in enumerate(zip(tensor.shape, array.shape, strict=True)):
            dimensions.append((f"dimension {axis} of '{tensor.name}'", extent, size))
            if isinstance(extent, Var):
                known.setdefault(extent.name, size)
    for variable in comprehension.size_variables:
        if known.get(variable.name, -1) < 0:
            raise InputError(f"the size '{variable.name}' needs a value of at least 0")
    for dimension, extent, size in dimensions:
        if size != (expected := value_of(extent, known)):
            raise InputError(f"{dimension} is {size}, but must be {expected}")
    for extent in comprehension.extents:
        if value_of(extent, known) < 0:
            raise InputError(f"the extent '{format_expression(extent)}' is negative at these sizes")
    return {variable.name: known[variable.name] for variable in comprehension.size_variables}


def _run(statement: Statement, tensors: Mapping[str, Array]) -> Array:
    target, reduction = statement.target, statement.reduction
    domain = tuple(map(number, statement.extents.values()))
    if 0 in domain:
        return np.full(target.sizes, identity(reduction or "add", target.dtype).value, target.dtype.numpy)
    if scatter := as_scatter(statement):
        return _scatter(scatter, tensors)
    output = np.empty(target.sizes, target.dtype.numpy)
    for slab in _slabs(statement):
        output[tuple(slice(part.start, part.stop) for part in slab[: output.ndim])] = _fold(statement, tensors, slab)
    return output


def _scatter(scatter: Scatter, tensors: Mapping[str, Array]) -> Array:
    """Visits each term once, where a fold would visit it for every element that it might go to."""
    target, reduction = scatter.statement.target, scatter.statement.reduction
    assert reduction
    domain = tuple(map(number, scatter.extents.values()))
    grid = _Grid(tensors, dict(zip(scatter.extents, np.indices(domain, sparse=True), strict=True)), np.True_)
    for guard in scatter.guards:
        grid = grid.where(grid.value(guard))
    counts = np.broadcast_to(grid.active, domain)
    *place, terms = (np.broadcast_to(grid.value(expr), domain)[counts] for expr in (*scatter.place, scatter.value))
    output = _widened(np.full(target.sizes, identity(reduction, target.dtype).value, target.dtype.numpy))
    getattr(np, NUMPY_NAMES[reduction]).at(output, tuple(place), _widened(terms))
    return output.astype(target.dtype.numpy, copy=False)


def _slabs(statement: Statement) -> Iterator[list[range]]:
    """Cuts the domain along one index of the target, so that the largest operand is never copied whole."""
    whole = {variable: range(number(extent)) for variable, extent in statement.extents.items()}

    def elements(variables: Iterable[Var]) -> int:
        return math.prod(len(whole[variable]) for variable in variables)

    largest = max((read.variables for read in reads(statement.value)), key=elements, default=frozenset[Var]())
    cut = max(filter(largest.__contains__, statement.indices), key=lambda index: len(whole[index]), default=None)
    if cut is None:
        yield list(whole.values())
        return
    step = max(1, _SLAB // elements(largest - {cut}))
    for start in whole[cut][::step]:
        yield list((whole | {cut: whole[cut][start : start + step]}).values())


def _fold(statement: Statement, tensors: Mapping[str, Array], slab: Sequence[range]) -> Array:
    target, reduction, domain = statement.target, statement.reduction, tuple(map(len, slab))
    indices = [index + part.start for index, part in zip(np.indices(domain, sparse=True), slab, strict=True)]
    grid = _Grid(tensors, dict(zip(statement.extents, indices, strict=True)), np.True_)
    match statement.value:
        case _ if reduction is None:
            result = grid.value(statement.value)
        case Call("mul", factors) if reduction == "add" and target.dtype.is_float:
            result = _sum_of_products([grid.value(factor) for factor in factors], domain, len(target.shape))
        case _:
            values = np.broadcast_to(_widened(grid.value(statement.value)), domain)
            axes = tuple(range(len(target.shape), len(domain)))
            result = getattr(np, NUMPY_NAMES[reduction]).reduce(values, axes, values.dtype)
    return np.asarray(result)


def _sum_of_products(factors: Sequence[Array], domain: tuple[int, ...], rank: int) -> Array:
    """A contraction by `einsum`, which never holds the whole domain in memory."""
    operands: list[Any] = []
    used: set[int] = set()
    for factor in factors:
        axes = [axis for axis, size in enumerate(factor.shape) if size > 1]
        operands += [_widened(factor).squeeze(), axes]
        used.update(axes)
    total = np.einsum(*operands, [axis for axis in range(rank) if axis in used], optimize=True)
    repeats = math.prod(size for axis, size in enumerate(domain) if axis >= rank and axis not in used)
    return np.reshape(total * repeats, [domain[axis] if axis in used else 1 for axis in range(rank)])


def _widened(array: Array) -> Array:
    return array.astype(np.float64) if array.dtype.kind == "f" else array


class _Grid:
    """Evaluates expressions at all points of a domain. Only the `active` points can be at fault."""

    def __init__(self, tensors: Mapping[str, Array], indices: Mapping[Var, Array], active: Any) -> None:
        self.tensors, self.indices, self.active = tensors, indices, active
        self.values: dict[Expr, Array] = {}

    def value(self, expr: Expr) -> Array:
        if expr not in self.values:
            self.values[expr] = np.asarray(self._compute(expr)).astype(expr.dtype.numpy, copy=False)
        return self.values[expr]

    def _compute(self, expr: Expr) -> Any:
        match expr:
            case Const(value):
                return np.array(value, expr.dtype.numpy)
            case Var():
                return self.indices[expr]
            case Read():
                return self._read(expr)
            case Call("select", (condition, chosen, otherwise)):
                holds = self.value(condition)
                return np.where(holds, self.where(holds).value(chosen), self.where(~holds).value(otherwise))
        assert isinstance(expr, Call)
        args = [_widened(self.value(arg)) for arg in expr.args]
        if expr.op == "checked":
            self._require((args[0] >= 0) & (args[0] < args[1]), "an index is out of range in", expr)
        if expr.op in DIVISIONS and not expr.dtype.is_float:
            self._require(args[1] != 0, "an integer is divided by zero in", expr)
        return compute(expr.op, args, expr.dtype)

    def _read(self, read: Read) -> Any:
        array = self.tensors[read.tensor.name]
        subscripts = []
        for subscript, size in zip(map(self.value, read.subscripts), array.shape, strict=True):
            self._require((subscript >= 0) & (subscript < size), "an index is out of range in", read)
            subscripts.append(np.clip(subscript, 0, size - 1))
        return array[tuple(subscripts)] if array.size else 0

    def where(self, holds: Array) -> "_Grid":
        arm = _Grid(self.tensors, self.indices, self.active & holds)
        arm.values = dict(self.values)
        return arm

    def _require(self, holds: Array, fault: str, expr: Expr) -> None:
        if not np.all(holds) and np.any(self.active & ~holds):
            raise RunError(f"{fault} '{format_expression(expr)}'")
