"""Calling PyTorch's exporters, and holding the file against PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from models.feeds import Arrays
from tc_onnx.accuracy import TOLERANCE, relative_error
from tc_onnx.graph.sessions import open_session, session_options

Axes = Mapping[int, str]  # the open ones, with their names


class _Flat(torch.nn.Module):
    """A network that takes and returns nothing but tensors."""

    def __init__(self, network: Any, call: Callable[..., Sequence[Any]]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        return tuple(self.call(self.network, *inputs))


def write(
    path: Path,
    network: Any,
    call: Callable[..., Sequence[Any]],
    feeds: Sequence[Arrays],
    outputs: Sequence[str],
    axes: Mapping[str, Axes] | None = None,
    *,
    dynamo: bool = True,
) -> None:
    """Traces `call(network, *inputs)` on the first feed. The others show whether the trace has fixed a size."""
    module, names = _Flat(network, call).eval(), list(feeds[0])
    options: dict[str, Any] = {}
    if axes and dynamo:
        options["dynamic_shapes"] = (tuple(axes[name] for name in names),)
    elif axes:
        options["dynamic_axes"] = axes
    with torch.no_grad():
        torch.onnx.export(
            module,
            _tensors(feeds[0]),
            path,
            input_names=names,
            output_names=outputs,
            dynamo=dynamo,
            external_data=False,
            **options,
        )
        session = open_session(path, session_options(optimised=False))
        for feed in feeds:
            expected = [output.numpy() for output in module(*_tensors(feed))]
            if (error := relative_error(session.run(None, feed), expected)) > TOLERANCE:
                raise RuntimeError(f"{path.name} differs from PyTorch by {error:.1e} of an output's largest value")


def _tensors(feed: Arrays) -> tuple[Any, ...]:
    return tuple(map(torch.from_numpy, feed.values()))
