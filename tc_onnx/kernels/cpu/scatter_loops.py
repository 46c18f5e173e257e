"""The loops of a scatter: fill the tile with the identity, then fold each term into its place, in order."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.guards import Fillers
from tc_onnx.kernels.cpu.register_tiles import StageLoops
from tc_onnx.kernels.cpu.space import Nest
from tc_onnx.kernels.cpu.spans import Span
from tc_onnx.kernels.layouts import Layout, lower_reads
from tc_onnx.kernels.structure import Stage
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.ir import Expr, Statement, Tensor, Var, call, identity
from tc_onnx.lang.scatters import Scatter, as_scatter


def emit_scatter(
    builder: Builder, nest: Nest, spans: Mapping[Var, Span], layouts: Mapping[Tensor, Layout], fillers: Fillers
) -> None:
    root = nest.stage.root
    scatter, element = as_scatter(root), root.target(*root.indices)
    assert scatter
    assert root.reduction

    def storing(value: Expr, indices: tuple[Var, ...]) -> Nest:
        domain = Tensor(root.target.name, root.target.dtype, tuple(root.extents[v] for v in indices))
        return replace(nest, stage=Stage(Statement(domain, indices, value), ((element, value),)))

    fill = storing(identity(root.reduction, root.target.dtype), root.indices)
    fold = storing(call(root.reduction, element, scatter.value), tuple(root.extents))
    StageLoops(builder, fill, spans, layouts, fillers, None).emit()
    # A statement of no points evaluates no key.
    with builder.when(all_of([extent >= 1 for extent in root.target.shape])):
        _KeyedLoops(builder, fold, spans, layouts, fillers, None).emit_at_keys(scatter)


class _KeyedLoops(StageLoops):
    """Those of a map, in which some indices take their values from keys instead of loops."""

    def emit_at_keys(self, scatter: Scatter) -> None:
        builder, indices, simplify = self.builder, scatter.statement.indices, Simplifier.over(self.root.extents)
        # The indices after the last key walk through memory, and so run innermost.
        trailing = indices[max(map(indices.index, scatter.keys)) + 1 :]
        inner = [v for v in trailing if v not in scatter.steering]
        outer = sorted((v for v in scatter.extents if v not in inner), key=trailing.__contains__)
        with self._loops(outer) as point, ExitStack() as guards:

            def here(value: Expr) -> Expr:
                return self._at(lower_reads(value, self.layouts, simplify), point)

            for guard in scatter.guards:
                guards.enter_context(builder.when(here(guard)))
            place = {v: builder.let_index(v.name, here(key), self.root.extents[v]) for v, key in scatter.keys.items()}
            with self._loops([v for v in inner if v is not self.roles.lane]) as row:
                for columns in self._columns():
                    self._tile([point | place | row], columns)
