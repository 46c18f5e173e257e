"""Evaluates Python's expressions to values, and writes the steps that those need."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from tc_onnx.lang.ir import Const, Expr, call, cast
from tc_onnx.lifting.program import Branch, Store
from tc_onnx.lifting.sources.python import library
from tc_onnx.lifting.sources.python.arithmetic import FALSE, TRUE, either, negation, operate, truth
from tc_onnx.lifting.sources.python.indices import ONE, ZERO
from tc_onnx.lifting.sources.python.iteration import Body, Run, Stream, as_run, columns, each
from tc_onnx.lifting.sources.python.lists import Collector, collected
from tc_onnx.lifting.sources.python.reductions import matmul
from tc_onnx.lifting.sources.python.subscripts import stacked, subscripted
from tc_onnx.lifting.sources.python.values import (
    Function,
    Named,
    Obstacle,
    Shape,
    Value,
    as_index,
    as_number,
    described,
    number,
)
from tc_onnx.lifting.sources.python.writer import Writer

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder", ast.Pow: "power", ast.USub: "negative", ast.UAdd: "positive", ast.Invert: "invert",
    ast.BitAnd: "bitwise_and", ast.BitOr: "bitwise_or", ast.BitXor: "bitwise_xor",
    ast.LShift: "left_shift", ast.RShift: "right_shift",
    ast.Lt: "less", ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
    ast.Eq: "equal", ast.NotEq: "not_equal",
}  # fmt: skip


class Evaluator(ABC):
    """A value is computed only where it is used, so it must be kept if anything may be stored before that."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer

    @abstractmethod
    def read(self, name: ast.Name) -> object: ...

    @abstractmethod
    def assign(self, target: ast.expr, thing: object) -> None: ...

    @abstractmethod
    def define(self, node: ast.FunctionDef | ast.Lambda) -> Function: ...

    @abstractmethod
    def inline(
        self, node: ast.Call, function: Function, args: Sequence[object], named: Mapping[str, object]
    ) -> object: ...

    @abstractmethod
    def may_store(self, node: ast.AST) -> bool: ...

    def evaluate(self, node: ast.expr) -> object:
        writer = self.writer
        match node:
            case ast.Constant(bool() | int() | float() as literal):
                return number(literal)
            case ast.Constant(literal) if literal is None or literal is ... or isinstance(literal, str):
                return literal
            case ast.Name():
                return self.read(node)
            case ast.Attribute(owner, name):
                return library.attribute(writer, self.evaluate(owner), name)
            case ast.Subscript(owner, key):
                return subscripted(writer, *self.evaluate_all([owner, key]))
            case ast.Slice(start, stop, step):
                return slice(*self.evaluate_all([end or ast.Constant(None) for end in (start, stop, step)]))
            case ast.Tuple(items):
                return tuple(self.evaluate_all(items))
            case ast.List(items):
                return stacked(self.evaluate_all(items)) if items else Collector(writer)
            case ast.UnaryOp(ast.Not(), operand):
                return Value(negation(self.condition(operand)), is_weak=True)
            case ast.UnaryOp(op, operand):
                return operate(_OPERATORS[type(op)], self.evaluate(operand))
            case ast.BinOp(left, op, right):
                return self.binary(op, *self.evaluate_all([left, right]))
            case ast.Compare(left, ops, others):
                return self._compare(self.ahead_of(others, self.evaluate(left)), ops, others)
            case ast.BoolOp(op, operands):
                return self._connect(op, operands, self.evaluate)
            case ast.IfExp(test, chosen, otherwise):
                return self._choose(
                    self.condition(test), partial(self.evaluate, chosen), partial(self.evaluate, otherwise)
                )
            case ast.Call():
                return self._call(node)
            case ast.GeneratorExp(element, clauses):
                return self._generator(element, clauses)
            case ast.ListComp(element, clauses):
                return collected(writer, self._generator(element, clauses))
            case ast.Lambda():
                return self.define(node)
        raise Obstacle(f"'{ast.unparse(node)[:40]}' is not understood")

    def evaluate_all(self, nodes: Sequence[ast.expr]) -> list[object]:
        things: list[object] = []
        for place, node in enumerate(nodes):
            inner = node.value if isinstance(node, ast.Starred) else node
            thing = self.ahead_of(nodes[place + 1 :], self.evaluate(inner))
            if inner is node:
                things.append(thing)
            elif isinstance(thing, tuple):
                things += thing
            else:
                raise Obstacle(f"{described(thing)} is spread with *")
        return things

    def ahead_of(self, nodes: Sequence[ast.expr], thing: object) -> object:
        return self.kept(thing) if any(map(self.may_store, nodes)) else thing

    def kept(self, thing: object, stem: str = "held") -> object:
        match thing:
            case Value():
                return self.writer.kept(thing, stem)
            case Shape():
                return Shape(map(self.kept, thing), thing.owner)
            case tuple():
                return tuple(self.kept(item, stem) for item in thing)
            case slice():
                return slice(*map(self.kept, (thing.start, thing.stop, thing.step)))
        return thing

    def condition(self, node: ast.expr) -> Expr:
        if isinstance(node, ast.BoolOp):
            return self._truth(self._connect(node.op, node.values, lambda x: Value(self.condition(x), is_weak=True)))
        return self._truth(self.evaluate(node))

    def binary(self, op: ast.operator, left: object, right: object) -> object:
        match op, left, right:
            case ast.MatMult(), _, _:
                return matmul(self.writer, left, right)
            case ast.Add(), tuple(first), tuple(second):
                return (*first, *second)
            case (ast.Mult(), Value(lists=1) as items, count) | (ast.Mult(), count, Value(lists=1) as items):
                if items.shape != (ONE,):
                    raise Obstacle("a list is repeated that does not hold just one number")
                shape = (self.writer.clamped(as_index(count)),)
                return replace(items, element=items.at([ZERO]), shape=shape, is_view=False)
            case (ast.Mult(), Value(lists=2), _) | (ast.Mult(), _, Value(lists=2)):
                raise Obstacle("a list of rows is repeated, which makes them all one row")
        return operate(_OPERATORS[type(op)], left, right)

    def _truth(self, thing: object) -> Expr:
        if isinstance(thing, Value) and thing.lists:
            return call("gt", thing.shape[0], 0)
        if thing is None or isinstance(thing, str | tuple):
            return TRUE if thing else FALSE
        self.writer.tested.add((value := as_number(thing)).element)
        return truth(value.element)

    def _choose(self, condition: Expr, chosen: Callable[[], object], otherwise: Callable[[], object]) -> object:
        """Only the arm that is taken is evaluated."""
        if isinstance(condition, Const):
            return chosen() if condition.value else otherwise()
        writer = self.writer
        with writer.aside() as first:
            a = as_number(chosen())
        with writer.aside() as second:
            b = as_number(otherwise())
        value = either(Value(condition), a, b)
        if not first and not second:
            return value
        result = writer.scalar("chosen", value.dtype)
        for steps, arm in ((first, a), (second, b)):
            steps.append(Store(writer.line, result, cast(arm.element, value.dtype)))
        writer.steps.append(Branch(writer.line, condition, tuple(first), tuple(second)))
        return replace(value, element=result)

    def _connect(self, op: ast.boolop, operands: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]) -> object:
        first = self.ahead_of(operands[1:], evaluate(operands[0]))
        if len(operands) == 1:
            return first
        rest, is_and = partial(self._connect, op, operands[1:], evaluate), isinstance(op, ast.And)
        condition = self._truth(first)
        if isinstance(first, Value) and first.element is condition:
            first = replace(first, element=FALSE if is_and else TRUE)
        return self._choose(condition, rest, lambda: first) if is_and else self._choose(condition, lambda: first, rest)

    def _compare(self, left: object, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> object:
        is_search = isinstance(ops[0], ast.In | ast.NotIn)
        right = self.ahead_of(others[1:], self.evaluate(as_tuple(others[0]) if is_search else others[0]))
        first = _compared(ops[0], left, right)
        if len(ops) == 1:
            return first
        return self._choose(
            self._truth(first), partial(self._compare, right, ops[1:], others[1:]), lambda: number(False)
        )

    def _call(self, node: ast.Call) -> object:
        if any(keyword.arg is None for keyword in node.keywords):
            raise Obstacle("arguments are spread with **")
        name = node.func.attr if isinstance(node.func, ast.Attribute) else None
        head = self.evaluate(node.func.value if isinstance(node.func, ast.Attribute) else node.func)
        if name and not isinstance(head, Value | Collector):
            head, name = library.attribute(self.writer, head, name), None
        if isinstance(head, Named):
            library.check_known(head)
        # A list that is only an argument, such as a shape, is as good as a tuple.
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        given = given if isinstance(head, Function | Collector) else [*map(as_tuple, given)]
        match head, given:
            case Named("builtins.zip"), [ast.Starred(rows)]:
                return columns(self.writer, self.evaluate(rows))
        head, things = self.ahead_of(given, head), self.evaluate_all(given)
        args = things[: len(things) - len(node.keywords)]
        named = {str(keyword.arg): thing for keyword, thing in zip(node.keywords, things[len(args) :], strict=True)}
        self.writer.node = node
        match head:
            case Value() if name:
                return library.method(self.writer, head, name, args, named)
            case Collector() if name == "append" and len(args) == 1 and not named:
                head.append(args[0])
                return None
            case Collector():
                raise Obstacle("a list grows other than by 'append'")
            case Named():
                return library.called(self.writer, head, args, named)
            case Function():
                return self.inline(node, head, args, named)
        raise Obstacle(f"{described(head)} is called")

    def _generator(self, element: ast.expr, clauses: Sequence[ast.comprehension]) -> Run | Stream:
        writer, outermost = self.writer, self.evaluate(clauses[0].iter)
        if len(clauses) == 1 and not clauses[0].ifs and not isinstance(outermost, Stream):
            run = as_run(writer, outermost)

            def item(counter: Expr) -> object:
                self.assign(clauses[0].target, run.item(counter))
                return self.evaluate(element)

            return replace(run, item=item)

        def feed(body: Body, depth: int) -> None:
            if depth == len(clauses):
                return body(self.evaluate(element))
            clause = clauses[depth]

            def inside(item: object) -> None:
                self.assign(clause.target, item)
                condition = self.condition(ast.BoolOp(ast.And(), clause.ifs)) if clause.ifs else TRUE
                with writer.aside() as steps:
                    feed(body, depth + 1)
                writer.steps += steps if condition is TRUE else [Branch(writer.line, condition, tuple(steps))]

            return each(writer, self.evaluate(clause.iter) if depth else outermost, inside, names_in(clause.target))

        return Stream(lambda body, _: feed(body, 0))


def as_tuple(node: ast.expr) -> ast.expr:
    return ast.Tuple([*map(as_tuple, node.elts)]) if isinstance(node, ast.List) else node


def names_in(target: ast.AST) -> list[str]:
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]


