"""Goes through regions one operation at a time, and gathers the steps that they become."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Const, Expr, Tensor, Var
from tc_onnx.lifting.program import Refusal, Step, Store
from tc_onnx.lifting.sources.mlir.functions import Function
from tc_onnx.lifting.sources.mlir.names import Names, plain_operation
from tc_onnx.lifting.sources.mlir.tokens import Cursor, Token
from tc_onnx.lifting.sources.mlir.types import Memref, Type, read_type, spelling

# A number is a literal or the reading of a variable, and a memref is the array itself.
Value = Expr | Tensor
# It reads what follows its name, emits its steps, and gives its results.
Operation = Callable[["Translation", Cursor], Sequence[Value]]

_DEEPEST_REGIONS = 40  # with those of the functions that are called
_MOST_OPERATIONS = 20_000


class Translation:
    def __init__(self, functions: Mapping[str, Function], operations: Mapping[str, Operation]) -> None:
        self.functions, self._operations = functions, operations
        self.names = Names()
        self.line = 1  # of the operation at hand
        self.result_name = ""  # of its first result
        self._values: ChainMap[str, Value] = ChainMap()
        self._steps: list[Step] = []
        self._regions: list[Token] = []
        self._count = 0

    def emit(self, *steps: Step) -> None:
        self._steps += steps

    @contextmanager
    def block(self) -> Iterator[list[Step]]:
        """Gathers the steps that are emitted meanwhile."""
        outer, self._steps = self._steps, []
        yield self._steps
        self._steps = outer

    def variable(self, name: str, dtype: DType) -> Tensor:
        return Tensor(self.names.fresh(name), dtype, ())

    def holding(self, name: str, value: Expr) -> Tensor:
        """A new variable with that value."""
        variable = self.variable(name, value.dtype)
        self.emit(Store(self.line, variable(), value))
        return variable

    def open_extent(self, array: str, axis: int) -> Var:
        return Var(self.names.fresh(f"{array}_dim{axis}"), INDEX)

    def operand(self, cursor: Cursor) -> Value:
        name = cursor.next("a value", "%.+").text
        if name.removesuffix("#0") not in self._values:
            raise cursor.error(f"'{name}' is not defined here")
        return self._values[name.removesuffix("#0")]

    def number(self, cursor: Cursor) -> Expr:
        value = self.operand(cursor)
        if isinstance(value, Tensor):
            raise cursor.error("expected a number, but found a memref")
        return value

    def subscript(self, cursor: Cursor) -> Expr:
        value = self.number(cursor)
        check_types(cursor, [value], [INDEX])
        return value

    def memref(self, cursor: Cursor) -> Tensor:
        value = self.operand(cursor)
        if not isinstance(value, Tensor):
            raise cursor.error("expected a memref, but found a number")
        return value

    def region(self, body: Token, arguments: Mapping[str, Value], terminator: str) -> list[Value]:
        """Emits its steps, and gives the operands of its terminator. A function sees nothing but its arguments."""
        if any(body is outer for outer in self._regions):
            raise Refusal(self.line, "a function calls itself")
        if len(self._regions) == _DEEPEST_REGIONS:
            raise Refusal(self.line, f"loops, branches and calls are nested more than {_DEEPEST_REGIONS} deep")
        outer = self._values, self.line, self.result_name
        self._values = (ChainMap() if terminator == "return" else self._values).new_child(dict(arguments))
        self._regions.append(body)
        results = self._operations_up_to(terminator, Cursor(body))
        self._regions.pop()
        self._values, self.line, self.result_name = outer
        return results

    def _operations_up_to(self, terminator: str, cursor: Cursor) -> list[Value]:
        while cursor.ahead:
            results = _read_results(cursor)
            token = cursor.next("an operation", r'[A-Za-z_"^].*')
            name, self.line = plain_operation(token.text), token.line
            if name == terminator or (name, terminator) == ("scf.reduce", "scf.yield"):  # which ends scf.parallel
                return self._yielded(cursor)
            if name not in self._operations:
                raise _unknown(token, name)
            self._count += 1
            if self._count > _MOST_OPERATIONS:
                raise Refusal(self.line, f"with its calls, the function has more than {_MOST_OPERATIONS} operations")
            self.result_name = results[0][0] if results else ""
            self._define(results, self._operations[name](self, cursor))
        if terminator == "return":
            raise cursor.error("the function does not end with 'return'")
        return []

    def _yielded(self, cursor: Cursor) -> list[Value]:
        cursor.skip_attributes()
        values = cursor.separated(self.operand) if cursor.ahead.startswith("%") else []
        if values:
            cursor.skip_attributes()
            cursor.expect(":")
            check_types(cursor, values, cursor.separated(read_type))
        cursor.finish()
        return values

    def _define(self, results: Sequence[tuple[str, int]], values: Sequence[Value]) -> None:
        if not results:
            return
        if (named := sum(size for _, size in results)) != len(values):
            raise InputError(f"line {self.line}: {named} results are named, but the operation has {len(values)}")
        names = [f"{name}#{n}" if n else name for name, size in results for n in range(size)]
        for name, value in zip(names, values, strict=True):
            if name in self._values:
                raise InputError(f"line {self.line}: '{name}' is defined twice")
            self._values[name] = value if isinstance(value, Const | Tensor) else self.holding(name, value)()


def check_types(cursor: Cursor, values: Sequence[Value], types: Sequence[Type]) -> None:
    """Of a memref it looks at the rank and the elements, since a cast may change what is known of the extents."""
    if len(values) != len(types):
        raise cursor.error(f"expected {len(types)} values, but found {len(values)}")
    for value, wanted in zip(values, types, strict=True):
        found = Memref(value.dtype, (None,) * len(value.shape)) if isinstance(value, Tensor) else value.dtype
        if found != (Memref(wanted.dtype, (None,) * len(wanted.extents)) if isinstance(wanted, Memref) else wanted):
            raise cursor.error(f"expected {spelling(wanted)}, but found {spelling(found)}")


def read_name(cursor: Cursor) -> str:
    """Of a value that is being defined."""
    return cursor.next("a name such as %0", "%[^#]+").text


def read_colon(cursor: Cursor) -> None:
    """The one before an operation's types, which its attributes precede."""
    cursor.skip_attributes()
    cursor.expect(":")


def _read_results(cursor: Cursor) -> list[tuple[str, int]]:
    """The names before `=`, each with the number of results that it stands for."""
    if not cursor.ahead.startswith("%"):
        return []
    results = cursor.separated(lambda item: (read_name(item), _group_size(item)))
    cursor.expect("=")
    return results


def _group_size(cursor: Cursor) -> int:
    return int(cursor.next("a number of results", r"[1-9]\d{0,5}").text) if cursor.accept(":") else 1


def _unknown(token: Token, name: str) -> InputError:
    if name in ("return", "affine.yield", "scf.yield"):
        return InputError(f"line {token.line}: '{token.text}' cannot end this region")
    if name.startswith(("^", "cf.")) or name in ("br", "cond_br"):
        return Refusal(token.line, "jumps between blocks are not supported; lift the code before it is lowered to them")
    if name.startswith('"'):
        return Refusal(token.line, f"the operation {token.text} is in the generic form, which is not supported")
    return Refusal(token.line, f"the operation '{token.text}' is not supported")
