"""From a graph to a bundle's contents: translate, cut into regions, fuse and tune."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.fuse.plan import KernelCall, Plan, plan
from tc_onnx.fuse.policy import Appetite
from tc_onnx.graph.model import Node
from tc_onnx.graph.open_dimensions import Point
from tc_onnx.graph.regions import Region, partition
from tc_onnx.graph.tables import Graph
from tc_onnx.patterns.loops.sequences import with_sequences_whole
from tc_onnx.patterns.translate import Translation
from tc_onnx.tune.tuner import Tuned, Tuner
from tc_onnx.tune.workers import Failure


class Compiler:
    def __init__(self, graph: Graph, tuner: Tuner, appetite: Appetite, points: Sequence[Point] = ({},)) -> None:
        self.graph, self.tuner, self.appetite, self.points = graph, tuner, appetite, points
        self.translation = Translation(graph)
        self._plans: dict[Region, Plan] = {}

    def compile(self, refusals: Mapping[Node, str]) -> Contents:
        """Compiles every node that has a translation, except those refused here."""
        refusals = self._all_refusals(refusals)
        parts = self._parts(refusals)
        calls = _calls(parts)
        results = self.tuner.tune(Counter(call.workload for call in calls))
        failures = {
            number: f"its kernel failed: {result.reason}"
            for call in calls
            if isinstance(result := results[call.workload], Failure)
            for number in call.origins
        }
        if failures and self.forgo_winograd(failures):
            return self.compile(refusals)
        if failures:
            return self.compile(refusals | {n: failures[n.number] for n in self.graph.nodes if n.number in failures})
        tuned = {workload: result for workload, result in results.items() if isinstance(result, Tuned)}
        return Contents(self.graph, parts, self.translation.tensors.values, tuned, refusals, self.points)

    def calls(self, refusals: Iterable[Node]) -> list[KernelCall]:
        """What `compile` would tune."""
        return _calls(self._parts(self._all_refusals(dict.fromkeys(refusals, ""))))

    def forgo_winograd(self, suspects: Container[int] | None = None) -> bool:
        """Leaves the identity out from now on, if a region with any suspected node has it. Tells whether one did."""
        affected = [region for region, its_plan in self._plans.items() if its_plan.uses_winograd]
        if not any(suspects is None or node.number in suspects for region in affected for node in region.nodes):
            return False
        self.appetite = replace(self.appetite, allows_winograd=False)
        for region in affected:
            del self._plans[region]
        return True

    def _all_refusals(self, refusals: Mapping[Node, str]) -> dict[Node, str]:
        return with_sequences_whole({**self.translation.refusals, **refusals}, self.graph)

    def _parts(self, refusals: Container[Node]) -> list[CustomOp | Node]:
        ours = {node for node in self.graph.nodes if node not in refusals}
        return [
            CustomOp(f"Region{number}", part, self._plan(part)) if isinstance(part, Region) else part
            for number, part in enumerate(partition(self.graph, ours))
        ]

    def _plan(self, region: Region) -> Plan:
        if region not in self._plans:
            comprehension, values = self.translation.comprehension(region), self.translation.tensors.values
            constants = {tensor.name for tensor in comprehension.inputs if values[tensor.name] in self.graph.constants}
            weight_bytes = sum(tensor.nbytes for tensor in comprehension.inputs if tensor.name in constants)
            judge = partial(self.tuner.fastest, weight_bytes=weight_bytes)
            self._plans[region] = plan(comprehension, constants, self.appetite, self.points, judge)
        return self._plans[region]


def _calls(parts: Iterable[CustomOp | Node]) -> list[KernelCall]:
    return [call for part in parts if isinstance(part, CustomOp) for call in part.plan.calls]
