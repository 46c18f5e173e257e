import re

import numpy as np
import pytest

from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.interpreter import run
from tc_onnx.lifting.sources.mlir import read
from tests.lifting.mlir import corpus, samples
from tests.lifting.mlir.tables import TABLES


@pytest.mark.parametrize("name", corpus.SIZES)
def test_a_polybench_kernel_does_what_its_python_does(name):
    corpus.check_kernel(corpus.SMALL_TEXT, name)


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_sample_does_what_numpy_does(name):
    samples.check(samples.TEXT, name, *samples.SAMPLES[name])


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_arithmetic_is_exact(table):
    arguments = table.arguments()
    run(read(table.text, Hints()), arguments)
    table.check(arguments[-1])


def _value(lines, kind):
    [result] = run(read(f"func.func @f() -> {kind} {{\n{lines}\nreturn %r : {kind}\n}}", Hints()), [])
    return result.item()


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("1.000000e-01 : f64", 0.1),
        ("0.1 : f32", float(np.float32(0.1))),
        ("-2. : f16", -2.0),
        ("4.940660e-324 : f64", 5e-324),
        ("-0.000000e+00 : f64", -0.0),
        ("0x7FC00000 : f32", np.nan),
        ("0xFC00 : f16", -np.inf),
        ("0x3FC0 : bf16", 1.5),
        ("0x3FD5555555555555 : f64", 1 / 3),
        ("255 : i8", -1),
        ("0x10 : index", 16),
        ("-9223372036854775808 : i64", -(2**63)),
        ("1 : i1", True),
    ],
)
def test_a_constant_keeps_its_bits(literal, expected):
    assert repr(_value(f"%r = arith.constant {literal}", literal.split()[-1])) == repr(expected)


@pytest.mark.parametrize(
    ("operation", "truths"), [("isnan", "10000"), ("isinf", "01000"), ("isfinite", "00111"), ("isnormal", "00001")]
)
def test_floats_are_classified(operation, truths):
    for bits, truth in zip(("0x7E00", "0xFC00", "0x0000", "0x03FF", "0x8400"), truths, strict=True):
        assert _value(f"%a = arith.constant {bits} : f16\n%r = math.{operation} %a : f16", "i1") == int(truth)


@pytest.mark.parametrize("angle", [0.5, 1.0, 2.0])
def test_a_sine_is_clamped_between_the_cosine_and_a_limit(angle):
    lines = f"""%a = arith.constant {angle} : f64
    %limit = arith.constant 0.9 : f64
    %sine, %cosine = math.sincos %a : f64
    %r = math.clampf %sine to [%cosine, %limit] : f64"""
    assert _value(lines, "f64") == pytest.approx(max(min(np.sin(angle), 0.9), np.cos(angle)), rel=1e-15)


@pytest.mark.parametrize("exponent", [0, 1, 6, 41])
def test_an_integers_power_wraps(exponent):
    lines = f"%a = arith.constant -3 : i32\n%n = arith.constant {exponent} : i32\n%r = math.ipowi %a, %n : i32"
    assert _value(lines, "i32") == ((-3) ** exponent + 2**31) % 2**32 - 2**31


@pytest.mark.parametrize(
    ("kind", "name", "formula"),
    [
        ("addf", "f64", np.sum),
        ("mulf", "f64", np.prod),
        ("maxf", "f64", np.max),
        ("minnumf", "f64", np.min),
        ("maxs", "i64", np.max),
        ("minu", "i64", lambda x: x.astype(np.uint64).min().astype(np.int64)),
        ("andi", "i64", np.bitwise_and.reduce),
    ],
)
def test_a_parallel_loop_reduces(kind, name, formula):
    text = f"""func.func @f(%x: memref<3x{name}>) -> {name} {{
      %0 = affine.parallel (%i) = (0) to (3) reduce ("{kind}") -> ({name}) {{
        %1 = affine.load %x[%i] : memref<3x{name}>
        affine.yield %1 : {name}
      }}
      return %0 : {name}
    }}"""
    samples.check(text, "f", [np.array([-5, -9, -2], f"{name[0]}8")], lambda x: [formula(x)])


