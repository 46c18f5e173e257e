"""Holds inferred shapes against real runs, since ONNX and ONNX Runtime disagree on some."""

from collections.abc import Mapping, Sequence

from onnx import helper

from tc_onnx.errors import RunError
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.flow import computed_from
from tc_onnx.graph.probes import observe_shapes
from tc_onnx.graph.sessions import Feed, explained
from tc_onnx.graph.sizes import RANK, Origin
from tc_onnx.graph.tables import Graph
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Expr, Var, index
from tc_onnx.lang.traverse import substitute

Shapes = Mapping[str, Sequence[int]]


def held_against_runs(graph: Graph, feeds: Sequence[Feed]) -> tuple[Graph, dict[str, int]]:
    """The graph with shapes that all runs bear out, and its variables' values in the first.

    A wrong number gives way to the observed one if no size is open, and otherwise to a new variable. A value of
    the wrong rank loses its shape.
    """
    model, names = graph.model, [name for node in graph.model.nodes for name in node.outputs if name in graph.shapes]
    differing = {tuple(feed[name].shape for name in feed if name in graph.shapes): feed for feed in reversed(feeds)}
    observed = [name for name in names if name not in graph.constants]
    with explained(RunError, "the model's shapes cannot be observed"):
        runs = [
            _observe(graph, observed, feed)
            for feed in [feeds[0], *(f for f in differing.values() if f is not feeds[0])]
        ]
    types = {value.name: graph.types[value.name] for value in model.inputs}
    distrusted: set[Origin] = set()
    is_pinned = all(graph.sizes(name) is not None for name in types)
    while wrong := _first_mistakes(graph, runs) - distrusted:
        if is_pinned and all(axis != RANK and graph.sizes(value) for value, axis in wrong):
            for name in {origin.value for origin in wrong}:
                types[name] = helper.make_tensor_type_proto(graph.element(name), runs[0][name])
        distrusted |= wrong
        graph = analyse(model, types, distrusted)
    return graph, {variable.name: size for variable, size in _values(graph, runs[0]).items()}


def _observe(graph: Graph, names: Sequence[str], feed: Feed) -> Shapes:
    defaults = {name: tuple(tensor.dims) for name, tensor in graph.model.initializers.items()}
    fed = {name: array.shape for name, array in feed.items() if name in graph.shapes}
    return defaults | fed | observe_shapes(graph.model, names, feed)


def _values(graph: Graph, run: Shapes) -> dict[Var, int]:
    origins = graph.variables.origins.items()
    return {variable: run[value][axis] for variable, (value, axis) in origins if axis < len(run.get(value, ()))}


def _first_mistakes(graph: Graph, runs: Sequence[Shapes]) -> set[Origin]:
    """The wrong dimensions that do not follow from other wrong ones."""
    wrong: set[Origin] = set()
    for run in runs:
        values: dict[Var, Expr] = {variable: index(size) for variable, size in _values(graph, run).items()}
        simplify = Simplifier()
        for name in run.keys() & graph.shapes.keys():
            if len(graph.shapes[name]) != len(run[name]):
                wrong.add(Origin(name, RANK))
                continue
            pairs = enumerate(zip(graph.shapes[name], run[name], strict=True))
            wrong |= {Origin(name, n) for n, (e, size) in pairs if simplify(substitute(e, values)) is not index(size)}
    consequences = computed_from(graph.model.nodes, (origin.value for origin in wrong))
    return {origin for origin in wrong if origin.value not in consequences}
