"""The schedule families. A stage's structure picks one, and with it the indices that its register tile spans."""

from dataclasses import dataclass
from enum import Enum

from tc_onnx.kernels.cpu.vector_types import VECTOR_TYPES
from tc_onnx.kernels.structure import Contraction, Stage, as_contraction, stride
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.ir import Const, Expr, Read, Statement, Var
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.traverse import reads

_FEW, _MANY = 7, 16  # values along an index


class Family(Enum):
    PLAIN = "plain"  # scalar loops, for any statement
    MAP = "map"  # vectors of neighbouring results, each with its own reduction if there is one
    REDUCTION = "reduction"  # vectors along a reduced index, folded at the end
    CONTRACTION = "contraction"  # a map whose tile reuses each loaded value across rows or columns
    COPY = "copy"  # a map that stages a contraction's operand, panel by panel
    SCATTER = "scatter"  # each term is folded into memory at the place that its keys name


@dataclass(frozen=True)
class Roles:
    family: Family
    lane: Var | None = None  # runs along vectors
    row: Var | None = None  # unrolled across registers
    contraction: Contraction | None = None
    packable: Read | None = None  # a right operand that can be stored in panels ahead of time


def assign_roles(stage: Stage, workload: Workload) -> Roles:
    root = stage.root
    if scatter := as_scatter(root):
        is_a_row = root.target.dtype in VECTOR_TYPES and root.indices[-1] not in {*scatter.keys, *scatter.steering}
        return Roles(Family.SCATTER, root.indices[-1] if is_a_row else None)
    if root.target.dtype not in VECTOR_TYPES or not root.extents:
        return Roles(Family.PLAIN)
    last = root.indices[-1] if root.indices else None
    contraction = as_contraction(root)
    if contraction and contraction.columns[-1] is last:
        packable = _packable(contraction.right, workload)
        if not packable and (turned := _turned(contraction, root, workload)):
            return turned
        # Staging pays only when rows reuse it. A lone row is better off with dot products.
        if contraction.rows or packable or is_contiguous(contraction.right, last, root):
            row = max(reversed(contraction.rows), key=lambda v: workload.estimate(root.extents[v]), default=None)
            return Roles(Family.CONTRACTION, last, row, contraction, packable)

    def merit(variable: Var) -> tuple[int, int]:
        strided = sum(stride(read, variable, root) not in (0, 1) for read in reads(root.value))
        return -strided, workload.estimate(root.extents[variable])

    lane = max([*root.indices[-1:], *(variable for variable, _ in root.reduced)], key=merit)
    if lane is last:
        return Roles(Family.MAP, lane, root.indices[-2] if len(root.indices) > 1 else None)
    return Roles(Family.REDUCTION, lane, last)


def is_contiguous(operand: Expr, variable: Var, statement: Statement) -> bool:
    return isinstance(operand, Read) and stride(operand, variable, statement) == 1


def is_transposing(operand: Expr, product: Statement) -> bool:
    """Whether a product's operand is contiguous along its sum, so that staging it is a transposition."""
    return is_contiguous(operand, product.reduced[-1][0], product)


def _turned(contraction: Contraction, root: Statement, workload: Workload) -> Roles | None:
    """Vectors run along a product's rows if its columns would leave most lanes idle. Results are then scattered."""
    fixed = {variable: extent.value for variable, extent in root.extents.items() if isinstance(extent, Const)}
    lane = max(contraction.rows, key=lambda variable: fixed.get(variable, 0), default=None)
    if lane is None or fixed.get(lane, 0) < _MANY or fixed.get(contraction.columns[-1], _MANY) > _FEW:
        return None
    turned = Contraction(contraction.right, contraction.left, contraction.batch, contraction.columns, contraction.rows)
    return Roles(Family.CONTRACTION, lane, turned.rows[-1], turned, _packable(turned.right, workload))


def _packable(operand: Expr, workload: Workload) -> Read | None:
    """The operand, if it is the only read of a constant and has a different index in each dimension."""
    if not isinstance(operand, Read) or operand.tensor not in workload.constants:
        return None
    statements = workload.comprehension.statements
    uses = sum(read.tensor is operand.tensor for statement in statements for read in reads(statement.value))
    is_plain = len({subscript for subscript in operand.subscripts if isinstance(subscript, Var)}) == len(
        operand.subscripts
    )
    is_sized = not any(extent.variables for extent in operand.tensor.shape)
    return operand if uses == 1 and is_plain and is_sized else None
