"""From one large comprehension to a sequence of kernel calls."""

from collections.abc import Collection
from dataclasses import dataclass

from tc_onnx.fuse import reindex
from tc_onnx.fuse.canonical import canonical
from tc_onnx.fuse.factors import hoist_factors, multiply_by_reciprocals
from tc_onnx.fuse.grouping import group
from tc_onnx.fuse.inline import inline
from tc_onnx.fuse.long_reductions import split_long_reductions
from tc_onnx.fuse.policy import Appetite
from tc_onnx.fuse.precision import Storage, narrow_stores, widen_temporaries
from tc_onnx.fuse.program import Program
from tc_onnx.fuse.siblings import merge_siblings
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.ir import Comprehension, Statement
from tc_onnx.lang.traverse import reads


@dataclass(frozen=True)
class KernelCall:
    """The names are the large comprehension's. A kernel may see a tensor's memory in another shape."""

    workload: Workload
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origins: frozenset[int]


@dataclass(frozen=True)
class Plan:
    calls: tuple[KernelCall, ...]
    originals: dict[str, Statement]  # for each tensor that moved, a view that gives it as it was defined

    @property
    def written(self) -> set[str]:
        return {name for call in self.calls for name in call.outputs}


def plan(comprehension: Comprehension, constants: Collection[str], appetite: Appetite) -> Plan:
    """Fuses statements into kernels. Inputs and outputs keep their layout."""
    widened, storage = widen_temporaries(comprehension)
    program = Program(widened)
    reindex.drop_unit_dimensions(program)
    inline(program)
    program.rewrite(hoist_factors)
    inline(program)
    program.rewrite(multiply_by_reciprocals)
    reindex.align_epilogues(program)
    if appetite.merges_siblings:
        storage = merge_siblings(program, storage)
    reindex.choose_layouts(program)
    reindex.split_at_factors(program)
    program.rewrite(split_long_reductions)
    calls = tuple(_call(program, statements, constants, storage) for statements in group(program, appetite))
    return Plan(calls, program.originals)


def _call(program: Program, statements: list[Statement], constants: Collection[str], storage: Storage) -> KernelCall:
    written = [statement.target for statement in statements]
    inputs = tuple(dict.fromkeys(r.tensor for s in statements for r in reads(s.value) if r.tensor not in written))
    outputs = tuple(
        tensor
        for tensor in written
        if tensor.name in program.outputs
        or any(reader.target not in written for reader in program.readers(tensor.name))
    )
    kernel = canonical(narrow_stores(Comprehension("kernel", inputs, outputs, tuple(statements)), storage))
    known = frozenset(new for new, old in zip(kernel.inputs, inputs, strict=True) if old.name in constants)
    return KernelCall(
        Workload(kernel, known),
        tuple(tensor.name for tensor in inputs),
        tuple(tensor.name for tensor in outputs),
        frozenset().union(*(statement.origins for statement in statements)),
    )
