"""A node that carries TC source. Its statements are its source's, so its body is left to check them."""

from dataclasses import replace

from tc_onnx.graph.model import Node
from tc_onnx.lang.ir import Expr, Statement
from tc_onnx.lang.traverse import rewrite_reads, substitute
from tc_onnx.nodes.checks import with_checks
from tc_onnx.nodes.fitting import fit
from tc_onnx.nodes.reading import comprehension_of
from tc_onnx.patterns.open_sizes import UNSETTLED
from tc_onnx.patterns.operator import Refused, Tensors, numbered


def layer_statements(node: Node, tensors: Tensors) -> list[Statement]:
    """Over the graph's tensors and sizes. All names are numbered, so the source's own never reach generated code."""
    layer = comprehension_of(node.proto)
    values = (tensors[name] for name in (*node.proto.input, *node.proto.output))
    ours = dict(zip((*layer.inputs, *layer.outputs), values, strict=True))
    if node in tensors.graph.opaque:
        raise Refused(UNSETTLED)
    fitted = fit(layer, [ours[tensor].shape for tensor in layer.inputs])

    def extents(declared: tuple[Expr, ...]) -> list[Expr]:
        return list(map(tensors.graph.variables.simplify, fitted.shape(declared)))

    def translated(statement: Statement) -> Statement:
        if (target := statement.target) not in ours:
            ours[target] = tensors.temporary(target.dtype, extents(target.shape))
        over = dict(statement.reduced)
        indices = dict(zip(statement.indices, numbered("i", len(statement.indices)), strict=True))
        reduced = dict(zip(over, numbered("r", len(over)), strict=True))
        value = substitute(statement.value, {**fitted.sizes, **indices, **reduced})
        renamed = Statement(
            ours[target],
            tuple(indices.values()),
            rewrite_reads(value, lambda read: ours[read.tensor](*read.subscripts)),
            statement.reduction,
            tuple(zip(reduced.values(), extents(tuple(over.values())), strict=True)),
            frozenset([node.number]),
        )
        return replace(renamed, value=with_checks(renamed.value, renamed.extents))

    return list(map(translated, layer.statements))
