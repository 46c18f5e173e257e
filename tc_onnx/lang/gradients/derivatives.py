"""What each operator passes to its operands of the gradient of its result."""

import math

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.expressions import formula
from tc_onnx.lang.gradients.terms import Term
from tc_onnx.lang.ir import Call, Const, Expr, call, cast

_SIGN = "(x > 0 ? 1.0 : x < 0 ? -1.0 : 0.0)"
_HALVED_IN_A_TIE = "g * (x == y ? 0.5 : 1.0)"
_LN2, _LN10, _ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)

# A formula for each of the operands x, y and z, or None where the result is flat in it. The result is r and its
# gradient g. That always comes first in a product, which lets `sums` take the other factors off one by one.
_SHARES: dict[str, tuple[str | None, ...]] = {
    "neg": ("-g",),
    "add": ("g", "g"),
    "sub": ("g", "-g"),
    "mul": ("g * y", "g * x"),
    "div": ("g / y", "-g * r / y"),
    "fma": ("g * y", "g * x", "g"),
    **dict.fromkeys(["abs", "fabs"], (f"g * {_SIGN}",)),
    **dict.fromkeys(["min", "max", "fmin", "fmax"], (_HALVED_IN_A_TIE, _HALVED_IN_A_TIE)),
    **dict.fromkeys(["floor", "ceil", "trunc", "round", "rint", "logb"], (None,)),
    "copysign": (f"g * {_SIGN} * copysign(1.0, y)", None),
    "nextafter": ("g", None),
    "fmod": ("g", "-g * rint((x - r) / y)"),
    "remainder": ("g", "-g * rint((x - r) / y)"),
    "exp": ("g * r",),
    "exp2": (f"g * r * {_LN2}",),
    "expm1": ("g * exp(x)",),
    "log": ("g / x",),
    "log2": (f"g / x / {_LN2}",),
    "log10": (f"g / x / {_LN10}",),
    "log1p": ("g / (1 + x)",),
    "sqrt": ("g / (2 * r)",),
    "cbrt": ("g / (3 * r * r)",),
    "pow": ("g * (y == 0 ? 0.0 : y * pow(x, y - 1))", "g * (x == 0 ? 0.0 : r * log(x))"),
    "hypot": ("g * (r == 0 ? 0.0 : x / r)", "g * (r == 0 ? 0.0 : y / r)"),
    "erf": (f"g * exp(-x * x) * {_ERF_SLOPE}",),
    "erfc": (f"-g * exp(-x * x) * {_ERF_SLOPE}",),
    "sin": ("g * cos(x)",),
    "cos": ("-g * sin(x)",),
    "tan": ("g * (1 + r * r)",),
    "asin": ("g / sqrt((1 - x) * (1 + x))",),
    "acos": ("-g / sqrt((1 - x) * (1 + x))",),
    "atan": ("g / (1 + x * x)",),
    "atan2": ("g * y / (x * x + y * y)", "-g * x / (x * x + y * y)"),
    "sinh": ("g * cosh(x)",),
    "cosh": ("g * sinh(x)",),
    "tanh": ("g * (1 - r * r)",),
    "asinh": ("g / hypot(x, 1.0)",),
    "acosh": ("g / sqrt((x - 1) * (x + 1))",),
    "atanh": ("g / ((1 - x) * (1 + x))",),
    "j0": ("-g * j1(x)",),
    "j1": ("g * (x == 0 ? 0.5 : j0(x) - r / x)",),
    "y0": ("-g * y1(x)",),
    "y1": ("g * (y0(x) - r / x)",),
}

# Where the operand x has a say in the result, against the operand y.
_WINS = {"min": "!(x > y)", "max": "!(x < y)", "fmin": "x <= y || y != y", "fmax": "x >= y || y != y"}
_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def varies_with(node: Call, position: int) -> bool:
    return node.args[position].dtype.is_float and (node.op not in _SHARES or _SHARES[node.op][position] is not None)


def share(node: Call, position: int, gradient: Term) -> Term:
    """The gradient of an operand with which the node varies. That of a narrow value is a float."""
    operand, g = node.args[position], gradient.value
    match node.op, node.args:
        case "cast", _:
            return Term(gradient.guards, cast(g, operand.dtype.widened))
        case "select", (condition, _, _):
            return gradient.where(condition if position == 1 else _negation(condition))
        case "pow", (_, Const(exponent)) if exponent:
            return Term(
                gradient.guards, g * exponent * (operand if exponent == 2 else call("pow", operand, exponent - 1))
            )
        case op, _ if op in _WINS:
            gradient = gradient.where(_wins(op, operand, node.args[1 - position]))
    if node.op not in _SHARES or not (source := _SHARES[node.op][position]):
        raise InputError(f"no derivative of '{node.op}' is known; write the backward comprehension by hand")
    return Term(gradient.guards, formula(source, g.dtype, g=g, r=node, **dict(zip("xyz", node.args, strict=False))))


def _wins(op: str, operand: Expr, rival: Expr) -> Expr:
    condition = formula(_WINS[op], operand.dtype, x=operand, y=rival)
    is_a_number = isinstance(rival, Const) and not math.isnan(rival.value)
    return condition.operands[0] if op in ("fmin", "fmax") and is_a_number else condition


def _negation(condition: Expr) -> Expr:
    """As a comparison where it is one of indices, from which the simplifier can learn."""
    match condition:
        case Call(op, (left, right)) if op in _OPPOSITES and left.dtype == INDEX:
            return call(_OPPOSITES[op], left, right)
    return call("not", condition)
