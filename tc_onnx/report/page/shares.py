"""The rows of "where the time goes". The small ones are summed, so that any model has few."""

from collections.abc import Iterator
from dataclasses import dataclass

from tc_onnx.report.description import Description, operators
from tc_onnx.report.page.spelling import listed
from tc_onnx.report.rows import counted

_MOST_KERNELS, _MOST_LEFTOVERS = 8, 5


@dataclass(frozen=True)
class Share:
    label: str
    detail: str
    seconds: float
    is_estimate: bool = False
    is_ours: bool = False
    number: int | None = None  # the kernel's, from 1


def shares(report: Description) -> Iterator[Share]:
    for number, kernel in enumerate(report.kernels[:_MOST_KERNELS], 1):
        detail = listed(operators(kernel.calls[0]))
        yield Share(kernel.name, detail, kernel.seconds, kernel.record.is_estimate, is_ours=True, number=number)
    if kernels := report.kernels[_MOST_KERNELS:]:
        seconds = sum(kernel.seconds for kernel in kernels)
        yield Share(counted(len(kernels), "other kernel"), "", seconds, report.is_estimate, is_ours=True)
    for leftover in report.leftovers[:_MOST_LEFTOVERS]:
        yield Share("ORT", listed(operators(leftover.nodes)), leftover.seconds)
    if leftovers := report.leftovers[_MOST_LEFTOVERS:]:
        yield Share("ORT", "other nodes", sum(leftover.seconds for leftover in leftovers))
    if (rest := report.unexplained_seconds) > 0:
        label = "Left to ORT" if report.untimed_nodes else "Overhead and noise"
        detail = counted(report.untimed_nodes, "node") if report.untimed_nodes else ""
        yield Share(label, detail, rest, is_estimate=bool(report.kernels or report.leftovers))
