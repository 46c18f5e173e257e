"""Merges products of one operand with several weights, such as attention's queries, keys and values, into one."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from tc_onnx.fuse.inline import inline
from tc_onnx.fuse.precision import Storage
from tc_onnx.fuse.program import Program
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Const, Expr, Statement, Tensor, Var, index, number, select
from tc_onnx.lang.transform import rename_indices
from tc_onnx.lang.traverse import fresh_names, reads, rewrite_reads, substitute

_ALIGNMENT = 8  # elements; a narrower part would cut wide accesses in two


@dataclass(frozen=True)
class _Sibling:
    """A product and its epilogue, with the indices that all siblings have. The last one runs over the columns."""

    product: Statement
    left: Expr
    right: Expr
    ending: Statement  # which reads the product and inputs


def merge_siblings(program: Program, storage: Storage) -> Storage:
    """`Q(i, n) +=! X(i, k) * A(k, n)` and `K(i, n) +=! X(i, k) * B(k, n)`, with 64 columns each, become

        T(i, n) +=! X(i, k) * (n < 64 ? A(k, n) : B(k, n - 64))

    and likewise their epilogues. `Q` and `K` become views. Returns the storage types, with those of the new tensors.
    """
    families: dict[Hashable, list[_Sibling]] = defaultdict(list)
    for statement in program.statements.values():
        if sibling := _as_sibling(program, statement):
            end = sibling.ending.target
            shapes = sibling.product.reduced, end.shape[:-1]
            families[sibling.left, shapes, sibling.right.dtype, end.dtype, storage.get(end.name)].append(sibling)
    names, result = fresh_names("merged", [*program.inputs, *program.statements]), dict(storage)
    replacements: dict[Tensor, list[Statement]] = {}
    for family in (family for family in families.values() if len(family) > 1):
        product, ending, *views = _merged(family, next(names), next(names))
        replacements |= {sibling.ending.target: [] for sibling in family}
        replacements[family[0].product.target] = [product, ending, *views]
        if narrow := storage.get(views[0].target.name):
            result[ending.target.name] = narrow

    def replaced(comprehension: Comprehension) -> Comprehension:
        statements = (new for old in comprehension.statements for new in replacements.get(old.target, [old]))
        return replace(comprehension, statements=tuple(statements))

    program.rewrite(replaced)
    inline(program)
    return result


def _as_sibling(program: Program, statement: Statement) -> _Sibling | None:
    product = _with_common_indices(statement)
    contraction = as_contraction(product)
    if contraction is None or contraction.batch or contraction.columns != product.indices[-1:]:
        return None
    width = product.target.shape[-1]
    if not isinstance(width, Const) or width.value % _ALIGNMENT or not _reads_only(contraction.right, program):
        return None
    ending = replace(product, value=product.target(*product.indices), reduction=None, reduced=())
    match _finishers(program, product.target), program.readers(product.target.name):
        case [finisher], [_] if product.target.name not in program.outputs:
            ending = _with_common_indices(finisher)
    # Whatever else could run on the accumulators would have to wait for the merged tensor.
    is_final = ending.target.name not in program.outputs and not _finishers(program, ending.target)
    if is_final and _reads_only(ending.value, program, product.target):
        return _Sibling(product, contraction.left, contraction.right, ending)
    return None


def _merged(family: Sequence[_Sibling], product_name: str, ending_name: str) -> list[Statement]:
    first = family[0].product
    *rows, column = first.indices
    ends = list(accumulate(number(sibling.product.target.shape[-1]) for sibling in family))
    starts, shape = [0, *ends[:-1]], (*first.target.shape[:-1], index(ends[-1]))
    total, finished = (
        Tensor(product_name, first.target.dtype, shape),
        Tensor(ending_name, family[0].ending.target.dtype, shape),
    )

    def side_by_side(values: Sequence[Expr]) -> Expr:
        *earlier, joined = (substitute(v, {column: column - start}) for v, start in zip(values, starts, strict=True))
        for value, end in reversed(list(zip(earlier, ends, strict=False))):
            joined = select(column < end, value, joined)
        return joined

    products = {sibling.product.target for sibling in family}
    epilogue = side_by_side([sibling.ending.value for sibling in family])
    epilogue = rewrite_reads(epilogue, lambda read: total(*first.indices) if read.tensor in products else read)
    origins = frozenset().union(*(sibling.product.origins | sibling.ending.origins for sibling in family))
    return [
        replace(first, target=total, value=family[0].left * side_by_side([s.right for s in family]), origins=origins),
        Statement(finished, first.indices, epilogue, origins=origins),
        *(
            Statement(sibling.ending.target, first.indices, finished(*rows, column + start))
            for sibling, start in zip(family, starts, strict=True)
        ),
    ]


def _with_common_indices(statement: Statement) -> Statement:
    taken = (variable.name for variable in statement.value.variables if variable not in statement.extents)
    return rename_indices(
        statement, dict(zip(statement.extents, (Var(n, INDEX) for n in fresh_names("i", taken)), strict=False))
    )


def _finishers(program: Program, tensor: Tensor) -> list[Statement]:
    """The pointwise statements that read a tensor only at their own point."""
    return [
        reader
        for reader in program.readers(tensor.name)
        if not reader.reduction
        and reader.target.shape == tensor.shape
        and all(read.subscripts == reader.indices for read in reads(reader.value) if read.tensor is tensor)
    ]


def _reads_only(value: Expr, program: Program, *others: Tensor) -> bool:
    """Whether a value needs nothing but the program's inputs and these tensors."""
    return all(read.tensor.name in program.inputs or read.tensor in others for read in reads(value))
