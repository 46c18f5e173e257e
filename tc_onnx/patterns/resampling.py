"""Resize. Coordinates are computed in float, step for step as ONNX Runtime does, so that ties fall the same way."""

from dataclasses import dataclass

from tc_onnx.graph.sizes import quotient
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Const, Expr, Tensor, call, cast, const, index
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, replaced

# Where the output's element `x` lies in the input.
_COORDINATES = {
    "align_corners": "new > 1.0 ? x * (old - 1.0) / (new - 1.0) : 0.0",
    "asymmetric": "x / scale",
    "half_pixel": "(x + 0.5) / scale - 0.5",
    "half_pixel_symmetric": "old / 2.0 * (1.0 - new / (scale * old)) + (x + 0.5) / scale - 0.5",
    "pytorch_half_pixel": "new > 1.0 ? (x + 0.5) / scale - 0.5 : 0.0",
    "tf_half_pixel_for_nn": "(x + 0.5) / scale",
}
# ONNX Runtime takes what is nearly a half for a tie.
_ROUNDINGS = {
    "ceil": "ceil(x)",
    "floor": "floor(x)",
    "round_prefer_ceil": "abs(x - floor(x) - 0.5) <= 1e-6 ? ceil(x) : round(x)",
    "round_prefer_floor": "abs(x - floor(x) - 0.5) <= 1e-6 ? floor(x) : round(x)",
}
_FIRST_OPSET_WITH_COORDINATE_MODES = 11


@dataclass(frozen=True)
class _Stretch:
    """How one dimension is resized."""

    axis: int
    old: Expr
    new: Expr
    scale: Expr
    coordinates: str

    def coordinate(self, at: Point) -> Expr:
        values = {"x": at[self.axis], "old": self.old, "new": self.new, "scale": self.scale}
        return formula(_COORDINATES[self.coordinates], FLOAT, **{name: cast(v, FLOAT) for name, v in values.items()})

    def clamped(self, position: Expr) -> Expr:
        return call("max", call("min", index(position), self.old - 1), 0)

    def nearest(self, at: Point, rounding: str) -> Expr:
        if (self.coordinates, rounding) == ("asymmetric", "floor") and _is_whole(self.scale):
            return at[self.axis] // index(self.scale)  # a view, which fusion can see through
        return self.clamped(formula(_ROUNDINGS[rounding], FLOAT, x=self.coordinate(at)))

    def interpolated(self, op: Operator, x: Tensor) -> Tensor:
        def value(at: Point) -> Expr:
            coordinate = call("max", call("min", self.coordinate(at), self.old - 1), 0)
            whole = call("floor", coordinate)
            left, right = (x(*replaced(at, [self.axis], [self.clamped(index(whole) + step)])) for step in (0, 1))
            return left * (1 - (coordinate - whole)) + right * (coordinate - whole)

        return op.map(replaced(x.shape, [self.axis], [self.new]), value)


def _resize(op: Operator) -> None:
    op.ignore("cubic_coeff_a", "exclude_outside", "extrapolation_value")  # they matter only in other modes
    if op.attribute("antialias") or op.attribute("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Refused("it filters against aliasing, or keeps the aspect ratio")
    x, mode, rounding = op.input(), op.attribute("mode"), op.attribute("nearest_mode", "floor")
    stretches = _stretches(op)
    if mode == "nearest":
        axes = [stretch.axis for stretch in stretches]
        op.result(lambda at: x(*replaced(at, axes, [stretch.nearest(at, rounding) for stretch in stretches])))
    elif mode == "linear" and x.dtype.is_float:
        for stretch in stretches:
            x = stretch.interpolated(op, x)
        op.result(lambda at: x(*at))
    else:
        raise Refused(f"the mode '{mode}' is not supported on {x.dtype}")


def _stretches(op: Operator) -> list[_Stretch]:
    old, new = op.input().shape, op.output().shape
    coordinates = op.attribute("coordinate_transformation_mode", "asymmetric")
    if coordinates not in _COORDINATES:
        raise Refused(f"the coordinates '{coordinates}' are not supported")
    axes = [axis % len(old) for axis in op.attribute("axes") or range(len(old))]
    if not (given := op.numbers("scales")):
        scales = {a: _ratio(new[a], old[a]) for a in axes if new[a] is not old[a]}
    else:
        scales = {axis: const(scale, FLOAT) for axis, scale in zip(axes, given, strict=True) if scale != 1}
    stretches = [_Stretch(axis, old[axis], new[axis], scale, coordinates) for axis, scale in scales.items()]
    for stretch in stretches:
        _require_agreement(op, stretch)
    return stretches


def _ratio(new: Expr, old: Expr) -> Expr:
    whole = quotient([new], [old])
    return cast(whole, FLOAT) if isinstance(whole, Const) else cast(new, FLOAT) / cast(old, FLOAT)


def _require_agreement(op: Operator, stretch: _Stretch) -> None:
    """Refuses where ONNX Runtime departs from ONNX."""
    (least_growth, most_growth), scale = Simplifier().bounds(stretch.new - stretch.old), stretch.scale
    may_keep_its_size = least_growth <= 0 <= most_growth
    if stretch.coordinates == "half_pixel_symmetric" and op.attribute("mode") == "nearest":
        raise Refused("its ties depend on how its coordinates are rounded")
    if not isinstance(scale, Const):
        if may_keep_its_size and stretch.coordinates == "tf_half_pixel_for_nn":
            raise Refused("it may shift a dimension without resizing it")
        return
    if may_keep_its_size and 1 < scale.value < 2:
        raise Refused("its scale may be too small to change the size")
    if op.opset < _FIRST_OPSET_WITH_COORDINATE_MODES and scale.value < 1:
        raise Refused("its opset does not say how to shrink")
    is_exact = _is_whole(scale) or (isinstance(stretch.old, Const) and (stretch.old.value * scale.value).is_integer())
    needs_length = stretch.coordinates == "align_corners" or (
        stretch.coordinates == "pytorch_half_pixel" and Simplifier().bounds(stretch.new)[0] <= 1
    )
    if needs_length and not is_exact:
        raise Refused("its coordinates depend on a length that may be fractional")


def _is_whole(scale: Expr) -> bool:
    return isinstance(scale, Const) and scale.value.is_integer()


PATTERNS: dict[str, Pattern] = {"Resize": _resize, "Upsample": _resize}
