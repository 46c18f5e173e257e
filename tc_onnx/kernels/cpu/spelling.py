"""What C with vector types adds to the common spelling."""

from collections.abc import Iterator

from tc_onnx.kernels.loops import Buffer, Either, Fail, IndirectLoad, Load, PartialLoad, Prefetch, QuadLoad, Step, Store
from tc_onnx.kernels.spelling import ATOM, UNARY, Spelled, Speller
from tc_onnx.lang.dtypes import BOOL, DOUBLE, FLOAT, INDEX, INT32, INT64, DType
from tc_onnx.lang.ir import Call, Expr
from tc_onnx.lang.operators import INFIX, PREFIX

SUFFIXES = {FLOAT: "", DOUBLE: "_double", INT32: "_int", INT64: "_long"}  # of the functions on each type's vectors

_VECTORS = {FLOAT: "tc_floats", DOUBLE: "tc_doubles", INT32: "tc_ints", INT64: "tc_longs"}
_BITWISE = ("bit_and", "bit_or", "bit_xor", "bit_not", "shift_left", "shift_right")
_BUILT_IN = {*INFIX.values(), *PREFIX.values(), *_BITWISE}  # these work on vectors as they do on scalars
_BESSEL = ("j0", "j1", "y0", "y1")  # not every compiler knows these, and not every C library has them for floats


class CSpeller(Speller):
    math_prefix = "__builtin_"

    def type(self, dtype: DType) -> str:
        if dtype.lanes > 1:
            return _VECTORS[dtype.with_lanes(1)]
        if dtype.is_narrow:
            return "uint16_t"
        return "_Bool" if dtype == BOOL else dtype.name if dtype.is_float else f"{dtype.name}_t"

    def non_finite(self, name: str, dtype: DType) -> str:
        return f"__builtin_{name}{'f' * (dtype == FLOAT)}" + ('("")' if name == "nan" else "()")

    def spell(self, expr: Expr) -> Spelled:
        match expr:
            case Either(condition, buffer, offset, other):
                place = f"tc_address({self.name(buffer)}, {self(offset)})"
                return f"tc_either({self(condition)}, {place}, {self.name(other)})", ATOM
            case IndirectLoad(buffer, offset, dtype, pointer):
                place = self._from(pointer, buffer, offset)
                return (f"{_function('load', dtype)}({place})", ATOM) if dtype.lanes > 1 else (f"*({place})", UNARY)
            case PartialLoad(buffer, offset, dtype, count, pointer):
                place = self._from(pointer, buffer, offset) if pointer else f"&{self.element(buffer, offset)}"
                return f"{_function('load_first', dtype)}({place}, {self(count)})", ATOM
            case QuadLoad(buffer, offset, dtype, stride):
                return f"{_function('load_quads', dtype)}(&{self.element(buffer, offset)}, {stride})", ATOM
            case Load(buffer, offset) if expr.dtype.lanes > 1:
                return f"{_function('load', expr.dtype)}(&{self.element(buffer, offset)})", ATOM
            case Call(op) if expr.dtype.lanes > 1 and op not in _BUILT_IN:
                return self._vector(expr)
            case Call("lane", (vector, lane)):
                return f"{self(vector, ATOM)}[{self(lane)}]", ATOM
            case Call("min" | "max" as op, args) if expr.dtype == INDEX:
                return f"tc_{op}({self.arguments(args)})", ATOM
            case Call("min" | "max" as op, args):
                a, b = (self(arg, 8) for arg in args)
                keeps_nan = f" || {a} != {a}" if expr.dtype.is_float else ""
                return f"{a} {'<' if op == 'min' else '>'} {b}{keeps_nan} ? {a} : {b}", 0
            case Call("abs", (value,)) if not expr.dtype.is_float:
                return "{0} < 0 ? -({0}) : {0}".format(self(value, 8)), 0
            case Call(op, (value,)) if op in _BESSEL:
                return f"({{ extern double {op}(double); ({expr.dtype}){op}({self(value)}); }})", ATOM
        return super().spell(expr)

    def step(self, step: Step) -> Iterator[str]:
        match step:
            case Store(buffer, offset, value, Expr() as count):
                place = f"&{self.element(buffer, offset)}"
                yield f"{_function('store_first', value.dtype)}({place}, {self(value)}, {self(count)});"
            case Store(buffer, offset, value) if value.dtype.lanes > 1:
                yield f"{_function('store', value.dtype)}(&{self.element(buffer, offset)}, {self(value)});"
            case Prefetch(buffer, offset, is_urgent):
                yield f"tc_prefetch{'_urgent' * is_urgent}({self.name(buffer)}, {self(offset)});"
            case Fail(fault):
                yield f"return TC_{fault.name};"
            case _:
                yield from super().step(step)

    def _from(self, pointer: Expr, buffer: Buffer, offset: Expr) -> str:
        return f"(const {buffer.dtype} *){self(pointer)} + {self(offset, UNARY)}"

    def _vector(self, expr: Call) -> Spelled:
        args = self.arguments(expr.args)
        match expr.op:
            case "vector":
                return f"({self.type(expr.dtype)}){{{args}}}", ATOM
            case "bitcast":
                return f"({self.type(expr.dtype)}){self(expr.args[0], UNARY)}", UNARY
            case "cast":
                return f"__builtin_convertvector({args}, {self.type(expr.dtype)})", ATOM
        return f"{_function(expr.op, expr.dtype)}({args})", ATOM


def _function(name: str, vector: DType) -> str:
    return f"tc_{name}{SUFFIXES[vector.with_lanes(1)]}"
