"""Translates statements, and inlines calls."""

from collections.abc import Sequence

from pycparser import c_ast

from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Const, Expr
from tc_onnx.lifting.program import Block, Branch, Loop, Skip
from tc_onnx.lifting.sources.c import library
from tc_onnx.lifting.sources.c.arithmetic import FALSE, TRUE, converted
from tc_onnx.lifting.sources.c.builder import stored_in
from tc_onnx.lifting.sources.c.datatypes import VOID, Struct
from tc_onnx.lifting.sources.c.declarations import Declarations, Frame
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.syntax import STEPS, changed_names, is_new_or_null, nodes_in, parameters_of, sole_result
from tc_onnx.lifting.sources.c.unit import Unit
from tc_onnx.lifting.sources.c.values import Record, Value, as_number, value_of

_MOST_INLINED_CALLS = 2000
_OBSTACLES = {
    c_ast.Break: "'break' ends the loop early, so its number of iterations is not known beforehand",
    c_ast.Goto: "'goto' cannot be lifted",
    c_ast.Switch: "'switch' cannot be lifted; write it with 'if'",
}


class Statements(Declarations):
    unit: Unit
    callers: list[str]
    inlined = 0

    def execute(self, node: c_ast.Node | None) -> None:
        if node is None:
            return
        self.locate(node)
        match node:
            case c_ast.Compound(block_items=items):
                with self.scope():
                    for item in items or ():
                        self.execute(item)
            case c_ast.Decl() | c_ast.Typedef():
                self.declare(node)
            case c_ast.DeclList(decls=declarations):
                for declaration in declarations:
                    self.declare(declaration)
            case c_ast.If():
                self._branch(node)
            case c_ast.For():
                with self.scope():
                    self.execute(node.init)
                    self._loop(node, node.next)
                    self.release_scalars()
            case c_ast.While() | c_ast.DoWhile():
                self._loop(node, None)
            case c_ast.Continue():
                if not self.frame.loops:
                    raise Mistake("'continue' is outside all loops")
                self.builder.add(Skip(self.builder.line))
            case c_ast.Return(expr=result):
                self._return(result)
            case c_ast.Label(stmt=labelled):
                self.execute(labelled)
            case c_ast.EmptyStatement() | c_ast.StaticAssert():
                pass
            case _ if type(node) in _OBSTACLES:
                raise Obstacle(_OBSTACLES[type(node)])
            case _:
                self.perform(node)

    def locate(self, node: c_ast.Node) -> None:
        if node.coord and node.coord.line:
            self.builder.line = node.coord.line

    def _block(self, node: c_ast.Node | None) -> Block:
        with self.builder.block() as steps:
            self.execute(node)
        return tuple(steps)

    def _branch(self, node: c_ast.If) -> None:
        line, condition = self.builder.line, self.condition(node.cond)
        if isinstance(condition, Const):
            self.execute(node.iftrue if condition.value else node.iffalse)
        else:
            self.builder.add(Branch(line, condition, self._block(node.iftrue), self._block(node.iffalse)))

    def _loop(self, node: c_ast.Node, advance: c_ast.Node | None) -> None:
        """The condition's side effects come before the loop, and again after each iteration."""
        line, is_tested_first = node.coord.line, not isinstance(node, c_ast.DoWhile)
        self.frame.loops += 1
        with self.builder.block():  # for pointers, which must know what is repeated
            body = () if is_tested_first else self._block(node.stmt)
            self.builder.line = line
            with self.builder.aside() as test:
                condition = self.condition(node.cond) if node.cond else TRUE
            body = self._block(node.stmt) if is_tested_first else body
            steps = self._block(advance)
        self.frame.loops -= 1
        self.builder.add(*(() if is_tested_first else self.builder.without_skips(body)), *test)
        if condition is not FALSE:
            self.builder.add(Loop(line, condition, body, (*steps, *test)))

    def _return(self, result: c_ast.Node | None) -> None:
        if self.frame.loops:
            raise Obstacle("'return' ends the loop early, so its number of iterations is not known beforehand")
        if result is not None and self.frame.result is not None:
            self.assign(self.frame.result, self.value(result))
        elif result is not None:
            self.perform(result)
        self.builder.add(Skip(self.builder.line))

    def run_body(self, function: c_ast.FuncDef) -> Value:
        """Its parameters are in the present frame. Gives what it returns."""
        self.locate(function.decl)
        of = self.type_of(function.decl.type.type)
        results = [node.expr for node in nodes_in(function.body) if isinstance(node, c_ast.Return) and node.expr]
        if sum(not is_new_or_null(result) for result in results) > 1:
            self.frame.changed.add("result")
        if results and of != VOID:
            self.frame.result = self.variable("result", of)
        # Outside this block, a pointer result is known only if every `return` gives it the same array.
        self.builder.add(*self._block(function.body))
        return value_of(self.frame.result)

    def call(self, name: str, arguments: Sequence[c_ast.Node]) -> Value:
        if name in self.frame.names or name in self.unit.definitions:
            raise Obstacle(f"'{name}' is a pointer to a function")
        if name in self.unit.functions:
            return self._inline(name, self.in_order(arguments))
        name = name.removeprefix("__builtin_")
        if not library.is_known(name):
            raise Obstacle(f"the effect of a call is not known, since {self.unit.missing(name)}")
        return library.apply(self.builder, name, self.in_order(arguments), is_generic="<tgmath.h>" in self.unit.unread)

    def _inline(self, name: str, arguments: Sequence[Value]) -> Value:
        self.inlined += 1
        if name in self.callers:
            raise Obstacle(f"'{name}' is recursive")
        if self.inlined > _MOST_INLINED_CALLS:
            raise Obstacle(f"there are more than {_MOST_INLINED_CALLS} calls to inline")
        function = self.unit.function(name)
        parameters = parameters_of(function)
        library.check_count(name, len(parameters), len(arguments))
        has_no_effects = self._is_formula(name, ())
        self.callers.append(name)
        with self.entered(Frame(changed_names(function.body))), self.builder.aside() as steps:
            copies = []
            for parameter, argument in zip(parameters, arguments, strict=True):
                of = self.type_of(parameter.type)
                if isinstance(of, Struct) and isinstance(argument, Record):
                    self.frame.names[parameter.name] = argument
                    copies.append(argument)
                    continue
                is_known = isinstance(argument, Expr) and self.builder.is_fixed(argument)
                in_place = has_no_effects or (is_known and parameter.name not in self.frame.changed)
                self.bind(parameter.name, of, argument, in_place=in_place)
            of = self.type_of(function.decl.type.type)
            if has_no_effects and isinstance(of, DType):
                result: Value = converted(as_number(self.value(sole_result(function))), of)
            else:
                result = self.run_body(function)
        self.callers.pop()
        for record in copies:
            record.check_unchanged(stored_in(steps))
        self.builder.add(*self.builder.without_skips(steps))
        return result

    def _is_formula(self, name: str, callers: Sequence[str]) -> bool:
        """Whether the function only returns a value, so that a call can stay an expression."""
        if name not in self.unit.functions:
            return library.is_pure(name)
        if name in callers or (result := sole_result(self.unit.function(name))) is None:
            return False
        nodes = list(nodes_in(result))
        callees = {getattr(node.name, "name", "") for node in nodes if isinstance(node, c_ast.FuncCall)}
        if any(isinstance(node, c_ast.Assignment) or getattr(node, "op", "") in STEPS for node in nodes):
            return False
        return not changed_names(result) and all(self._is_formula(callee, [*callers, name]) for callee in callees)
