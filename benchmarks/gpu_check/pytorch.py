"""Each case as a user of PyTorch would write it."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn import functional

from benchmarks.gpu_cases import Case
from tc_onnx.graph.sessions import Feed

Tensor = Any
Values = SimpleNamespace  # a case's inputs, weights and numbers, by their names in its model


def bias_gelu(v: Values) -> Tensor:
    return functional.gelu(v.x + v.bias)


def residual_layer_norm(v: Values) -> Tensor:
    return functional.layer_norm(v.x + v.skip, v.scale.shape, v.scale, v.bias)


def softmax(v: Values) -> Tensor:
    return functional.softmax(v.x, dim=-1)


def attention(v: Values) -> Tensor:
    return functional.scaled_dot_product_attention(v.q, v.k, v.v)


def encoder_layer(v: Values) -> Tensor:
    def by_heads(weight: Tensor, bias: Tensor) -> Tensor:
        return torch.addmm(bias, v.x, weight).view(1, *v.split).transpose(1, 2)  # fused attention needs a batch

    heads = by_heads(v.w_q, v.b_q), by_heads(v.w_k, v.b_k), by_heads(v.w_v, v.b_v)
    joined = functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(v.whole)
    middle = functional.layer_norm(torch.addmm(v.b_o, joined, v.w_o) + v.x, v.scale1.shape, v.scale1, v.bias1)
    down = torch.addmm(v.b_down, functional.gelu(torch.addmm(v.b_up, middle, v.w_up)), v.w_down)
    return functional.layer_norm(down + middle, v.scale2.shape, v.scale2, v.bias2)


def transposed_matmul(v: Values) -> Tensor:
    return v.a @ v.b.mT


def grouped_convolution(v: Values) -> Tensor:
    return functional.conv2d(v.x, v.w, v.bias, groups=v.x.shape[1] // v.w.shape[1])


def perceptron(v: Values) -> Tensor:
    x = v.x
    for weight, bias in (v.w0, v.b0), (v.w1, v.b1), (v.w2, v.b2):
        x = functional.relu(functional.linear(x, weight, bias))
    return x


def embedding_bags(v: Values) -> Tensor:
    bags = (v.ids0, v.table0), (v.ids1, v.table1)
    return torch.cat([functional.embedding_bag(ids, table, mode="sum") for ids, table in bags], dim=1)


def group_norm(v: Values) -> Tensor:
    return functional.group_norm(v.x, v.groups, v.scale, v.bias)


FUNCTIONS: dict[str, Callable[[Values], Tensor]] = {
    "bias + GELU": bias_gelu,
    "residual + LayerNorm": residual_layer_norm,
    "softmax": softmax,
    "attention": attention,
    "MiniLM layer": encoder_layer,
    "transposed matmul, small": transposed_matmul,
    "transposed matmul, large": transposed_matmul,
    "batched matmul": transposed_matmul,
    "grouped convolution, 56x56": grouped_convolution,
    "grouped convolution, 7x7": grouped_convolution,
    "three-layer MLP": perceptron,
    "two embedding bags": embedding_bags,
    "group norm": group_norm,
}


def values_of(case: Case, dtype: str, feed: Feed, device: str) -> Values:
    tensors = {
        name: torch.from_numpy(array).to(device) for name, array in {**feed, **case.weight_values(dtype)}.items()
    }
    return Values(**tensors, **case.constants, **case.attributes)
