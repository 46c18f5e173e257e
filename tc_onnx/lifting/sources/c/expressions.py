"""Translates expressions. Their side effects become steps, which come before whatever uses the value."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from pycparser import c_ast

from tc_onnx.lang.dtypes import BOOL, INT32, DType
from tc_onnx.lang.ir import Const, Expr, Read, cast, const
from tc_onnx.lifting.program import Branch, Step
from tc_onnx.lifting.sources.c import arithmetic
from tc_onnx.lifting.sources.c.arithmetic import FALSE, TRUE, as_index, converted
from tc_onnx.lifting.sources.c.builder import Builder, stored_in
from tc_onnx.lifting.sources.c.datatypes import VOID, ArrayOf, PointerTo, Type, bytes_in, element_type
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.headers import UINT64
from tc_onnx.lifting.sources.c.pointers import NULL, Null, Place, Pointer, PointerVariable, compared
from tc_onnx.lifting.sources.c.storage import Storage
from tc_onnx.lifting.sources.c.syntax import STEPS
from tc_onnx.lifting.sources.c.values import Meaning, Memory, Record, Value, as_number, as_pointer, kept, value_of

_ONE = const(1, INT32)


class Expressions(ABC):
    builder: Builder
    storage: Storage

    @abstractmethod
    def look_up(self, name: str) -> Meaning: ...

    @abstractmethod
    def type_of(self, node: c_ast.Node) -> Type: ...

    @abstractmethod
    def call(self, name: str, arguments: Sequence[c_ast.Node]) -> Value: ...

    def value(self, node: c_ast.Node) -> Value:
        return value_of(self.meaning(node))

    def number(self, node: c_ast.Node) -> Expr:
        return as_number(self.value(node))

    def condition(self, node: c_ast.Node) -> Expr:
        value = self.value(node)
        if isinstance(value, Pointer | Null | Record):
            return FALSE if value is NULL else TRUE
        return arithmetic.truth(as_number(value))

    def perform(self, node: c_ast.Node) -> None:
        """For its side effects alone."""
        match node:
            case c_ast.ExprList(exprs=parts):
                for part in parts:
                    self.perform(part)
            case c_ast.Assignment():
                self._assignment(node, is_used=False)
            case c_ast.UnaryOp(op=symbol, expr=operand) if symbol in STEPS:
                self._update(self.meaning(operand), STEPS[symbol], _ONE)
            case _:
                self.meaning(node)

    def meaning(self, node: c_ast.Node) -> Meaning:
        match node:
            case c_ast.ID(name=name):
                return self.look_up(name)
            case c_ast.Constant(type=kind, value=text):
                return arithmetic.literal(kind, text)
            case c_ast.ArrayRef(name=array, subscript=subscript):
                return Place(as_pointer(self._binary("+", *self.in_order([array, subscript]))))
            case c_ast.StructRef(name=owner, field=field):
                if not isinstance(record := self.value(owner), Record):
                    raise Mistake(f"only a struct has members such as '{field.name}'")
                return record.member(field.name)
            case c_ast.UnaryOp(op=symbol, expr=operand):
                return self._unary(symbol, operand)
            case c_ast.BinaryOp(op="&&" | "||"):
                return self._logical(node)
            case c_ast.BinaryOp(op=symbol, left=left, right=right):
                return self._binary(symbol, *self.in_order([left, right]))
            case c_ast.TernaryOp():
                return self._ternary(node)
            case c_ast.Assignment():
                return self._assignment(node, is_used=True)
            case c_ast.Cast(to_type=written, expr=operand):
                return self._cast(self.type_of(written), self.value(operand))
            case c_ast.ExprList(exprs=[*first, last]):
                self.perform(c_ast.ExprList(first))
                return self.value(last)
            case c_ast.FuncCall(name=c_ast.ID(name=name), args=arguments):
                return self.call(name, arguments.exprs if arguments else [])
            case c_ast.FuncCall():
                raise Obstacle("a function is called through a pointer")
        raise Obstacle("this kind of expression cannot be lifted")

    def in_order(self, nodes: Sequence[c_ast.Node]) -> list[Value]:
        """Each value is what it was before the side effects of the later ones."""
        values: list[Value] = []
        for node in nodes:
            with self.builder.aside() as effects:
                value = self.value(node)
            values = [*(kept(self.builder, earlier, stored_in(effects)) for earlier in values), value]
            self.builder.add(*effects)
        return values

    def _unary(self, symbol: str, operand: c_ast.Node) -> Meaning:
        if symbol == "sizeof":
            return cast(bytes_in(self._measured(operand)), UINT64)
        if symbol == "!":
            return arithmetic.operation("not", self.condition(operand))
        if symbol in ("+", "-", "~"):
            return arithmetic.unary(symbol, self.number(operand))
        if symbol not in ("*", "&", *STEPS):
            raise Obstacle(f"'{symbol}' cannot be lifted")
        meaning = self.meaning(operand)
        if symbol in STEPS:
            return self._step(meaning, STEPS[symbol], gives_old=symbol.startswith("p"))
        if isinstance(meaning, Record):
            return meaning
        if symbol == "*":
            return Place(as_pointer(value_of(meaning)))
        if not isinstance(meaning, Place):
            raise Obstacle("the address of a pointer or of a constant is taken")
        return meaning.address

    def _measured(self, operand: c_ast.Node) -> Type:
        """The type of what `sizeof` is applied to. A pointer need not be set for that."""
        match operand:
            case c_ast.Typename():
                return self.type_of(operand)
            case c_ast.UnaryOp(op="*", expr=inner) | c_ast.ArrayRef(name=inner):
                if isinstance(outer := self._measured(inner), ArrayOf | PointerTo):
                    return outer.inner
        if not isinstance(operand, c_ast.ID | c_ast.StructRef | c_ast.Constant):
            raise Obstacle("'sizeof' can be lifted only of a type, a variable or an element")
        match meaning := self.meaning(operand):
            case Place(address):
                return address.target
            case Pointer() | PointerVariable():
                return PointerTo(meaning.target)
        return as_number(meaning).dtype

    def _binary(self, symbol: str, left: Value, right: Value) -> Value:
        if symbol == "+" and isinstance(right, Pointer):
            left, right = right, left
        if isinstance(left, Pointer) and isinstance(right, Expr) and symbol in ("+", "-"):
            return left.moved(symbol, as_index(right))
        if isinstance(left, Expr) and isinstance(right, Expr):
            return arithmetic.binary(symbol, left, right)
        if symbol in ("==", "!=") and isinstance(left, Record) and right is NULL:
            return FALSE if symbol == "==" else TRUE
        if symbol in ("-", "<", "<=", ">", ">=", "==", "!="):
            return compared(symbol, _pointer_or_null(left), _pointer_or_null(right))
        if isinstance(left, Record | Null | Memory):
            as_pointer(left)  # which says what is wrong with it
        raise Mistake(f"'{symbol}' does not apply to such operands")

    def _logical(self, node: c_ast.BinaryOp) -> Expr:
        left, decisive = self.condition(node.left), TRUE if node.op == "||" else FALSE
        if isinstance(left, Const):
            return decisive if left is decisive else self.condition(node.right)
        with self.builder.block() as effects:
            right = self.condition(node.right)
        arms: list[tuple[list[Step], Expr]] = [(effects, right), ([], decisive)]
        return self._either(left, arms[::-1] if node.op == "||" else arms, BOOL)

    def _ternary(self, node: c_ast.TernaryOp) -> Value:
        condition, arms = self.condition(node.cond), []
        for arm in (node.iftrue, node.iffalse):
            with self.builder.block() as effects:
                arms.append((effects, self.value(arm)))
        (first_steps, first), (second_steps, second) = arms
        if isinstance(first, Expr) and isinstance(second, Expr):
            dtype = arithmetic.common_type(first.dtype, second.dtype)
            return self._either(condition, [(first_steps, first), (second_steps, second)], dtype)
        if isinstance(condition, Const):
            steps, value = arms[not condition.value]
            self.builder.add(*steps)
            return value
        if not (isinstance(first, Pointer) and isinstance(second, Pointer)) or first_steps or second_steps:
            raise Obstacle("'?:' chooses between things other than numbers")
        if replace(first, subscripts=second.subscripts) != second:
            raise Obstacle(f"'?:' chooses between the arrays '{first.array.name}' and '{second.array.name}'")
        pairs = zip(first.subscripts, second.subscripts, strict=True)
        return replace(first, subscripts=tuple(a if a is b else arithmetic.choice(condition, a, b) for a, b in pairs))

    def _either(self, condition: Expr, arms: Sequence[tuple[list[Step], Expr]], dtype: DType) -> Expr:
        if not any(steps for steps, _ in arms):
            return arithmetic.choice(condition, *(cast(value, dtype) for _, value in arms))
        result = self.builder.scalar("chosen", dtype)
        for steps, value in arms:
            with self.builder.block(steps):
                self.builder.store(result, value)
        self.builder.add(Branch(self.builder.line, condition, tuple(arms[0][0]), tuple(arms[1][0])))
        return result

    def _cast(self, to: Type, value: Value) -> Value:
        if to == VOID:
            return None
        if not isinstance(to, PointerTo):
            return converted(as_number(value), element_type(to))
        if isinstance(value, Memory | Record):
            return value
        pointer = _pointer_or_null(value)
        return pointer.seen_as(to.inner) if isinstance(pointer, Pointer) else pointer

    def _assignment(self, node: c_ast.Assignment, *, is_used: bool) -> Value:
        value = self.value(node.rvalue)
        with self.builder.aside() as effects:
            target = self.meaning(node.lvalue)
        value = kept(self.builder, value, stored_in(effects))
        self.builder.add(*effects)
        if node.op != "=":
            value = self._binary(node.op[:-1], value_of(target), value)
        if is_used and isinstance(target, Place) and isinstance(value, Expr) and target.address.subscripts:
            value = self.builder.frozen(converted(value, target.address.array.dtype), "stored")
            self.assign(target, value)
            return value
        self.assign(target, value)
        return value_of(target) if is_used else None

    def _update(self, target: Meaning, symbol: str, operand: Value) -> None:
        self.assign(target, self._binary(symbol, value_of(target), operand))

    def _step(self, target: Meaning, symbol: str, *, gives_old: bool) -> Value:
        """Where it is exact, the old value is the new one with the step undone, which leaves no copy to track."""
        old = value_of(target)
        if isinstance(old, Read) and (old.subscripts or old.dtype.is_float or old.dtype.bits < 32):
            old = self.builder.frozen(old, "earlier")
            new = converted(arithmetic.binary(symbol, old, _ONE), old.dtype)
            self.assign(target, new)
            return old if gives_old else new
        self._update(target, symbol, _ONE)
        return self._binary("-" if symbol == "+" else "+", value_of(target), _ONE) if gives_old else value_of(target)

    def assign(self, target: Meaning, value: Value) -> None:
        match target:
            case PointerVariable() if isinstance(value, Memory):
                target.assign(self.storage.allocated(target.name, target.target, value))
            case PointerVariable():
                pointer = _pointer_or_null(value)
                target.assign(pointer.seen_as(target.target) if isinstance(pointer, Pointer) else pointer)
            case Place(Pointer(target=DType()) as address):
                self.builder.store(address.element, as_number(value))
            case Place(Pointer(target=PointerTo()) as address):
                self.storage.set_row(address, value)
            case Pointer() | Record():
                raise Obstacle("a struct, or a pointer that is global or in a struct, is assigned to")
            case _:
                raise Mistake("this cannot be assigned to")


def _pointer_or_null(value: Value) -> Pointer | Null:
    if isinstance(value, Null) or (isinstance(value, Const) and value.value == 0):
        return NULL
    return as_pointer(value)
