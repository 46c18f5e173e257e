"""From a graph to the kernels that it would get: translate, cut into regions and fuse. This takes no compiler."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.fuse.plan import Judge, KernelCall, Plan, plan
from tc_onnx.fuse.policy import Appetite
from tc_onnx.graph.model import Node
from tc_onnx.graph.open_dimensions import Point
from tc_onnx.graph.regions import Region, partition
from tc_onnx.graph.tables import Graph
from tc_onnx.patterns.loops.sequences import with_sequences_whole
from tc_onnx.patterns.translate import Translation


class Planner:
    def __init__(self, graph: Graph, appetite: Appetite, points: Sequence[Point] = ({},)) -> None:
        self.graph, self.appetite, self.points = graph, appetite, points
        self.translation = Translation(graph)
        self._plans: dict[Region, Plan] = {}

    def outline(self, refusals: Mapping[Node, str]) -> Contents:
        """A bundle's contents with no kernel tuned: every node that has a translation, except those refused here."""
        refusals = with_sequences_whole({**self.translation.refusals, **refusals}, self.graph)
        ours = {node for node in self.graph.nodes if node not in refusals}
        parts = [
            CustomOp(f"Region{number}", part, self._plan(part)) if isinstance(part, Region) else part
            for number, part in enumerate(partition(self.graph, ours))
        ]
        return Contents(self.graph, parts, self.translation.tensors.values, {}, refusals, self.points)

    def calls(self, refusals: Iterable[Node]) -> list[KernelCall]:
        return self.outline(dict.fromkeys(refusals, "")).calls

    def forgo_winograd(self, suspects: Container[int] | None = None) -> bool:
        """Bans the identity if a region with any suspected node has it. Tells whether one did."""
        affected = [region for region, its_plan in self._plans.items() if its_plan.uses_winograd]
        if not any(suspects is None or node.number in suspects for region in affected for node in region.nodes):
            return False
        self.ban_winograd()
        return True

    def ban_winograd(self) -> None:
        self.appetite = replace(self.appetite, allows_winograd=False)
        self._plans.clear()

    def _judge(self, weight_bytes: int) -> Judge | None:
        """What chooses among identities in a region with that many bytes of weights, if not their estimates."""
        return None

    def _plan(self, region: Region) -> Plan:
        if region not in self._plans:
            comprehension, values = self.translation.comprehension(region), self.translation.tensors.values
            constants = {tensor.name for tensor in comprehension.inputs if values[tensor.name] in self.graph.constants}
            weight_bytes = sum(tensor.nbytes for tensor in comprehension.inputs if tensor.name in constants)
            self._plans[region] = plan(comprehension, constants, self.appetite, self.points, self._judge(weight_bytes))
        return self._plans[region]
