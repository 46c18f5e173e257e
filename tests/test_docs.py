"""The docs say what the code does."""

import re
from pathlib import Path

import pytest
import typer

from tc_onnx.cli import app
from tc_onnx.lang.operators import BUILTINS
from tc_onnx.lang.parser import parse
from tc_onnx.patterns.translate import PATTERNS
from tests.support.operator_table import with_current_table

DOCS = Path(__file__).parents[1] / "docs"
README = DOCS.parent / "README.md"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [README, *sorted(DOCS.glob("*.md"))], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^#)"]*)#?([^)"]*)', prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/(\S+)\)", README.read_text().partition("## Manual")[2])
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


def test_every_flag_is_described():
    pages = {"cache": ["tuning.md"], "lift": ["lifting.md"]}
    for name, command in typer.main.get_command(app).commands.items():
        text = "".join((DOCS / page).read_text() for page in ["usage.md", *pages.get(name, [])])
        described = set(re.findall(r"`(-[\w-]+)", text))
        spellings = [{*each.opts, *each.secondary_opts} for each in command.params if each.opts[0].startswith("-")]
        assert [flag for flag in spellings if not flag & described] == [], name


def test_the_operator_table_is_current():
    page = (DOCS / "operators.md").read_text()
    assert page == with_current_table(page), "run 'make operator-table'"
    assert all(name in page for name in PATTERNS)


def test_every_builtin_is_listed():
    assert set(re.findall(r"\w+", (DOCS / "language.md").read_text())) >= BUILTINS


def test_every_comprehension_parses():
    examples = [text for page in DOCS.glob("*.md") for text in re.findall(r"^def .*?^}", page.read_text(), re.M | re.S)]
    assert [name for text in sorted(examples) for name in parse(text)] == ["dense_relu", "product", "region", "rows"]
