"""Each mistake's message, its advice, and the place of its caret, which `@` marks here."""

import re

import pytest

from tc_onnx.lang.parser import definitions
from tc_onnx.lang.syntax import SourceError

SIGNATURE = "float(N) X, float(M) Z, float(C, N) A, int32(2) Step, float gain"

IN_STATEMENTS = [
    # Syntax
    ("Y(p) = X(p) @$ 1", r"unknown character '\$'; remove it"),
    ("Y(p) = X@[p]", "subscripts go in round brackets"),
    ("Y(p) = X(p)@;", "needs no terminator"),
    ("Y(p) = X(p) + @* 2", r"found '\*', but expected an expression$"),
    ("Y(p) = (X(p) @2", r"found '2', but expected an operator or '\)'$"),
    ("Y(p) @X(p)", r"found 'X', but expected '=' or a reduction such as '\+=!'$"),
    ("Y(p) = X(p) * @1.5f", "takes no suffix; write 1.5"),
    ("Y(p) @argmax= A(c, p)", "write 'argmax=!'"),
    ("Y(p) = X(p) *@* 2", r"write pow\(a, b\)"),
    ("Y(p) = X(p) /@/ a comment", "a comment starts with '#'"),
    ("Y(p) @-= X(p)", r"write '\+=' and negate"),
    ("Y(p) @/= X(p)", r"write '\*=' and invert"),
    ("Y(p) @+ = X(p)", "with no space"),
    ("Y(p) = X(p) > 0 and @X(p) < 1", "write '&&'"),
    ("Y(p) = X(p) if @gain > 0 else 0", "write a choice as"),
    ("Y(p) = X(p) * @{scale}", "need 'constants='"),
    ("Y(p) = X(p) + v where p in 0:3 @where v = 2", "has one 'where'"),
    ("Y(p) = X(p) @\N{MINUS SIGN} 1", "write '-'"),
    # Names
    ("@Y(p) = X(p) + eps", "if 'eps' is no index, declare it, as in the parameter 'float eps'"),
    ("Y(p) = X(p) + @Missing(p)", "'Missing' is neither a builtin nor a tensor .*; make it an input"),
    ("Y(p) = @int(X(p))", "did you mean 'int32'"),
    ("Y(p) = @Stop(p)", "did you mean 'Step'"),
    ("Y(p) = X(p) + @Y(p)", "write it first"),
    ("Y(p) = X(p) * @U.0", "'U' is not a tensor"),
    ("Y(p, @p) = X(p)", "'p' is already defined; choose another name"),
    ("Y(p) = X(p) where v = 1, @v = 2", "'v' is already defined"),
    ("exp(p, q) = A(p, q)  Y(p) = @exp(X(p))", "'exp' is redefined here, which hides the builtin"),
    ("Y(p) = X(p) where @N in 0:3", "'N' is not an index"),
    ("Y(p) = X(p) where @Z in 0:3", "'Z' is not an index"),
    ("Y(p) = X(p) where p in 0:3, @p in 0:2", "has a range already"),
    ("@X(p) = Z(p)", "inputs are read-only; write to another name"),
    ("Y(p) = X(p) <=> copy(@Missing(p))", "'Missing' is neither"),
    # Use
    ("Y(p) = @A(p)", "needs 2 subscripts, not 1"),
    ("Y(p) = @exp(X(p), 1)", "takes 1 argument, not 2"),
    ("Y(p) = @norm3d(X(p), 1)", "takes 3 arguments, not 2"),
    ("Y(p) = X(p) * @gain(p)", "takes no subscripts; write just 'gain'"),
    ("Y(p) = X(p) * @N(p)", "takes no subscripts"),
    ("Y(p) = X(p) * @A", "needs 2 subscripts, not 0"),
    ("Y(p) = X(p) * @X.1", "'X' has rank 1"),
    ("Y(p) = X(p) where p in 0:@Step(0)", "a bound cannot read a tensor; pass the value as an integer scalar"),
    ("Y(p) = X(p) where p in 0:@int32(gain)", "a bound cannot read a tensor"),
    ("Y(p) +=! X(p + k) where k in 0:@K", "'K' is not a size.*add the parameter 'int64 K'"),
    ("Y(p) +=! X(k) where p in 0:3, k in 0:@p", "'p' is not a size"),
    ("Y(p) = X(p) where p in 0:@int64(sqrt(N))", "only whole numbers"),
    ("Y(p) = X(p) where p in 0:@N / 0", "must not divide by zero"),
    ("@Y(p) = A(c, p)", r"'c' is only on the right of '='; use '\+=!'"),
    ("Y(@p + 1) = X(p)", "to scatter, use a reduction"),
    ("Y(@Step(i)) +=! 1", r"extent of 'Y' cannot be told.*write checked"),
    ("@Y argmax=! A(c, p)", "needs one index that is only on the right, not 2"),
    # Types
    ("Y(p) = X(@gain)", "subscript must be an integer, not float; convert it"),
    ("Y(p) = X(p) where p in 0:@2.5", "bound must be an integer"),
    ("Y(p) = @X(p) ? 1 : 0", "condition must be bool, not float; compare"),
    ("Y(p) = X(p) @&& X(p)", "needs bool operands, not float; compare"),
    ("Y(p) = @!X(p)", "needs bool operands"),
    ("Y(p) = X(p) @% 2", "use fmod"),
    ("Y(p) = @uint8(300) + X(p)", "does not fit in uint8"),
    ("Y = @" + "9" * 30, "does not fit in an integer"),
    ("Y(p) = Step(p)  @Y(p) = X(p)", r"'Y' holds int32, and this value is float; convert it with int32\("),
    ("Y(p) = 0 where p in 0:N  @Y(p) += X(p)", "or make the first value that it is given float"),
    ("Y(p) = half(X(p))  @Y(p) = double(X(p))", "holds half"),
    ("Y(p) = X(p)  @Y(c, p) = A(c, p)", "'Y' has rank 1, not 2"),
    # Ranges
    ("@Y(p) = Step(p + 2)", "range of 'p' is empty"),
    ("Y(p) = X(p) where @p in 9:5", "ends before it starts"),
    ("Y(p) = X(p + 2) where @p in -2:N - 2", "cannot start below 0"),
    ("@Y(p, q) = X(p)", "no range can be inferred for 'q'; add 'where q in"),
    ("Y(p) = X(p) + @X(p - 1)", "reads outside 'X'; narrow the range"),
    ("U(p) = X(p)  Y(p) = @U(p + 1) where p in 0:N", "reads outside 'U'"),
    ("Y(@-1) +=! X(p)", "writes outside 'Y'"),
    ("Y(c, @p - 1) +=! A(c, p)", "writes outside 'Y'"),
    ("Y(p) = X(p)  Y(@p + 1) += X(p)", "writes outside 'Y'"),
    ("Y(p) = Step(p)  @Y(p) += 1 where p in 0:3", "folds into elements that 'Y' does not have"),
]

