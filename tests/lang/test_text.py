"""Files as editors save them, and the limit on nesting."""

import numpy as np
import pytest

from tc_onnx.lang.parser import definitions, parse
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.syntax import DEEPEST, SourceError

SOURCE = "# Doubles.\ndef f(float(N) X) -> (Y) {\n    Y(i) = 2 * X(i)  # (as said\n}\n"
SAVED = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace("    ", "\t").replace(" ", "\t"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_how_a_file_is_saved_changes_nothing(save):
    assert parse(save(SOURCE)) == parse(SOURCE)
    with pytest.raises(SourceError) as caught:
        parse(save(SOURCE.replace("X(i)", "Q(i)")))
    heading, line, caret = str(caught.value).splitlines()
    assert heading.startswith("line 3:")
    assert line.expandtabs()[caret.expandtabs().index("^")] == "Q"


def program(value):
    return f"def f(float(N) X, int64(N) I) -> (Y) {{ Y(i) = {value} }}"


# Each gives an expression of about `n` levels, and its value where X is 1 and I is 0.
NESTINGS = {
    "brackets": lambda n: ("(" * n + "X(i)" + ")" * n, 1),
    "sum": lambda n: (" + ".join(["X(i)"] * n), n),
    "right": lambda n: ("(X(i) * " * n + "1" + ")" * n, 1),
    "signs": lambda n: ("-" * n + "X(i)", (-1) ** n),
    "calls": lambda n: ("fabs(" * n + "X(i)" + ")" * n, 1),
    "gathers": lambda n: ("X(" + "I(" * (n // 3) + "i" + ")" * (n // 3) + ")", 1),
    "choices": lambda n: ("".join(f"X(i) > {k + 1} ? X(I(i) + {k}) : " for k in range(n)) + "X(i)", 1),
    "subscript": lambda n: ("X(i" + " + 1 - 1" * (n // 2) + ")", 1),
    "names": lambda n: (f"v{n} where v0 = X(i)" + "".join(f", v{k + 1} = v{k} * v{k}" for k in range(n)), 1),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@pytest.mark.parametrize("levels", [DEEPEST + 1, 1100])
def test_nesting_past_the_limit_is_refused(nest, levels):
    with pytest.raises(SourceError, match=f"nested too deeply, past {DEEPEST} levels"):
        definitions(program(nest(levels)[0]))


@pytest.mark.parametrize("kind", ["right", "gathers", "choices"])
def test_every_pass_copes_with_nesting_near_the_limit(execute, kind):
    text, value = NESTINGS[kind](DEEPEST - 8)
    assert execute(program(text), np.ones(1, np.float32), np.zeros(1, np.int64))[0] == [value]


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_nesting_near_the_limit_prints_and_parses(nest):
    parsed = parse(program(nest(DEEPEST - 8)[0]))
    assert parse(format_comprehension(parsed["f"])) == parsed