def _compared(op: ast.cmpop, left: object, right: object) -> Value:
    match op:
        case ast.NotEq() if not (isinstance(left, Value) and isinstance(right, Value)):
            return _opposite(_compared(ast.Eq(), left, right))
        case ast.IsNot() | ast.NotIn():
            return _opposite(_compared(ast.Is() if isinstance(op, ast.IsNot) else ast.In(), left, right))
        case ast.Is() if left is None or right is None:
            return number(left is right)
        case ast.In() if isinstance(right, tuple):
            matches = (as_number(_compared(ast.Eq(), left, item)) for item in right)
            return reduce(partial(operate, "bitwise_or"), matches, number(False))
        case ast.Eq() if isinstance(left, tuple) and isinstance(right, tuple):
            matches = (as_number(_compared(op, a, b)) for a, b in zip(left, right, strict=False))
            return reduce(partial(operate, "bitwise_and"), matches, number(len(left) == len(right)))
        case ast.Eq() if all(side is None or isinstance(side, str) for side in (left, right)):
            return number(left == right)
        case ast.Is() | ast.In():
            raise Obstacle("'is' is understood only with None, and 'in' only with a tuple")
    return operate(_OPERATORS[type(op)], left, right)


def _opposite(value: Value) -> Value:
    return replace(value, element=negation(value.element))
