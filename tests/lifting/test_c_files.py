"""What the C reader makes of whole files: headers, harness code, odd spellings and faults."""

import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import DOUBLE, FLOAT, INDEX
from tc_onnx.lang.ir import Var, index
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.interpreter import run
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.c import read

DOUBLING = "void twice(int n, float *a) {\n  for (int i = 0; i < n; i++)\n    a[i] *= 2;\n}\n"

IN_POLYBENCH_STYLE = """
#include <stdio.h>
#include <polybench.h>
#include "norms.h"

static void init_array(int m, int n, DATA_TYPE POLYBENCH_2D(A, M, N, m, n)) {
  for (int i = 0; i < m; i++) for (int j = 0; j < n; j++) A[i][j] = (DATA_TYPE) (i + j) / N;
}

static void print_array(int m, DATA_TYPE POLYBENCH_1D(y, M, m)) {
  POLYBENCH_DUMP_START;
  for (int i = 0; i < m; i++) fprintf(POLYBENCH_DUMP_TARGET, DATA_PRINTF_MODIFIER "\\n", y[i]);
}

static
void kernel_norms(int m, int n, DATA_TYPE POLYBENCH_2D(A, M, N, m, n), DATA_TYPE POLYBENCH_1D(y, M, m)) {
  int i, j;
  POLYBENCH_1D_ARRAY_DECL(sums, DATA_TYPE, M, m);
#pragma scop
  for (i = 0; i < _PB_M; i++) {
    (POLYBENCH_ARRAY(sums))[i] = SCALAR_VAL(0.0);
    for (j = 0; j < _PB_N; j++) (*sums)[i] += A[i][j] * A[i][j];
    y[i] = SQRT_FUN((*sums)[i]);
  }
#pragma endscop
  POLYBENCH_FREE_ARRAY(sums);
}

int main(int argc, char **argv) {
  POLYBENCH_2D_ARRAY_DECL(A, DATA_TYPE, M, N, m, n);
  init_array(m, n, POLYBENCH_ARRAY(A));
  polybench_start_instruments;
  kernel_norms(m, n, POLYBENCH_ARRAY(A), POLYBENCH_ARRAY(y));
  polybench_prevent_dce(print_array(m, POLYBENCH_ARRAY(y)));
}
"""
ITS_HEADER = """
#ifndef DATA_TYPE
# define M 1200
# define N 1400
# define _PB_M POLYBENCH_LOOP_BOUND(M, m)
# define _PB_N POLYBENCH_LOOP_BOUND(N, n)
# define DATA_TYPE float
# define SCALAR_VAL(x) x##f
# define SQRT_FUN(x) sqrtf(x)
#endif
"""


def assert_doubles(program):
    values = np.arange(4, dtype=np.float32)
    run(program, [3, values])
    assert values.tolist() == [0, 2, 4, 3]


def shapes(program):
    return {parameter.name: parameter.tensor.shape for parameter in program.parameters}


@pytest.mark.parametrize("dtype", [DOUBLE, FLOAT], ids=["alone", "with its own header"])
def test_polybench_needs_no_headers(tmp_path, dtype):
    if dtype == FLOAT:
        (tmp_path / "norms.h").write_text(ITS_HEADER)
    program = read(IN_POLYBENCH_STYLE, Hints(), tmp_path)
    assert (program.name, program.line, program.parameters[2].tensor.dtype) == ("kernel_norms", 16, dtype)
    assert shapes(program)["A"] == (Var("m", INDEX), Var("n", INDEX))
    norms = np.zeros(2, dtype.numpy)
    run(program, [2, 3, np.array([[3, 4, 0], [1, 2, 2]], dtype.numpy), norms])
    assert norms.tolist() == [5, 3]


