"""Gives a kernel size variables of its own, so that kernels that differ only in their sizes' names are equal."""

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Var
from tc_onnx.lang.transform import substitute_sizes


def with_own_sizes(kernel: Comprehension) -> tuple[Comprehension, tuple[Expr, ...]]:
    """The kernel, and what each of its size variables stands for. Its tensors and indices are already renamed."""
    names = {old: Var(f"N{serial}", INDEX) for serial, old in enumerate(kernel.size_variables)}
    meanings = {new: old for old, new in names.items()}
    kernel = substitute_sizes(kernel, names)
    return kernel, tuple(meanings[variable] for variable in kernel.size_variables)
