"""Numbers and names as the page writes them."""

import math
from collections import Counter
from collections.abc import Callable

from tc_onnx.report.rows import counted

_PREFIXES = ("n", "µ", "m", "", "k", "M", "G", "T", "P")
_MOST_OPERATORS = 6


def visible(text: str) -> str:
    """Controls, changes of direction and lone surrogates become escapes, so that a name can be read and stored."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def figure(value: float) -> str:
    """Three significant digits."""
    return f"{value:#.3g}".removesuffix(".") if value else "0"


def quantity(value: float, unit: str, spell: Callable[[float], str] = figure) -> str:
    rounded = float(f"{value:.3g}")
    power = math.floor(math.log10(rounded) / 3) if 0 < rounded < math.inf else 0
    position = min(max(_PREFIXES.index("") + power, 0), len(_PREFIXES) - 1)
    scale = 1000.0 ** (position - _PREFIXES.index(""))
    return f"{spell(rounded / scale)} {_PREFIXES[position]}{unit}"


def amount(count: int, unit: str) -> str:
    return f"{count} {unit}" if count < 1000 else quantity(count, unit)


def percent(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def listed(operators: Counter[str]) -> str:
    """The commonest operators, in the order in which they run."""
    commonest = dict(operators.most_common(_MOST_OPERATORS))
    names = [f"{count} " * (count > 1) + name for name, count in operators.items() if name in commonest]
    others = operators.total() - sum(commonest.values())
    return ", ".join(names) + f" and {others} more" * bool(others)


FILTERS: dict[str, Callable[..., str]] = {
    "amount": amount,
    "counted": counted,
    "figure": figure,
    "listed": listed,
    "percent": percent,
    "quantity": quantity,
    "seconds": lambda value: quantity(value, "s"),
    "place": lambda fraction: f"{fraction:.2%}",
}
