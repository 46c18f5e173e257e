"""Functions that apply many operations to awkward numbers, and what plain Python makes of the same."""

import itertools
import math
import operator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tc_onnx.lifting.sources.mlir.types import SCALARS

INTEGERS = ("i1", "i8", "i16", "i32", "i64")
FLOATS = ("f16", "bf16", "f32", "f64")
_RELATIONS = ("lt", "le", "gt", "ge")


@dataclass
class Table:
    """Row k of the result holds operation k of each pair."""

    source: str
    target: str
    pairs: list
    operations: dict  # from lines of MLIR that make %r of %a and %b, to Python
    is_exact: bool = True

    @property
    def text(self):
        vector = f"memref<{len(self.pairs)}x{self.source}>"
        matrix = f"memref<{len(self.operations)}x{len(self.pairs)}x{self.target}>"
        loops = [
            f"affine.for %i = 0 to {len(self.pairs)} {{\n"
            f"%a = affine.load %A[%i] : {vector}\n%b = affine.load %B[%i] : {vector}\n{lines}\n"
            f"affine.store %r, %R[{row}, %i] : {matrix}\n}}\n"
            for row, lines in enumerate(self.operations)
        ]
        return f"func.func @table(%A: {vector}, %B: {vector}, %R: {matrix}) {{\n{''.join(loops)}return\n}}"

    def arguments(self):
        columns = [_array(column, self.source) for column in zip(*self.pairs, strict=True)]
        return [*columns, np.zeros((len(self.operations), len(self.pairs)), SCALARS[self.target].numpy)]

    def check(self, result):
        for row, (lines, formula) in zip(result, self.operations.items(), strict=True):
            with np.errstate(all="ignore"):
                expected = _array([formula(a, b) for a, b in self.pairs], self.target)
            if self.target in FLOATS:
                units = 0 if self.is_exact else 4 * 0.5 ** SCALARS[self.target].significant_bits
                np.testing.assert_allclose(row.astype(float), expected.astype(float), rtol=units, err_msg=lines)
            else:
                np.testing.assert_array_equal(row, expected, err_msg=lines)


def _array(values, name):
    dtype = SCALARS[name]
    if dtype.is_float:
        return np.array(values, float).astype(dtype.numpy)
    return np.array([int(value) % (1 << dtype.bits) for value in values], f"u{dtype.itemsize}").view(dtype.numpy)


def _pairs(values):
    return list(itertools.product(values, repeat=2))


