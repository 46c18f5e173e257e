"""`report.html`: one file that needs no network and no script. Whatever comes from a model stays text."""

from functools import cache
from typing import TYPE_CHECKING

from tc_onnx.report.description import Description, operators
from tc_onnx.report.page import charts, spelling
from tc_onnx.report.page.shares import shares
from tc_onnx.report.terminal import UNSTEADY, hardware, open_sizes

if TYPE_CHECKING:
    from jinja2 import Template

_MOST_SOURCE = 8 << 20  # characters, of all kernels together


def render(description: Description) -> str:
    return _template().render(
        vars(description), report=description, shares=[*shares(description)], sources_shown=_sources_shown(description)
    )


def _sources_shown(description: Description) -> int:
    """How many kernels' sources fit in the page. The others are in the bundle's folder."""
    length = 0
    for count, kernel in enumerate(description.kernels):
        if (length := length + len(kernel.source)) > _MOST_SOURCE:
            return count
    return len(description.kernels)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import Markup, escape

    def finalize(value: object) -> object:
        return spelling.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(charts=charts, unsteady=UNSTEADY, zip=zip)
    environment.filters.update(spelling.FILTERS, hardware=hardware, open_sizes=open_sizes, operators=operators)
    environment.filters["generated_code"] = escape  # which keeps its lines, and has no name from a model
    return environment.get_template("report.html")
