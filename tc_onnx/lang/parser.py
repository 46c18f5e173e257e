"""From source text to checked comprehensions, in which each tensor is written once."""

from dataclasses import replace
from typing import Any

from lark import Token

from tc_onnx.errors import InputError
from tc_onnx.lang.algebra import Range, Simplifier
from tc_onnx.lang.dtypes import BOOL, BY_NAME, INDEX, INT32, DType, promote
from tc_onnx.lang.expressions import Scope
from tc_onnx.lang.ir import (
    Comprehension,
    Const,
    Expr,
    Reduction,
    Statement,
    Tensor,
    Var,
    call,
    cast,
    const,
    index,
    select,
    widen,
)
from tc_onnx.lang.ranges import infer_ranges
from tc_onnx.lang.syntax import Syntax, blame, read_syntax
from tc_onnx.lang.transform import map_tensors
from tc_onnx.lang.traverse import fresh_names, substitute

_REDUCTIONS: dict[str, Reduction] = {"+=": "add", "*=": "mul", "min=": "min", "max=": "max"}


def parse(source: str) -> dict[str, Comprehension]:
    """Every `def` in the text, by name."""
    found: dict[str, Comprehension] = {}
    definitions: list[Any] = read_syntax(source, "program").children
    for tree in definitions:
        with blame(source, tree):
            try:
                comprehension = _Definition(source, tree).build()
            except RecursionError:
                raise InputError("an expression is nested too deeply; split it into statements") from None
            if found.setdefault(comprehension.name, comprehension) is not comprehension:
                raise InputError(f"'{comprehension.name}' is defined twice")
    return found