def test_headers_are_found_beside_what_includes_them(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep/a.h").write_bytes(b'#pragma once\n/* caf\xe9 */\n#include "a.h"\n#include "b.h"\n')
    (tmp_path / "deep/b.h").write_text("static float doubled(float x) { for (;0;); return 2 * x; }")
    text = '#include "deep/a.h"\n#include "absent.h"\n' + DOUBLING.replace("*= 2", "= doubled(a[i])")
    assert_doubles(read(text, Hints(), tmp_path))
    with pytest.raises(
        Refusal, match=r"""line 5: .*'doubled' is not defined; it may be in "deep/a.h" or "absent.h\""""
    ):
        read(text, Hints())


@pytest.mark.parametrize(
    ("header", "message"),
    [('#include "a.h"', '"a.h" includes itself'), ("\n\n\n#error no", "#error no"), ("/*", "not closed")],
)
def test_a_fault_in_a_header_is_at_the_line_that_includes_it(tmp_path, header, message):
    (tmp_path / "a.h").write_text(header)
    with pytest.raises(InputError, match=f"line 2: in a header .*{message}"):
        read('\n#include "a.h"\n' + DOUBLING, Hints(), tmp_path)


def test_a_size_macro_is_open_or_given():
    text = "void f(double A[N][N]) { for (int i = 0; i < N; i++) A[i][i] = N; }"
    program, square = read(text, Hints()), np.zeros((3, 3))
    run(program, [square])
    assert np.array_equal(square, 3 * np.eye(3))
    assert shapes(program) == {"A": (Var("N", INDEX),) * 2}
    for before in ("", "#ifndef N\n#define N 100\n#endif\n", "#if N != 7\n#error\n#endif\n"):
        assert shapes(read(before + text, Hints(sizes={"N": 7}))) == {"A": (index(7),) * 2}


def test_a_size_hint_leaves_a_parameter_open():
    assert_doubles(read(DOUBLING, Hints(sizes={"n": 1})))


def test_globals_follow_the_parameters_in_the_order_of_the_file():
    text = "int n = 3; float unused[2], b[9], total;\nvoid f(float *a) { total = a[0] + b[n]; }"
    found = [(each.name, each.is_value, each.default) for each in read(text, Hints()).parameters]
    assert found == [("a", False, None), ("n", True, 3), ("b", False, None), ("total", False, None)]


def test_tgmath_makes_functions_follow_their_arguments():
    text = "double f(float x) { return sqrt(x); }"
    assert run(read("#include <math.h>\n" + text, Hints()), [2]) == [np.sqrt(2.0)]
    assert run(read("#include <tgmath.h>\n" + text, Hints()), [2]) == [np.sqrt(np.float32(2))]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DOUBLING.replace("\n", "\r\n").replace("  ", "\t") + "\x1a",
        DOUBLING.replace("\n", "\r").rstrip(),
        DOUBLING.replace(" {", " { // caf\ufffd \x85 \u2028 \f don't /*").replace("  ", "\xa0"),
        '// a long \\\n comment\nconst char *s = "/* }";\n\f' + DOUBLING + "/* */ // */",
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{DOUBLING}#ifdef __cplusplus\n}}\n#endif',
        f'extern "C" {{ {DOUBLING} }};',
        'extern "C" __inline __attribute__((noinline, section("x"))) ' + DOUBLING.replace("*a", "a[static restrict 1]"),
        DOUBLING.replace("for", '_Pragma("ivdep") a = __builtin_assume_aligned(a, 32); for'),
        DOUBLING.replace("void ", ""),
        "void twice(int, float *);\n" + DOUBLING,
        "#if 0\nnot C at all: don't\n#nonsense\n#endif\n#\n" + DOUBLING,
        "typedef enum { false, true } bool; typedef unsigned long size_t; static const float M_PI = 3;" + DOUBLING,
        'mystery_t x; int main() { asm("nop"); FILE *f = @; std::cout << ({ 1; }); goto out; }\n' + DOUBLING,
        "float noise(float *a) { for (;;) *a = rand(); }\nstruct { int a; } s = { 1 };" + DOUBLING,
    ],
)
def test_spellings_and_surroundings_do_not_matter(text):
    assert_doubles(read(text, Hints()))


def test_a_condition_is_not_run_and_nothing_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_doubles(read("#if 6 / 4 * 2 == 2 && -1 > 0u\n" + DOUBLING + "#endif", Hints()))
    with pytest.raises(InputError, match="line 1: this condition is no integer expression"):
        read('#if open("made", "w").close()\n#endif\n' + DOUBLING, Hints())
    assert not any(tmp_path.iterdir())


def inside(statements):
    return f"void f(int n, float *a, float *b, float **rows) {{\n  float *p = a;\n  {statements}\n}}"


