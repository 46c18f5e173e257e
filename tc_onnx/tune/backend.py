"""What tuning asks of a target. A backend is plain data, so that it can travel to worker processes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tc_onnx.kernels.cpu.kernel import Kernel as CpuKernel
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda.kernel import Kernel as CudaKernel
from tc_onnx.kernels.workload import Schedule, Space, Variants, Workload
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.evaluate import Array
from tc_onnx.tune.search import Search

Kernel = CpuKernel | CudaKernel


class Schedules(Protocol):
    space: Space

    def tiling(self, schedule: Schedule) -> Hashable:
        """Equal for schedules that give the same loops."""


class Runner(Protocol):
    """It takes the kernels of its own backend."""

    def run(self, kernel: Any, inputs: Sequence[Array], sizes: Mapping[str, int] | None = None) -> list[Array]: ...

    def timer(
        self, kernel: Any, inputs: Sequence[Array], weight_bytes: int, sizes: Mapping[str, int] | None = None
    ) -> Callable[[int], float]:
        """Gives the seconds per call over so many calls. `weight_bytes` pass between two uses of the same weights."""

    @property
    def is_broken(self) -> bool:
        """Whether a kernel has left this process unable to run another."""


@dataclass(frozen=True)
class Backend(ABC):
    toolchain: Toolchain  # every bundle has some C
    folder: Path  # for objects and libraries, shared by the workers here
    threads: int
    builder: str | None = field(default=None, kw_only=True)  # a cluster's compiler, which need not be here
    is_remote: bool = field(default=False, kw_only=True)  # whether only a cluster has the hardware

    @property
    @abstractmethod
    def target(self) -> dict[str, Any]:
        """The hardware, as a manifest describes it."""

    @property
    @abstractmethod
    def identity(self) -> tuple[str, int, str]:
        """The hardware, the threads and the compiler, as far as they decide which schedule wins."""

    @abstractmethod
    def schedules(self, workload: Workload) -> Schedules: ...

    @abstractmethod
    def search(self, workload: Workload) -> Search: ...

    def quick_choice(self, workload: Workload) -> Schedule:
        """For a caller who waits while it is built, and runs it untuned."""
        search = self.search(workload)
        return search.schedule(search.first_choice)

    @abstractmethod
    def build(self, workload: Workload, schedule: Schedule) -> Kernel: ...

    def variants(self, workload: Workload, schedule: Schedule) -> list[Workload]:
        """What to tune for the workload's other sizes, on a target whose kernels can hold several schedules."""
        return []

    def combine(self, workload: Workload, schedule: Schedule, variants: Variants) -> Kernel:
        """One kernel with the schedules that were found for `variants` as well."""
        return self.build(workload, schedule)

    @abstractmethod
    def runner(self) -> Runner: ...

    @abstractmethod
    def weight_bytes(self, workload: Workload) -> int:
        """What one call streams of the constants that a timer keeps cold."""

    @property
    def estimator(self) -> Callable[[Any], float] | None:
        """Where the hardware is not here, what a built kernel's seconds are expected to be."""
        return None

    @property
    def runs_here(self) -> bool:
        return not (self.estimator or self.is_remote)

    def is_for_a_library(self, workload: Workload) -> bool:
        """Whether the hardware's maker surely has a faster routine, as far as can be told without running it."""
        return False

    @property
    def product_bits(self) -> int:
        """The precision with which a product takes float operands."""
        return FLOAT.significant_bits
