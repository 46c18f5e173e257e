"""Labelled rows for a terminal. Names from a model are shown as text, never read as markup or as escape codes."""

from collections.abc import Iterable

from rich.console import Console
from rich.table import Table

Row = tuple[str, str]


def show_rows(rows: Iterable[Row]) -> None:
    """Only a terminal's lines are wrapped, so that elsewhere a name or a command can be searched for."""
    console, rows = Console(markup=False, emoji=False, highlight=False), list(rows)
    if not console.is_terminal:
        width = max(len(label) for label, _ in rows)
        print("\n".join(printable(f"{label:{width}}   {text}") for label, text in rows))
        return
    table = Table.grid(padding=(0, 3))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(printable(label), printable(text))
    console.print(table)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