def _integer_tables(name):
    """Python has each number with its sign."""
    bits = SCALARS[name].bits
    lowest, highest = -(1 << bits - 1), (1 << bits - 1) - 1
    pairs = _pairs(sorted({x for x in (lowest, -100, -7, -1, 0, 1, 3, 7, highest) if lowest <= x <= highest}))

    def u(x):
        return x % (1 << bits)

    def spelled(formulas):
        return {f"%r = arith.{op} %a, %b : {name}": formula for op, formula in formulas.items()}

    total = {
        **spelled({"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "minsi": min, "maxsi": max}),
        **spelled({"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}),
        **spelled({"minui": lambda a, b: min(u(a), u(b)), "maxui": lambda a, b: max(u(a), u(b))}),
        f"%low, %r = arith.mulsi_extended %a, %b : {name}": lambda a, b: a * b >> bits,
        f"%low, %r = arith.mului_extended %a, %b : {name}": lambda a, b: u(a) * u(b) >> bits,
        f"%ones = arith.constant -1 : {name}\n%r = arith.xori %a, %ones : {name}": lambda a, b: ~a,
        f"%r = math.absi %a : {name}": lambda a, b: abs(a),
        f"%r = math.ctpop %a : {name}": lambda a, b: u(a).bit_count(),
        f"%r = math.ctlz %a : {name}": lambda a, b: bits - u(a).bit_length(),
        f"%r = math.cttz %a : {name}": lambda a, b: (a & -a).bit_length() - 1 if a else bits,
    }
    yield "total", Table(name, name, pairs, total)

    divisions = {
        "divsi": lambda a, b: math.trunc(Fraction(a, b)),
        "remsi": lambda a, b: a - b * math.trunc(Fraction(a, b)),
        "floordivsi": operator.floordiv,
        "divui": lambda a, b: u(a) // u(b),
        "remui": lambda a, b: u(a) % u(b),
        "ceildivui": lambda a, b: math.ceil(Fraction(u(a), u(b))),
    }
    defined = [(a, b) for a, b in pairs if b and (a, b) != (lowest, -1)]
    yield "divisions", Table(name, name, defined, spelled(divisions))
    rounded_up = spelled({"ceildivsi": lambda a, b: math.ceil(Fraction(a, b))})
    # At the ends of the range, MLIR's own code for it overflows.
    yield "ceildivsi", Table(name, name, [(a, b) for a, b in defined if lowest < a < highest], rounded_up)

    shifts = spelled({"shli": operator.lshift, "shrsi": operator.rshift, "shrui": lambda a, b: u(a) >> b})
    yield "shifts", Table(name, name, [(a, b) for a, b in pairs if 0 <= b < bits], shifts)

    tests = {"cmpi eq,": operator.eq, "cmpi ne,": operator.ne}
    tests |= {f"cmpi s{op},": getattr(operator, op) for op in _RELATIONS}
    tests |= {f"cmpi u{op},": lambda a, b, op=op: getattr(operator, op)(u(a), u(b)) for op in _RELATIONS}
    carry = {f"%sum, %r = arith.addui_extended %a, %b : {name}, i1": lambda a, b: u(a) + u(b) >> bits}
    yield "tests", Table(name, "i1", pairs, spelled(tests) | carry)

    singles = [(a, b) for a, b in pairs if b == 0]
    for target in {*INTEGERS, "index", "f32", "f64"} - {name}:
        if target in FLOATS:
            ops = "sitofp", "uitofp"
        elif target == "index":
            ops = "index_cast", "index_castui"
        else:
            ops = ("extsi", "extui") if SCALARS[target].bits > bits else ("trunci", "trunci")
        lines = [f"%r = arith.{op} %a : {name} to {target}" for op in ops]
        yield target, Table(name, target, singles, {lines[0]: lambda a, b: a, lines[1]: lambda a, b: u(a)})


def _float_tables(name):
    def numbers(*values):
        return list(_array(values, name).astype(float))

    pairs = _pairs(numbers(-np.inf, -7.5, -0.3, 0, 0.5, 2.5, 100.1, np.inf, np.nan))
    exact = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "remf": np.fmod}
    exact |= {"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax, "minnumf": np.fmin}
    operations = {f"%r = arith.{op} %a, %b : {name}": formula for op, formula in exact.items()}
    unary = {"arith.negf": np.negative, "math.absf": abs, "math.floor": np.floor, "math.ceil": np.ceil}
    unary |= {"math.trunc": np.trunc, "math.roundeven": np.rint, "math.sqrt": np.sqrt}
    unary |= {"math.round": lambda a: np.copysign(np.floor(abs(a) + 0.5), a)}
    operations |= {f"%r = {op} %a : {name}": lambda a, b, f=f: f(a) for op, f in unary.items()}
    operations[f"%c = arith.cmpf olt, %a, %b : {name}\n%r = arith.select %c, %b, %a : {name}"] = max
    yield "exact", Table(name, name, pairs, operations)

    tests = {"false": lambda a, b: False, "true": lambda a, b: True}
    tests |= {"uno": lambda a, b: a != a or b != b, "ord": lambda a, b: a == a and b == b}
    for op in "eq", "ne", *_RELATIONS:
        tests[f"o{op}"] = lambda a, b, op=op: tests["ord"](a, b) and getattr(operator, op)(a, b)
        tests[f"u{op}"] = lambda a, b, op=op: tests["uno"](a, b) or getattr(operator, op)(a, b)
    yield "tests", Table(name, "i1", pairs, {f"%r = arith.cmpf {op}, %a, %b : {name}": f for op, f in tests.items()})

    for op, values in ("fptosi", (-100.9, -0.9, 2.5, 127)), ("fptoui", (0.9, 2.5, 200.7, 255)):
        lines = f"%r = arith.{op} %a : {name} to i8"
        yield op, Table(name, "i8", _pairs(numbers(*values)), {lines: lambda a, b: math.trunc(a)})
    for target in ("f16", "f32", "f64") if name == "f64" else FLOATS:  # MLIR's runner cannot make a bf16 of an f64
        if wider := SCALARS[target].bits - SCALARS[name].bits:
            lines = f"%r = arith.{'extf' if wider > 0 else 'truncf'} %a : {name} to {target}"
            yield target, Table(name, target, pairs, {lines: lambda a, b: a})

    if SCALARS[name].bits > 16:
        names = "exp exp2 expm1 log log2 log10 log1p cbrt erf sin cos tan asin acos atan sinh cosh tanh asinh atanh"
        near = {f"%r = math.{op} %a : {name}": lambda a, b, op=op: getattr(math, op)(a) for op in names.split()}
        near[f"%r = math.rsqrt %a : {name}"] = lambda a, b: a**-0.5
        near[f"%r = math.powf %a, %b : {name}"] = math.pow
        near[f"%r = math.atan2 %a, %b : {name}"] = math.atan2
        near[f"%r = math.fma %a, %a, %b : {name}"] = lambda a, b: a * a + b
        near[f"%n = arith.constant -3 : i32\n%r = math.fpowi %a, %n : {name}, i32"] = lambda a, b: a**-3
        yield "near", Table(name, name, _pairs(numbers(0.6, 0.9)), near, is_exact=False)


TABLES = {
    f"{name}-{kind}": table
    for names, make in ((INTEGERS, _integer_tables), (FLOATS, _float_tables))
    for name in names
    for kind, table in sorted(make(name), key=lambda item: item[0])
    if table.pairs
}
