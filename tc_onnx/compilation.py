"""From a graph to a bundle's contents: translate, cut into regions, fuse and tune."""

from collections import Counter
from collections.abc import Mapping

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.fuse.plan import plan
from tc_onnx.graph.analysis import Graph
from tc_onnx.graph.model import Node
from tc_onnx.graph.regions import Region, partition
from tc_onnx.patterns.translate import Translation
from tc_onnx.tune.tuner import Tuned, Tuner
from tc_onnx.tune.workers import Failure


class Compiler:
    def __init__(self, graph: Graph, tuner: Tuner) -> None:
        self.graph, self.tuner = graph, tuner
        self.translation = Translation(graph)

    def compile(self, refusals: Mapping[Node, str]) -> Contents:
        """Compiles every node that has a translation, except those refused here."""
        refusals = {**self.translation.refusals, **refusals}
        ours = {node for node in self.graph.nodes if node not in refusals}
        parts = [
            self._custom_op(f"Region{number}", part) if isinstance(part, Region) else part
            for number, part in enumerate(partition(self.graph, ours))
        ]
        calls = [call for part in parts if isinstance(part, CustomOp) for call in part.plan.calls]
        results = self.tuner.tune(Counter(call.workload for call in calls))
        failures = {
            number: f"its kernel failed: {result.reason}"
            for call in calls
            if isinstance(result := results[call.workload], Failure)
            for number in call.origins
        }
        if failures:
            return self.compile(refusals | {node: failures[node.number] for node in ours if node.number in failures})
        tuned = {workload: result for workload, result in results.items() if isinstance(result, Tuned)}
        return Contents(self.graph, parts, self.translation.tensors.values, tuned, refusals)

    def _custom_op(self, name: str, region: Region) -> CustomOp:
        comprehension, values = self.translation.comprehension(region), self.translation.tensors.values
        constants = {tensor.name for tensor in comprehension.inputs if values[tensor.name] in self.graph.constants}
        return CustomOp(name, region, plan(comprehension, constants, self.tuner.setting.toolchain.host.caches[1]))
