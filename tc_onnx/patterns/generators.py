"""Operators that make a tensor from its subscripts."""

from onnx import numpy_helper

from tc_onnx.lang.ir import Expr, call, cast, const, index, select
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, from_the_end

_FIRST_OPSET_WITH_NEGATIVE_CLASSES = 11


def _constant_of_shape(op: Operator) -> None:
    given = op.attribute("value")
    filler = numpy_helper.to_array(given).item() if given else 0
    op.result(lambda _: const(filler, op.output().dtype))


def _eye_like(op: Operator) -> None:
    op.settled_by_output("dtype")
    op.result(lambda at: cast(call("eq", at[1] - at[0], op.attribute("k")), op.output().dtype))


def _range(op: Operator) -> None:
    dtype = op.output().dtype
    if dtype.is_float:
        raise Refused("ONNX Runtime adds up a range of floats step by step, and so rounds otherwise")
    op.ignore("stash_type")
    [start], [step] = op.expressions("start"), op.expressions("delta")
    op.result(lambda at: cast(start + at[0] * step, dtype))


def _one_hot(op: Operator) -> None:
    classes, values, shape = op.input(0), op.input(2), op.output().shape
    axis = op.axis(len(shape))
    if classes.dtype.is_float or op.opset < _FIRST_OPSET_WITH_NEGATIVE_CLASSES:
        raise Refused("ONNX Runtime and ONNX disagree on its fractional or negative classes")

    def value(at: Point) -> Expr:
        chosen = from_the_end(index(classes(*at[:axis], *at[axis + 1 :])), shape[axis])
        return select(call("eq", chosen, at[axis]), values(1), values(0))

    op.result(value)


PATTERNS: dict[str, Pattern] = {
    "ConstantOfShape": _constant_of_shape,
    "EyeLike": _eye_like,
    "OneHot": _one_hot,
    "Range": _range,
}
