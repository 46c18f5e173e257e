"""Sets of integer points, as conditions on named variables. isl does the work, and nothing else here sees it."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial, reduce
from typing import Any

import islpy as isl

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, index, number, select
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.operators import COMPARISONS, DIVISIONS
from tc_onnx.lifting.integers import FALSE, TRUE, Index, indices_in, is_affine, linear, simplified
from tc_onnx.lifting.program import Refusal

_MOST_SECONDS = 10.0
# From one set to the next. Nothing else can stop isl, and each operation takes longer as its numbers grow.
_MOST_OPERATIONS = 500_000
_DEADLINE = ContextVar("deadline", default=math.inf)
_CONTEXT = isl.Context()
_UNIVERSE = isl.Set("{ : }", _CONTEXT)
_PARAMETER, _OUT = isl.dim_type.param, isl.dim_type.set
_SPELLINGS = {
    "and_": "and", "and_then": "and", "or_": "or", "or_else": "or", "minus": "neg",
    "fdiv_q": "div", "pdiv_q": "div", "pdiv_r": "mod", "zdiv_r": "mod",
}  # fmt: skip


@contextmanager
def limited_effort(line: int) -> Iterator[None]:
    _CONTEXT.reset_operations()
    _CONTEXT.set_max_operations(_MOST_OPERATIONS)
    outer = _DEADLINE.set(time.thread_time() + _MOST_SECONDS)
    try:
        yield
    except (isl.Error, TimeoutError) as error:
        if isinstance(error, isl.Error) and "maximal number of operations" not in str(error):
            raise
        raise Refusal(line, "the loops depend on each other in too many ways to work out in the time allowed") from None
    finally:
        _CONTEXT.set_max_operations(0)
        _DEADLINE.reset(outer)


class Points:
    """A product of sizes stands in a set as one more unknown, so the set may hold too many points."""

    def __init__(self, points: isl.Set = _UNIVERSE) -> None:
        self._set = points
        _CONTEXT.reset_operations()
        if time.thread_time() > _DEADLINE.get():
            raise TimeoutError

    @staticmethod
    def where(*conditions: Expr) -> Points:
        """Of a condition that is not affine, this keeps what its affine parts say."""
        return reduce(Points.__and__, (Points(_possibly(condition, True)) for condition in conditions), Points())

    @staticmethod
    def within(extents: Mapping[Var, Expr]) -> Points:
        return Points.where(
            *(end for variable, extent in extents.items() for end in (variable >= 0, variable < extent))
        )

    @staticmethod
    def equal(left: Iterable[Expr], right: Iterable[Expr]) -> Points:
        return Points.where(*(call("eq", a, b) for a, b in zip(left, right, strict=True)))

    @staticmethod
    def before(earlier: Sequence[Expr], later: Sequence[Expr]) -> Points:
        """In the order of a dictionary."""
        found, tied = Points.where(FALSE), Points()
        for a, b in zip(earlier, later, strict=False):
            found, tied = found | tied & Points.where(a < b), tied & Points.equal([a], [b])
            if not tied:
                break
        return found

    def __and__(self, other: Points) -> Points:
        return Points(self._set.intersect(other._set))

    def __or__(self, other: Points) -> Points:
        return Points(self._set.union(other._set).coalesce())

    def __sub__(self, other: Points) -> Points:
        return Points(self._set.subtract(other._set).coalesce())

    def __le__(self, other: Points) -> bool:
        return self._set.is_subset(other._set)

    def __bool__(self) -> bool:
        return not self._set.is_empty()

    def __repr__(self) -> str:
        return str(self._set)

    def arms(self, condition: Expr) -> tuple[Points, Points]:
        """The points at which the condition may hold, and those at which it may fail."""
        holds, fails = _possibly(condition, True), _possibly(condition, False)
        return (self, self) if holds.is_equal(fails) else (self & Points(holds), self & Points(fails))

    def implies(self, condition: Expr) -> bool:
        return not self & Points(_possibly(condition, False))

    def hull(self) -> Points:
        """A convex set that holds this one."""
        return Points(self._set.remove_divs().simple_hull().to_set())

    def without(self, variables: Iterable[Expr]) -> Points:
        """What holds of the other variables, for some value of these."""
        return Points(reduce(isl.Set.project_out_param_id, map(_id, variables), self._set).coalesce())

    def at(self, values: Mapping[Var, Expr]) -> Points:
        """Replaces variables with affine expressions, all at once."""
        stand_ins = [Index.named(variable.name) for variable in values]
        moved = (self & Points.equal(values, stand_ins)).without(values)
        return (moved & Points.equal(stand_ins, values.values())).without(stand_ins)

    def image(self, values: Mapping[Var, Expr]) -> Points:
        """The values that those expressions take, under the names given to them. Only the sizes stay besides."""
        stand_ins = [Index.named(variable.name) for variable in values]
        joined = self & Points.equal(stand_ins, values.values())
        found = joined.without(variable for variable in joined._indices if variable not in stand_ins)
        return found.at(dict(zip(stand_ins, values, strict=True)))

    @property
    def _unknowns(self) -> list[Expr]:
        return [_meaning(self._set.get_dim_id(_PARAMETER, n)) for n in range(self._set.dim(_PARAMETER))]

    @property
    def _indices(self) -> list[Var]:
        return [unknown for unknown in self._unknowns if isinstance(unknown, Index)]

    def last(self, keys: Sequence[Expr], over: Iterable[Var]) -> list[tuple[Points, tuple[Expr, ...]]]:
        """The keys where they are last in the order of a dictionary, by cases of the variables that are not `over`."""
        names = [Index.named("key") for _ in keys]
        space = (self & Points.equal(names, keys)).without(over)._set.from_params()
        for position, name in enumerate(names):
            space = space.move_dims(_OUT, position, _PARAMETER, space.find_dim_by_id(_PARAMETER, _id(name)), 1)
        cases: list[tuple[Points, tuple[Expr, ...]]] = []
        pieces: list[tuple[isl.Set, isl.MultiAff]] = []
        space.lexmax_pw_multi_aff().coalesce().foreach_piece(lambda *piece: pieces.append(piece))
        for region, values in pieces:
            build = isl.AstBuild.from_context(region.intersect(_UNIVERSE.align_params(values.get_space())))
            found = (build.expr_from_pw_aff(values.get_at(n).to_pw_aff()) for n in range(len(keys)))
            cases = _merged(cases, Points(region), tuple(map(_expression, found)))
        return cases

    def highest(self, value: Expr) -> Expr:
        """A bound in terms of the sizes. It always holds, and is the true one where they are large."""
        candidates = list(dict.fromkeys(found for _, (found,) in self.last([value], self._indices))) or [index(0)]
        valid = [bound for bound in candidates if self.implies(bound >= value)]
        return simplified(reduce(partial(call, "min" if valid else "max"), valid or candidates))

    def lowest(self, value: Expr) -> Expr:
        return simplified(_negated(self.highest(0 - value)))

    def nearest(self, size: Var, wish: int) -> int:
        """The first value that it can take from the wish on, or else the last before that."""
        others = self.without(unknown for unknown in self._unknowns if unknown is not size)
        above = others & Points.where(size >= wish)
        ((_, (value,)),) = above.last([0 - size], [size]) if above else others.last([size], [size])
        return abs(number(value))

    def condition(self, given: Points) -> Expr:
        """What tells these points from the others among those `given`."""
        if given <= self or not given & self:
            return TRUE if given <= self else FALSE
        rest = (self & given)._set.coalesce().gist(given._set).coalesce().compute_divs()
        return _expression(isl.AstBuild.from_context(isl.Set.universe(rest.get_space())).expr_from_set(rest))


def _merged(
    cases: list[tuple[Points, tuple[Expr, ...]]], region: Points, values: tuple[Expr, ...]
) -> list[tuple[Points, tuple[Expr, ...]]]:
    """A case in which `n` is 1 may say 0, where its neighbour says `n - 1`."""
    for position, (other, others) in enumerate(cases):
        agreeing = Points.equal(values, others)
        if region <= agreeing or other <= agreeing:
            rest = cases[:position] + cases[position + 1 :]
            return _merged(rest, region | other, others if region <= agreeing else values)
    return [*cases, (region, values)]


def _negated(value: Expr) -> Expr:
    match value:
        case Call("min" | "max" as op, ends):
            return call("max" if op == "min" else "min", *map(_negated, ends))
    return 0 - value


@lru_cache(4096)
def _id(unknown: Expr) -> isl.Id:
    return isl.Id(unknown.name if isinstance(unknown, Var) else "unknown", unknown, _CONTEXT)


def _meaning(name: isl.Id) -> Expr:
    assert isinstance(name.user, Expr)
    return name.user


@lru_cache(4096)
def _possibly(condition: Expr, holds: bool) -> isl.Set:
    match condition:
        case Const(value):
            return _UNIVERSE if value == holds else _UNIVERSE.complement()
        case Call("not", (inner,)):
            return _possibly(inner, not holds)
        case Call("and" | "or" as op, (left, right)):
            join = isl.Set.intersect if holds == (op == "and") else isl.Set.union
            return join(_possibly(left, holds), _possibly(right, holds)).coalesce()
        case Call("select", (test, chosen, otherwise)):
            taken = _possibly(test, True).intersect(_possibly(chosen, holds))
            return taken.union(_possibly(test, False).intersect(_possibly(otherwise, holds))).coalesce()
        case Call(op, (left, right)) if op in COMPARISONS and left.dtype == INDEX and _is_expressible(condition):
            points: isl.Set = getattr(_function(left), f"{op}_set")(_function(right))
            return (points if holds else points.complement()).coalesce()
    return _UNIVERSE


def _is_expressible(comparison: Expr) -> bool:
    """An unknown for `i * j` would stay as it is when `i` is renamed or projected out."""
    return not comparison.depends_on_data and all(is_affine(x) or not indices_in(x) for x in comparison.operands)


@lru_cache(4096)
def _function(value: Expr) -> isl.PwAff:
    match value:
        case Const(number):
            return isl.PwAff.val_on_domain(_UNIVERSE, isl.Val(str(number), _CONTEXT))
        case Call("add" | "sub" | "neg" | "min" | "max" as op, args):
            found: isl.PwAff = getattr(isl.PwAff, op)(*map(_function, args))
            return found
        case Call("mul", (Const() as factor, other) | (other, Const() as factor)):
            return _function(other).mul(_function(factor))
        case Call("abs", (inner,)):
            return _function(inner).max(_function(inner).neg())
        case Call(op, (dividend, Const(number) as divisor)) if op in DIVISIONS and number > 0:
            whole, by = _function(dividend), _function(divisor)
            quotient = whole.div(by).floor() if op in ("div", "mod") else whole.tdiv_q(by)
            return quotient if op.endswith("div") else whole.sub(quotient.mul(by))
        case Call("select", (test, chosen, otherwise)) if _possibly(test, True).is_disjoint(_possibly(test, False)):
            taken = _function(chosen).intersect_params(_possibly(test, True))
            return taken.union_max(_function(otherwise).intersect_params(_possibly(test, False)))
    return isl.PwAff.param_on_domain_id(_UNIVERSE, _id(value))


def _expression(tree: Any) -> Expr:
    """From an `isl.AstExpr`, whose stubs have the wrong types."""
    if tree.get_type() == isl.ast_expr_type.int:
        return index(tree.get_val().to_python())
    if tree.get_type() == isl.ast_expr_type.id:
        return _meaning(tree.get_id())
    name = tree.get_op_type().name
    args = [_expression(tree.get_op_arg(n)) for n in range(tree.get_op_n_arg())]
    if name in ("cond", "select"):
        return select(*args)
    op = _SPELLINGS.get(name, name)
    if op in COMPARISONS:
        return _comparison(op, *args)
    joined = call(op, *args) if len(args) == 1 else reduce(partial(call, op), args)
    return simplified(joined) if joined.dtype == INDEX else joined


def _comparison(op: str, left: Expr, right: Expr) -> Expr:
    """`j < i`, where isl has `i >= j + 1`, and `i < n - 1`, where it has `n >= i + 2`."""
    if op in ("le", "lt"):
        op, left, right = {"le": "ge", "lt": "gt"}[op], right, left
    slack = linear(left - right) - (op == "gt")
    lead = max(slack.terms, key=lambda atom: (bool(indices_in(atom)), atom.sort_key), default=None)
    if lead is None:
        return simplified(call(op, left, right))
    sign = 1 if slack.terms[lead] > 0 else -1
    own = Linear({lead: abs(slack.terms[lead])})
    rest = own - slack * sign
    if op == "eq":
        return call("eq", own.expr(), rest.expr())
    if sign > 0:
        is_strict = rest.constant > 0 and bool(rest.terms)
        return call("gt" if is_strict else "ge", own.expr(), (rest - is_strict).expr())
    is_strict = rest.constant < 0 or not rest.terms
    return call("lt" if is_strict else "le", own.expr(), (rest + is_strict).expr())
