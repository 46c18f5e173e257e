"""Shows a kernel which half of a product it can leave out. `kernels.bands` says what it looks for."""

from dataclasses import replace

from tc_onnx.fuse.inline import inline, inline_everywhere
from tc_onnx.fuse.program import Program
from tc_onnx.kernels.bands import operand_limits, result_limits
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import Read, Statement, const, select
from tc_onnx.lang.transform import value_at
from tc_onnx.lang.traverse import substitute

_SMALLEST_SIDE, _SHORTEST_SUM = 256, 256  # below these, mirroring a half costs more than computing it


def inline_triangles(program: Program) -> None:
    """`L(i, k) = k <= i ? A(i, k) : 0` moves into the products that read it."""
    for name, statement in list(program.statements.items()):
        is_a_mask = is_call(statement.value, "select") and not statement.reduction and name not in program.outputs
        if is_a_mask and all(_limits_a_product(statement, *use) for use in program.uses(name)):
            inline_everywhere(program, name)


def halve_symmetric_products(program: Program) -> None:
    """`S(i, j) +=! D(k, i) * D(k, j)` is kept as its lower half `L`, and becomes `j <= i ? L(i, j) : L(j, i)`."""
    products = [statement for statement in program.statements.values() if _is_worth_halving(program, statement)]
    for product in products:
        *batch, row, column = product.indices
        extents = dict(zip(product.indices, product.target.shape, strict=True))
        whole = program.add(extents, product.value, product.origins, dict(product.reduced))
        half = program.add(extents, select(row >= column, whole, const(0, whole.dtype)), product.origins)
        mirrored = select(row >= column, half, half.tensor(*batch, column, row))
        program.set(replace(product, value=mirrored, reduction=None, reduced=()))
    if products:
        program.sort()
        inline(program)


def _limits_a_product(mask: Statement, reader: Statement, read: Read) -> bool:
    is_an_operand = as_contraction(reader) is not None and read in reader.value.operands
    return is_an_operand and bool(operand_limits(value_at(mask, read), reader))


def _is_worth_halving(program: Program, product: Statement) -> bool:
    contraction, scale = as_contraction(product), program.scale
    if (
        not contraction
        or len(contraction.rows) != 1
        or (*contraction.rows, *contraction.columns) != product.indices[-2:]
    ):
        return False
    row, column = product.indices[-2:]
    return (
        substitute(contraction.left, {row: column}) is contraction.right
        and product.extents[row] is product.extents[column]
        and scale.value(product.extents[row]) >= _SMALLEST_SIDE
        and scale.size(extent for _, extent in product.reduced) >= _SHORTEST_SUM
        and not result_limits(product, program.comprehension("program"))
    )
