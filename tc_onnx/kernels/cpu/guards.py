"""Takes guards out of the innermost loop. A guarded run of values is read through a pointer, which leads either to
the data or to a run of the guard's filler."""

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.vector_types import VECTOR_TYPES
from tc_onnx.kernels.loops import Buffer, Either, IndirectLoad, Load
from tc_onnx.kernels.structure import as_guarded_read, stride
from tc_onnx.lang.algebra import Simplifier, is_call, is_division
from tc_onnx.lang.ir import Call, Const, Expr, Statement, Var, index
from tc_onnx.lang.traverse import rewrite, substitute, walk

_SHORTEST_RUN, _LONGEST_RUN = 8, 4096


def is_a_run(operand: Expr, variable: Var, statement: Statement) -> bool:
    """Whether an operand is guarded alike along an index, and contiguous."""
    guarded = as_guarded_read(operand)
    return (
        guarded is not None
        and _is_worth_a_pointer(statement.extents[variable])
        and not any(variable in condition.variables for condition in guarded.conditions)
        and stride(guarded.read, variable, statement) == 1
    )


class Fillers:
    """The runs of fillers that a kernel needs. Each task has its own, in scratch."""

    def __init__(self) -> None:
        self._buffers: dict[tuple[Const, Expr], Buffer] = {}

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._buffers.values())

    def through_pointers(self, value: Expr, variable: Var, extent: Expr, simplify: Simplifier) -> Expr:
        """`c ? X[n + i] : 0` becomes `p[i]` for the index `i`, with `p = c ? X + n : zeros`."""

        def rule(node: Expr) -> Expr:
            match node:
                case Call("select", (condition, Load() as load, Const() as filler)) if (
                    type(load) is Load
                    and load.dtype in VECTOR_TYPES
                    and variable not in condition.variables
                    and simplify.linear(load.offset).stride(variable) == 1
                    and not _may_fault(load.offset)
                ):
                    start = substitute(load.offset, {variable: index(0)})
                    pointer = Either(condition, load.buffer, start, self._filler(filler, extent))
                    return IndirectLoad(self._filler(filler, extent), variable, load.dtype, pointer)
            return node

        return rewrite(value, rule) if _is_worth_a_pointer(extent) else value

    def fill(self, builder: Builder) -> None:
        for (filler, extent), buffer in self._buffers.items():
            with builder.loop("n", extent) as position:
                builder.store(Load(buffer, position, buffer.dtype), filler)

    def _filler(self, value: Const, extent: Expr) -> Buffer:
        return self._buffers.setdefault(
            (value, extent), Buffer(f"_filler{len(self._buffers)}", value.dtype, extent, "scratch")
        )


def _is_worth_a_pointer(extent: Expr) -> bool:
    return isinstance(extent, Const) and _SHORTEST_RUN <= extent.value <= _LONGEST_RUN


def _may_fault(offset: Expr) -> bool:
    """A pointer is worked out whether its guard holds or not."""
    return offset.depends_on_data or any(
        is_call(node, "checked") or (is_division(node) and not _is_positive(node.operands[1])) for node in walk(offset)
    )


def _is_positive(divisor: Expr) -> bool:
    return isinstance(divisor, Const) and divisor.value > 0
