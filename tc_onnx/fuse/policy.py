"""Whether sharing a kernel is worthwhile. Changing an answer here changes speed, never a result."""

from collections.abc import Sequence
from dataclasses import dataclass

from tc_onnx.fuse.program import Program
from tc_onnx.fuse.scale import Scale
from tc_onnx.fuse.weighting import as_weighting
from tc_onnx.kernels.cuda.target import REGISTERS
from tc_onnx.kernels.structure import Axis, as_contraction, shared_axes, switches
from tc_onnx.lang.ir import Statement, Var
from tc_onnx.lang.scatters import as_scatter

_MOST_STATEMENTS = 24
_ENOUGH_TILES, _NARROWEST = 8, 32
_TOO_SMALL_FOR_THREADS = 1 << 17
_FEWEST_ROWS = 12  # of a product that goes through all its weights in each tile
_SAVING = 8  # an intermediate this many times an operand's size pays for reading the operand again


@dataclass(frozen=True)
class Appetite:
    """How much a target can take into one kernel."""

    temporaries: int  # bytes, of all the tensors of one tile
    factor: int  # bytes, of a product's operand that every tile reads
    merges_siblings: bool = False
    has_narrow_products: bool = False  # for which it pays to round an operand that a kernel has just computed
    packs_weights: bool = False  # and so wants vectors along their filters
    allows_winograd: bool = False
    skips_triangles: bool = False  # of products, where they are zero or not used
    shares_sweeps: bool = False  # through a matrix, which pays where a core's cache holds some of its rows

    @classmethod
    def of_cache(cls, cache: int) -> "Appetite":
        """For cores that each keep this many bytes close."""
        return cls(
            cache, cache // 2, packs_weights=True, allows_winograd=True, skips_triangles=True, shares_sweeps=True
        )


# A block has a register file for its temporaries, which never all live at once. It copies the whole of a factor that
# it shares with other blocks, so that must be small. A launch costs more than a small product.
GPU_APPETITE = Appetite(temporaries=2 * 4 * REGISTERS, factor=48 << 10, merges_siblings=True, has_narrow_products=True)


def is_worthwhile(
    producer: Sequence[Statement],
    consumer: Sequence[Statement],
    merged: Sequence[Statement],
    appetite: Appetite,
    program: Program,
) -> bool:
    """Whether two groups run better as one."""
    scale = program.scale
    # A scatter cannot be tiled along its keys, and would hold back whatever shared its kernel.
    if len(merged) > _MOST_STATEMENTS or any(map(as_scatter, merged)):
        return False
    axes, of_producer, of_consumer = (shared_axes(merged), len(shared_axes(producer)), len(shared_axes(consumer)))
    if len(axes) == of_producer == of_consumer and (axes or _feeds_threads(merged, axes, scale)):
        return True
    # A small map that is broadcast would only take axes away from its reader.
    if len(axes) < of_consumer and not any(s.reduction or switches(s) for s in producer):
        return False
    tiles = scale.size(merged[0].extents[axis[0]] for axis in axes)
    held = sum(scale.size(statement.target.shape) * statement.target.dtype.itemsize for statement in merged)
    # A tile cannot be narrower than a few vectors.
    is_lane_wise = appetite.packs_weights and [axis[-1] for axis in axes] == [*merged[-1].indices[-1:]]
    has_windows = any(len(statement.indices) > 2 for statement in merged)
    return (
        _feeds_threads(merged, axes, scale, _NARROWEST if is_lane_wise and has_windows else 1)
        and held <= appetite.temporaries * tiles
        and all(
            _keeps_its_reuse(statement, {axis[position] for axis in axes}, appetite, program)
            for position, statement in enumerate(merged)
        )
    )


def _feeds_threads(statements: Sequence[Statement], axes: Sequence[Axis], scale: Scale, width: int = 1) -> bool:
    """Whether there are tiles enough, or too little work to share, and that stays so as open sizes grow."""
    return all(
        each.size(statements[0].extents[axis[0]] for axis in axes) >= _ENOUGH_TILES * width
        or sum(map(each.points, statements)) <= _TOO_SMALL_FOR_THREADS
        for each in (scale, scale.grown)
    )


def _keeps_its_reuse(statement: Statement, tiled: set[Var], appetite: Appetite, program: Program) -> bool:
    """A contraction needs its batches kept apart, and what every tile reads of an operand to stay close."""
    if (contraction := as_contraction(statement)) is None:
        return True
    extents, scale = statement.extents, program.scale
    if not tiled.issuperset(contraction.batch):
        return appetite.packs_weights and _holds_all_batches(statement, tiled, appetite, program)
    per_batch = [
        scale.size(
            extent for variable, extent in extents.items() if variable in used and variable not in contraction.batch
        )
        for used in (contraction.left.variables, contraction.right.variables, statement.indices)
    ]
    for operand in (contraction.left, contraction.right):
        per_tile = scale.size(extents[variable] for variable in operand.variables - tiled if variable in extents)
        if per_tile * operand.dtype.itemsize > appetite.factor and per_tile * _SAVING > max(per_batch):
            return False
    return True


def _holds_all_batches(statement: Statement, tiled: set[Var], appetite: Appetite, program: Program) -> bool:
    """Whether a tile can take all batches of a product, as a stencil's channels or a transform's points."""
    if (weighting := as_weighting(program, statement)) is None:
        return False
    weights, scale = weighting.weights, program.scale
    rows = max((scale.value(statement.extents[variable]) for variable in tiled - weights.variables), default=0)
    nbytes = scale.size(weights.tensor.shape) * weights.dtype.itemsize
    return rows >= _FEWEST_ROWS and nbytes <= appetite.factor
