import random
import re

import pytest

from tc_onnx.errors import InputError
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.mlir import read
from tests.lifting.mlir import samples


def _function(line):
    return f"func.func @f(%x: f64, %i: index, %c: i1, %A: memref<4xf64>, %B: memref<4xf64>) {{\n{line}\nreturn\n}}"


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("%0 = memref.alloc() : memref<4xf64, strided<[2]>>", "a layout other than the identity"),
        ("%0 = memref.alloc() : memref<4x4xf64, affine_map<(i, j) -> (j, i)>>", "a layout other than the identity"),
        ("%0 = memref.cast %A : memref<4xf64> to memref<*xf64>", "unknown rank"),
        ("%0 = memref.alloc() : memref<4xvector<2xf64>>", "the type 'vector'"),
        ("%0 = arith.constant 1 : i4", "the type 'i4'"),
        ("%0 = arith.constant dense<1.0> : tensor<2xf64>", "a constant tensor"),
        ("%0 = arith.bitcast %x : f64 to i64", "'arith.bitcast' is not supported"),
        ("%0 = arith.truncf %x downward : f64 to f32", "the rounding mode 'downward'"),
        ('%0 = "arith.negf"(%x) : (f64) -> f64', "generic form"),
        ("cf.br ^bb1", "jumps between blocks"),
        ("%0 = memref.dim %A, %i : memref<4xf64>", "not a constant"),
        ("%0 = math.ipowi %i, %i : i64", "an exponent that is constant"),
        ("%0 = arith.select %c, %A, %B : memref<4xf64>", "a choice between memrefs"),
        (
            "%0 = affine.for %j = 0 to 2 iter_args(%C = %A) -> memref<4xf64> { affine.yield %B : memref<4xf64> }",
            "another memref",
        ),
        ("%0 = call @drand48() : () -> f64", "'drand48' is neither defined"),
        (
            "call @f(%x, %i, %c, %A, %B) : (f64, index, i1, memref<4xf64>, memref<4xf64>) -> ()",
            "calls itself",
        ),
        pytest.param("scf.if %c {" * 60 + "}" * 60, "nested more than", id="deep"),
    ],
)
def test_what_is_not_understood_is_refused(line, reason):
    with pytest.raises(Refusal, match=f"^line 2: .*{reason}"):
        read(_function(line), Hints())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%0 = arith.addf %x, %y : f64", "'%y' is not defined"),
        ("scf.if %c { %0 = arith.negf %x : f64 } %1 = arith.negf %0 : f64", "'%0' is not defined"),
        ("%x = arith.negf %x : f64", "'%x' is defined twice"),
        ("%0 = arith.addf %x, %x : f32", "expected f32, but found f64"),
        ("%0 = arith.addi %x, %x : f64", "expected an integer type"),
        ("%0 = arith.addf %x %x : f64", "expected ':', but found '%x'"),
        ("%0:2 = arith.negf %x : f64", "2 results are named"),
        ("%0 = arith.cmpf lt, %x, %x : f64", "expected one of oeq, olt"),
        ("%0 = arith.constant 256 : i8", "256 is no value of type i8"),
        ("%0 = affine.load %A[%i, %i] : memref<4xf64>", "rank 1, but 2 subscripts"),
        ("affine.store %i, %A[0] : memref<4xf64>", "expected f64"),
        ("affine.for %j = 0 to #map(%i) {}", "'#map' is not defined"),
        ("affine.for %j = 0 to affine_map<(d0) -> (d0, 4)>(%i) {}", "needs 'min'"),
        ("affine.for %j = 0 to affine_map<(d0) -> (d0)>(%i, %i) {}", "1 dimensions, but is given 2"),
        ("affine.for %j = 0 to 4 step 0 {}", "must be positive"),
        ("affine.for %j = 0 to 4 { return }", "'return' cannot end this region"),
        ("%0 = scf.if %c -> f64 { scf.yield %x : f64 } %1 = arith.negf %0 : f64", "expected 'else'"),
        ("%0 = affine.load %A[0) : memref<4xf64>", "the '[' in line 2 is still open"),
        pytest.param("%0 = affine.load %A[" + "(" * 5000, "brackets are nested", id="brackets"),
        pytest.param("%0 = affine.load %A[" + "%i + " * 5000 + "0] : memref<4xf64>", "levels", id="terms"),
        pytest.param("affine.for %j = 0 to " + "9" * 5000 + " {}", "at most 64 bits", id="digits"),
    ],
)
def test_a_mistake_is_named_with_its_line(line, message):
    with pytest.raises(InputError, match=f"^line 2: .*{re.escape(message)}") as caught:
        read(_function(line), Hints())
    assert not isinstance(caught.value, Refusal)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no function"),
        ("func.func private @f(f64)", "defines no function"),
        ("module {\nfunc.func @f() {\nreturn\n}", "line 1: this '{' is never closed"),
        ("func.func @f() {}", "line 1: the function does not end with 'return'"),
        ('"builtin.module"() ({}) : () -> ()', "line 1: this is MLIR's generic form"),
        ("func.func @f() { return }\nfunc.func @f() { return }", "line 2: 'f' is defined twice"),
        ("func.func @f() { return }\nfunc.func @g() { return }", "--function: f, g"),
    ],
)
def test_a_file_needs_one_whole_function(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text, Hints())


def test_damaged_text_gives_a_program_or_an_input_error():
    functions = samples.TEXT.split("\n\n  func.func")
    generator, messages = random.Random(0), []
    for _ in range(300):
        function = generator.choice(functions[1:-2])
        words = re.findall(r"[%#!@]?[\w.]+|->|[^\w(){}\[\]<>]|.", function, re.DOTALL)
        places = [n for n, word in enumerate(words) if word not in " \n(){}[]<>"]
        words[generator.choice(places)] = generator.choice(["", words[generator.choice(places)]])
        try:
            read(f"{functions[0]}\nfunc.func{''.join(words)}}}", Hints())
        except InputError as error:
            messages.append(str(error))
    assert 150 < len(messages) < 300
    assert all(re.match(r"line \d+: |the file defines no function", message) for message in messages)
