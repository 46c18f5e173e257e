"""OpenVINO in fp32, behind the interface of an ONNX Runtime session."""

import sys
from pathlib import Path
from typing import Any

from tc_onnx.graph.sessions import Feed


class OpenVino:
    def __init__(self, path: Path, threads: int, pinned_to: Feed | None = None) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # where it is installed, it stays unused
        import openvino

        core = openvino.Core()
        model = core.read_model(path)
        if pinned_to:
            model.reshape({name: list(array.shape) for name, array in pinned_to.items()})
        settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
        self.is_static = not any(each.partial_shape.is_dynamic for each in model.inputs)
        self._request = core.compile_model(model, "CPU", settings).create_infer_request()

    def run(self, _outputs: None, feed: Feed) -> list[Any]:
        """Nothing is copied, so the outputs last only until the next run."""
        return list(self._request.infer(dict(feed), share_inputs=True, share_outputs=True).to_tuple())
