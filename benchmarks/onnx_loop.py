"""PyTorch modules with a Python loop over the rows of their input, exported with a Loop node and then optimised."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

import tc_onnx
from tc_onnx.accuracy import relative_error
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.graph.timing import race

_ROWS, _WIDTH, _ROUNDS = 1024, 64, 21


class Assigned(nn.Module):
    """out[i] = tanh(x[i]) * 2 + 1"""

    def forward(self, x: Tensor) -> Tensor:
        out = torch.zeros_like(x)
        for i in range(x.size(0)):
            out[i] = torch.tanh(x[i]) * 2 + 1
        return out


class Updated(nn.Module):
    """out[i] += x[i - 1]"""

    def forward(self, x: Tensor) -> Tensor:
        out = x.clone()
        for i in range(1, x.size(0)):
            out[i] += x[i - 1]
        return out


class Stacked(nn.Module):
    """rows.append(softmax(linear(row))), then stack"""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        rows = []
        for row in x:
            rows.append(torch.softmax(self.linear(row), 0))
        return torch.stack(rows)


class Summed(nn.Module):
    """total = total + x[i] * x[i]"""

    def forward(self, x: Tensor) -> Tensor:
        total = torch.zeros(x.size(1))
        for i in range(x.size(0)):
            total = total + x[i] * x[i]
        return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=5)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    feed = {"x": np.random.default_rng(0).standard_normal((_ROWS, _WIDTH), np.float32)}
    for module in (Assigned(), Updated(), Stacked(), Summed()):
        with tempfile.TemporaryDirectory() as folder:
            _export(module, path := Path(folder, "loop.onnx"))
            result = tc_onnx.optimize(
                path, Path(folder, "loop.tc"), threads=arguments.threads, budget=arguments.budget, cache_dir=folder
            )
            original = open_session(path, session_options(threads=arguments.threads), as_deployed=True)
            bundle = tc_onnx.load(result.path, threads=arguments.threads)
            error = relative_error(bundle.run(None, feed), original.run(None, feed))
            timing = race(original, bundle, feed, rounds=_ROUNDS)
        times = f"{timing.before.median * 1e6:.0f} us to {timing.after.median * 1e6:.1f} us"
        print(f"{module.__doc__}: {times}, {timing.speedup.median:.0f}x, error {error:.0e}", flush=True)


def _export(module: nn.Module, path: Path) -> None:
    """Any other route unrolls the loop."""
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(_ROWS, _WIDTH),)
        torch.onnx.export(torch.jit.script(module), example, path, input_names=["x"], opset_version=17, dynamo=False)
    if not any(node.op_type == "Loop" for node in onnx.load(path).graph.node):
        raise SystemExit("this PyTorch does not export a Loop")


if __name__ == "__main__":
    main()
