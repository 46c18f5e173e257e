"""The forms of recurrence that have a closed form. Matching one against an element's new value fills its hole."""

from dataclasses import dataclass, replace
from functools import cache

from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Call, Const, Expr, Read, Reduction, call, cast, identity, select, widen
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.analysis.writes import by_outcome, may_keep
from tc_onnx.lifting.integers import FALSE, TRUE

_REDUCTIONS: dict[str, Reduction] = {
    "add": "add", "mul": "mul", "min": "min", "max": "max", "fmin": "min", "fmax": "max", "and": "min", "or": "max",
}  # fmt: skip


@dataclass(frozen=True)
class Fold:
    """`own = op(own, term)`, whose terms may be gathered in any order."""

    op: str
    term: Expr

    @property
    def reduction(self) -> Reduction:
        return _REDUCTIONS[self.op]

    def applied(self, own: Expr, total: Expr) -> Expr:
        return cast(call(self.op, own, total), own.dtype)


@dataclass(frozen=True)
class Overwrite:
    """`own = condition ? value : own`, where the last iteration whose condition holds decides."""

    condition: Expr
    value: Expr


Update = Fold | Overwrite


def as_update(own: Read, value: Expr) -> Update | None:
    if own not in reads(value):
        return None
    if (fold := _as_fold(own, value)) and fold.op:
        return fold
    written = _written(value, own)
    return None if own in reads(written) else Overwrite(by_outcome(value, own, lambda _: TRUE, FALSE), written)


def _written(value: Expr, own: Read) -> Expr:
    if value is own or not may_keep(value, own):
        return value
    chosen, otherwise = (_written(arm, own) for arm in value.operands[1:])
    return otherwise if chosen is own else chosen if otherwise is own else select(value.operands[0], chosen, otherwise)


def _as_fold(own: Read, root: Expr) -> Fold | None:
    unchanged = Fold("", own)

    @cache
    def has_own(expr: Expr) -> bool:
        return expr is own or any(map(has_own, expr.operands))

    def joined(op: str, inner: Expr, term: Expr) -> Fold | None:
        found = None if has_own(term) else fold(inner)
        if op in ("fmin", "fmax"):
            term = _without_nan(_REDUCTIONS[op], term)
        if found is unchanged:
            return Fold(op, term)
        return Fold(op, call(op, found.term, term)) if found and found.op == op else None

    @cache
    def fold(value: Expr) -> Fold | None:
        match value:
            case _ if value is own:
                return unchanged
            case Call("cast", (inner,)) if found := fold(inner):
                return found if _survives(found, inner.dtype, value.dtype, own.dtype) else None
            case Call(op, (a, b)) if op in _REDUCTIONS:
                return joined(op, a, b) if has_own(a) else joined(op, b, a)
            case Call("sub", (a, b)):
                return joined("add", a, call("neg", b))
            case Call("div", (a, b)) if value.dtype.is_float:
                return joined("mul", a, 1 / b)
            case Call("fma", (a, b, c)):
                return joined("add", c, a * b)
            case Call("select", (condition, a, b)) if has_own(condition):
                return compared(condition, a, b)
            case Call("select", (condition, a, b)) if (first := fold(a)) and (second := fold(b)):
                return _either(condition, first, second)
        return None

    def compared(condition: Expr, chosen: Expr, otherwise: Expr) -> Fold | None:
        """A choice that looks at the old value: an extreme, or a logical operator that may skip its second operand."""
        match condition:
            case Call("not", (inner,)):
                return fold(select(inner, otherwise, chosen))
            case Call("select", (first, second, last)) if last is FALSE:
                return compared(call("and", first, second), chosen, otherwise)
            case Call("and", (a, b) | (b, a)) if not has_own(a) and has_own(b):
                return fold(select(a, select(b, chosen, otherwise), otherwise))
            case Call("and", (a, b)) if not has_own(b):
                return fold(select(b, select(a, chosen, otherwise), otherwise))
            case Call("lt" | "le" | "gt" | "ge" as test, (left, right)):
                pair, arms = (_bare(left), _bare(right)), (_bare(chosen), _bare(otherwise))
                if arms in (pair, pair[::-1]):
                    op: Reduction = "max" if (test in ("gt", "ge")) == (arms == pair) else "min"
                    if has_own(chosen):
                        return joined(op, chosen, otherwise)
                    return joined(op, otherwise, _without_nan(op, chosen))  # a comparison with NaN fails
        if chosen is TRUE or otherwise is FALSE:
            return joined("or", condition, otherwise) if chosen is TRUE else joined("and", condition, chosen)
        return None

    found = fold(root)
    return found and replace(found, term=widen(found.term))


def _either(condition: Expr, first: Fold, second: Fold) -> Fold | None:
    if not (folds := [fold for fold in (first, second) if fold.op]):
        return first
    nothing = identity(folds[0].reduction, folds[0].term.dtype)
    terms = (fold.term if fold.op else nothing for fold in (first, second))
    return Fold(folds[0].op, select(condition, *terms)) if folds[0].op == folds[-1].op else None


def _survives(fold: Fold, old: DType, new: DType, own: DType) -> bool:
    """Whether a cast in each step does no more than one at the end would, rounding aside."""
    if old.is_float or new.is_float:
        return old.is_float and new.is_float
    if fold.op in ("min", "max"):
        return _holds(new, _bare(fold.term).dtype) and _holds(new, own)
    return _holds(new, own) or (new.bits == own.bits > 1 and old.bits >= own.bits)


def _holds(wide: DType, narrow: DType) -> bool:
    return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]


def _bare(value: Expr) -> Expr:
    """Without the casts that keep the order of values."""
    if is_call(value, "cast") and _holds(value.dtype, value.operands[0].dtype):
        return _bare(value.operands[0])
    return value


def _without_nan(reduction: Reduction, term: Expr) -> Expr:
    if not term.dtype.is_float or isinstance(term, Const):
        return term
    return call(f"f{reduction}", term, identity(reduction, term.dtype))
