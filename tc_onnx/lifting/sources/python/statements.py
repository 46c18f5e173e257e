"""Translates Python's statements, with calls of the file's own functions written out in place."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Const, Expr
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Branch, Loop, Skip
from tc_onnx.lifting.sources.python.arithmetic import negation
from tc_onnx.lifting.sources.python.expressions import as_tuple, names_in
from tc_onnx.lifting.sources.python.iteration import each
from tc_onnx.lifting.sources.python.library import named
from tc_onnx.lifting.sources.python.lists import Collector, appended_once, collecting
from tc_onnx.lifting.sources.python.values import Function, Misfit, Obstacle, Value, as_integers, as_value
from tc_onnx.lifting.sources.python.variables import Scope
from tc_onnx.lifting.sources.python.webs import Web, Webs, body_of
from tc_onnx.lifting.sources.python.writer import Writer

_MOST_STATEMENTS = 5000  # with all calls written out
_NOUNS: dict[type[ast.stmt], str] = {
    ast.Break: "'break' lets the data decide when a loop ends",
    ast.Raise: "an exception is raised, other than by a check of the arguments",
    ast.Global: "a global variable is changed",
    ast.Nonlocal: "a variable of an outer function is changed",
}


@dataclass
class Findings:
    """Of one reading. It goes on past an obstacle, since a later statement may show a guess to be wrong."""

    webs: dict[ast.AST, Webs]
    obstacles: list[tuple[int, Obstacle]] = field(default_factory=list)
    checks: list[Expr] = field(default_factory=list)  # what is asserted of the arguments, where we understand it
    statements: int = 0
    open: list[ast.AST] = field(default_factory=list)  # the functions that are being read


class Frame(Scope):
    """One call of a function."""

    def __init__(self, writer: Writer, findings: Findings, function: Function) -> None:
        if function.node not in findings.webs:
            findings.webs[function.node] = Webs(function.node)
        super().__init__(writer, findings.webs[function.node], function.lookup)
        self.findings, self.function = findings, function
        self.results: list[object] = []
        self.loops = self.forks = 0  # those that are open; a fork is a branch with a `return`

    def run(self, arguments: Mapping[str, object]) -> object:
        node = self.function.node
        if node.args.vararg or node.args.kwarg:
            raise Obstacle(f"'{self.function.name}' takes any number of arguments")
        if node in self.findings.open:
            raise Obstacle(f"'{self.function.name}' calls itself")
        for parameter in self.function.parameters:
            self.bind(parameter, arguments[parameter.arg])
        self.findings.open.append(node)
        self.block(body_of(node))
        self.findings.open.pop()
        if not self.results:
            raise Obstacle(f"'{self.function.name}' does not return")
        return self.results[-1]

    def inline(self, node: ast.Call, function: Function, args: Sequence[object], named: Mapping[str, object]) -> object:
        writer, names = self.writer, [parameter.arg for parameter in function.parameters]
        arguments = dict(zip(names, args, strict=False))
        is_surplus = len(args) > len(names) - len(function.node.args.kwonlyargs) or not arguments.keys().isdisjoint(
            named
        )
        if is_surplus or {*arguments, *named, *function.optional} != set(names):
            raise Obstacle(f"the arguments do not fit '{function.name}'")
        arguments |= named
        arguments |= {name: function.default(name) for name in function.optional - arguments.keys()}
        calls, line = writer.calls, writer.line
        writer.calls = (*calls, node)
        try:
            return Frame(writer, self.findings, function).run(arguments)
        finally:
            writer.calls, writer.line = calls, line

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for place, statement in enumerate(statements):
            self.writer.line = statement.lineno
            self.findings.statements += 1
            is_fork = isinstance(statement, ast.If) and not self.loops and _has(ast.Return, [statement])
            try:
                if self.findings.statements > _MOST_STATEMENTS:
                    raise Obstacle("the function is too long, once its calls are written out")
                if is_fork and isinstance(statement, ast.If):
                    return self._if(statement, statements[place + 1 :])
                self._statement(statement)
            except Obstacle as obstacle:
                self.findings.obstacles.append((self.writer.line, obstacle))
            if isinstance(statement, ast.Return | ast.Continue):
                break
        return None

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                pass
            case ast.Expr(ast.Call() as call):
                self.evaluate(call)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.evaluate(value))
            case ast.Assign(targets, value):
                thing = self.kept(self.evaluate(value), getattr(targets[0], "id", "value"))
                for target in targets:
                    self.assign(target, thing)
            case ast.AugAssign():
                self._augment(statement)
            case ast.If():
                self._if(statement, None)
            case ast.For(orelse=[]):
                self._for(statement)
            case ast.While(orelse=[]):
                self._while(statement)
            case ast.Continue() if self.loops:
                self.writer.steps.append(Skip(statement.lineno))
            case ast.Return(value):
                self._return(self.evaluate(value) if value else None)
            case ast.Assert(test):
                self._check(test)
            case ast.FunctionDef():
                self.bind(statement, self.define(statement))
            case ast.Import(aliases) | ast.ImportFrom(names=aliases):
                for alias in aliases:
                    self.bind(alias, named(imported_path(statement, alias)))
            case _:
                first_line = ast.unparse(statement).partition("\n")[0]
                is_else = isinstance(statement, ast.For | ast.While)
                reason = "a loop has an 'else'" if is_else else f"'{first_line[:40]}' is not understood"
                raise Obstacle(_NOUNS.get(type(statement), reason))

    def _augment(self, statement: ast.AugAssign) -> None:
        target, op, operand = statement.target, statement.op, statement.value
        if isinstance(target, ast.Subscript):
            owner, key = (self.ahead_of([operand], x) for x in self.evaluate_all([target.value, target.slice]))
            self.update(owner, key, lambda old: self.binary(op, self.ahead_of([operand], old), self.evaluate(operand)))
            return
        if not isinstance(target, ast.Name):
            raise Obstacle(f"an assignment to '{ast.unparse(target)[:40]}' is not understood")
        old = as_value(self.read(target))
        new = self.binary(op, old, self.evaluate(operand))
        if old.lists:
            raise Obstacle("a list changes its length")
        if old.rank:
            self.writer.fill(old, as_value(new))
        elif as_value(new).rank and old.ranked_by:
            raise Misfit("an array is added to a number", (old.ranked_by, as_value(new).rank))
        elif as_value(new).rank:
            raise Misfit(f"'{target.id}' holds now a number and now an array")
        else:
            self.bind(target, replace(as_value(new), ranked_by=old.ranked_by))

    def _if(self, statement: ast.If, rest: Sequence[ast.stmt] | None) -> None:
        """One with a `return` takes the rest of the function into its arms."""
        writer, test, arms = self.writer, statement.test, [statement.body, statement.orelse]
        for raising, arm in enumerate(arms):
            if arm and isinstance(arm[-1], ast.Raise) and not self.loops:
                self._check(test, is_true=bool(raising))
                return self.block([*arms[1 - raising], *(rest or ())])
        condition = self.condition(test)
        if isinstance(condition, Const):
            return self.block([*arms[not condition.value], *(rest or ())])
        blocks, before = [], self.bindings
        for arm in arms:
            self.bindings = before if rest is None else dict(before)
            with writer.aside() as steps, self._within(depth=rest is None, forks=rest is not None):
                self.block([*arm, *(rest or ())])
            blocks.append(tuple(steps))
        return writer.steps.append(Branch(writer.line, condition, *blocks))

    def _for(self, loop: ast.For) -> None:
        items, steps = self.evaluate(as_tuple(loop.iter)), self.writer.steps
        skips = _has(ast.Continue, loop.body)
        webs = filter(None, map(self.webs.of, appended_once(loop.body)))
        lists = {web: x for web in webs if isinstance(x := self.bindings.get(web), Collector) and x.block is steps}
        if lists and not skips:
            return self._collect(loop, items, lists)
        if isinstance(items, tuple) and not skips:
            for item in [*map(self.kept, items)]:
                self.assign(loop.target, item)
                with self._within(loops=True):
                    self.block(loop.body)
            return None

        def body(item: object) -> None:
            self.assign(loop.target, item)
            self.block(loop.body)

        with self._within(depth=True, loops=True):
            return each(self.writer, items, body, names_in(loop.target))

    def _collect(self, loop: ast.For, items: object, lists: Mapping[Web, Collector]) -> None:
        stem = next(iter(names_in(loop.target)), "i")
        with self._within(depth=True, loops=True), collecting(self.writer, [*lists.values()], items, stem) as item:
            self.assign(loop.target, item)
            self.block(loop.body)
        self.bindings |= {web: collector.array for web, collector in lists.items()}

    def _while(self, loop: ast.While) -> None:
        writer = self.writer
        with writer.aside() as test:
            self._find_bounds(loop.test)
            condition = self.condition(loop.test)
        with writer.aside() as body, self._within(depth=True, loops=True):
            self.block(loop.body)
        writer.steps += [*test, Loop(writer.line, condition, tuple(body), tuple(test))]

    def _find_bounds(self, test: ast.expr) -> None:
        """A scalar parameter that a loop compares with an integer is one too."""
        match test:
            case ast.BoolOp(_, operands):
                for operand in operands:
                    self._find_bounds(operand)
            case ast.Compare(left, _, others):
                with self.writer.aside():
                    sides = [side for side in self.evaluate_all([left, *others]) if isinstance(side, Value)]
                for side in sides if any(side.dtype == INDEX for side in sides) else ():
                    if side.typed_by and not any(read.subscripts for read in reads(side.element)):
                        as_integers(side)

    def _check(self, test: ast.expr, *, is_true: bool = True) -> None:
        """It only narrows the valid arguments, so it need not be understood."""
        writer = self.writer
        with writer.aside() as steps, suppress(Obstacle):
            condition = self.condition(test)
            if not steps and not self.depth and not self.forks and not writer.calls:
                self.findings.checks.append(condition if is_true else negation(condition))

    def _return(self, thing: object) -> None:
        if self.loops:
            raise Obstacle("'return' lets the data decide when a loop ends")
        result = self._merged(thing, ()) if self.forks else thing
        if self.results and _outline(result) != _outline(self.results[-1]):
            raise Obstacle("the function returns different arrays, or different kinds of things, in different cases")
        self.results.append(result)

    def _merged(self, thing: object, place: tuple[int, ...]) -> object:
        if isinstance(thing, tuple):
            return tuple(self._merged(item, (*place, number)) for number, item in enumerate(thing))
        if isinstance(thing, Value) and not thing.rank:
            return self.writer.assign(("return", place), "result", thing)
        return self.kept(thing, "result")

    @contextmanager
    def _within(self, *, depth: bool = False, loops: bool = False, forks: bool = False) -> Iterator[None]:
        before = self.depth, self.loops, self.forks
        self.depth, self.loops, self.forks = self.depth + depth, self.loops + loops, self.forks + forks
        try:
            yield
        finally:
            self.depth, self.loops, self.forks = before


def imported_path(statement: ast.stmt, alias: ast.alias) -> str:
    if isinstance(statement, ast.ImportFrom):
        return f"{'.' * statement.level}{statement.module or ''}.{alias.name}"
    return alias.name if alias.asname else alias.name.partition(".")[0]


def _outline(thing: object) -> object:
    if isinstance(thing, tuple):
        return tuple(map(_outline, thing))
    return ((thing.element, thing.shape) if thing.rank else "number") if isinstance(thing, Value) else thing


def _has(kind: type[ast.stmt], statements: Sequence[ast.stmt]) -> bool:
    """Whether there is such a statement among them, or in their branches."""
    return any(isinstance(s, kind) or (isinstance(s, ast.If) and _has(kind, [*s.body, *s.orelse])) for s in statements)