def test_the_oldest_releases_name_no_dialects():
    text = """#map0 = affine_map<()[s0] -> (s0)>
    module  {
      func @f(%arg0: i32, %arg1: memref<?xf32, affine_map<(d0) -> (d0)>>) -> f64 {
        %cst = constant 0.000000e+00 : f32
        %c2_i32 = constant 2 : i32
        %0 = divi_signed %arg0, %c2_i32 : i32
        %1 = index_cast %0 : i32 to index
        %2 = alloca() : memref<1xf32, 3>
        affine.store %cst, %2[0] : memref<1xf32, 3>
        affine.for %arg2 = 0 to #map0()[%1] {
          %5 = load %arg1[%arg2] : memref<?xf32, affine_map<(d0) -> (d0)>>
          %6 = cmpf "olt", %5, %cst : f32
          %7 = std.absf %5 : f32
          %8 = select %6, %7, %cst : f32
          %9 = affine.load %2[0] : memref<1xf32, 3>
          %10 = maxf %9, %8 : f32
          affine.store %10, %2[0] : memref<1xf32, 3>
        }
        %3 = affine.load %2[0] : memref<1xf32, 3>
        %4 = fpext %3 : f32 to f64
        return %4 : f64
      }
    }"""
    samples.check(text, "f", [7, np.array([-1, -4, 9, -8], np.float32)], lambda n, x: [4.0])


_POLYGEIST = r"""#loc = loc("scale.c":1:1)
module attributes {dlti.dl_spec = #dlti.dl_spec<#dlti.dl_entry<!llvm.ptr<270>, dense<32> : vector<4xi32>>, f80 = 16>} {
  llvm.mlir.global internal constant @str0("%0.2lf \22}\0A\00") {addr_space = 0 : i32}
  llvm.func @printf(!llvm.ptr<i8>, ...) -> i32
  memref.global "private" @table : memref<2xf64> = uninitialized
  func.func @show(%arg0: memref<?xmemref<?xi8>>) attributes {llvm.linkage = #llvm.linkage<internal>} {
    affine.for %arg1 = 0 to 2 {
      %0 = "polygeist.memref2pointer"(%arg0) : (memref<?xmemref<?xi8>>) -> !llvm.ptr<i8>
      %1 = llvm.call @printf(%0) vararg(!llvm.func<i32 (ptr, ...)>) : (!llvm.ptr<i8>) -> i32
    }
    return
  }
  func.func @negate(%arg0: memref<3xf64> loc("scale.c":2:3)) attributes {llvm.linkage = #llvm.linkage<external>} {
    affine.for %arg1 = 0 to 3 {  // größer als {
      %0 = affine.load %arg0[%arg1] : memref<3xf64> loc(#loc1)
      %1 = arith.negf %0 {note = "x"} : f64 loc(fused[#loc, callsite("a" at unknown)])
      affine.store %1, %arg0[%arg1] : memref<3xf64>
    } loc(#loc1)
    return loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc1 = loc(unknown)
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_kernel_is_found_among_things_that_cannot_be_read(line_end):
    text = "\ufeff" + _POLYGEIST.replace("\n", line_end).replace("  ", "\t")
    program, x = read(text, Hints()), np.arange(3.0)
    run(program, [x])
    assert (program.name, program.line, list(x)) == ("negate", 13, [0, -1, -2])


def test_names_become_distinct_identifiers():
    text = """func.func @"2mm"(%x.y: f64, %x_y: f64, %0: f64, %A: memref<?xf64>, %A_dim0: f64) -> f64 {
      %v0 = arith.subf %x.y, %x_y : f64
      %x-y = arith.mulf %v0, %0 : f64
      %x$y = arith.addf %x-y, %0 : f64
      return %x$y : f64
    }"""
    program = read(text, Hints())
    names = [parameter.name for parameter in program.parameters]
    assert (names[1], names[3], names[4]) == ("x_y", "A", "A_dim0")
    names += [program.name, program.parameters[3].tensor.shape[0].name]
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in names)
    assert run(program, [5.0, 2.0, 10.0, np.zeros(1), 0.0]) == [40]
