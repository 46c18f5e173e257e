"""Arrays that serve as subscripts. NumPy raises past the end, but counts a negative one from the end."""

from collections.abc import Sequence

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import const
from tc_onnx.lifting.targets.arrays import Array, Map, Spread, When, applied, mapped, spread
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import Code
from tc_onnx.lifting.targets.numpy.views import broadcasting


def places_of(block: Block, places: Sequence[Array], mask: Code | None = None) -> list[Code]:
    places = [block.instead(place, _checked_by_numpy(block, place)) for place in places]
    return [block(place).then(f"[{mask}]") for place in places] if mask else broadcasting(block, places)


def _checked_by_numpy(block: Block, place: Array) -> Array:
    """A negative place is sent past the end, unless the source itself counts it from the end."""
    match place:
        case Spread(array=inner) if block.is_open(place):
            return spread(_checked_by_numpy(block, inner), place.axes, place.shape)
        case Map(op="checked", args=(inner, extent)) if place not in block.named:
            if isinstance(inner, When | Map) and len(inner.operands) == 3 and inner not in block.named:
                condition, wrapped, plain = inner.operands
                sums = mapped("add", plain, extent), mapped("add", extent, plain)
                if condition is _is_negative(plain) and wrapped in sums:
                    return _uncast(block, plain)
            bare = _uncast(block, inner)
            if bare.dtype.kind == "u":
                return bare
            if not place.shape:
                return When(place.dtype, (), _is_negative(bare), extent, inner)
            return mapped("select", _is_negative(bare), extent, bare if bare.dtype.bits >= 32 else inner)
    return place


def _is_negative(place: Array) -> Array:
    return mapped("lt", place, applied(const(0, place.dtype), place.shape), dtype=BOOL)


def _uncast(block: Block, place: Array) -> Array:
    match place:
        case Map(op="cast", args=(inner,)) if place not in block.named and inner.dtype.kind in "iu":
            return inner if inner.dtype.bits < place.dtype.bits else place
    return place