class _Definition:
    def __init__(self, source: str, tree: Syntax) -> None:
        self.source = source
        self.parts: list[Any] = tree.children
        self.taken = {str(token) for token in tree.scan_values(lambda value: isinstance(value, Token))}
        self.sizes: dict[str, Expr] = {}
        self.inputs: dict[str, Tensor] = {}
        self.written: dict[str, Tensor] = {}  # the latest version of each
        self.declared: dict[str, tuple[DType, int] | None] = {}  # outputs, with any stated type and rank
        self.statements: list[Statement] = []

    def build(self) -> Comprehension:
        name, inputs, outputs, *statements = self.parts
        for declare, trees in (
            (self._input, inputs.children),
            (self._output, outputs.children),
            (self._statement, statements),
        ):
            for tree in trees:
                with blame(self.source, tree):
                    declare(*tree.children)
        for output in self.declared.keys() - self.written.keys():
            raise InputError(f"the output '{output}' is never assigned")
        results = tuple(self.written[output] for output in self.declared)
        versioned = Comprehension(str(name), tuple(self.inputs.values()), results, tuple(self.statements))
        latest = {tensor: name for name, tensor in self.written.items()}
        return map_tensors(versioned, lambda t: Tensor(latest.get(t, t.name), t.dtype, t.shape))

    def _input(self, type_name: Token | None, dimensions: Any, name: Token) -> None:
        if type_name is None:
            raise InputError(f"the input '{name}' needs a type, as in 'float(N) {name}'")
        if BY_NAME[type_name] == INDEX and dimensions is None and name not in self.inputs:
            self.sizes[str(name)] = Var(str(name), INDEX)
            return
        shape = tuple(map(self._dimension, dimensions.children)) if dimensions else ()
        self._claim(name)
        self.inputs[str(name)] = Tensor(str(name), BY_NAME[type_name], shape)

    def _dimension(self, tree: Syntax) -> Expr:
        """Any new name in it is a size variable."""
        scope = Scope(self.source, self.inputs, dict(self.sizes))
        extent = Simplifier()(scope.integer(tree, "a dimension"))
        if extent.depends_on_data or (isinstance(extent, Const) and extent.value < 0):
            raise InputError("a dimension is a whole number, or an expression of size variables")
        self.sizes |= {variable.name: variable for variable in scope.indices}
        return extent

    def _output(self, type_name: Token | None, dimensions: Any, name: Token) -> None:
        self._claim(name)
        rank = len(dimensions.children) if dimensions else 0
        self.declared[str(name)] = (BY_NAME[type_name], rank) if type_name else None

    def _claim(self, name: str) -> None:
        if name in self.inputs or name in self.declared or name in self.sizes:
            raise InputError(f"'{name}' is declared twice")

    def _statement(self, target: Token, left: Any, operator: Token, right: Syntax, *rest: Any) -> None:
        name, clauses = str(target), rest[-1].children if rest[-1] else []
        if name in self.inputs or name in self.sizes:
            raise InputError(f"'{name}' is an input, and inputs are read-only")
        scope = Scope(self.source, self.inputs | self.written, dict(self.sizes))
        indices = tuple(scope.declare_index(str(token)) for token in (left.children if left else []))
        given, witnesses = self._clauses(scope, clauses)
        reduction = _REDUCTIONS.get(operator.rstrip("!"))
        value = self._stored(name, len(indices), scope.expression(right), reduction)
        previous = self.written.get(name)
        folds = previous is not None and reduction is not None and not operator.endswith("!")
        if previous and folds:
            witnesses.append(previous(*indices))

        ranges = infer_ranges(scope.indices, given, [value, *witnesses])
        # Those with a `where` range come first, in its order, so that printing and parsing agree.
        reduced = [variable for variable in dict.fromkeys([*given, *scope.indices]) if variable not in indices]
        if any(Simplifier().bounds(ranges[variable].stop)[1] < 0 for variable in indices):
            raise InputError(f"'{name}' would have a negative extent")
        if reduced and reduction is None:
            raise InputError(f"'{reduced[0].name}' is only on the right of '='; use '+=!' to sum over it")
        shifts = {v: v + ranges[v].start for v in reduced if ranges[v].start is not index(0)}
        extents = tuple((v, _length(ranges[v])) for v in reduced)
        shape = tuple(ranges[v].stop for v in indices)
        value = substitute(value, shifts)
        inside = [variable >= ranges[variable].start for variable in indices if ranges[variable].start is not index(0)]

        def emit(value: Expr, reduction: Reduction | None = None) -> Expr:
            """Adds a version of the tensor, and returns its element at the statement's indices."""
            self.taken.add(version := next(fresh_names(f"{name}_", self.taken)))
            tensor = self.written[name] = Tensor(version, value.dtype, shape)
            statement = Statement(tensor, indices, value, origins=frozenset([target.line or 0]))
            self.statements.append(replace(statement, reduction=reduction, reduced=extents if reduction else ()))
            return tensor(*indices)

        def guarded(value: Expr, otherwise: Expr) -> Expr:
            for condition in inside:
                value = select(condition, value, otherwise)
            return value

        zero = const(0, value.dtype)
        if reduced:
            value = emit(guarded(value, zero), reduction)
        if folds or inside or not reduced:
            before = previous(*indices) if previous else zero
            emit(guarded(call(reduction, before, value) if reduction and folds else value, before))

    def _clauses(self, scope: Scope, clauses: list[Any]) -> tuple[dict[Var, Range], list[Expr]]:
        given: dict[Var, Range] = {}
        witnesses = []
        for clause in clauses:
            with blame(self.source, clause):
                first, *others = clause.children
                if clause.data == "exists":
                    witnesses.append(scope.expression(first))
                elif clause.data == "let":
                    scope.define(str(first), scope.expression(others[1]))
                else:
                    variable = Var(str(first), INDEX)
                    if variable in given:
                        raise InputError(f"'{first}' has a range already")
                    if variable not in scope.indices:
                        scope.declare_index(variable.name)
                    given[variable] = self._range(scope, *others)
        return given, witnesses

    def _range(self, scope: Scope, *ends: Syntax) -> Range:
        start, stop = (Simplifier()(scope.integer(end, "a bound")) for end in ends)
        if any(end.depends_on_data or not end.variables <= set(self.sizes.values()) for end in (start, stop)):
            raise InputError("a bound may use only numbers and size variables")
        if isinstance(length := Simplifier()(stop - start), Const) and length.value < 0:
            raise InputError("this range ends before it starts")
        return Range(start, stop)

    def _stored(self, name: str, rank: int, value: Expr, reduction: Reduction | None) -> Expr:
        """The value in the type of the tensor that takes it."""
        if value.dtype == BOOL and reduction in ("add", "mul"):
            value = cast(value, INT32)
        value = widen(value) if reduction else value
        earlier = self.written.get(name)
        stated = (earlier.dtype, len(earlier.shape)) if earlier else self.declared.get(name)
        dtype, expected_rank = stated or (value.dtype, rank)
        if rank != expected_rank:
            raise InputError(f"'{name}' has {expected_rank} dimensions, not {rank}")
        if reduction and dtype.is_narrow:
            raise InputError(f"'{name}' holds {dtype}, but a reduction folds in float; reduce into a temporary first")
        if promote(value.dtype, dtype) != dtype:
            raise InputError(f"'{name}' holds {dtype}, so a {value.dtype} needs converting with {dtype}(...)")
        return cast(value, dtype)


def _length(span: Range) -> Expr:
    """The end of a range from 0 is an extent as it stands, so that extents print and parse back."""
    return span.stop if span.start is index(0) else Simplifier()(call("max", span.stop - span.start, 0))
