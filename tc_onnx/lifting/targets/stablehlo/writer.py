"""MLIR's syntax: types, constants, and operations that each have one result."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tc_onnx.lang.dtypes import BFLOAT16, BOOL, DType
from tc_onnx.lang.ir import Const

Sizes = tuple[int, ...]

_PREFIXES = {"f": "f", "i": "i", "u": "ui"}


class Value(NamedTuple):
    name: str
    dtype: DType
    sizes: Sizes

    @property
    def type(self) -> str:
        return tensor_type(self.dtype, self.sizes)


class Writer:
    def __init__(self) -> None:
        self._names: dict[str, str] = {}  # by what follows the `=`, so that nothing is written twice

    @property
    def lines(self) -> list[str]:
        return [line for text, name in self._names.items() for line in f"{name} = {text}".splitlines()]

    def add(self, text: str, dtype: DType, sizes: Iterable[int]) -> Value:
        return Value(self._names.setdefault(text, f"%{len(self._names)}"), dtype, tuple(sizes))

    def typed(self, text: str, operands: Sequence[Value], dtype: DType, sizes: Iterable[int]) -> Value:
        """An operation that ends in the types of its operands and of its result."""
        sizes, types = tuple(sizes), ", ".join(operand.type for operand in operands)
        return self.add(f"{text} : ({types}) -> {tensor_type(dtype, sizes)}", dtype, sizes)

    def alike(self, op: str, *operands: Value) -> Value:
        """An operation whose result has the type of its operands."""
        first = operands[0]
        return self.add(f"stablehlo.{op} {names(operands)} : {first.type}", first.dtype, first.sizes)

    def constant(self, value: Const, sizes: Sizes = ()) -> Value:
        text = f"stablehlo.constant dense<{_literal(value)}> : {tensor_type(value.dtype, sizes)}"
        return self.add(text, value.dtype, sizes)

    def select(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        text = f"stablehlo.select {names([condition, chosen, otherwise])} : {condition.type}, {chosen.type}"
        return self.add(text, chosen.dtype, chosen.sizes)

    def reshaped(self, value: Value, sizes: Sizes) -> Value:
        if value.sizes == sizes:
            return value
        return self.typed(f"stablehlo.reshape {value.name}", [value], value.dtype, sizes)

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        if list(order) == sorted(order):
            return value
        text = f"stablehlo.transpose {value.name}, dims = {list(order)}"
        return self.typed(text, [value], value.dtype, (value.sizes[axis] for axis in order))


def names(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def tensor_type(dtype: DType, sizes: Sizes) -> str:
    element = {BOOL: "i1", BFLOAT16: "bf16"}.get(dtype) or f"{_PREFIXES[dtype.kind]}{dtype.bits}"
    return f"tensor<{''.join(f'{size}x' for size in sizes)}{element}>"


def _literal(constant: Const) -> str:
    value, dtype = constant.value, constant.dtype
    if not dtype.is_float:
        return str(value).lower()
    if not math.isfinite(value):
        return f"0x{np.array(value, dtype.numpy).view(f'u{dtype.itemsize}'):X}"
    return repr(value) if "." in repr(value) else repr(value).replace("e", ".0e")
