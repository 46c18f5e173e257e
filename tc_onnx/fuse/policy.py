"""Whether sharing a kernel is worthwhile. Changing an answer here changes speed, never a result."""

from collections.abc import Sequence
from dataclasses import dataclass

from tc_onnx.fuse.scale import Scale
from tc_onnx.kernels.structure import Axis, as_contraction, shared_axes
from tc_onnx.lang.ir import Statement

_MOST_STATEMENTS = 24
_ENOUGH_TILES = 8
_TOO_SMALL_FOR_THREADS = 1 << 17
_SAVING = 8  # an intermediate this many times an operand's size pays for reading the operand again


@dataclass(frozen=True)
class Appetite:
    """How much a target can take into one kernel."""

    temporaries: int  # bytes, of all the tensors of one tile
    factor: int  # bytes, of a product's operand that every tile reads
    merges_siblings: bool = False
    has_narrow_products: bool = False  # for which it pays to round an operand that a kernel has just computed

    @classmethod
    def of_cache(cls, cache: int) -> "Appetite":
        """For cores that each keep this many bytes close."""
        return cls(cache, cache // 2)


def is_worthwhile(
    producer: Sequence[Statement],
    consumer: Sequence[Statement],
    merged: Sequence[Statement],
    appetite: Appetite,
    scale: Scale,
) -> bool:
    """Whether two groups run better as one."""
    if len(merged) > _MOST_STATEMENTS:
        return False
    axes, of_producer, of_consumer = (shared_axes(merged), len(shared_axes(producer)), len(shared_axes(consumer)))
    if len(axes) == of_producer == of_consumer and (axes or _feeds_threads(merged, axes, scale)):
        return True
    # A small map that is broadcast would only take axes away from its reader.
    if len(axes) < of_consumer and not any(statement.reduction for statement in producer):
        return False
    tiles = scale.size(merged[0].extents[axis[0]] for axis in axes)
    held = sum(scale.size(statement.target.shape) * statement.target.dtype.itemsize for statement in merged)
    return (
        _feeds_threads(merged, axes, scale)
        and held <= appetite.temporaries * tiles
        and all(
            _keeps_its_reuse(statement, position, axes, appetite.factor, scale)
            for position, statement in enumerate(merged)
        )
    )


def _feeds_threads(statements: Sequence[Statement], axes: Sequence[Axis], scale: Scale) -> bool:
    """Whether there are tiles enough, or too little work to share, and that stays so as open sizes grow."""
    return all(
        each.size(statements[0].extents[axis[0]] for axis in axes) >= _ENOUGH_TILES
        or sum(map(each.points, statements)) <= _TOO_SMALL_FOR_THREADS
        for each in (scale, scale.grown)
    )


def _keeps_its_reuse(statement: Statement, position: int, axes: Sequence[Axis], most: int, scale: Scale) -> bool:
    """A contraction needs its batches kept apart, and what every tile reads of an operand to stay close."""
    if (contraction := as_contraction(statement)) is None:
        return True
    tiled, extents = {axis[position] for axis in axes}, statement.extents
    if not tiled.issuperset(contraction.batch):
        return False
    per_batch = [
        scale.size(
            extent for variable, extent in extents.items() if variable in used and variable not in contraction.batch
        )
        for used in (contraction.left.variables, contraction.right.variables, statement.indices)
    ]
    for operand in (contraction.left, contraction.right):
        per_tile = scale.size(extents[variable] for variable in operand.variables - tiled if variable in extents)
        if per_tile * operand.dtype.itemsize > most and per_tile * _SAVING > max(per_batch):
            return False
    return True
