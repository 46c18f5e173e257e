"""Random inputs on which a kernel can be checked, with the reference's outputs for them."""

import numpy as np

from tc_onnx.errors import RunError
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.evaluate import Array, evaluate
from tc_onnx.lang.ir import Tensor

# An integer may index a table of any size or be a divisor, so ever tamer ranges are tried.
_INTEGER_RANGES = ((-9, 10), (1, 10), (-2, 2), (0, 2), (1, 2), (0, 1))
_LEAST_FINITE = 0.9


def sample(workload: Workload) -> tuple[list[Array], list[Array]]:
    """The first inputs that the comprehension accepts, made positive if they give mostly NaN or infinity."""
    failure = None
    for integers in _INTEGER_RANGES:
        random = np.random.default_rng(0)
        inputs = [_random(tensor, workload, integers, random) for tensor in workload.comprehension.inputs]
        try:
            outputs = evaluate(workload.comprehension, inputs)
            if any(np.isfinite(output).sum() < _LEAST_FINITE * output.size for output in outputs):
                inputs = [np.asarray(np.abs(x) / 8) if x.dtype.kind == "f" else x for x in inputs]
                outputs = evaluate(workload.comprehension, inputs)
        except RunError as error:
            failure = error
        else:
            return inputs, outputs
    raise RunError(f"no valid test input was found: {failure}")


def _random(tensor: Tensor, workload: Workload, integers: tuple[int, int], random: np.random.Generator) -> Array:
    shape, dtype = [workload.estimate(extent) for extent in tensor.shape], tensor.dtype
    if dtype.is_float:
        return np.asarray(random.standard_normal(shape, dtype.numpy))
    lowest, highest = dtype.limits
    return np.asarray(
        random.integers(max(integers[0], int(lowest)), min(integers[1], int(highest) + 1), shape, dtype.numpy)
    )
