"""Floating-point arithmetic. An approximate instruction gives the nearest value, which a GPU need not."""

import numpy as np

from tests.gpu.ptx.instructions.forms import FLOAT, form
from tests.gpu.ptx.instructions.rounding import double_fma, double_sum, float_fma, float_sum, to_float

_EXACT = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "neg": np.negative,
}
_APPROXIMATE = {
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}


def flushed(a):
    tiny = np.abs(a) < np.finfo(a.dtype).smallest_normal
    return np.where(tiny, a * 0, a) if tiny.any() else a


def saturated(a):
    return np.where(a > 0, np.minimum(a, 1), 0)


def _compute(operands, function, arity, kind, flushes):
    def flushing(*values):
        return flushed(function(*map(flushed, values)))

    return operands.compute(flushing if flushes else function, kind, *[kind] * arity)


@form(
    "(add|sub|mul|div|rcp|sqrt).rn(.ftz)?.(f32)",
    "(add|sub|mul|div|rcp|sqrt).rn().(f64)",
    "(add|sub|mul|abs|neg)(.ftz)?.(f32)",
    "(add|sub|mul|abs|neg)().(f64)",
    "(div).full(.ftz)?.(f32)",
)
def _nearest(operands, name, flushes, kind):
    return _compute(operands, _EXACT[name], _EXACT[name].nin, kind, flushes)


@form("(add|sub|mul).(rz|rm|rp)(.ftz)?.f32")
def _directed_float(operands, name, mode, flushes):
    def compute(a, b):
        a, b = a.astype(np.float64), b.astype(np.float64)
        return to_float(a * b, mode) if name == "mul" else float_sum(a, b if name == "add" else -b, mode)

    return _compute(operands, compute, 2, "f32", flushes)


@form("(add|sub).(rz|rm|rp).f64")
def _directed_double(operands, name, mode):
    return _compute(operands, lambda a, b: double_sum(a, b if name == "add" else -b, mode), 2, "f64", False)


@form("fma.(rn|rz|rm|rp)(.ftz)?.f32")
def _float_fma(operands, mode, flushes):
    return _compute(operands, lambda a, b, c: float_fma(a, b, c, mode), 3, "f32", flushes)


@form("fma.rn.f64")
def _double_fma(operands):
    return _compute(operands, double_fma, 3, "f64", False)


@form("(rcp|sqrt|rsqrt|ex2|lg2|sin|cos).approx(.ftz)?.(f32)", "(tanh).approx().(f32)", "(rsqrt).approx().(f64)")
def _approximate(operands, name, flushes, kind):
    function = _APPROXIMATE[name]
    return _compute(operands, lambda a: function(a.astype(np.float64)).astype(a.dtype), 1, kind, flushes)


@form("(rcp|rsqrt).approx.ftz.f64")
def _rough_double(operands, name):
    """These see and give only the upper word."""

    def upper(a):
        return (a.view(np.uint64) >> 32 << 32).view(np.float64)

    return _compute(operands, lambda a: upper(_APPROXIMATE[name](upper(a))), 1, "f64", True)


@form("div.approx(.ftz)?.f32")
def _fast_divide(operands, flushes):
    """It multiplies by a reciprocal, and that of a huge divisor is zero."""
    return _compute(operands, lambda a, b: a / np.where(np.abs(b) > 2.0**126, b * np.inf, b), 2, "f32", flushes)


@form("(min|max)(.ftz)?(.NaN)?.(f32)", "(min|max)()().(f64)")
def _extreme(operands, name, flushes, keeps_nan, kind):
    def choose(a, b):
        low, high = (a, b) if name == "min" else (b, a)
        a_wins = (low < high) | ((a == b) & np.signbit(low))
        return np.where(a_wins | np.isnan(a if keeps_nan else b), a, b)

    return _compute(operands, choose, 2, kind, flushes)


@form(f"copysign.({FLOAT})")
def _copy_sign(operands, kind):
    return _compute(operands, lambda sign, size: np.copysign(size, sign), 2, kind, False)


@form(f"testp.(finite|infinite|number|notanumber).({FLOAT})")
def _classify(operands, name, kind):
    tests = {"finite": np.isfinite, "infinite": np.isinf, "number": lambda a: a == a, "notanumber": np.isnan}
    return operands.compute(tests[name], "pred", kind)
