"""Random inputs on which a kernel can be checked, with the reference's outputs for them."""

import math
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tc_onnx.errors import RunError
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.evaluate import Array, evaluate
from tc_onnx.lang.ir import Tensor
from tc_onnx.lang.traverse import reads

Sample = tuple[list[Array], list[Array]]

# An integer may index a table of any size, be a divisor or be a mask, so ever tamer ranges are tried.
_INTEGER_RANGES = ((-9, 10), (1, 10), (0, 2), (1, 2), (0, 1))
_MOSTLY = 0.9
# Subscripts roam over a large table, or it would be timed as if it were in cache. A few stay small, to meet any tests.
_LARGE_TABLE_BYTES, _ROAMING = 1 << 20, 0.875
# The rows of a huge tensor overlap in memory, by a stride that no tile has.
_HUGE, _OVERLAPPING_STRIDE = 1 << 24, 131
_STEPS = 32  # floats lie on a grid, so that sums of products are exact in any order and a floor cannot flip


def sample(workload: Workload) -> Sample:
    """The first inputs that give mostly finite outputs, or else those that come closest."""
    inputs = workload.comprehension.inputs
    integer_ranges = _INTEGER_RANGES[: 1 if all(tensor.dtype.is_float for tensor in inputs) else None]
    best, most_finite, failure = None, 0.0, "every output is NaN or infinite"
    reaches = _reaches(workload)
    for positive, integers, roaming in product((False, True), integer_ranges, (reaches, {}) if reaches else ({},)):
        random = np.random.default_rng(0)
        arrays = [_random(tensor, workload, random, integers, positive) for tensor in inputs]
        for tensor, array in zip(inputs, arrays, strict=True):
            if tensor in roaming:
                places = random.integers(0, roaming[tensor], array.shape, array.dtype)
                np.copyto(array, places, where=random.random(array.shape) < _ROAMING)
        try:
            outputs = evaluate(workload.comprehension, arrays, workload.sizes)
        except RunError as error:
            failure = str(error)
            continue
        finite = sum(float(np.isfinite(output).mean()) if output.size else 1 for output in outputs) / len(outputs)
        if finite >= _MOSTLY:
            return arrays, outputs
        if finite > most_finite:
            best, most_finite = (arrays, outputs), finite
    if best is None:
        raise RunError(f"no input was found to check it with: {failure}")
    return best


def _reaches(workload: Workload) -> dict[Tensor, int]:
    """For each integer tensor that indexes large tables, the least of their extents."""
    found: dict[Tensor, int] = {}
    for table in (read for statement in workload.comprehension.statements for read in reads(statement.value)):
        shape = [workload.estimate(extent) for extent in table.tensor.shape]
        if math.prod(shape) * table.dtype.itemsize >= _LARGE_TABLE_BYTES:
            for subscript, extent in zip(table.subscripts, shape, strict=True):
                for tensor in (read.tensor for read in reads(subscript) if read.dtype.kind in "iu"):
                    found[tensor] = min(extent, found.get(tensor, int(tensor.dtype.limits[1])))
    return found


def _random(
    tensor: Tensor, workload: Workload, random: np.random.Generator, integers: tuple[int, int], positive: bool
) -> Array:
    shape, dtype = [workload.estimate(extent) for extent in tensor.shape], tensor.dtype
    if not dtype.is_float:
        lowest, highest = map(int, dtype.limits)
        return np.asarray(random.integers(max(integers[0], lowest), min(integers[1], highest + 1), shape, dtype.numpy))
    low, high = (0, _STEPS) if positive else (-2 * _STEPS, 2 * _STEPS)
    is_huge = math.prod(shape) > _HUGE
    row = math.prod(shape[1:])
    stride = min(row, _OVERLAPPING_STRIDE)
    drawn = [(shape[0] - 1) * stride + row] if is_huge else shape
    values = np.asarray(random.integers(low, high, drawn, np.int8), dtype.widened.numpy)
    values += 0.5
    values *= _scale(tensor, workload) / _STEPS
    values = values.astype(dtype.numpy, copy=False)
    return sliding_window_view(values, row)[::stride].reshape(shape) if is_huge else values


def _scale(tensor: Tensor, workload: Workload) -> float:
    """Keeps a product near 1, as trained weights do, so that what follows it neither saturates nor magnifies."""
    for statement in workload.comprehension.statements:
        contraction = as_contraction(statement)
        if contraction and any(read.tensor is tensor for read in reads(contraction.right)):
            depth = math.prod(workload.estimate(extent) for _, extent in statement.reduced)
            return 0.5 ** (depth.bit_length() // 2)
    return 1.0
