"""Tuning for a GPU, whether or not it is here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.kernels.cuda.cost import CostModel
from tc_onnx.kernels.cuda.driver import open_driver
from tc_onnx.kernels.cuda.generate import generate
from tc_onnx.kernels.cuda.kernel import Kernel
from tc_onnx.kernels.cuda.runner import Runner
from tc_onnx.kernels.cuda.space import Schedules, schedules_of
from tc_onnx.kernels.cuda.target import Target
from tc_onnx.kernels.workload import Schedule, Workload
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.search import Breeding, Search

# No GPU has calibrated the cost model, so the search may stray far from what it expects.
_BREEDING = Breeding(slack=2.5, nudged=3)


def compiler() -> str:
    return "nvrtc {}.{}".format(*nvrtc.version())


@dataclass(frozen=True)
class CudaBackend(Backend):
    cuda: Target
    is_here: bool

    @property
    def target(self) -> dict[str, Any]:
        gpu = self.cuda.gpu
        return {"device": "cuda", "architecture": gpu.architecture, "gpu": gpu.name, "tf32": self.cuda.tf32}

    @property
    def identity(self) -> tuple[str, int, str]:
        gpu = self.cuda.gpu
        facts = [gpu.architecture, gpu.name, f"{gpu.multiprocessors} multiprocessors"]
        facts += ["TF32"] * self.cuda.uses_tf32 + ["estimated"] * (not self.is_here)
        return "; ".join(facts), 0, self.builder or compiler()

    def schedules(self, workload: Workload) -> Schedules:
        return schedules_of(workload, self.cuda)

    def search(self, workload: Workload) -> Search:
        schedules = self.schedules(workload)
        return Search(schedules.space, CostModel(schedules).seconds, 0, _BREEDING, schedules.starts)

    def build(self, workload: Workload, schedule: Schedule) -> Kernel:
        return generate(workload, self.cuda, schedule)

    def runner(self) -> Runner:
        return Runner(open_driver())

    def weight_bytes(self, workload: Workload) -> int:
        return sum(tensor.nbytes for tensor in workload.constants if tensor.dtype.is_float)

    @property
    def estimator(self) -> Callable[[Kernel], float] | None:
        return None if self.is_here else self.estimate

    def estimate(self, kernel: Kernel) -> float:
        return CostModel(self.schedules(kernel.workload)).seconds(kernel.schedule, kernel.binary)

    def is_for_a_library(self, workload: Workload) -> bool:
        return CostModel(self.schedules(workload)).is_large_product

    @property
    def product_bits(self) -> int:
        return self.cuda.product_bits
