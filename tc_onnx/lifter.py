"""The whole way from a file of loops to a target's text, which is run against the loops before it is given out."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.lang.evaluate import Array, evaluate
from tc_onnx.lang.printer import format_expression
from tc_onnx.lifting.checking import Runner, by_evaluating
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift_with
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import bound, pinned, size_values
from tc_onnx.lifting.sources.files import read_program


@dataclass(frozen=True)
class Translation:
    lifted: Lifted
    sizes: dict[str, int]  # for which alone it holds
    content: str | bytes

    @property
    def comprehension(self) -> str:
        return _text("tc")(self.lifted)

    @property
    def conditions(self) -> list[str]:
        """On the sizes that stay open."""
        return [format_expression(condition) for condition in self.lifted.conditions]


@dataclass(frozen=True)
class _Target:
    write: Callable[[Lifted], str | bytes]
    runner: Runner
    takes_shapes: bool = True  # whether it is written for those that the user gave
    needs_shapes: bool = False


def lift_file(path: Path, target_name: str, hints: Hints) -> Translation:
    target = _TARGETS[target_name]
    lifted = lift_with(read_program(path, hints), hints, target.runner)
    if target.needs_shapes or (target.takes_shapes and hints.shapes):
        sizes = size_values(lifted, hints.shapes, hints.sizes)
        lifted = pinned(lifted, hints.shapes, sizes)
    else:
        sizes = {name: size for name, size in hints.sizes.items() if target.takes_shapes}
        lifted = bound(lifted, sizes)
    return Translation(lifted, sizes, target.write(lifted))


def _text(module: str) -> Callable[[Lifted], str]:
    return lambda lifted: str(import_module(f"tc_onnx.lifting.targets.{module}").render(lifted))


def _model(lifted: Lifted) -> bytes:
    from tc_onnx.nodes.lifted import as_model

    return as_model(lifted).SerializeToString()


def _run_tc(lifted: Lifted, inputs: Sequence[Array]) -> list[Array]:
    from tc_onnx.lang.parser import comprehension_in

    return evaluate(comprehension_in(_text("tc")(lifted), None, ()), inputs)


def _run_onnx(lifted: Lifted, inputs: Sequence[Array]) -> list[Array]:
    from tc_onnx.graph.sessions import CPU, explained, open_session, session_options

    feed = {tensor.name: array for tensor, array in zip(lifted.comprehension.inputs, inputs, strict=True)}
    with explained(InputError, "ONNX Runtime cannot run it"):
        return list(open_session(_model(lifted), session_options(threads=1), CPU).run(None, feed))


def run_numpy(lifted: Lifted, arguments: Sequence[Any]) -> Sequence[Any]:
    """The text is ours. All that it has of the source is names, which are identifiers."""
    scope: dict[str, Any] = {}
    exec(_text("numpy")(lifted), scope)
    *_, function = scope.values()
    results = function(**dict(zip(inspect.signature(function).parameters, arguments, strict=True)))
    return results if len(lifted.returned) > 1 else [results] * len(lifted.returned)


_TARGETS = {
    "tc": _Target(_text("tc"), by_evaluating(_run_tc)),
    "numpy": _Target(_text("numpy"), run_numpy, takes_shapes=False),
    "hlo": _Target(_text("stablehlo"), by_evaluating(), needs_shapes=True),
    "onnx": _Target(_model, by_evaluating(_run_onnx)),
}
