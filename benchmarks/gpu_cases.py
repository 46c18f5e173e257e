"""The GPU benchmark's cases as ONNX models, at full size or small enough for an interpreter."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import DTypeLike, NDArray

Shapes = Mapping[str, Sequence[int]]

_NORM = "LayerNormalization<axis = -1>"


@dataclass(frozen=True)
class Case:
    """`body` is in ONNX's text syntax, and its result is `y`."""

    body: str
    inputs: Shapes
    weights: Shapes = field(default_factory=dict)
    constants: Mapping[str, Any] = field(default_factory=dict)  # floats take the model's type
    tables: Mapping[str, int] = field(default_factory=dict)  # the inputs that are subscripts, with their limits
    attributes: Mapping[str, int] = field(default_factory=dict)  # what the body says and no shape does

    @property
    def has_products(self) -> bool:
        return any(operator in self.body for operator in ("MatMul", "Gemm", "Conv"))

    @property
    def is_memory_bound(self) -> bool:
        """Whether it only streams its inputs to its output. The few rows that it takes of a table stay in the cache."""
        return not self.has_products and not self.tables

    def model(self, dtype: DTypeLike) -> onnx.ModelProto:
        element = {"float32": "float", "float16": "float16"}[np.dtype(dtype).name]
        inputs = ", ".join(f"{'int64' if n in self.tables else element}{list(s)} {n}" for n, s in self.inputs.items())
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["" : 21]> case ({inputs}) => (y) {{ {self.body} }}'
        )
        arrays = self.weight_values(dtype) | {name: np.asarray(value) for name, value in self.constants.items()}
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(array.astype(dtype) if array.dtype.kind == "f" else array, name)
            for name, array in arrays.items()
        )
        return onnx.shape_inference.infer_shapes(model)

    def weight_values(self, dtype: DTypeLike) -> dict[str, NDArray[Any]]:
        """Seeded, and scaled so that a product with them stays near 1."""
        random = np.random.default_rng(0)
        return {
            name: (random.standard_normal(shape, np.float32) / math.sqrt(_fan_in(shape))).astype(dtype)
            for name, shape in self.weights.items()
        }

    def feed(self, dtype: DTypeLike) -> dict[str, NDArray[Any]]:
        random = np.random.default_rng(1)
        return {
            name: random.integers(0, self.tables[name], shape)
            if name in self.tables
            else random.standard_normal(shape, np.float32).astype(dtype)
            for name, shape in self.inputs.items()
        }


def bias_gelu(rows: int, width: int) -> Case:
    return Case("a = Add(x, bias)  y = Gelu(a)", {"x": (rows, width)}, {"bias": (width,)})


def residual_layer_norm(rows: int, width: int) -> Case:
    inputs, weights = dict.fromkeys(("x", "skip"), (rows, width)), dict.fromkeys(("scale", "bias"), (width,))
    return Case(f"a = Add(x, skip)  y = {_NORM}(a, scale, bias)", inputs, weights)


def softmax(rows: int, width: int) -> Case:
    return Case("y = Softmax(x)", {"x": (rows, width)})


def attention(batch: int, heads: int, length: int, depth: int) -> Case:
    body = """keys = Transpose<perm = [0, 1, 3, 2]>(k)  products = MatMul(q, keys)  scores = Mul(products, scale)
        weights = Softmax(scores)  y = MatMul(weights, v)"""
    return Case(body, dict.fromkeys("qkv", (batch, heads, length, depth)), constants={"scale": depth**-0.5})