IN_HEADERS = [
    ("def f(@X) -> (Y) { Y = 1 }", r"needs a type, as in 'float\(N\) X'"),
    ("def f(@int(N) X) -> (Y) { Y = 1 }", "'int' is not a type; write int32$"),
    ("def f(@real x) -> (Y) { Y = 1 }", "'real' is not a type; write bool or"),
    ("def f(float x) -> @Y { Y = 1 }", r"found 'Y', but expected '\('; put the outputs in round brackets"),
    ("def f(float x) -> (Y) {@{ Y = 1 }}", "doubled braces need 'constants='"),
    ("def f(float x) -> (Y) { Y = @1", "found the end of the text"),
    ("def f(float x, float @x) -> (Y) { Y = 1 }", "'x' is declared twice"),
    ("def f(float x) -> (@x) { x = 1 }", "'x' is declared twice"),
    ("def f(float(N) X) -> (@N) { N = 1 }", "also a size"),
    ("def f(float(@-1) X) -> (Y) { Y = 1 }", "must be at least 0"),
    ("def f(float x) -> (Y, @Z) { Y = x }", "'Z' is never assigned; write to it"),
    ("def f(float x) -> (Y) { Y = x }  def @f(float x) -> (Y) { Y = x }", "'f' is defined twice"),
    ("def f(float(N) X) -> (int32(N) Y) { @Y(i) = X(i) }", "'Y' holds int32, and this value is float"),
    ("def f(int64(N) X) -> (int32(N) Y) { @Y(i) = X(i) + i }", "'Y' holds int32, and this value is int64"),
    ("def f(int32(N) X) -> (int32(N) Y) { @Y(i) = int64(X(i)) }", "'Y' holds int32, and this value is int64"),
    ("def f(double(N) X) -> (float(N) Y) { @Y(i) = X(i) }", "'Y' holds float, and this value is double"),
    ("def f(float(N) X) -> (float(N, N) Y) { @Y(i) = X(i) }", "'Y' has rank 2, not 1"),
    ("def f(int32(N) Bin) -> (float(@B) H) { H(Bin(i)) +=! 1 }", "'B' is not a size.*'int64 B'"),
    ("def f(float(N) X, int32 n) -> (Y) { Y(p) = X(n * p) + @Missing(p) }", "'Missing' is neither"),
]


def check(marked, message):
    before, after = marked.split("@")
    with pytest.raises(SourceError) as caught:
        definitions(before + after)
    heading, line, caret = str(caught.value).split("\n")
    assert heading.startswith(f"line {before.count(chr(10)) + 1}: ")
    assert line[caret.index("^") :] == after.split("\n")[0]
    assert re.search(message, heading)


@pytest.mark.parametrize(("body", "message"), IN_STATEMENTS, ids=lambda text: text[:40])
def test_mistakes_in_statements(body, message):
    check(f"def f({SIGNATURE}) -> (Y) {{\n{body}\n}}", message)


@pytest.mark.parametrize(("source", "message"), IN_HEADERS, ids=lambda text: text[:40])
def test_mistakes_in_headers(source, message):
    check(source, message)


def test_a_long_line_is_cut_around_the_caret():
    terms = " + ".join(["gain"] * 40)
    with pytest.raises(SourceError) as caught:
        definitions(f"def f(float gain) -> (Y) {{ Y = {terms} + Missing(0) + {terms} }}")
    _, line, caret = str(caught.value).split("\n")
    assert len(line) < 200
    assert line[caret.index("^") :].startswith("Missing(0) + gain")
