"""Sums over the rows of a table that data picks. No hardware foresees those, so they are fetched a result ahead."""

from tc_onnx.kernels.cpu.families import Family, Roles, is_contiguous
from tc_onnx.kernels.cpu.target import Target
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.algebra import product
from tc_onnx.lang.faults import always_evaluated
from tc_onnx.lang.ir import Read, Statement
from tc_onnx.lang.traverse import reads, walk


def cold_gathers(root: Statement, roles: Roles, workload: Workload, target: Target) -> tuple[Read, ...]:
    """The reads of tables that overflow the cache. Their subscripts read only inputs, which any tile may do.

    This is no knob, because the tuner times the same rows again and again, and so never waits for one.
    """
    if roles.family is not Family.MAP or not (root.reduction and roles.row and roles.lane):
        return ()
    return tuple(
        read
        for read in walk(root.value, always_evaluated)
        if isinstance(read, Read)
        and read.dtype == root.target.dtype
        and workload.estimate(product(read.tensor.shape)) * read.dtype.itemsize > target.caches[-1]
        and any(subscript.depends_on_data and roles.row in subscript.variables for subscript in read.subscripts)
        and all(part.tensor in workload.comprehension.inputs for part in reads(read))
        and is_contiguous(read, roles.lane, root)
    )
