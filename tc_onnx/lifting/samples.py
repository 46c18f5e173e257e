"""Small random arguments that a program accepts."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tc_onnx.lang.algebra import is_call, product
from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Const, Expr, Tensor, Var, index
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.transform import value_of
from tc_onnx.lang.traverse import substitute, walk
from tc_onnx.lifting.integers import simplified
from tc_onnx.lifting.interpreter import Fault, Overrun
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.program import Block, Branch, Loop, Program, Store, expressions_of, steps_in

_ITERATIONS = 1000  # that the deepest nest should take
_MOST_ELEMENTS = 1 << 22
_INTEGER_RANGES = [(-50, 50), (0, 20), *[(0, 3)] * 3, *[(1, 3)] * 3, (0, 2), (1, 2), (0, 1)]  # each tamer than the last


class Sampler:
    def __init__(self, program: Program, lifted: Lifted, seed: int) -> None:
        self._lifted, self._random = lifted, np.random.default_rng(seed)
        parts = (node for step in steps_in(program.body) for expr in expressions_of(step) for node in walk(expr))
        stored = (step.value for step in steps_in(program.body) if isinstance(step, Store))
        compared = (operand for node in parts if is_call(node, *COMPARISONS) for operand in node.operands)
        literals = {node.value for node in (*compared, *stored) if isinstance(node, Const) and abs(node.value) < 1e4}
        self._thresholds = sorted({1, 2, *literals, *(literal + 1 for literal in literals)})
        self._largest = max(3, min(11, round(_ITERATIONS ** (1 / max(1, _depth(program.body))))))
        self._floors: dict[Expr, int] = {}  # of extents that data or products of sizes reach into

    def trials(self) -> Iterator[Iterator[list[Any]]]:
        """For each kind of data, arguments to try until the program accepts some."""
        usual = range(max(2, self._largest // 3), self._largest + 1)
        for sizes, floats in ((usual, "signed"), (usual, "positive"), (range(1, 4), "signed"), (usual, "tied")):
            yield self._attempts(sizes, floats)

    def learn(self, fault: Fault) -> None:
        for argument in self._lifted.arguments:
            if isinstance(fault, Overrun) and fault.array == argument.parameter.name and fault.subscript > 0:
                self._floors[argument.parameter.tensor.shape[fault.axis]] = min(4 * fault.subscript + 4, 1 << 16)

    def _attempts(self, span: range, floats: str) -> Iterator[list[Any]]:
        for integers in _INTEGER_RANGES:
            sizes = self._sizes(span)
            shapes = [self._shape(argument, sizes) for argument in self._lifted.arguments] if sizes is not None else []
            if sizes is not None and sum(map(math.prod, shapes)) <= _MOST_ELEMENTS:
                yield [
                    sizes[a.value.name] if isinstance(a.value, Var) else self._data(a, shape, integers, floats)
                    for a, shape in zip(self._lifted.arguments, shapes, strict=True)
                ]

    def _sizes(self, span: range) -> dict[str, int] | None:
        """Distinct ones where it can, so that no two axes can be mistaken for each other."""
        lifted, chosen = self._lifted, dict[Var, Expr]()
        conditions = [*lifted.conditions, *(size >= 0 for size in lifted.sizes)]
        for argument in lifted.arguments:
            corner, declared = argument.value, argument.parameter.tensor.shape
            if isinstance(corner, Tensor) and len(declared) == 1 and declared[0].variables <= set(lifted.sizes):
                conditions.append(declared[0] >= product(corner.shape))
        wishes = np.resize(self._random.permutation(span), len(lifted.sizes))
        for size, wish in zip(lifted.sizes, wishes, strict=True):
            allowed = Points.where(*(simplified(substitute(condition, chosen)) for condition in conditions))
            if not allowed:
                return None
            chosen[size] = index(allowed.nearest(size, max(int(wish), self._floors.get(size, 0))))
        is_allowed = Points.where(*(simplified(substitute(condition, chosen)) for condition in conditions))
        return {size.name: value_of(value, {}) for size, value in chosen.items()} if is_allowed else None

    def _shape(self, argument: Argument, sizes: Mapping[str, int]) -> tuple[int, ...]:
        """An extent that the source does not state is sometimes larger than the loops need."""
        if not isinstance(argument.value, Tensor):
            return ()
        declared, corner = argument.parameter.tensor.shape, [value_of(e, sizes) for e in argument.value.shape]
        return tuple(
            value_of(extent, sizes)
            if all(v.name in sizes for v in extent.variables)
            else least + self._random.choice([0, 0, 2])
            for extent, least in zip(declared, [math.prod(corner)] if len(declared) == 1 else corner, strict=True)
        )

    def _data(self, argument: Argument, shape: tuple[int, ...], integers: tuple[int, int], floats: str) -> Any:
        dtype, random = argument.parameter.tensor.dtype, self._random
        if floats == "tied" and (dtype.is_float or integers is _INTEGER_RANGES[0]):  # so that each test goes both ways
            values: Any = np.resize(random.permutation(self._thresholds), shape)
        elif not dtype.is_float:
            values = random.integers(*((0, 2) if dtype == BOOL else integers), shape)
        else:
            values = random.uniform(-2 if floats == "signed" else 0.25, 2, shape)
        array = np.asarray(values).astype(dtype.numpy)
        return array[()] if argument.parameter.is_value else array


def _depth(block: Block) -> int:
    loops = (1 + _depth(step.body) for step in block if isinstance(step, Loop))
    return max((*loops, *(_depth(step.then + step.otherwise) for step in block if isinstance(step, Branch))), default=0)
