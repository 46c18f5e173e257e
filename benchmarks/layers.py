"""Layers on the CPU: what a call costs, their speed against PyTorch, and how tuned options carry to other sizes."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import torch

import tc_onnx as tc
from benchmarks.zoo.racing import alternate

functional = torch.nn.functional

_ROUNDS, _PROCESSES = 15, 5
_PRODUCT = "def product(float(M, K) A, float(N, K) B) -> (C) { C(m, n) +=! A(m, k) * B(n, k) }"
_BATCHED = "def batched(float(B, M, K) X, float(B, N, K) Y) -> (Z) { Z(b, m, n) +=! X(b, m, k) * Y(b, n, k) }"
_GROUPED = """def grouped(float(N, G, C, H, W) X, float(G, F, C, R, S) K, float(G, F) B) -> (Y) {
    T(n, g, f, h, w) +=! X(n, g, c, h + r, w + s) * K(g, f, c, r, s)
    Y(n, g, f, h, w) = T(n, g, f, h, w) + B(g, f)
}"""
_PERCEPTRON = """def perceptron(float(R, K) X, float(L, K) U, float(L) A, float(M, L) V, float(M) B, float(N, M) W,
    float(N) C) -> (Y) {
    P(r, l) +=! X(r, k) * U(l, k)
    P(r, l) = max(P(r, l) + A(l), 0)
    Q(r, m) +=! P(r, l) * V(m, l)
    Q(r, m) = max(Q(r, m) + B(m), 0)
    Y(r, n) +=! Q(r, m) * W(n, m)
    Y(r, n) = max(Y(r, n) + C(n), 0)
}"""
_BAGS = """def bags(float(E, D) S, int64(B, L) I, float(E, D) T, int64(B, L) J) -> (Y, Z) {
    Y(b, d) +=! S(I(b, l), d)
    Z(b, d) +=! T(J(b, l), d)
}"""
_NORM = """def norm(float(N, G, C, H, W) X, float(G, C) Gain, float(G, C) Bias) -> (Y) {
    Mean(n, g) +=! X(n, g, c, h, w)
    Mean(n, g) = Mean(n, g) / (C * H * W)
    Spread(n, g) +=! d * d where d = X(n, g, c, h, w) - Mean(n, g)
    Scale(n, g) = 1 / sqrt(Spread(n, g) / (C * H * W) + 1e-5)
    Y(n, g, c, h, w) = (X(n, g, c, h, w) - Mean(n, g)) * Scale(n, g) * Gain(g, c) + Bias(g, c)
}"""
_ENTRIES = 500_000

_FIRST_CALL = """
import sys, time, numpy
from tc_onnx import define
a, started = numpy.ones((128, 256), numpy.float32), time.perf_counter()
define(sys.argv[1])(a, a)
print(time.perf_counter() - started)
"""


@dataclass(frozen=True)
class Case:
    source: str
    pytorch: Callable[..., Any]
    shapes: Sequence[tuple[int, ...]]
    subscripts: Sequence[int] = ()  # the positions of the inputs that index a table

    def inputs(self) -> list[Any]:
        return [
            torch.randint(_ENTRIES, s) if n in self.subscripts else torch.randn(s) for n, s in enumerate(self.shapes)
        ]


def _grouped(x: Any, weights: Any, bias: Any) -> Any:
    y = functional.conv2d(x.flatten(1, 2), weights.flatten(0, 1), bias.flatten(), groups=len(weights))
    return y.unflatten(1, bias.shape)


def _perceptron(x: Any, *weights: Any) -> Any:
    for matrix, bias in zip(weights[::2], weights[1::2], strict=True):
        x = functional.linear(x, matrix, bias).relu()
    return x


def _bags(*pairs: Any) -> Any:
    return [functional.embedding_bag(ids, table, mode="sum") for table, ids in (pairs[:2], pairs[2:])]


def _norm(x: Any, gain: Any, bias: Any) -> Any:
    return functional.group_norm(x.flatten(1, 2), len(gain), gain.flatten(), bias.flatten()).view(x.shape)


CASES = {
    "transposed matmul, small": Case(_PRODUCT, functional.linear, [(128, 32), (256, 32)]),
    "transposed matmul, large": Case(_PRODUCT, functional.linear, [(128, 1024), (1024, 1024)]),
    "batched matmul": Case(_BATCHED, lambda x, y: x @ y.mT, [(500, 26, 72)] * 2),
    "grouped convolution, 56x56": Case(_GROUPED, _grouped, [(32, 32, 4, 56, 56), (32, 4, 4, 3, 3), (32, 4)]),
    "grouped convolution, 7x7": Case(_GROUPED, _grouped, [(32, 32, 32, 7, 7), (32, 32, 32, 3, 3), (32, 32)]),
    "three-layer MLP": Case(_PERCEPTRON, _perceptron, [(128, 128), (64, 128), (64,), (32, 64), (32,), (2, 32), (2,)]),
    "two embedding bags": Case(_BAGS, _bags, [(_ENTRIES, 64), (128, 50)] * 2, subscripts=(1, 3)),
    "group norm": Case(_NORM, _norm, [(32, 32, 16, 48, 48), (32, 16), (32, 16)]),
}


@dataclass(frozen=True)
class _Side:
    """A function, behind the interface of a session."""

    function: Callable[[], Any]

    def run(self, *_: Any) -> Any:
        return self.function()


def race(*functions: Callable[[], Any]) -> list[list[float]]:
    """Each function's seconds in each round."""
    return [*alternate({str(n): _Side(function) for n, function in enumerate(functions)}, {}, _ROUNDS).values()]


