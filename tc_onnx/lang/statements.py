"""From the statements of a `def` to those of the IR, in which each writes a new version of its tensor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lark import Token

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Range
from tc_onnx.lang.conditions import guarded
from tc_onnx.lang.domains import Domain, Frame
from tc_onnx.lang.dtypes import BOOL, INDEX, INT32, DType, promote
from tc_onnx.lang.expressions import Scope, shallow
from tc_onnx.lang.header import Declaration
from tc_onnx.lang.ir import (
    Call,
    Const,
    Expr,
    Read,
    Reduction,
    Statement,
    Tensor,
    Var,
    call,
    cast,
    const,
    identity,
    index,
    select,
    widen,
)
from tc_onnx.lang.ranges import stray_read
from tc_onnx.lang.syntax import Syntax, blame
from tc_onnx.lang.traverse import fresh_names, substitute, walk

_REDUCTIONS: dict[str, Reduction] = {"+=": "add", "*=": "mul", "min=": "min", "max=": "max"}
_SEARCHES: dict[str, Reduction] = {"argmin=": "min", "argmax=": "max"}


@dataclass
class Body:
    source: str
    inputs: Mapping[str, Tensor]
    sizes: Mapping[str, Expr]
    annotations: Mapping[str, Declaration]
    buffers: Mapping[str, Tensor]  # what the caller gives for an output's first `op=` to fold into
    taken: set[str]
    written: dict[str, Tensor] = field(default_factory=dict)  # the latest version of each
    statements: list[Statement] = field(default_factory=list)

    def add(self, tree: Syntax) -> None:
        parts: list[Any] = tree.children
        with blame(self.source, tree):
            self.written[str(parts[0])] = self._statement(*parts).tensor

    def _statement(self, target: Token, left: Any, operator: Token, right: Syntax, equivalent: Any, where: Any) -> Read:
        name, symbol, is_afresh = str(target), operator.rstrip("!"), operator.endswith("!")
        if name in self.inputs or name in self.sizes:
            raise InputError(f"'{name}' is an input, and inputs are read-only; write to another name")
        scope = Scope(self.source, {**self.inputs, **self.written}, dict(self.sizes))
        frame = Frame(scope, name, left.children if left else [], where.children if where else [])
        self._check_form(frame, operator)
        value = scope.expression(right)
        if equivalent:
            _check_equivalent(scope, equivalent)

        reduction, previous = _REDUCTIONS.get(symbol), self.written.get(name)
        folds = reduction is not None and not is_afresh
        domain = frame.domain(value, previous if folds else None, partial(self._stated_extent, frame))
        _check_scatter(frame, domain)
        if symbol in _SEARCHES:
            value, reduction = self._position_of(_SEARCHES[symbol], target, value, domain), "min"
        elif domain.reduced and reduction is None:
            unbound = domain.reduced[0][0].name
            raise InputError(f"'{unbound}' is only on the right of '='; use '+=!' to sum over it")
        else:
            value = domain.shifted(value)
        return self._store(target, domain, value, reduction, folds=folds)

    def _store(self, target: Token, domain: Domain, value: Expr, reduction: Reduction | None, *, folds: bool) -> Read:
        """A narrow tensor is folded in `float`, and rounded at the end."""
        name, previous = str(target), self.written.get(target)
        dtype = self._stored_type(name, value, reduction)
        value = cast(value, dtype.widened if reduction else dtype)
        if reduction and domain.hit:
            value = select(domain.shifted(domain.hit), value, identity(reduction, value.dtype))
        total = None
        if domain.reduced:
            value = total = self._emit(target, domain, _guarded(domain, value, const(0, value.dtype)), reduction)
        before: Expr | None = previous(*domain.indices) if previous else None
        if reduction and folds and not previous and (buffer := self.buffers.get(name)):
            before = _element_or(identity(reduction, buffer.dtype), buffer, domain)
        if reduction and folds and before:
            value = call(reduction, before, value)
        kept = _element_or(const(0, dtype), previous, domain) if previous else before
        value = _guarded(domain, cast(value, dtype), kept or const(0, dtype))
        return total if total and value is total else self._emit(target, domain, value)

    def _check_form(self, frame: Frame, operator: Token) -> None:
        name, rank = frame.name, len(frame.left)
        if operator in _SEARCHES:
            with blame(self.source, operator):
                raise InputError(f"a position cannot be folded into an earlier one; write '{operator}!'")
        if frame.scattered and operator.rstrip("!") not in _REDUCTIONS:
            with blame(self.source, frame.left[min(frame.scattered)]):
                raise InputError(f"'{operator}' takes only indices on its left; to scatter, use a reduction like '+=!'")
        if name in self.written:
            expected = len(self.written[name].shape)
        else:
            expected = len(self.annotations[name].dimensions) if name in self.annotations else rank
        if rank != expected:
            raise InputError(f"'{name}' has rank {expected}, not {rank}; give it one subscript for each dimension")

    def _stated_extent(self, frame: Frame, axis: int) -> Expr | None:
        if frame.name in self.written:
            return self.written[frame.name].shape[axis]
        if frame.name not in self.annotations:
            return None
        scope = Scope(self.source, frame.scope.tensors, dict(self.sizes))
        return scope.size(self.annotations[frame.name].dimensions[axis], "the extent of a scatter", frame.sizes)

    def _stored_type(self, name: str, value: Expr, reduction: Reduction | None) -> DType:
        """That of the tensor, which its annotation or else its first value settles."""
        own = value.dtype.widened if reduction else value.dtype
        own = INT32 if own == BOOL and reduction in ("add", "mul") else own
        settled = self.written.get(name) or self.annotations.get(name)
        dtype = settled.dtype if settled else own
        if promote(own, dtype.widened) != dtype.widened and not (dtype == INT32 and _is_wide_by_indices(value)):
            origin = "its annotation" if name in self.annotations else "the first value that it is given"
            advice = f"convert it with {dtype}(...), or make {origin} {own}"
            raise InputError(f"'{name}' holds {dtype}, and this value is {own}; {advice}")
        return dtype

    def _position_of(self, extreme: Reduction, target: Token, value: Expr, domain: Domain) -> Expr:
        """The terms of a minimum that finds the first extreme, or the first NaN.

        The values are stored, because two statements that each computed them might round them differently.
        """
        if len(domain.reduced) != 1:
            raise InputError(f"'arg{extreme}=!' needs one index that is only on the right, not {len(domain.reduced)}")
        [(along, length)] = domain.reduced
        whole = replace(domain, indices=(*domain.indices, along), shape=(*domain.shape, length))
        value = widen(domain.shifted(value))
        element = self._emit(target, whole, _guarded(domain, value, const(0, value.dtype)))
        is_extreme = call("eq", element, self._emit(target, domain, element, extreme))
        if element.dtype.is_float:
            is_extreme = call("or", is_extreme, call("ne", element, element))
        return select(is_extreme, domain.shifted(along), substitute(domain.shifted(along), {along: length}))

    def _emit(self, target: Token, domain: Domain, value: Expr, reduction: Reduction | None = None) -> Read:
        """Adds a version of the tensor, and returns its element at the statement's indices."""
        self.taken.add(version := next(fresh_names(f"{target}_", self.taken)))
        tensor = Tensor(version, value.dtype, tuple(map(shallow, domain.shape)))
        reduced, origins = domain.reduced if reduction else (), frozenset([target.line or 0])
        self.statements.append(Statement(tensor, domain.indices, shallow(value), reduction, reduced, origins))
        return tensor(*domain.indices)


