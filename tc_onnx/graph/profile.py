"""Where fully optimised ONNX Runtime spends its time, in terms of the original nodes."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import onnx
from networkx.utils import UnionFind

from tc_onnx.graph.model import Model, Node
from tc_onnx.graph.probes import open_model
from tc_onnx.graph.sessions import Feed, open_session, session_options
from tc_onnx.graph.tables import Graph

_RUNS = 5


@dataclass(frozen=True)
class Cost:
    """Original nodes that ONNX Runtime runs as one, and their time together."""

    nodes: frozenset[Node]
    seconds: float


def costs(graph: Graph, feed: Feed, threads: int | None, folder: Path) -> list[Cost]:
    """Optimised nodes are matched to original ones by the values that both graphs have."""
    optimised = _optimised_model(graph.model, folder)
    options = session_options(threads=threads, optimised=False, timed=True)
    seconds = node_seconds(folder / "optimised.onnx", options, feed, folder)
    producers = {name: node for node in graph.nodes for name in node.outputs}
    originals = {name for node in graph.model.nodes for name in node.outputs}
    writers = {name: node.name for node in optimised.graph.node for name in node.output if name}
    clusters = UnionFind(writers.values())
    for node in optimised.graph.node:
        clusters.union(node.name, *(writers[name] for name in node.input if name in writers and name not in originals))

    covered: dict[str, set[Node]] = defaultdict(set)
    for name, writer in writers.items():
        frontier = [producers[name]] if name in producers else []
        while frontier:
            if (original := frontier.pop()) not in covered[clusters[writer]]:
                covered[clusters[writer]].add(original)
                frontier += [producers[n] for n in original.inputs if n in producers and n not in writers]
    return [
        Cost(frozenset(covered[clusters[next(iter(members))]]), sum(seconds.get(name, 0) for name in members))
        for members in clusters.to_sets()
    ]


def node_seconds(model: Path, options: Any, feed: Feed, folder: Path) -> dict[str, float]:
    """Each node's median time in ONNX Runtime's own profile."""
    options.enable_profiling = True
    options.profile_file_prefix = str(folder / "profile")
    session = open_session(model, options)
    for _ in range(_RUNS):
        session.run(None, feed)
    times = defaultdict(list)
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"].endswith("_kernel_time"):
            times[event["name"].removesuffix("_kernel_time")].append(event["dur"] * 1e-6)
    return {name: median(each) for name, each in times.items()}


def _optimised_model(original: Model, folder: Path) -> onnx.ModelProto:
    """Has ONNX Runtime save what it would run, and numbers the nodes so that its profile names them all."""
    path, options = folder / "optimised.onnx", session_options(threads=1)
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "optimised.data")
    open_model(original, options)
    model = onnx.load(path, load_external_data=False)
    for number, node in enumerate(model.graph.node):
        node.name = f"top{number}"
    path.write_bytes(model.SerializeToString())
    return model
