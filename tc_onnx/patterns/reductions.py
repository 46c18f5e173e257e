"""Operators that fold along some axes."""

from collections.abc import Callable, Sequence
from functools import partial

from tc_onnx.lang.algebra import Simplifier, product, ravel
from tc_onnx.lang.dtypes import DOUBLE, DType
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.ir import Expr, Reduction, Tensor, call, cast, const, identity, index, select, widen
from tc_onnx.patterns.operator import Operator, Pattern, Point, Refused, broadcast, from_the_end, replaced, scalar

Elements = Callable[[Point], Expr]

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
_LONGEST_SCAN = 512  # each result is folded afresh, so the work grows with the square of the length
_FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS = 13


class Rows:
    """A tensor seen as rows that run along some of its axes."""

    def __init__(self, op: Operator, shape: Sequence[Expr], axes: Sequence[int]) -> None:
        self.op, self.shape, self.axes = op, shape, sorted({axis % len(shape) for axis in axes})

    @classmethod
    def of_softmax(cls, op: Operator) -> "Rows":
        shape = op.input().shape
        axis = op.axis(len(shape))
        return cls(op, shape, [axis] if op.opset >= _FIRST_OPSET_WITH_ONE_SOFTMAX_AXIS else range(axis, len(shape)))

    def fold(self, reduction: Reduction, value: Elements, finish: Callable[[Expr], Expr] = lambda x: x) -> Elements:
        """Folds each row. The result gives, for any point of the tensor, the finished value of its row."""
        kept = replaced(self.shape, self.axes, [index(1)] * len(self.axes))
        over = [self.shape[axis] for axis in self.axes]
        folded = self.op.fold(reduction, kept, over, lambda at, along: value(replaced(at, self.axes, along)))
        return partial(broadcast, self.op.map(kept, lambda at: finish(folded(*at))))

    def length(self, like: Expr) -> Expr:
        """At least 1, since ONNX Runtime's mean of nothing is 0."""
        return cast(Simplifier()(call("max", product([self.shape[axis] for axis in self.axes]), 1)), like.dtype)

    def position(self, at: Point) -> Expr:
        """Of a point in its row."""
        return ravel([at[axis] for axis in self.axes], [self.shape[axis] for axis in self.axes])

    def find(self, extreme: Reduction, x: Tensor, *, last: bool = False) -> Elements:
        """The position of each row's largest or smallest value. NaN wins, as it does in ONNX's reference."""
        best = self.fold(extreme, lambda at: x(*at))
        loser = index(0) if last else self.length(index(0))

        def candidate(at: Point) -> Expr:
            wins = formula("x == best || x != x", x.dtype.widened, x=x(*at), best=best(at))
            return select(wins, self.position(at), loser)

        return self.fold("max" if last else "min", candidate)

    def result(self, value: Elements) -> None:
        """Defines the output from a value for each row, whether or not it keeps the folded axes."""
        self.op.settled_by_output("keepdims")
        origin, others = [index(0)] * len(self.shape), [a for a in range(len(self.shape)) if a not in self.axes]
        self.op.result(lambda at: value(at if len(at) == len(origin) else replaced(origin, others, at)))


def _reduced_rows(op: Operator) -> Rows:
    shape, keeps_all = op.input().shape, op.attribute("noop_with_empty_axes")
    return Rows(op, shape, op.numbers("axes") or range(0 if keeps_all else len(shape)))


def _reduce(term: str, reduction: Reduction, finish: str, op: Operator, rows: Rows | None = None) -> None:
    x, rows = op.input(), rows or _reduced_rows(op)
    is_real = not x.dtype.is_float and reduction in ("add", "mul")  # ONNX Runtime computes in double, and saturates

    def finished(total: Expr) -> Expr:
        result = formula(finish, total.dtype, x=total, n=rows.length(total))
        return _saturated(result, x.dtype) if is_real else result

    dtype = DOUBLE if is_real else x.dtype.widened
    rows.result(rows.fold(reduction, lambda at: formula(term, dtype, x=cast(x(*at), dtype)), finished))


