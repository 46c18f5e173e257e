"""The builtins that NumPy lacks, held against mpmath."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.lang.expressions import FUNCTIONS
from tc_onnx.lang.formulas import FORMULAS
from tc_onnx.lang.operators import OPERATORS, Kind

ORIGINAL = """acos acosh asin asinh atan atanh cbrt ceil cos cosh cospi cyl_bessel_i0 cyl_bessel_i1 erf erfc erfcinv
erfcx erfinv exp exp10 exp2 expm1 fabs floor j0 j1 lgamma log log10 log1p log2 logb normcdf normcdfinv rcbrt round
rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc y0 y1 atan2 copysign fdim fdivide fmax fmin fmod hypot nextafter pow
remainder rhypot fma norm3d rnorm3d norm4d rnorm4d min max"""

inf, nan = math.inf, math.nan


def erfcinv(q):
    if q > 1e-6:
        return mpmath.erfinv(1 - q)
    return mpmath.findroot(lambda x: mpmath.log(mpmath.erfc(x) / q), mpmath.sqrt(-mpmath.log(q)))


def spread(low, high, *more):
    return [*np.linspace(low, high, 24 - len(more)), *more]


# Each function of `x`, where it is tried, and some exact results.
TAILS = [1e-30, 1e-12, 1e-5, 0.49, 0.5, 0.51, 1e-300, 1e-100]
CASES = {
    "rsqrt(x)": (lambda x: 1 / mpmath.sqrt(x), spread(1e-30, 9), {0: inf, inf: 0, -1: nan}),
    "rcbrt(x)": (lambda x: mpmath.sign(x) / mpmath.cbrt(abs(x)), spread(-9, 8), {0: inf, -inf: 0}),
    "exp10(x)": (lambda x: 10**x, spread(-30, 30), {0: 1, -inf: 0}),
    "fdivide(x, 3)": (lambda x: x / 3, spread(-9, 9), {inf: inf}),
    "fdim(x, 1)": (lambda x: max(x - 1, 0), spread(-3, 3), {-inf: 0, inf: inf}),
    "rhypot(x, 2)": (lambda x: 1 / mpmath.norm([x, 2]), spread(-9, 9, 1e30, 1e300), {inf: 0}),
    "norm3d(1, x, 2)": (lambda x: mpmath.norm([1, x, 2]), spread(-9, 9, 1e30, 1e300), {-inf: inf}),
    "rnorm3d(1, 2, x)": (lambda x: 1 / mpmath.norm([1, x, 2]), spread(-9, 9, 1e30), {inf: 0}),
    "norm4d(x, 1, 2, 3)": (lambda x: mpmath.norm([x, 1, 2, 3]), spread(-9, 9, 1e30), {inf: inf}),
    "rnorm4d(1, 2, 3, x)": (lambda x: 1 / mpmath.norm([x, 1, 2, 3]), spread(-9, 9, 1e30), {inf: 0}),
    "sinpi(x)": (mpmath.sinpi, spread(-3, 4, 1e-20, 1000.999, 2.0**23 + 1), {1e30: 0, inf: nan}),
    "cospi(x)": (mpmath.cospi, spread(-3, 4, 0.4999, 1000.501, 2.0**23 + 1), {0.5: 0, 1e30: 1, inf: nan}),
    "erfcx(x)": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), spread(-9, 12, 7.99, 8, 1e4), {inf: 0, -inf: inf}),
    "erfinv(x)": (mpmath.erfinv, spread(-0.999999, 0.9999, 1e-20, 3e-8, 3e-4), {0: 0, 1: inf, -1: -inf, 1.5: nan}),
    "erfcinv(x)": (erfcinv, spread(0.01, 1.9999, *TAILS), {0: inf, 1: 0, 2: -inf, -1: nan, 3: nan}),
    "normcdf(x)": (mpmath.ncdf, spread(-2.5, 9), {-inf: 0, inf: 1}),
    "normcdfinv(x)": (lambda x: -mpmath.sqrt(2) * erfcinv(2 * x), spread(0.01, 0.9999, *TAILS), {0: -inf, 1: inf}),
    "cyl_bessel_i0(x)": (lambda x: mpmath.besseli(0, x), spread(-25, 30, 19.99, 20, 91, 713), {0: 1, -inf: inf}),
    "cyl_bessel_i1(x)": (lambda x: mpmath.besseli(1, x), spread(-25, 30, 1e-20, 20, 91, 713), {0: 0, -inf: -inf}),
    "tgamma(x)": (mpmath.gamma, spread(-4.5, 30.1), {0: inf, -1: nan, inf: inf}),
    "logb(x)": (lambda x: math.frexp(x)[1] - 1, spread(-9, 8, 1e-30), {0: -inf, inf: inf}),
    "remainder(x, 2)": (lambda x: math.remainder(x, 2), spread(-9, 9, 1, 3), {inf: nan}),
    "lgamma(x)": (lambda x: mpmath.log(abs(mpmath.gamma(x))), spread(-1.5, 50.1), {0: inf, 1: 0, -1: inf}),
    "j0(x)": (lambda x: mpmath.besselj(0, x), spread(-7, 8), {0: 1, inf: 0}),
    "j1(x)": (lambda x: mpmath.besselj(1, x), spread(-7, 8), {0: 0, inf: 0}),
    "y0(x)": (lambda x: mpmath.bessely(0, x), spread(0.01, 8), {0: -inf, -1: nan}),
    "y1(x)": (lambda x: mpmath.bessely(1, x), spread(0.01, 8), {0: -inf, -1: nan}),
}


def test_the_original_has_no_builtin_that_is_missing_or_untested():
    assert set(ORIGINAL.split()) <= FUNCTIONS
    special = {name for name, (kind, _) in OPERATORS.items() if kind is Kind.SPECIAL}
    assert {text.split("(")[0] for text in CASES} | {"nextafter"} == special | FORMULAS.keys()


@cache
def table(text, dtype):
    """The points that the type holds, and the function's values there. Then 8 points with exact values."""
    function, points, exact = CASES[text]
    with np.errstate(over="ignore"), mpmath.workdps(40):
        points = [x if np.isfinite(x) and x != 0 else 0.25 for x in np.array(points, dtype).tolist()]
        values = [float(function(mpmath.mpf(x))) for x in points]
        padding = [nan] * (8 - len(exact))
        return np.array([[*points, *exact, *padding], [*values, *exact.values(), *padding]], dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_builtins_are_within_16_units_of_the_last_place(execute, dtype):
    rows, expected = np.stack([table(text, dtype) for text in CASES], axis=1)
    body = "  ".join(f"Y{n}(i) = {text} where x = X({n}, i)" for n, text in enumerate(CASES))
    results = execute(f"def f({dtype}(F, N) X) -> ({', '.join(f'Y{n}' for n in range(len(CASES)))}) {{ {body} }}", rows)
    for text, actual, wanted in zip(CASES, results, expected, strict=True):
        assert actual.dtype == dtype
        assert_allclose(actual[:-8], wanted[:-8], rtol=16 * np.finfo(dtype).eps, err_msg=text)
        assert_array_equal(actual[-8:], wanted[-8:], err_msg=text)


def test_nextafter_steps_in_the_type_of_its_result(execute):
    source = "def f(float(N) X) -> (Y, Z) { Y(i) = nextafter(X(i), 1)  Z(i) = nextafter(X(i), double(1)) }"
    x = np.float32([0, 1, 2, -3, inf])
    single, double = execute(source, x)
    assert_array_equal(single, np.nextafter(x, np.float32(1)))
    assert_array_equal(double, np.nextafter(x.astype(float), 1))
