"""The examples in docs/language.md and docs/migration.md, read off those pages."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tc_onnx as tc
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.parser import parse
from tests.support.models import normal

DOCS = Path(__file__).parents[2] / "docs"
LANGUAGE, MIGRATION = ((DOCS / name).read_text() for name in ("language.md", "migration.md"))
BLOCKS = re.findall(r"^```\n(.*?)\n^```", LANGUAGE, re.M | re.S)
X, Z, F, BIN = normal(11), normal(7), normal(3), np.int32([2, 0, 2])


def rows_under(heading):
    """The cells of the first table of a section, without their backticks."""
    section = LANGUAGE.partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return [[cell.strip(" `") for cell in row.split("|")] for row in re.findall(r"^\|(.*)\|$", section, re.M)[2:]]


def result(body, outputs="-> (Y)"):
    parameters = "float(N) X, float(M) Z, float(T) F, float(T) W, int32(K) Bin, int64 B"
    return evaluate(parse(f"def f({parameters}) {outputs} {{ {body} }}")["f"], [X, Z, F, F, BIN], {"B": 4})[0]


def test_the_blocks():
    dense_relu, rows, error = BLOCKS
    x, w, b = normal(6, 4), normal(5, 4), normal(5)
    assert_allclose(tc.define(dense_relu)(x, w, b), np.maximum(x @ w.T + b, 0), atol=1e-6)
    assert_allclose(tc.define(rows)(x, 2, 3), x.reshape(2, 3, 4) / 3, rtol=1e-6)
    with pytest.raises(tc.InputError) as caught:
        tc.define(f"def f(float(N, K) X, float(K) Weight) -> (Y) {{\n{error.splitlines()[1].strip()}\n}}")
    assert str(caught.value) == error


def test_the_table_of_ranges():
    lengths = [(len(result(body)), eval(end, {"N": 11, "M": 7, "T": 3})) for body, end in rows_under("Ranges")]
    assert lengths == [(7, 7), (9, 9), (5, 5), (11, 11), (18, 18)]


def test_the_table_of_scatters():
    earlier, annotation, checked, linear = (example for _, example in rows_under("Scatters"))
    count = re.search(r"as in `(H\(.*?)`", LANGUAGE)[1]
    for body, outputs in ((f"{earlier} {count}", "-> (H)"), (count, annotation), (checked, "-> (H)")):
        assert result(body, outputs).tolist() == [1, 0, 2, 0]
    assert_allclose(result(linear), np.convolve(np.kron(X, [1, 0])[:-1], F), atol=1e-6)


def test_the_examples_in_sentences():
    assert_array_equal(result(re.search(r"as in `(Y\(i\) = half.*?)`", LANGUAGE)[1]), (X + 1).astype(np.float16))
    assert result("Y(i) = X(i)", re.search(r"as in `(-> \(half.*?)`", LANGUAGE)[1]).dtype == np.float16
    assert result("Y = " + re.search(r"`(double\(.*?)` keeps", LANGUAGE)[1]) == 0.1
    with pytest.raises(tc.InputError, match="reads outside 'X'"):
        result("Y(p) = " + re.search(r"certainly leaves its tensor, such as `(.*?)`", LANGUAGE)[1])


def test_what_the_migration_page_says_of_the_api():
    exec(re.search(r"with `(import .*?)`", MIGRATION)[1], names := {})
    absent = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|(.*)\| Absent", MIGRATION, re.M)))
    assert (names["tc"], len(absent), [name for name in absent if hasattr(tc, name)]) == (tc, 6, [])
    preset = eval(re.search(r"Presets such as `(.*?)`", MIGRATION)[1], {"Options": tc.Options})
    for setter in re.search(r"`(\w+)`, `(\w+)` and the other setters", MIGRATION).groups():
        with pytest.warns(UserWarning, match=setter):
            getattr(preset, setter)([4])
