"""A layer's kernels for a GPU, launched on the caller's stream."""

import threading
from collections.abc import Sequence

from tc_onnx.errors import RunError
from tc_onnx.kernels.cuda.driver import Allocation, open_driver
from tc_onnx.kernels.cuda.kernel import Kernel
from tc_onnx.kernels.cuda.runner import Call, Runner
from tc_onnx.kernels.workload import Workload
from tc_onnx.layers.arrays import Device
from tc_onnx.layers.disk import folder
from tc_onnx.layers.planning import Planned
from tc_onnx.layers.signature import Form, Specialisation


class CudaProgram:
    def __init__(self, call: Specialisation, device: Device, options: str, *, is_synchronous: bool) -> None:
        self._planned = planned = Planned(call, device, folder(), threads=1)
        self.outputs: Sequence[Form] = planned.outputs
        built = (planned.backend.build(workload, schedule) for workload, schedule in planned.schedules(options))
        self._kernels = {kernel.workload: kernel for kernel in built if isinstance(kernel, Kernel)}
        self._runner, self._is_synchronous = Runner(open_driver(device.driver, device.gpu or 0)), is_synchronous
        # Streams run side by side, so each has memory of its own.
        self._prepared: dict[int | None, tuple[Allocation, dict[Workload, Call]]] = {}
        self._lock = threading.Lock()

    def run(self, addresses: Sequence[int], stream: int | None) -> None:
        """It waits for the GPU only to learn whether a subscript or a divisor was at fault."""
        planned, driver = self._planned, self._runner.driver
        with self._lock:
            if self._is_synchronous:
                driver.synchronize()
            workspace, calls = self._prepared.get(stream) or self._prepare(stream)
            places = dict(zip(planned.arguments, addresses, strict=True))
            places |= {name: workspace.address + offset for name, offset in planned.offsets.items()}
            for call in planned.calls:
                calls[call.workload].launch([places[name] for name in (*call.inputs, *call.outputs)])
            try:
                for workload, kernel in self._kernels.items():
                    if self._is_synchronous or kernel.may_fault:
                        calls[workload].finish()
            except RunError:
                del self._prepared[stream]  # whose state keeps the fault
                raise

    def _prepare(self, stream: int | None) -> tuple[Allocation, dict[Workload, Call]]:
        workspace = self._runner.driver.allocate(max(1, self._planned.workspace_bytes))
        calls = {workload: self._runner.prepare(kernel, {}, stream) for workload, kernel in self._kernels.items()}
        return self._prepared.setdefault(stream, (workspace, calls))