def _guarded(domain: Domain, value: Expr, otherwise: Expr) -> Expr:
    return guarded(domain.inside[::-1], value, otherwise)


def _element_or(filler: Expr, tensor: Tensor, domain: Domain) -> Expr:
    """An earlier version of the target may be smaller, and so may the caller's buffer, which has the final shape."""
    value: Expr = tensor(*domain.indices)
    for variable, extent, own in zip(domain.indices, domain.shape, tensor.shape, strict=True):
        value = value if extent is own else select(variable < own, value, filler)
    return value


def _check_scatter(frame: Frame, domain: Domain) -> None:
    """Refuses a subscript on the left that is certain to leave the target."""
    extents = [*zip(domain.indices, domain.shape, strict=True), *domain.reduced]
    ranges = {variable: Range(index(0), extent) for variable, extent in extents} | frame.given
    for axis, subscript in frame.scattered.items():
        used = {variable: span for variable, span in ranges.items() if variable is not domain.indices[axis]}
        if stray_read([Tensor(frame.name, INDEX, (domain.shape[axis],))(subscript)], used):
            with blame(frame.scope.source, frame.left[axis]):
                raise InputError(f"this writes outside '{frame.name}'; narrow the range with 'where', or shift it")


def _check_equivalent(scope: Scope, equivalent: Any) -> None:
    """`<=> name(...)` has no effect, so it gets a scope of its own. It may name whole tensors."""
    private = Scope(scope.source, scope.tensors, dict(scope.values))
    for argument in equivalent.children[1].children:
        if argument.data != "name":
            private.expression(argument)


def _is_wide_by_indices(value: Expr) -> bool:
    """Whether an `int64` owes its width only to indices and sizes, which are `int32` in the original language."""
    nodes = walk(value, lambda node: node.operands if isinstance(node, Call) and node.dtype == INDEX else ())
    sources = [node for node in nodes if not isinstance(node, Call) or node.dtype != INDEX]
    wide = [node for node in sources if promote(node.dtype, INT32) != INT32]
    lowest, highest = INT32.limits
    return bool(wide) and all(
        node.dtype == INDEX and (isinstance(node, Var) or (isinstance(node, Const) and lowest <= node.value <= highest))
        for node in wide
    )
