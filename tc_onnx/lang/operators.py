"""The operators and builtins, and the types that they take and give."""

from enum import Enum, auto

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BOOL, FLOAT, INDEX, INT32, DType, promote


class Kind(Enum):
    ARITHMETIC = auto()  # any number; a bool counts as int32
    ORDER = auto()  # any type; a bool stays a bool
    REAL = auto()  # at least float
    SPECIAL = auto()  # likewise, for the rarer functions of the C library
    BITS = auto()  # integers
    SUBSCRIPT = auto()  # integers, as int64
    COMPARISON = auto()
    LOGIC = auto()


def _group(kind: Kind, arity: int, names: str) -> dict[str, tuple[Kind, int]]:
    return dict.fromkeys(names.split(), (kind, arity))


OPERATORS = {
    **_group(Kind.ARITHMETIC, 1, "neg abs"),
    **_group(Kind.ARITHMETIC, 2, "add sub mul div"),
    **_group(Kind.ORDER, 2, "min max"),
    **_group(Kind.REAL, 1, "exp exp2 expm1 log log2 log10 log1p sqrt cbrt erf erfc"),
    **_group(Kind.REAL, 1, "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"),
    **_group(Kind.REAL, 1, "fabs floor ceil trunc round rint"),
    **_group(Kind.REAL, 2, "pow atan2 copysign fmax fmin fmod hypot"),
    **_group(Kind.REAL, 3, "fma"),
    **_group(Kind.SPECIAL, 1, "lgamma tgamma j0 j1 y0 y1 logb"),
    **_group(Kind.SPECIAL, 2, "remainder nextafter"),
    **_group(Kind.BITS, 1, "bit_not"),
    **_group(Kind.BITS, 2, "mod trunc_div trunc_mod bit_and bit_or bit_xor shift_left shift_right"),
    **_group(Kind.SUBSCRIPT, 2, "checked"),
    **_group(Kind.COMPARISON, 2, "lt le gt ge eq ne"),
    **_group(Kind.LOGIC, 1, "not"),
    **_group(Kind.LOGIC, 2, "and or"),
}

# Infix operators by symbol, loosest first. The grammar has the same levels.
INFIX_LEVELS = (
    {"||": "or"},
    {"&&": "and"},
    {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    {"+": "add", "-": "sub"},
    {"*": "mul", "/": "div", "%": "mod"},
)
INFIX = {symbol: name for level in INFIX_LEVELS for symbol, name in level.items()}
PREFIX = {"-": "neg", "!": "not"}
BUILTINS = OPERATORS.keys() - INFIX.values() - set(PREFIX.values())
COMPARISONS = frozenset(name for name, (kind, _) in OPERATORS.items() if kind is Kind.COMPARISON)
DIVISIONS = ("div", "mod", "trunc_div", "trunc_mod")
REDUCTION_SYMBOLS = {"add": "+=", "mul": "*=", "min": "min=", "max": "max="}


def check_arity(name: str, expected: int, given: int) -> None:
    if given != expected:
        raise InputError(f"'{name}' takes {expected} argument{'s' * (expected > 1)}, not {given}")


def signature(name: str, arity: int, common: DType) -> tuple[DType, DType]:
    """The operand type and result type of an operator whose operands promote to `common`."""
    kind, expected = OPERATORS[name]
    check_arity(name, expected, arity)
    if kind is Kind.LOGIC and common != BOOL:
        raise InputError(f"a logical operator needs bool operands, not {common}; compare with '!= 0'")
    if kind in (Kind.BITS, Kind.SUBSCRIPT) and common.is_float:
        raise InputError(f"'{name}' needs integers, not {common}" + "; use fmod" * name.endswith("mod"))
    common = common.widened
    if kind in (Kind.REAL, Kind.SPECIAL):
        common = promote(common, FLOAT)
    elif kind is Kind.SUBSCRIPT:
        common = INDEX
    elif kind in (Kind.ARITHMETIC, Kind.BITS) and common == BOOL:
        common = INT32
    return common, BOOL if kind is Kind.COMPARISON else common
