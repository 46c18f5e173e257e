"""What there is to measure, with the most informative first."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from benchmarks.gpu_cases import FULL, SMALL, Case

PRECISIONS = ("tf32", "float16", "float32")


@dataclass(frozen=True)
class Job:
    name: str
    precision: str
    is_small: bool = False

    @property
    def case(self) -> Case:
        return (SMALL if self.is_small else FULL)[self.name]

    @property
    def dtype(self) -> str:
        return "float32" if self.tf32 else self.precision

    @property
    def tf32(self) -> bool:
        return self.precision == "tf32"


def plan(names: Collection[str], precisions: Collection[str], *, small: bool) -> list[Job]:
    """Every case as ONNX Runtime would run it by default, then in float16, and last the products without TF32."""
    ranks: Mapping[Job, int] = {
        Job(name, precision, small): rank if FULL[name].has_products or precision == "float16" else 0
        for name in names
        for rank, precision in enumerate(PRECISIONS)
        if precision in precisions and (FULL[name].has_products or precision != "tf32")
    }
    return sorted(ranks, key=ranks.__getitem__)
