"""The table in docs/operators.md. `make operator-table` writes it."""

import re
from pathlib import Path

from tc_onnx.patterns.translate import FAMILIES

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"


def with_current_table(page):
    rows = (f"| {title} | {', '.join(sorted(patterns))} |\n" for title, patterns in FAMILIES.items())
    return re.sub(
        r"(\| Family \| Operators \|\n\| --- \| --- \|\n)(\|.*\n)*", lambda head: head[1] + "".join(rows), page
    )


if __name__ == "__main__":
    PAGE.write_text(with_current_table(PAGE.read_text()))
