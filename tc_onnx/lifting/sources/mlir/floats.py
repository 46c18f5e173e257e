"""What the operations on floats compute, and the functions of the C library."""

import math
from functools import partial

from tc_onnx.lang.dtypes import BOOL, DOUBLE, FLOAT, INT32, INT64, DType
from tc_onnx.lang.formulas import FORMULAS, expand
from tc_onnx.lang.ir import Expr, call, cast, const
from tc_onnx.lang.operators import OPERATORS, Kind
from tc_onnx.lifting.sources.mlir.integers import Formula

_SAME_NAMES = (
    "exp exp2 expm1 log log2 log10 log1p sqrt cbrt erf erfc sin cos tan asin acos atan atan2 "
    "sinh cosh tanh asinh acosh atanh floor ceil trunc round copysign fma"
)
_OTHER_NAMES = {
    "addf": "add", "subf": "sub", "mulf": "mul", "divf": "div", "remf": "fmod", "negf": "neg",
    "maximumf": "max", "minimumf": "min", "maxnumf": "fmax", "minnumf": "fmin",
    "absf": "fabs", "powf": "pow", "roundeven": "rint",
}  # fmt: skip


def _rounded(formula: Formula) -> Formula:
    """The language computes 16-bit floats as `float`, and MLIR rounds after each operation."""
    return lambda *operands: cast(formula(*operands), operands[0].dtype)


# Each with the number of its operands.
FUNCTIONS: dict[str, tuple[int, Formula]] = {
    name: (OPERATORS[op][1], _rounded(partial(call, op)))
    for name, op in ({name: name for name in _SAME_NAMES.split()} | _OTHER_NAMES).items()
} | {"rsqrt": (1, _rounded(partial(expand, "rsqrt")))}


def _is_normal(value: Expr) -> Expr:
    exponent_bits = value.dtype.bits - value.dtype.significant_bits
    smallest = math.ldexp(1, 2 - (1 << exponent_bits - 1))
    return call("and", call("fabs", value) >= smallest, call("fabs", value) < math.inf)


CLASSES: dict[str, Formula] = {
    "isnan": lambda x: call("ne", x, x),
    "isinf": lambda x: call("eq", call("fabs", x), math.inf),
    "isfinite": lambda x: call("fabs", x) < math.inf,
    "isnormal": _is_normal,
}


def _negation(predicate: Formula) -> Formula:
    return lambda a, b: call("not", predicate(a, b))


# An ordered comparison is false for a NaN. An unordered one is true, so it negates the opposite ordered one.
_ORDERED: dict[str, Formula] = {
    **{f"o{op}": partial(call, op) for op in ("eq", "lt", "le", "gt", "ge")},
    "one": lambda a, b: call("or", a < b, b < a),
    "ord": lambda a, b: call("and", call("eq", a, a), call("eq", b, b)),
}
_OPPOSITES = {"ueq": "one", "ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "uno": "ord"}

PREDICATES: dict[str, Formula] = {
    **_ORDERED,
    **{name: _negation(_ORDERED[opposite]) for name, opposite in _OPPOSITES.items()},
    "une": partial(call, "ne"),
    "true": lambda a, b: const(True, BOOL),
    "false": lambda a, b: const(False, BOOL),
}

_ABSOLUTE = {"abs": INT32, "labs": INT64, "llabs": INT64}


def library_function(name: str) -> tuple[list[DType], Formula] | None:
    """The types of its operands, of which the first is also the result's, and what it computes."""
    if name in _ABSOLUTE:
        return [_ABSOLUTE[name]], partial(call, "abs")
    for op, dtype in (name, DOUBLE), (name.removesuffix("f"), FLOAT):
        if op in OPERATORS and OPERATORS[op][0] in (Kind.REAL, Kind.SPECIAL):
            return [dtype] * OPERATORS[op][1], partial(call, op)
        if op in ("fdim", "exp10"):
            return [dtype] * FORMULAS[op][0], partial(expand, op)
    return None