def encoder_layer(length: int, width: int, heads: int) -> Case:
    """As in MiniLM and BERT."""
    sizes = dict.fromkeys("qkvo", (width, width)) | {"up": (width, 4 * width), "down": (4 * width, width)}
    weights: dict[str, Sequence[int]] = {f"w_{name}": shape for name, shape in sizes.items()}
    weights |= {f"b_{name}": shape[1:] for name, shape in sizes.items()}
    weights |= dict.fromkeys(("scale1", "bias1", "scale2", "bias2"), (width,))

    def dense(name: str, source: str) -> str:
        return f"{name}_product = MatMul({source}, w_{name})  {name} = Add({name}_product, b_{name})"

    def by_heads(name: str, order: list[int]) -> str:
        split = f"{name}_split = Reshape({name}, split)  {name}_heads = Transpose<perm = {order}>({name}_split)"
        return f"{dense(name, 'x')}  {split}"

    body = f"""{by_heads("q", [1, 0, 2])}  {by_heads("k", [1, 2, 0])}  {by_heads("v", [1, 0, 2])}
        products = MatMul(q_heads, k_heads)  scores = Mul(products, scale)  weights = Softmax(scores)
        mixed = MatMul(weights, v_heads)  rows = Transpose<perm = [1, 0, 2]>(mixed)  joined = Reshape(rows, whole)
        {dense("o", "joined")}  sum1 = Add(o, x)  middle = {_NORM}(sum1, scale1, bias1)
        {dense("up", "middle")}  active = Gelu(up)
        {dense("down", "active")}  sum2 = Add(down, middle)  y = {_NORM}(sum2, scale2, bias2)"""
    constants = {"split": [length, heads, width // heads], "whole": [length, width], "scale": (width // heads) ** -0.5}
    return Case(body, {"x": (length, width)}, weights, constants)


def transposed_matmul(rows: int, depth: int, columns: int) -> Case:
    return Case("y = Gemm<transB = 1>(a, b)", {"a": (rows, depth), "b": (columns, depth)})


def batched_matmul(batch: int, rows: int, depth: int, columns: int) -> Case:
    body = "t = Transpose<perm = [0, 2, 1]>(b)  y = MatMul(a, t)"
    return Case(body, {"a": (batch, rows, depth), "b": (batch, columns, depth)})


def grouped_convolution(batch: int, groups: int, channels: int, size: int) -> Case:
    weights = {"w": (groups * channels, channels, 3, 3), "bias": (groups * channels,)}
    return Case(f"y = Conv<group = {groups}>(x, w, bias)", {"x": (batch, groups * channels, size, size)}, weights)


def perceptron(batch: int, *widths: int) -> Case:
    names = ["x", *(f"h{n}" for n in range(len(widths) - 2)), "y"]
    layers = range(len(widths) - 1)
    body = "  ".join(f"g{n} = Gemm<transB = 1>({names[n]}, w{n}, b{n})  {names[n + 1]} = Relu(g{n})" for n in layers)
    weights = {f"w{n}": (widths[n + 1], widths[n]) for n in layers} | {f"b{n}": (widths[n + 1],) for n in layers}
    return Case(body, {"x": (batch, widths[0])}, weights)


def embedding_bags(batch: int, width: int, bag: int, entries: int) -> Case:
    """Two bags, side by side."""
    body = "  ".join(
        f"rows{n} = Gather(table{n}, ids{n})  bag{n} = ReduceSum<keepdims = 0>(rows{n}, axes)" for n in (0, 1)
    )
    ids = dict.fromkeys(("ids0", "ids1"), (batch, bag))
    tables = dict.fromkeys(("table0", "table1"), (entries, width))
    return Case(f"{body}  y = Concat<axis = 1>(bag0, bag1)", ids, tables, {"axes": [1]}, dict.fromkeys(ids, entries))


def group_norm(batch: int, channels: int, size: int, groups: int) -> Case:
    inputs, weights = {"x": (batch, channels, size, size)}, dict.fromkeys(("scale", "bias"), (channels,))
    body = f"y = GroupNormalization<num_groups = {groups}>(x, scale, bias)"
    return Case(body, inputs, weights, attributes={"groups": groups})


def _fan_in(shape: Sequence[int]) -> int:
    return math.prod(shape[1:]) if len(shape) > 2 else min(shape) if len(shape) == 2 else 1


_SIZES: dict[str, tuple[Callable[..., Case], tuple[int, ...], tuple[int, ...]]] = {
    "bias + GELU": (bias_gelu, (12288, 3072), (8, 96)),
    "residual + LayerNorm": (residual_layer_norm, (32768, 768), (8, 96)),
    "softmax": (softmax, (32768, 1024), (8, 128)),
    "attention": (attention, (8, 12, 512, 64), (1, 2, 48, 16)),
    "MiniLM layer": (encoder_layer, (128, 384, 12), (16, 32, 2)),
    "transposed matmul, small": (transposed_matmul, (128, 32, 256), (16, 8, 32)),
    "transposed matmul, large": (transposed_matmul, (128, 1024, 1024), (16, 128, 32)),
    "batched matmul": (batched_matmul, (500, 26, 72, 26), (3, 26, 72, 26)),
    "grouped convolution, 56x56": (grouped_convolution, (32, 32, 4, 56), (2, 2, 4, 14)),
    "grouped convolution, 7x7": (grouped_convolution, (32, 32, 32, 7), (2, 2, 16, 7)),
    "three-layer MLP": (perceptron, (128, 128, 64, 32, 2), (16, 128, 64, 32, 2)),
    "two embedding bags": (embedding_bags, (128, 64, 50, 500_000), (8, 64, 5, 100)),
    "group norm": (group_norm, (32, 512, 48, 32), (2, 16, 8, 4)),
}
FULL = {name: make(*sizes) for name, (make, sizes, _) in _SIZES.items()}
SMALL = {name: make(*sizes) for name, (make, _, sizes) in _SIZES.items()}
