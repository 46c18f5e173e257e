"""Correctly rounded results that NumPy has no operation for.

Most go through rounding to odd: an inexact value keeps its last bit set, so that rounding it again does no harm.
"""

import math
from fractions import Fraction

import numpy as np

_HALFWAY = 1 << 28  # in the 29 bits that a double has beyond a float
_SPLITTER = 2.0**27 + 1


def sum_and_error(a, b):
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def odd_sum(a, b):
    total, error = sum_and_error(a, b)
    bits, inexact = total.view(np.int64), np.abs(error) > 0
    return ((bits - (inexact & (np.signbit(error) != np.signbit(total)))) | inexact).view(np.float64)


def redirected(nearest, too_high, too_low, mode):
    """Turns a result rounded to nearest into one rounded as `mode` says."""
    down = too_high & {"rn": False, "rm": True, "rp": False, "rz": nearest > 0}[mode]
    up = too_low & {"rn": False, "rm": False, "rp": True, "rz": nearest < 0}[mode]
    return np.where(down, np.nextafter(nearest, -np.inf), np.where(up, np.nextafter(nearest, np.inf), nearest))


def to_float(double, mode):
    nearest = double.astype(np.float32)
    return nearest if mode == "rn" else redirected(nearest, nearest > double, nearest < double, mode)


def float_sum(a, b, mode):
    """Of two doubles, rounded to a float."""
    # Rounding down makes terms that cancel give -0.
    return to_float(-odd_sum(-a, -b) if mode == "rm" else odd_sum(a, b), mode)


def double_sum(a, b, mode):
    if mode == "rm":
        return -double_sum(-a, -b, "rp")
    total, error = sum_and_error(a, b)
    error = np.where(np.isinf(total) & np.isfinite(a) & np.isfinite(b), -total, error)
    return redirected(total, error < 0, error > 0, mode)


def float_fma(a, b, c, mode):
    product = a.astype(np.float64) * b.astype(np.float64)
    if mode == "rn":
        # Rounding twice can only go wrong exactly between two floats; for subnormals that lies at other bits.
        total = product + c.astype(np.float64)
        if not np.count_nonzero(total.view(np.int64).astype(np.int32) & (2 * _HALFWAY - 1) == _HALFWAY):
            try:
                with np.errstate(under="raise"):
                    return total.astype(np.float32)
            except FloatingPointError:
                pass
    return float_sum(product, c.astype(np.float64), mode)


def double_fma(a, b, c):
    """Boldo and Melquiond's method, with fractions where it would overflow or underflow."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product = a * b
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product_error = ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low
    total, total_error = sum_and_error(c, product)
    result = total + odd_sum(total_error, product_error)
    unsafe = ~np.isfinite(result) | (np.abs(product) < 2.0**-900)
    if unsafe.any():
        is_finite = np.isfinite(a) & np.isfinite(b)
        result = np.where(unsafe, np.where(is_finite & np.isinf(c), c, total), result)
        hard = unsafe & is_finite & np.isfinite(c) & (a != 0) & (b != 0)
        result[hard] = list(map(_exact_fma, a[hard], b[hard], c[hard]))
    return result


def _halves(a):
    scaled = a * _SPLITTER
    high = scaled - (scaled - a)
    return high, a - high


def _exact_fma(a, b, c):
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf
