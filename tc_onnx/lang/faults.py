"""What may stop a kernel as it runs."""

from tc_onnx.lang.algebra import Simplifier, is_call
from tc_onnx.lang.ir import Call, Const, Expr, Read
from tc_onnx.lang.operators import DIVISIONS


def always_evaluated(node: Expr) -> tuple[Expr, ...]:
    """Its operands, less the arms of a choice."""
    return node.operands[:1] if is_call(node, "select") else node.operands


def may_stop(node: Expr, simplify: Simplifier) -> bool:
    """Whether the node's own operation may, whatever its operands do."""
    match node:
        case Read(tensor, subscripts):
            return not all(map(simplify.within, subscripts, tensor.shape))
        case Call(op, (_, divisor)) if op in DIVISIONS and not node.dtype.is_float:
            return not (isinstance(divisor, Const) and divisor.value)
    return is_call(node, "checked")
