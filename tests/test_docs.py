"""The docs say what the code does."""

import re
from pathlib import Path

from tc_onnx.lang.operators import BUILTINS
from tc_onnx.lang.parser import parse
from tc_onnx.patterns.translate import PATTERNS
from tests.support.operator_table import with_current_table

DOCS = Path(__file__).parents[1] / "docs"


def test_the_operator_table_is_current():
    page = (DOCS / "operators.md").read_text()
    assert page == with_current_table(page), "run 'make operator-table'"
    assert all(name in page for name in PATTERNS)


def test_every_builtin_is_listed():
    assert set(re.findall(r"\w+", (DOCS / "language.md").read_text())) >= BUILTINS


def test_every_comprehension_parses():
    examples = [text for page in DOCS.glob("*.md") for text in re.findall(r"^def .*?^}", page.read_text(), re.M | re.S)]
    assert [name for text in sorted(examples) for name in parse(text)] == ["dense_relu", "product", "region", "rows"]
