"""What a kernel asks of any hardware, whatever its schedule, and the most that some hardware gives."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Call, Expr, Read, Statement, Tensor, Var
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.traverse import reads, walk


@dataclass(frozen=True)
class Peaks:
    """As a cost model assumes them. Each rate is for a second, and goes by the name of the unit that has it."""

    flops: dict[str, float]
    bytes: dict[str, float]
    basis: str  # in words


def flops(workload: Workload) -> int:
    """Operations on floats. Each is done once for the indices that it uses, and a function such as `exp` is one."""
    total = 0
    for statement in workload.comprehension.statements:
        extents = _extents(statement)
        operations = filter(_is_float_arithmetic, walk(statement.value))
        total += sum(_points(operation.variables, extents, workload) for operation in operations)
        if statement.reduction and statement.target.dtype.is_float:
            total += _points(extents, extents, workload)
    return total


def compulsory_bytes(workload: Workload) -> int:
    """The inputs that it reads and the outputs that it writes, once each. Temporaries are taken to stay in cache."""
    comprehension = workload.comprehension
    touched = {tensor: elements_of(tensor, workload) for tensor in comprehension.outputs}
    for statement in comprehension.statements:
        for read in reads(statement.value):
            if read.tensor in comprehension.inputs:
                touched[read.tensor] = max(touched.get(read.tensor, 0), footprint(read, statement, workload))
    return sum(count * tensor.dtype.itemsize for tensor, count in touched.items())


def elements_of(tensor: Tensor, workload: Workload) -> int:
    return math.prod(map(workload.estimate, tensor.shape))


def footprint(read: Read, statement: Statement, workload: Workload) -> int:
    """The different elements that an access touches, at most."""
    return min(elements_of(read.tensor, workload), _points(read.variables, statement.extents, workload))


def _extents(statement: Statement) -> Mapping[Var, Expr]:
    """Of the loops that run. A scatter has none over its places."""
    return (as_scatter(statement) or statement).extents


def _points(variables: Collection[Var], extents: Mapping[Var, Expr], workload: Workload) -> int:
    return math.prod(workload.estimate(extent) for variable, extent in extents.items() if variable in variables)


def _is_float_arithmetic(node: Expr) -> bool:
    return isinstance(node, Call) and not is_call(node, "select", "cast") and node.args[0].dtype.is_float
