"""Numbers and types. A cast is spelled only where NumPy would not make it unasked."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tc_onnx.lang.dtypes import DOUBLE, FLOAT, DType
from tc_onnx.lang.ir import Const
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lifting.targets.arrays import Array, Map, Scalar, Spread, When, constant_in, spread
from tc_onnx.lifting.targets.numpy.block import PYTHON_TYPES, Block
from tc_onnx.lifting.targets.numpy.code import Code, Level, called
from tc_onnx.lifting.targets.numpy.views import broadcasting

_KEEPING_INTEGERS = ("add", "sub", "mul", "min", "max", "select", *COMPARISONS)
_MAKING_FLOATS = ("div", "sqrt", "exp", "log", "sin", "cos")
_LARGEST_WHOLE = 1e9


def number(block: Block, constant: Const, *, may_be_whole: bool = False) -> Code:
    """With `may_be_whole`, 2.0 is spelled 2, so that an array of integers can take it too."""
    value = constant.value
    if not math.isfinite(value):
        text = "-" * (value < 0) + f"{block.np}.{abs(value)}"
    elif may_be_whole and repr(value) == f"{int(value)}.0" and abs(value) < _LARGEST_WHOLE:
        text = str(int(value))
    else:
        text = str(np.float32(value)) if constant.dtype == FLOAT else repr(value)
    return Code(text, Level.SIGN if text.startswith("-") else Level.ATOM, True)


def promoting(block: Block, op: str, args: Sequence[Array], *, fills: bool = True) -> list[Code]:
    """Operands of one type, less the casts that NumPy's promotion makes anyway."""
    dtype = args[0].dtype
    for position, arg in enumerate(args):
        trial = [*args[:position], _uncast(block, arg), *args[position + 1 :]]
        if trial[position] is not arg and _promotion(block, op, trial) == dtype.numpy:
            args = trial
    codes = broadcasting(block, args, fills=fills)
    has_float = any(arg.dtype.is_float and not constant_in(arg) for arg in args)
    if (op in _KEEPING_INTEGERS and has_float) or (op == "div" and (has_float or dtype == DOUBLE)):
        for position, constant in enumerate(map(constant_in, args)):
            if constant and codes[position].is_weak:
                codes[position] = number(block, constant, may_be_whole=True)
    return codes


def converted(block: Block, code: Code, node: Array) -> Code:
    name = block.type_name(node.dtype)
    if node.shape:
        return code.then(f".astype({name})")
    if node.dtype.is_float or node.dtype in PYTHON_TYPES:
        return called(name, code)._replace(is_weak=node.dtype in PYTHON_TYPES)
    return (called(f"{block.np}.array", code) if code.is_weak else code).then(
        f".astype({name})" + "[()]" * code.is_weak
    )


def typed(block: Block, code: Code, dtype: DType) -> Code:
    """Where nothing else says so, NumPy takes one of Python's numbers to be 64 bits wide."""
    return called(block.type_name(dtype), code) if code.is_weak and dtype not in PYTHON_TYPES else code


def _uncast(block: Block, array: Array) -> Array:
    match array:
        case Map(op="cast", args=(inner,)) if array not in block.named and _widens(inner.dtype, array.dtype):
            return inner if block.is_open(array) or _may_be_weak(block, inner) else array
        case Spread(array=inner) if block.is_open(array):
            return spread(_uncast(block, inner), array.axes, array.shape)
    return array


def _widens(source: DType, target: DType) -> bool:
    return (target.is_float and not source.is_float) or np.can_cast(source.numpy, target.numpy)


def _promotion(block: Block, op: str, args: Sequence[Array]) -> np.dtype[Any]:
    """The type in which NumPy would compute."""
    kinds = [arg.dtype.numpy.type(0).item() if _may_be_weak(block, arg) else arg.dtype.numpy for arg in args]
    common = np.result_type(*kinds)
    return DOUBLE.numpy if common.kind in "iu" and common.itemsize >= 4 and op in _MAKING_FLOATS else common


def _may_be_weak(block: Block, array: Array) -> bool:
    match array := block.unspread(array):
        case _ if array in block.named:
            return block.named[array].is_weak
        case Map(shape=(), op="cast" | "not"):
            return array.dtype in PYTHON_TYPES
        case Map(shape=(), args=args):
            return all(_may_be_weak(block, arg) for arg in args)
    return not array.shape and isinstance(array, Scalar | When)
