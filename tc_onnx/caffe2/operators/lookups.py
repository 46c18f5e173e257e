"""Gathers, and sums over segments of given lengths."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from tc_onnx.caffe2.builder import Builder, Value
from tc_onnx.caffe2.operator import Converter, Operator, require_integers, require_rank
from tc_onnx.errors import InputError

Reducer = Literal["Sum", "Mean", "WeightedSum", "PositionalWeightedSum"]
Lookup = Callable[[Builder, Value, Value], Value]  # rows of a table, at indices

_SCALE_AND_BIAS = 8  # bytes at the end of a quantised row


def _gather(op: Operator, default_axis: int) -> Value:
    table, indices = op.inputs(2)
    require_integers(indices, "indices")
    op.ignore("wrap_indices", "dense_gradient")
    if op.integer("match_outer", 0):
        raise InputError("its argument 'match_outer' is not supported")
    return op.graph.node("Gather", table, indices, axis=op.axis("axis", default_axis, table.rank))


class _Segments:
    """Each segment padded to the longest. A sum over them is then a plain reduction, which fuses with its gathers."""

    def __init__(self, graph: Builder, lengths: Value) -> None:
        require_integers(lengths, "lengths")
        require_rank(lengths, "lengths", 1)
        self.graph, self.lengths = graph, graph.cast(lengths, np.int64)
        zero, one = graph.constant(0, np.int64), graph.constant(1, np.int64)
        longest = graph.node("Max", graph.node("ReduceMax", self.lengths, keepdims=0), zero)
        self.steps = graph.shaped_node("Range", [zero, longest, one], np.int64, [""])
        self._is_real = graph.node("Less", self.steps, _with_rank(graph, self.lengths, 2))
        starts = _with_rank(graph, graph.node("CumSum", self.lengths, zero, exclusive=1), 2)
        self.positions = graph.node("Where", self._is_real, graph.node("Add", starts, self.steps), zero)

    def sums(self, terms: Value) -> Value:
        """The padding is replaced, not multiplied by 0, since it repeats a row that may hold an infinity."""
        graph = self.graph
        real = graph.node("Where", _with_rank(graph, self._is_real, terms.rank), terms, graph.constant(0, terms.dtype))
        return graph.node("ReduceSum", real, graph.vector([1]), keepdims=0)

    def means(self, terms: Value) -> Value:
        """0 for an empty segment."""
        graph, sums = self.graph, self.sums(terms)
        counts = graph.cast(graph.node("Max", self.lengths, graph.constant(1, np.int64)), sums.dtype)
        return graph.node("Div", sums, _with_rank(graph, counts, sums.rank))


def _with_rank(graph: Builder, x: Value, rank: int) -> Value:
    """With more dimensions of 1 at the end."""
    return graph.node("Unsqueeze", x, graph.vector(range(x.rank, rank))) if rank > x.rank else x


def _rows(graph: Builder, table: Value, indices: Value) -> Value:
    """A table of halves is summed in float."""
    rows = graph.node("Gather", table, indices)
    return graph.cast(rows, np.float32) if rows.dtype == np.float16 else rows


def _quantised_rows(graph: Builder, table: Value, indices: Value) -> Value:
    """A row is bytes, followed by their scale and their bias as floats."""
    array = table.array
    if array is None or array.dtype != np.uint8 or array.ndim != 2 or array.shape[1] <= _SCALE_AND_BIAS:
        raise InputError(f"its table must be a constant matrix of bytes, with more than {_SCALE_AND_BIAS} columns")
    floats = array[:, -_SCALE_AND_BIAS:].copy().view("<f4")
    parts = (array[:, :-_SCALE_AND_BIAS], floats[:, :1], floats[:, 1:])
    levels, scales, biases = (graph.node("Gather", graph.constant(part), indices) for part in parts)
    return graph.node("Add", graph.node("Mul", graph.cast(levels, np.float32), scales), biases)


def _reduce_segments(reducer: Reducer, op: Operator, *, is_sparse: bool, lookup: Lookup = _rows) -> Value:
    """The inputs are a table, weights if it is weighted, indices if it is sparse, and lengths."""
    graph, is_weighted = op.graph, "Weighted" in reducer
    table, *vectors, lengths = op.inputs(2 + is_weighted + is_sparse)
    op.ignore("grad_on_weights")
    for vector in vectors:
        require_rank(vector, "indices and weights", 1)
    segments = _Segments(graph, lengths)
    chosen = segments.positions
    if is_sparse:
        require_integers(vectors[-1], "indices")
        chosen = graph.node("Gather", vectors[-1], chosen)
    terms = lookup(graph, table, chosen)
    if is_weighted:
        weights = graph.node("Gather", vectors[0], segments.steps if "Positional" in reducer else segments.positions)
        terms = graph.node("Mul", terms, _with_rank(graph, weights, weights.rank + terms.rank - 2))
    return segments.means(terms) if reducer == "Mean" else segments.sums(terms)


_REDUCERS: tuple[Reducer, ...] = ("Sum", "Mean", "WeightedSum")
_dense, _sparse = partial(_reduce_segments, is_sparse=False), partial(_reduce_segments, is_sparse=True)

CONVERTERS: dict[str, Converter] = {
    "BatchGather": partial(_gather, default_axis=1),
    "Gather": partial(_gather, default_axis=0),
    "SparseLengthsPositionalWeightedSum": partial(_sparse, "PositionalWeightedSum"),
    **{f"Lengths{name}": partial(_dense, name) for name in _REDUCERS},
    **{f"SparseLengths{name}": partial(_sparse, name) for name in _REDUCERS},
    **{f"SparseLengths{name}Fused8BitRowwise": partial(_sparse, name, lookup=_quantised_rows) for name in _REDUCERS},
}
