"""A cheap activation can be worked out as tiles are read."""

from dataclasses import replace

from tc_onnx.fuse.convolutions import SAMPLE, Convolution
from tc_onnx.fuse.program import Program
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension, Const, Expr, Statement, Tensor, const
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute, walk

_CHEAP = ("add", "sub", "mul", "neg", "abs", "min", "max", "select", *COMPARISONS)
_MOST_NODES = 8  # of an activation that is worked out anew for each window


def through_activation(program: Program, convolution: Convolution) -> Convolution:
    """Reads `X` in place of `max(X, 0)` if `X` is stored anyway, which spares a tensor's way to memory and back."""
    signal = convolution.signal
    source = program.statements.get(signal.read.tensor.name)
    if source is None or source.reduction or len(inner := reads(source.value)) != 1:
        return convolution
    activation = rewrite_reads(source.value, lambda read: SAMPLE if read.dtype == FLOAT else read)
    nodes = walk(activation)
    if (
        len(program.readers(inner[0].tensor.name)) == 1
        or len(nodes) > _MOST_NODES
        or not all(node is SAMPLE or isinstance(node, Const) or is_call(node, *_CHEAP) for node in nodes)
        or not _keeps_zero(activation)
    ):
        return convolution
    [read] = reads(value_at(source, signal.read))
    return replace(convolution, signal=replace(signal, read=read), activation=activation)


def _keeps_zero(activation: Expr) -> bool:
    result = Tensor("result", FLOAT, ())
    statement = Statement(result, (), substitute(activation, {SAMPLE: const(0, FLOAT)}))
    return bool(evaluate(Comprehension("zero", (), (result,), (statement,)), [])[0] == 0)
