"""The functions of the C library that a loop program can express."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

from tc_onnx.lang.dtypes import DOUBLE, FLOAT, INDEX, INT32, INT64, DType
from tc_onnx.lang.ir import Const, Expr, call, cast, const, select
from tc_onnx.lang.operators import OPERATORS, Kind
from tc_onnx.lifting.program import Store, counted
from tc_onnx.lifting.sources.c.arithmetic import ONE, ZERO, as_index, common_type, exact_quotient, times
from tc_onnx.lifting.sources.c.builder import Builder
from tc_onnx.lifting.sources.c.faults import Mistake, Obstacle
from tc_onnx.lifting.sources.c.pointers import Pointer
from tc_onnx.lifting.sources.c.values import Memory, Value, as_number, as_pointer, kept

Formula = tuple[int, Callable[..., Expr]]  # with its number of arguments


def _builtin(name: str) -> Formula:
    return OPERATORS[name][1], lambda *arguments: call(name, *arguments)


def _as_long(rounding: str) -> Formula:
    return 1, lambda x: cast(call(rounding, x), INT64)


# Each has a version for `double`, and one for `float` whose name ends in f.
_REAL: dict[str, Formula] = {
    **{name: _builtin(name) for name, (kind, _) in OPERATORS.items() if kind in (Kind.REAL, Kind.SPECIAL)},
    **dict.fromkeys(["lround", "llround"], _as_long("round")),
    **dict.fromkeys(["lrint", "llrint"], _as_long("rint")),
    "nearbyint": _builtin("rint"),
    "fdim": (2, lambda x, y: select(call("le", x, y), const(0, x.dtype), x - y)),
}
_TESTS: dict[str, Callable[[Expr], Expr]] = {
    "isnan": lambda x: call("ne", x, x),
    "isfinite": lambda x: call("fabs", x) < math.inf,
    "isinf": lambda x: call("eq", call("fabs", x), math.inf),
}
_ABSOLUTE = {"abs": INT32, "labs": INT64, "llabs": INT64}
_ON_MEMORY = {
    "malloc": 1, "alloca": 1, "calloc": 2, "aligned_alloc": 2, "free": 1, "memset": 3, "memcpy": 3, "bzero": 2,
}  # fmt: skip


def is_pure(name: str) -> bool:
    return name in _REAL or name.removesuffix("f") in _REAL or name in _TESTS or name in _ABSOLUTE


def is_known(name: str) -> bool:
    return is_pure(name) or name in _ON_MEMORY


def apply(builder: Builder, name: str, arguments: Sequence[Value], *, is_generic: bool) -> Value:
    """With `is_generic`, arguments choose between `double` and `float`, as they do with tgmath.h."""
    stem = name if name in _REAL else name.removesuffix("f")
    check_count(name, _REAL[stem][0] if stem in _REAL else _ON_MEMORY.get(name, 1), len(arguments))
    if name in _ON_MEMORY:
        return _on_memory(builder, name, arguments)
    numbers = [as_number(argument) for argument in arguments]
    if name in _ABSOLUTE:
        return call("abs", cast(numbers[0], _ABSOLUTE[name]))
    own_type = reduce(common_type, (number.dtype if number.dtype.is_float else DOUBLE for number in numbers))
    if name in _TESTS:
        return _TESTS[name](cast(numbers[0], own_type))
    dtype = FLOAT if stem != name else own_type if is_generic else DOUBLE
    return _REAL[stem][1](*(cast(number, dtype) for number in numbers))


def check_count(function: str, expected: int, given: int) -> None:
    if given != expected:
        raise Mistake(f"'{function}' takes {expected} argument{'s' * (expected != 1)}, not {given}")


def _on_memory(builder: Builder, name: str, arguments: Sequence[Value]) -> Value:
    if name == "free":
        return None
    size = as_index(as_number(arguments[-1]))
    if name == "calloc":
        return Memory(times(as_index(as_number(arguments[0])), size), is_cleared=True)
    if name.endswith(("alloc", "alloca")):
        return Memory(size, is_cleared=False)
    target = as_pointer(arguments[0])
    dtype = target.array.dtype
    count = exact_quotient(size, dtype.itemsize)
    if count is None:
        raise Obstacle(f"'{name}' needs a size that is written as a multiple of the size of an element")
    if name == "memcpy":
        source: Pointer | Expr = as_pointer(arguments[1]).seen_as(dtype)
    else:
        source = _repeated(as_number(arguments[1]) if name == "memset" else ZERO, dtype)
    fill(builder, target.seen_as(dtype), count, source)
    return target


def _repeated(byte: Expr, dtype: DType) -> Expr:
    if isinstance(byte, Const) and (byte.value == 0 or dtype.kind in "iu"):
        return const(int.from_bytes(bytes([int(byte.value) % 256]) * dtype.itemsize), dtype)
    raise Obstacle("'memset' can be lifted only with a literal byte, and on floats only with 0")


def fill(builder: Builder, target: Pointer, count: Expr, source: Pointer | Expr) -> None:
    """Copies elements, or stores a constant in them."""
    changed = {target.array}

    def store(to: Pointer, origin: Pointer | Expr, at: Expr) -> Store:
        value = origin.moved("+", at).element if isinstance(origin, Pointer) else origin
        return Store(builder.line, to.moved("+", at).element, value)

    if count is ONE:  # also of a variable, which has no subscript
        builder.add(store(target, source, ZERO))
        return
    counter = builder.scalar("at", INDEX)
    body = store(kept(builder, target, changed), kept(builder, source, changed), counter)
    builder.add(*counted(builder.line, counter.tensor, ZERO, kept(builder, count, changed), ONE, (body,)))