def _saturated(value: Expr, dtype: DType) -> Expr:
    lowest, highest = (const(limit, dtype) for limit in dtype.limits)
    inside = select(value >= cast(highest, value.dtype), highest, cast(value, dtype))
    return select(value >= cast(lowest, value.dtype), inside, lowest)


def _log_sum_exp(op: Operator) -> None:
    x, rows = op.input(), _reduced_rows(op)
    if not x.dtype.is_float:
        raise Refused("ONNX Runtime rounds each of its terms to an integer")
    shift = rows.fold("max", lambda at: x(*at), lambda most: formula("abs(x) < inf ? x : 0.0", most.dtype, x=most))
    logarithm = rows.fold("add", lambda at: call("exp", x(*at) - shift(at)), partial(call, "log"))
    rows.result(lambda at: logarithm(at) + shift(at))


def _planes(op: Operator) -> Rows:
    return Rows(op, op.input().shape, range(2, len(op.input().shape)))


def _global_lp_pool(op: Operator) -> None:
    x, rows, order = op.input(), _planes(op), op.attribute("p")
    rows.result(rows.fold("add", lambda at: power(x(*at), order), lambda total: root(total, order)))


def power(value: Expr, order: int) -> Expr:
    """A term of the Lp norm."""
    return value * value if order == 2 else call("abs", value) if order == 1 else call("pow", call("abs", value), order)


def root(total: Expr, order: int) -> Expr:
    """The Lp norm, from the sum of its terms."""
    return call("sqrt", total) if order == 2 else total if order == 1 else call("pow", total, 1 / order)


def _arg_extreme(extreme: Reduction, op: Operator) -> None:
    x = op.input()
    rows = Rows(op, x.shape, [op.axis(len(x.shape))])
    rows.result(rows.find(extreme, x, last=bool(op.attribute("select_last_index"))))


def _hardmax(op: Operator) -> None:
    x, rows = op.input(), Rows.of_softmax(op)
    winner = rows.find("max", x)
    op.result(lambda at: cast(call("eq", rows.position(at), winner(at)), x.dtype))


def _cumulate(reduction: Reduction, op: Operator) -> None:
    """An axis that is data chooses among the results along each."""
    x, rank = op.input(), len(op.input().shape)
    comparison = ("g" if op.attribute("reverse") else "l") + ("t" if op.attribute("exclusive") else "e")

    def along(axis: int) -> Tensor:
        if Simplifier().bounds(x.shape[axis])[1] > _LONGEST_SCAN:
            raise Refused(f"its axis may be longer than {_LONGEST_SCAN}")

        def term(at: Point, other: Point) -> Expr:
            element = widen(x(*replaced(at, [axis], other)))
            return select(call(comparison, other[0], at[axis]), element, identity(reduction, element.dtype))

        return op.fold(reduction, x.shape, [x.shape[axis]], term)

    if op.is_constant(1):
        scan = along(op.constant(1).item() % rank)
        op.result(lambda at: scan(*at))
        return
    scans, chosen = list(map(along, range(rank))), call("checked", from_the_end(index(scalar(op.input(1))), rank), rank)

    def value(at: Point) -> Expr:
        result: Expr = const(0, scans[0].dtype)
        for axis, scan in enumerate(scans):
            result = select(call("eq", chosen, axis), scan(*at), result)
        return result

    op.result(value)


PATTERNS: dict[str, Pattern] = {name: partial(_reduce, *recipe) for name, recipe in _REDUCTIONS.items()} | {
    "ArgMax": partial(_arg_extreme, "max"),
    "ArgMin": partial(_arg_extreme, "min"),
    "CumProd": partial(_cumulate, "mul"),
    "CumSum": partial(_cumulate, "add"),
    "GlobalAveragePool": lambda op: _reduce(*_REDUCTIONS["ReduceMean"], op, _planes(op)),
    "GlobalLpPool": _global_lp_pool,
    "GlobalMaxPool": lambda op: _reduce(*_REDUCTIONS["ReduceMax"], op, _planes(op)),
    "Hardmax": _hardmax,
    "ReduceLogSumExp": _log_sum_exp,
}
