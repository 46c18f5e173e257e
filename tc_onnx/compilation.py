"""From a graph to a bundle's contents: a plan, with its kernels tuned."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from tc_onnx.bundle.contents import Contents
from tc_onnx.fuse.plan import Judge
from tc_onnx.fuse.policy import Appetite
from tc_onnx.graph.model import Node
from tc_onnx.graph.open_dimensions import Point
from tc_onnx.graph.tables import Graph
from tc_onnx.planning import Planner
from tc_onnx.tune.tuner import Tuned, Tuner
from tc_onnx.tune.workers import Failure


class Compiler(Planner):
    def __init__(self, graph: Graph, tuner: Tuner, appetite: Appetite, points: Sequence[Point] = ({},)) -> None:
        super().__init__(graph, appetite, points)
        self.tuner = tuner

    def compile(self, refusals: Mapping[Node, str]) -> Contents:
        """Compiles every node that has a translation, except those refused here."""
        outline = self.outline(refusals)
        refusals = outline.refusals
        results = self.tuner.tune(outline.uses)
        failures = {
            number: f"its kernel failed: {result.reason}"
            for call in outline.calls
            if isinstance(result := results[call.workload], Failure)
            for number in call.origins
        }
        if failures and self.forgo_winograd(failures):
            return self.compile(refusals)
        if failures:
            return self.compile(refusals | {n: failures[n.number] for n in self.graph.nodes if n.number in failures})
        tuned = {workload: result for workload, result in results.items() if isinstance(result, Tuned)}
        return replace(outline, tuned=tuned)

    def _judge(self, weight_bytes: int) -> Judge:
        return partial(self.tuner.fastest, weight_bytes=weight_bytes)