def ratio(theirs: Sequence[float], ours: Sequence[float]) -> float:
    return median(a / b for a, b in zip(theirs, ours, strict=True))


def first_call(cache: str) -> float:
    command = [sys.executable, "-c", _FIRST_CALL, _PRODUCT]
    return float(subprocess.check_output(command, env=os.environ | {"XDG_CACHE_HOME": cache}))


def call_costs() -> None:
    with tempfile.TemporaryDirectory() as folder:
        caches = [f"{folder}/{number}" for number in range(_PROCESSES)]
        first, cached = (median(map(first_call, caches)) for _ in range(2))
    print(f"first call: {first:.2f} s; in a new process, from the cache: {cached * 1e3:.0f} ms beyond imports")
    layer = tc.define(_PRODUCT)
    for name, (a, b, c) in {"NumPy": np.ones((3, 1, 1), np.float32), "PyTorch": torch.ones(3, 1, 1)}.items():
        layer(a, b, outputs=c)
        times = []
        for _ in range(20_000):
            started = time.perf_counter()
            layer(a, b, outputs=c)
            times.append(time.perf_counter() - started)
        print(f"a warm call on {name} arrays of one element: {median(times) * 1e6:.1f} µs")


def against_pytorch(name: str, case: Case) -> float:
    layer, inputs, compiled = tc.define(case.source), case.inputs(), torch.compile(case.pytorch, dynamic=False)
    layer.autotune(*inputs)
    expected = case.pytorch(*inputs)
    torch.testing.assert_close(layer(*inputs), expected, rtol=0, atol=1e-4 * float(expected[0].abs().max()))
    *rivals, ours = race(lambda: case.pytorch(*inputs), lambda: compiled(*inputs), lambda: layer(*inputs))
    times = ", ".join(f"{median(side) * 1e6:.0f}" for side in (*rivals, ours))
    print(f"{name}: {(speedup := ratio(min(rivals, key=median), ours)):.2f}x (eager, compiled, ours: {times} µs)")
    return speedup


def transfer(size: int = 256) -> None:
    layer = tc.define(_PRODUCT)
    tuned = layer.autotune((size, size), (size, size))
    for other in (size // 2, 2 * size):
        a, b, c = torch.randn(3, other, other)
        fresh = layer.autotune(a, b, options="naive")
        calls = [partial(layer, a, b, outputs=c, options=options) for options in (fresh, tuned)]
        print(f"options tuned at {size}, used at {other}: {ratio(*race(*calls)):.0%} of a fresh search")


def main() -> None:
    parts = ("calls", "speed", "transfer")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    chosen = parser.parse_args().only
    torch.manual_seed(0)
    if "calls" in chosen:
        call_costs()
    if "speed" in chosen:
        print(f"geometric mean: {geometric_mean(against_pytorch(*item) for item in CASES.items()):.2f}x")
    if "transfer" in chosen:
        transfer()


if __name__ == "__main__":
    main()
