"""What we know of headers without reading them. Types are those of 64-bit Linux on x86."""

import math
import re
from collections.abc import Collection

import numpy as np

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, FLOAT, INT32, INT64, DType
from tc_onnx.lang.ir import Const, const

UINT32, UINT64 = BY_NAME["uint32"], BY_NAME["uint64"]
_SIZED = {name: dtype for name, dtype in BY_NAME.items() if dtype.kind in "iu"}

TYPEDEFS: dict[str, DType] = {
    **{f"{name}_t": dtype for name, dtype in _SIZED.items()},
    **dict.fromkeys(["ptrdiff_t", "ssize_t", "intptr_t", "intmax_t", "off_t"], INT64),
    **dict.fromkeys(["size_t", "uintptr_t", "uintmax_t", "ulong"], UINT64),
    "bool": BOOL,
    "uint": UINT32,
    "ushort": BY_NAME["uint16"],
    "float_t": FLOAT,
    "double_t": DOUBLE,
}


def _integer_limits(prefix: str, dtype: DType) -> dict[str, Const]:
    lowest, highest = (const(limit, INT32 if dtype.bits < 32 else dtype) for limit in dtype.limits)
    return {f"{prefix}_MAX": highest} | ({f"{prefix}_MIN": lowest} if dtype.kind == "i" else {})


def _float_limits(prefix: str, dtype: DType) -> dict[str, Const]:
    facts = np.finfo(dtype.numpy)
    limits = {"MAX": facts.max, "MIN": facts.smallest_normal, "EPSILON": facts.eps}
    return {f"{prefix}_{name}": const(float(limit), dtype) for name, limit in limits.items()}


_MATHEMATICAL = {
    "E": math.e, "LOG2E": math.log2(math.e), "LOG10E": math.log10(math.e), "LN2": math.log(2), "LN10": math.log(10),
    "PI": math.pi, "PI_2": math.pi / 2, "PI_4": math.pi / 4, "1_PI": 1 / math.pi, "2_PI": 2 / math.pi,
    "2_SQRTPI": 2 / math.sqrt(math.pi), "SQRT2": math.sqrt(2), "SQRT1_2": math.sqrt(0.5),
}  # fmt: skip
_LIMITED = {
    "CHAR": "int8", "SCHAR": "int8", "UCHAR": "uint8", "SHRT": "int16", "USHRT": "uint16", "INT": "int32",
    "UINT": "uint32", "LONG": "int64", "ULONG": "uint64", "LLONG": "int64", "ULLONG": "uint64",
}  # fmt: skip

CONSTANTS_BY_HEADER: dict[str, dict[str, Const]] = {
    "math.h": {f"M_{name}": const(value, DOUBLE) for name, value in _MATHEMATICAL.items()}
    | {"INFINITY": const(math.inf, FLOAT), "NAN": const(math.nan, FLOAT)}
    | {"HUGE_VALF": const(math.inf, FLOAT), "HUGE_VAL": const(math.inf, DOUBLE)},
    "float.h": _float_limits("FLT", FLOAT) | _float_limits("DBL", DOUBLE),
    "limits.h": {"CHAR_BIT": const(8, INT32)}
    | {name: limit for stem, of in _LIMITED.items() for name, limit in _integer_limits(stem, BY_NAME[of]).items()},
    "stdint.h": _integer_limits("SIZE", UINT64)
    | {name: limit for stem, of in _SIZED.items() for name, limit in _integer_limits(stem.upper(), of).items()},
    "stdbool.h": {"false": const(0, INT32), "true": const(1, INT32)},
    "stdlib.h": {"RAND_MAX": const(INT32.limits[1], INT32)},
}
CONSTANTS = {name: value for constants in CONSTANTS_BY_HEADER.values() for name, value in constants.items()}

PREDEFINED = """
#define __STDC__ 1
#define __STDC_VERSION__ 201112L
#define __builtin_assume_aligned(pointer, ...) (pointer)
#define __builtin_expect(value, expected) (value)
#define _Pragma(text)
#define __declspec(text)
#define __extension__
#define __forceinline
#define __inline
#define __inline__
#define __restrict
#define __restrict__
"""

_MACROS = {
    "assert.h": "#define assert(condition) ((void)0)\n#define static_assert _Static_assert",
    "stdalign.h": "#define alignas(bytes)",
    "sys/param.h": "#define MIN(a, b) ((a) < (b) ? (a) : (b))\n#define MAX(a, b) ((a) > (b) ? (a) : (b))",
}

# Each kernel has a header of its own too. If that is at hand, its macros replace the defaults here.
_POLYBENCH = """
#ifdef POLYBENCH_USE_SCALAR_LB
#define POLYBENCH_LOOP_BOUND(fixed, variable) fixed
#else
#define POLYBENCH_LOOP_BOUND(fixed, variable) variable
#endif
#define POLYBENCH_ARRAY(array) *array
#define POLYBENCH_FREE_ARRAY(array) free(array);
#if defined DATA_TYPE_IS_FLOAT
typedef float polybench_number;
#elif defined DATA_TYPE_IS_INT
typedef int polybench_number;
#else
typedef double polybench_number;
#endif
#ifndef DATA_TYPE
typedef polybench_number DATA_TYPE;
#endif
#define SCALAR_VAL(x) ((DATA_TYPE)(x))
#define SQRT_FUN(x) ((DATA_TYPE)sqrt(x))
#define EXP_FUN(x) ((DATA_TYPE)exp(x))
#define POW_FUN(x, y) ((DATA_TYPE)pow(x, y))
"""


def stand_in(header: str, source: str, defined: Collection[str]) -> str | None:
    """Text to read in place of a header that `source` includes, if we know what it means."""
    if header.rpartition("/")[2] == "polybench.h":
        bounds = sorted(set(re.findall(r"\b_PB_[A-Z]\w*", source, re.ASCII)).difference(defined))
        lines = [f"#define {bound} POLYBENCH_LOOP_BOUND({bound[4:]}, {bound[4:].lower()})" for bound in bounds]
        return "\n".join([_POLYBENCH, *lines, *map(_polybench_arrays, range(1, 6))])
    if header in CONSTANTS_BY_HEADER:  # a macro that stands for itself lets `#ifdef` see the constant
        return "\n".join(f"#define {name} {name}" for name in CONSTANTS_BY_HEADER[header])
    return _MACROS.get(header)


def _polybench_arrays(rank: int) -> str:
    """The macros take each extent twice: as a literal size, and as a variable that the loops go by."""
    axes = range(rank)
    sizes = ", ".join(f"{kind}{axis}" for kind in ("fixed", "variable") for axis in axes)
    shape = "".join(f"[POLYBENCH_LOOP_BOUND(fixed{axis}, variable{axis})]" for axis in axes)
    return (
        f"#define POLYBENCH_{rank}D(name, {sizes}) name{shape}\n"
        f"#define POLYBENCH_{rank}D_ARRAY_DECL(name, type, {sizes}) type (*name){shape} = malloc(sizeof *name);"
    )