@pytest.mark.parametrize(
    ("statements", "reason"),
    [
        ("while (n--) if (a[n]) break;", "'break' ends the loop"),
        ("while (n--) if (a[n]) return;", "'return' ends the loop"),
        ("do " * 30 + "*a = 1;" + "while (n--);" * 30, "nested too deeply"),
        ("goto out; out:;", "'goto'"),
        ("switch (n) { case 1: *a = 0; }", "'switch'"),
        ("if (n) p = b; *p = 1;", "which array 'p' points into"),
        ("while (n--) { *p = 1; p = b; }", "which array 'p' points into"),
        ("while (n--) { p = a; a = b; b = p; }", "which array 'a' points into"),
        ("for (; n--; *p = 1) { p = b; if (n) continue; p = a; }", "which array 'p' points into"),
        ("*(n ? a : b) = 1;", "chooses between the arrays 'a' and 'b'"),
        ("if (a == b) *a = 1;", "pointers into 'a' and 'b' are compared"),
        ("float *q; *q = 1;", "'q' is used before it is set"),
        ("*(int *)a = 1;", "'a' holds float, and is used as int32"),
        ("rows[0] = rows[1];", "a pointer in 'rows' is changed"),
        ("float **t = malloc(n * 8); for (int i = 0; i < n; i++) t[i] = malloc(i * 4);", "different lengths"),
        ("memset(a, 1, 4 * n);", "on floats only with 0"),
        ("memset(a, 0, n);", "a multiple of the size of an element"),
        ("static int calls; calls++;", "'calls' is static"),
        ("long double x = 1;", "'long double'"),
        ("struct { int x; } s;", "a struct can be lifted only as a parameter"),
        ("float t[2] = {[1] = 1};", "this kind of expression"),
        ("*a = rand();", "'rand'"),
        ('printf("%f", *a);', "'printf'"),
        ("f(n - 1, a, b, rows);", "'f' is recursive"),
    ],
)
def test_refusals(statements, reason):
    with pytest.raises(Refusal, match=f"^line 3: .*{re.escape(reason)}"):
        read(inside(statements), Hints())


def test_a_function_may_not_return_either_of_two_arrays():
    text = "float *g(int n, float *a, float *b) { if (n) return a; return b; }\n" + inside("*g(n, a, b) = 1;")
    for name in ("f", "g"):
        with pytest.raises(Refusal, match="which array 'result' points into"):
            read(text, Hints(name))


def test_a_change_to_a_copy_of_a_struct_is_refused():
    text = "struct s { float v[2]; };\nvoid g(struct s c) { c.v[0] = 1; }\nvoid f(struct s *p) { g(*p); }"
    for name, line in (("f", 3), ("g", 2)):
        with pytest.raises(Refusal, match=f"line {line}: 'v' is changed in a copy"):
            read(text, Hints(name))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file defines no function"),
        (DOUBLING + DOUBLING.replace("twice", "again"), "--function: twice, again"),
        ("/* two\nlines */\n#define A \\\n 1\n" + inside("*a = 1 *b = ;"), "line 7: syntax error"),
        (inside("*a = 1 2;"), "line 3: syntax error: before '2'"),
        (inside("*a = @;"), "line 3: syntax error: illegal character '@'"),
        (inside("{"), "line 1: this '{' is not closed"),
        (inside("}"), "line 4: this '}' closes nothing"),
        (inside("/*"), "line 3: this comment is not closed"),
        (inside("*a = x;"), "line 3: 'x' is not defined"),
        (inside("a[N] = 1;"), "line 3: 'N' is not defined. If it is a size"),
        (inside("a[*b] = 1;"), "line 3: a subscript or a size must be an integer"),
        (inside("*a %= 2;"), "line 3: '%' needs integers"),
        (inside("*a = pow(2);"), "line 3: 'pow' takes 2 arguments, not 1"),
        (inside("n + 1 = 2;"), "line 3: this cannot be assigned to"),
        (inside("*a = " + "(" * 2000 + "1" + ")" * 2000 + ";"), "nested too deeply"),
        (inside("*a = " + "*b + " * 2000 + "1;"), "line 3: this is nested too deeply"),
        ('#include "types.h"\nvoid f(real *a) {}', "line 2: 'real' is not defined; it may be in \"types.h\""),
        ("typedef float v __attribute__((vector_size(16)));\nvoid f(v *a) {}", "line 1: syntax error"),
        ("void f(std::vector<int> a) {}", "line 1: this is C++"),
        ("#define F(a, b) a\n" + inside("F(1);"), "line 4: macro F requires 2 arguments"),
        ("\n#define\n", "line 2: the preprocessor cannot read this"),
        ("\n#if 1\n", "line 2: unterminated #if 1"),
        ("\n#inclde <math.h>\n", "line 2: #inclde is no directive"),
    ],
    ids=lambda value: value[-30:],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(text, Hints())


def test_damaged_functions_give_programs_or_errors():
    functions = re.split(r"\n\n+", (Path(__file__).parent / "c/kernels.c").read_text())
    head, chance = "\n".join(functions[:3]) + "\n", random.Random(0)
    outcomes = set()
    for _ in range(int(os.environ.get("TC_FUZZ_CASES", "100"))):
        words = re.findall(r"\w+|\s+|[-+<=]+|.", chance.choice(functions[3:]))
        words[chance.randrange(len(words))] = chance.choice([*words, "&", "*", "0", "NULL", "void"])
        try:
            outcomes.add(type(read(head + "".join(words), Hints())).__name__)
        except InputError as error:
            outcomes.add(type(error).__name__)
    assert outcomes >= {"Program", "InputError"}
