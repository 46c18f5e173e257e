"""Operators that fold some axes away."""

from collections.abc import Callable, Sequence
from functools import partial

from tc_onnx.lang.algebra import product
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Expr, Reduction, cast, index
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast, replaced

# What is folded, how, and what becomes of the result. `n` counts the values.
_REDUCTIONS: dict[str, tuple[str, Reduction, str]] = {
    "ReduceL1": ("abs(x)", "add", "x"),
    "ReduceL2": ("x * x", "add", "sqrt(x)"),
    "ReduceLogSum": ("x", "add", "log(x)"),
    "ReduceMax": ("x", "max", "x"),
    "ReduceMean": ("x", "add", "x / n"),
    "ReduceMin": ("x", "min", "x"),
    "ReduceProd": ("x", "mul", "x"),
    "ReduceSum": ("x", "add", "x"),
    "ReduceSumSquare": ("x * x", "add", "x"),
}


class Rows:
    """A tensor seen as rows that run along some of its axes."""

    def __init__(self, op: Operator, shape: Sequence[Expr], axes: Sequence[int]) -> None:
        self.op, self.shape, self.axes = op, shape, sorted({axis % len(shape) for axis in axes})

    def fold(
        self, reduction: Reduction, value: Callable[[Point], Expr], finish: Callable[[Expr], Expr] = lambda x: x
    ) -> Callable[[Point], Expr]:
        """Folds each row. The result gives, for any point of the tensor, the finished value of its row."""
        kept = replaced(self.shape, self.axes, [index(1)] * len(self.axes))
        over = [self.shape[axis] for axis in self.axes]
        folded = self.op.fold(reduction, kept, over, lambda at, along: value(replaced(at, self.axes, along)))
        return partial(broadcast, self.op.map(kept, lambda at: finish(folded(*at))))

    def length(self, like: Expr) -> Expr:
        return cast(product([self.shape[axis] for axis in self.axes]), like.dtype)


def _reduce(term: str, reduction: Reduction, finish: str, op: Operator, axes: Sequence[int] | None = None) -> None:
    x = op.input()
    op.settled_by_output("keepdims")
    axes, keeps_all = axes or op.integers("axes"), op.attribute("noop_with_empty_axes")
    if not axes and keeps_all:
        raise Refused("it reduces no axis")
    if not x.dtype.is_float and (finish != "x" or reduction == "mul"):
        raise Refused("this reduction is supported only for floats")
    rows = Rows(op, x.shape, axes or range(len(x.shape)))
    result = rows.fold(
        reduction,
        lambda at: formula(term, x.dtype.widened, x=x(*at)),
        lambda total: formula(finish, total.dtype, x=total, n=rows.length(total)),
    )
    others = [axis for axis in range(len(x.shape)) if axis not in rows.axes]
    op.result(lambda at: result(at if len(at) == len(x.shape) else replaced([index(0)] * len(x.shape), others, at)))


def _global_pool(name: str, op: Operator) -> None:
    _reduce(*_REDUCTIONS[name], op, range(2, len(op.input().shape)))


PATTERNS: dict[str, Pattern] = {name: partial(_reduce, *recipe) for name, recipe in _REDUCTIONS.items()} | {
    "GlobalAveragePool": partial(_global_pool, "ReduceMean"),
    "GlobalMaxPool": partial(_global_pool, "ReduceMax"),
}
