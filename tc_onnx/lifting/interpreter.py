"""Runs a loop program as it is written, one step at a time. It shares nothing with the analysis that lifts it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tc_onnx.errors import RunError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.evaluate import Array
from tc_onnx.lang.ir import Call, Const, Expr, Read, Var
from tc_onnx.lang.numerics import compute
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lifting.program import Allocate, Block, Branch, Loop, Program, Skip, Store

# On NumPy's scalars these mean what the language does, and are many times faster than its functions.
_DIRECT: dict[str, Callable[..., Any]] = {
    name: getattr(operator, name) for name in ("add", "sub", "mul", "lt", "le", "gt", "ge", "eq", "ne")
}


class Fault(RunError):
    """The program itself goes wrong on these arguments."""


class Overrun(Fault):
    def __init__(self, array: str, axis: int, subscript: int) -> None:
        super().__init__(f"{subscript} is outside dimension {axis} of '{array}'")
        self.array, self.axis, self.subscript = array, axis, subscript


class TooLong(RunError):
    """The program takes more iterations than it was allowed."""


def run(program: Program, arguments: Sequence[Any], most_iterations: float = np.inf) -> list[Array]:
    """Updates the arrays among the arguments, and gives what the program returns."""
    memory, sizes = {}, {}
    for parameter, argument in zip(program.parameters, arguments, strict=True):
        tensor = parameter.tensor
        array = np.array(argument, tensor.dtype.numpy) if parameter.is_value else argument
        memory[tensor.name] = array = array.reshape(-1) if parameter.is_flat else array
        if parameter.is_value and not tensor.dtype.is_float:
            sizes[Var(tensor.name, INDEX)] = np.int64(array)
        for extent, size in zip(tensor.shape, array.shape, strict=True):
            if isinstance(extent, Var):
                sizes.setdefault(extent, np.int64(size))
    machine = _Machine(memory, sizes, program.counts_from_the_end, most_iterations)
    with np.errstate(all="ignore"):
        machine.execute(program.body)
    return [memory.get(tensor.name, np.zeros((), tensor.dtype.numpy)) for tensor in program.returned]


class _Machine:
    def __init__(self, memory: dict[str, Array], sizes: Mapping[Var, Any], wraps: bool, iterations: float) -> None:
        self.memory, self.sizes, self.wraps, self.iterations_left = memory, dict(sizes), wraps, iterations

    def execute(self, block: Block) -> bool:
        """Whether the block ran to its end."""
        for step in block:
            match step:
                case Store(_, target, value):
                    array, place = self._element(target, {})
                    array[place] = self.value(value, {})
                case Loop(_, condition, body, advance):
                    while self.value(condition, {}):
                        self.iterations_left -= 1
                        if self.iterations_left < 0:
                            raise TooLong("the loops take too long")
                        self.execute(body)
                        self.execute(advance)
                case Branch(_, condition, then, otherwise):
                    if not self.execute(then if self.value(condition, {}) else otherwise):
                        return False
                case Allocate(_, local, extents):
                    shape = [np.int64(self.value(extent, {})) for extent in extents]
                    if min(shape, default=0) < 0:
                        raise Fault(f"'{local.name}' has a negative extent")
                    self.sizes.update((e, n) for e, n in zip(local.shape, shape, strict=True) if isinstance(e, Var))
                    self.memory[local.name] = np.zeros(shape, local.dtype.numpy)
                case Skip():
                    return False
        return True

    def value(self, expr: Expr, known: dict[Expr, Any]) -> Any:
        if expr not in known:
            known[expr] = self._compute(expr, known)
        return known[expr]

    def _compute(self, expr: Expr, known: dict[Expr, Any]) -> Any:
        match expr:
            case Read():
                array, place = self._element(expr, known)
                return array[place]
            case Const(value, dtype):
                return dtype.numpy.type(value)
            case Var():
                return self.sizes[expr]
            case Call("select", (condition, chosen, otherwise)):
                return self.value(chosen if self.value(condition, known) else otherwise, known)
        assert isinstance(expr, Call)
        args = [self.value(arg, known) for arg in expr.args]
        if expr.op in _DIRECT:
            return _DIRECT[expr.op](*args)
        if expr.op in DIVISIONS and not expr.dtype.is_float and args[1] == 0:
            raise Fault("an integer is divided by zero")
        wide = [np.float64(arg) if arg.dtype.kind == "f" else arg for arg in args]
        return np.asarray(compute(expr.op, [*map(np.asarray, wide)], expr.dtype)).astype(expr.dtype.numpy)[()]

    def _element(self, read: Read, known: dict[Expr, Any]) -> tuple[Array, tuple[int, ...]]:
        name = read.tensor.name
        if name not in self.memory:
            self.memory[name] = np.zeros((), read.dtype.numpy)
        array = self.memory[name]
        place = tuple(self.value(subscript, known) for subscript in read.subscripts)
        for axis, (subscript, extent) in enumerate(zip(place, array.shape, strict=True)):
            if not -extent * self.wraps <= subscript < extent:
                raise Overrun(name, axis, int(subscript))
        return array, place
