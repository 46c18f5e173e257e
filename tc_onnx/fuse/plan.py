"""From one large comprehension to a sequence of kernel calls."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from tc_onnx.errors import InternalError
from tc_onnx.fuse import reindex
from tc_onnx.fuse.canonical import canonical
from tc_onnx.fuse.channels import follow_memory, put_channels_last
from tc_onnx.fuse.constants import recipe, take_constants
from tc_onnx.fuse.factors import hoist_factors, multiply_by_reciprocals
from tc_onnx.fuse.grouping import group
from tc_onnx.fuse.inline import inline
from tc_onnx.fuse.long_reductions import split_long_reductions
from tc_onnx.fuse.padding import pad_ahead
from tc_onnx.fuse.policy import Appetite
from tc_onnx.fuse.precision import Storage, narrow_stores, widen_temporaries
from tc_onnx.fuse.program import Program
from tc_onnx.fuse.scale import Scale, scales
from tc_onnx.fuse.siblings import merge_siblings
from tc_onnx.fuse.sizes import with_own_sizes
from tc_onnx.fuse.sweeps import share_sweeps
from tc_onnx.fuse.triangles import halve_symmetric_products, inline_triangles
from tc_onnx.fuse.turning import turn_left_operands
from tc_onnx.fuse.winograd.choice import use_winograd
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Comprehension, Expr, Statement
from tc_onnx.lang.transform import substitute_sizes, value_of
from tc_onnx.lang.traverse import reads, substitute

Judge = Callable[[Sequence[Sequence[Workload]]], int]  # gives the number of the fastest of some sequences of kernels


@dataclass(frozen=True)
class KernelCall:
    """The names are the large comprehension's. A kernel may see a tensor's memory in another shape."""

    workload: Workload
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    origins: frozenset[int]
    sizes: tuple[Expr, ...] = ()  # the value of each of the kernel's size variables

    def at_its_sizes(self, expr: Expr) -> Expr:
        """An expression of the kernel's size variables, in those of the large comprehension."""
        return Simplifier()(
            substitute(expr, dict(zip(self.workload.comprehension.size_variables, self.sizes, strict=True)))
        )


@dataclass(frozen=True)
class Plan:
    calls: tuple[KernelCall, ...]
    originals: dict[str, Statement]  # for each tensor that moved, a view that gives it as it was defined
    recipes: dict[str, Comprehension]  # for each constant that is to be computed ahead of time from the given ones
    uses_winograd: bool

    @property
    def written(self) -> set[str]:
        return {name for call in self.calls for name in call.outputs}


def plan(
    comprehension: Comprehension,
    constants: Collection[str],
    appetite: Appetite,
    points: Sequence[Mapping[str, int]] = (),
    judge: Judge | None = None,
) -> Plan:
    """Fuses statements into kernels. Inputs and outputs keep their layout.

    `points` are values of the size variables at which the kernels should be fast, the most typical one first.
    With no `judge`, estimates choose among identities.
    """
    expected = scales(comprehension, points)
    if comprehension.size_variables:
        comprehension = substitute_sizes(comprehension, {})  # which makes equal extents one object
    widened, storage = widen_temporaries(comprehension, appetite)
    program = Program(widened, expected[0], constants)
    reindex.drop_unit_dimensions(program)
    inline(program)
    program.rewrite(hoist_factors)
    inline(program)
    program.rewrite(multiply_by_reciprocals)
    take_constants(program)
    if appetite.skips_triangles:
        halve_symmetric_products(program)
        inline_triangles(program)
    if appetite.shares_sweeps:
        share_sweeps(program, appetite)
    reindex.align_epilogues(program)
    if appetite.merges_siblings:
        storage = merge_siblings(program, storage)
    reindex.choose_layouts(program)
    reindex.split_at_factors(program)
    reindex.share_splits(program)
    if appetite.packs_weights:
        put_channels_last(program)
        pad_ahead(program)
        follow_memory(program)
        turn_left_operands(program, appetite)
    storage = {name: dtype for name, dtype in storage.items() if name not in program.prepared}

    def calls_of(part: Program) -> tuple[KernelCall, ...]:
        return tuple(_call(part, statements, storage, appetite, expected) for statements in group(part, appetite))

    def fastest(rivals: Sequence[Program]) -> int:
        return judge([[call.workload for call in calls_of(rival)] for rival in rivals]) if judge else 0

    uses_winograd = appetite.allows_winograd and use_winograd(program, fastest)
    program.rewrite(lambda whole: split_long_reductions(whole, expected))
    calls = calls_of(program)
    recipes = {name: recipe(program, name) for call in calls for name in call.inputs if name in program.prepared}
    return Plan(calls, program.originals, recipes, uses_winograd)


def _call(
    program: Program, statements: list[Statement], storage: Storage, appetite: Appetite, expected: Sequence[Scale]
) -> KernelCall:
    written = [statement.target for statement in statements]
    inputs = tuple(dict.fromkeys(r.tensor for s in statements for r in reads(s.value) if r.tensor not in written))
    if any(tensor is not program.tensor(tensor.name) for tensor in inputs):
        raise InternalError("fusion left a read of a tensor in a layout that it does not have")
    outputs = tuple(
        tensor
        for tensor in written
        if tensor.name in program.outputs
        or any(reader.target not in written for reader in program.readers(tensor.name))
    )
    kernel = narrow_stores(Comprehension("kernel", inputs, outputs, tuple(statements)), storage, appetite)
    weights = [tensor.name for tensor in inputs if appetite.packs_weights and tensor.name in program.constants]
    kernel, sizes = with_own_sizes(canonical(kernel, program.scale, weights))
    typical, *others = dict.fromkeys(tuple(value_of(size, scale.sizes) for size in sizes) for scale in expected)
    known = frozenset(new for new, old in zip(kernel.inputs, inputs, strict=True) if old.name in program.constants)
    return KernelCall(
        Workload(kernel, known, typical, tuple(others)),
        tuple(map(program.memory_of, inputs)),
        tuple(map(program.memory_of, outputs)),
        frozenset().union(*(statement.origins for statement in statements)),
        sizes,
    )
