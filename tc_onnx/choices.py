"""The record of which nodes get kernels, so that a later build need not time anything to decide."""

from collections.abc import Mapping

import onnxruntime

from tc_onnx.compilation import Compiler
from tc_onnx.graph.architecture import architecture
from tc_onnx.graph.model import Node
from tc_onnx.tune.keys import Key
from tc_onnx.tune.records import Choice


class Choices:
    def __init__(self, compiler: Compiler, *, keep_all: bool) -> None:
        self.compiler, self.archive, self.nodes = compiler, compiler.tuner.archive, compiler.graph.nodes
        flags = ["--keep-all"] * keep_all + ["--no-winograd"] * (not compiler.appetite.allows_winograd)
        model = " ".join([architecture(compiler.graph, compiler.translation.refusals), *flags])
        points = [[point[name] for name in sorted(point)] for point in compiler.points]
        self.key = Key.of_choice(model, points, compiler.tuner.backend)

    def recall(self) -> dict[Node, str] | None:
        """The refusals that an earlier build came to. The compiler is set as it was for that one."""
        if (choice := self.archive.choice(self.key, onnxruntime.__version__)) is None:
            return None
        if any(place >= len(self.nodes) for place in choice.dropped):
            self.archive.reject(self.key, "the choice of kernels", "it names nodes that the model does not have")
            return self.recall()
        if not choice.allows_winograd:
            self.compiler.ban_winograd()
        return {self.nodes[place]: reason for place, reason in sorted(choice.dropped.items())}

    def require_tuning(self) -> None:
        self.archive.miss(self.key, "the choice of which kernels to keep")
        self.archive.require_all()

    def remember(self, refusals: Mapping[Node, str], *, allows_winograd: bool, is_forced: bool) -> None:
        translated = self.compiler.translation.statements
        dropped = {
            place: refusals[node] for place, node in enumerate(self.nodes) if node in refusals and node in translated
        }
        basis = self.archive.basis
        self.archive.keep(Choice(self.key, dropped, allows_winograd, basis, onnxruntime.__version__, is_forced))
