"""Changes of indices and layouts that make addresses linear and let statements share loops."""

from dataclasses import replace
from itertools import pairwise

from tc_onnx.fuse.program import Program, divisions, new_indices, reshaped
from tc_onnx.fuse.scale import Scale
from tc_onnx.fuse.weighting import as_weighting
from tc_onnx.kernels.structure import as_contraction
from tc_onnx.lang.algebra import Simplifier, address, is_division, product
from tc_onnx.lang.ir import Call, Expr, Read, Statement, Tensor, Var, index
from tc_onnx.lang.linear import Linear
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import reads, substitute, walk


def drop_unit_dimensions(program: Program) -> None:
    """`Y(b, i) = X(b, i, 0)` with `b` in 0:1 becomes `Y(i) = X(i)`."""
    for name in [*program.inputs, *program.statements]:
        tensor = program.tensor(name)
        # A subscript that comes from data still has to be checked against the 1.
        gathered = {d for _, read in program.uses(name) for d, s in enumerate(read.subscripts) if s.depends_on_data}
        kept = [d for d, extent in enumerate(tensor.shape) if extent is not index(1) or d in gathered]
        if statement := program.statements.get(name):
            reduced = tuple(pair for pair in statement.reduced if pair[1] is not index(1))
            program.set(replace(statement, reduced=reduced, reduction=statement.reduction if reduced else None))
        if len(kept) < len(tensor.shape):
            keep_dimensions(program, name, kept)


def align_epilogues(program: Program) -> None:
    """Gives a pointwise statement the indices of the reduction that it finishes; its readers take the view.

    `Q(h, i, d) = P(i, 32 * h + d) * s` becomes `Q(i, n) = P(i, n) * s`, which can run on P's accumulators.
    """
    for name in list(program.statements):
        while (read := _finished_read(program, name)) and _split(program, name, walk(read)):
            pass
        statement = program.statements[name]
        if read is None or all(isinstance(subscript, Var) for subscript in read.subscripts):
            continue
        simplify = Simplifier.over(statement.extents)
        keeps_order = simplify(address(read) - address(statement.target(*statement.indices))) is index(0)
        if keeps_order or name not in program.outputs:
            _take_indices_of(program, statement, read)


def choose_layouts(program: Program) -> None:
    """Orders a temporary's dimensions as its reader walks them, where that spares a division.

    `O(h, i, d)`, read as `O(k / 32, i, k % 32)`, is stored as `O(i, h, d)`, whose address is `384 * i + k`.
    """
    for name in [name for name in program.statements if name not in program.outputs]:
        uses = program.uses(name)
        for reader, read in uses:
            if not _count_divisions(reader, read):
                continue
            order = sorted(range(len(read.subscripts)), key=lambda d: _pace(program.scale, reader, read.subscripts[d]))
            before = sum(_count_divisions(*use) for use in uses)
            after = sum(_count_divisions(statement, _permuted(each, order)) for statement, each in uses)
            # The last dimension stays, because its writer stores vectors along it.
            if after < before and order[-1] == len(order) - 1:
                keep_dimensions(program, name, order)
                break


def split_at_factors(program: Program) -> None:
    """`Y(n) = X(n % 8, n / 8)` becomes `Y(a, b) = X(b, a)`, in the same memory."""
    for name in list(program.statements):
        while _split(program, name, _divisions_to_spare(program, program.statements[name])):
            pass


def _divisions_to_spare(program: Program, statement: Statement) -> list[Expr]:
    """A stencil's channels stay whole however they were shuffled, since its vectors are to run along them."""
    if (weighting := as_weighting(program, statement)) is None or weighting.filters:
        return divisions(statement)
    channels = weighting.weights.variables.intersection(statement.indices)
    return [node for node in divisions(statement) if node.variables.isdisjoint(channels)]


def share_splits(program: Program) -> None:
    """Splits what a product of two temporaries reads as `P(3 * g + h, ...)`, and all between it and the last product.

    Heads that share their keys then keep their loops throughout attention.
    """
    pending = [name for name, statement in program.statements.items() if _multiplies_data(program, statement)]
    while pending:
        reader = program.statements[name := pending.pop()]
        for read in reads(reader.value):
            source = program.statements.get(read.tensor.name)
            if source and (digits := _two_digits(reader, read, source)) and read.tensor.name not in program.outputs:
                split_index(program, source, source.indices[digits[0]], *digits[1:])
                pending += [name, *[source.target.name] * (as_contraction(source) is None)]
                pending += [*_split_readers(program, source.target.name), *_split_readers(program, name)]
                break


def _split_readers(program: Program, name: str) -> list[str]:
    """Splits all but products that read a tensor as `T(n / 3, n % 3, ...)`, and their readers. Gives their names."""
    split, sources = [], [name]
    while sources:
        for reader, read in program.uses(sources.pop()):
            nodes = [x for s in read.subscripts[:-1] for x in walk(s) if x.variables.issubset(reader.indices[:-1])]
            is_current = reader is program.statements[reader.target.name]
            if is_current and as_contraction(reader) is None and _split(program, reader.target.name, nodes):
                split.append(reader.target.name)
                sources.append(reader.target.name)
    return split


def _multiplies_data(program: Program, statement: Statement) -> bool:
    is_known = (read.tensor.name in program.constants for read in reads(statement.value))
    return as_contraction(statement) is not None and not any(is_known)


def _two_digits(reader: Statement, read: Read, source: Statement) -> tuple[int, Expr, Expr] | None:
    """A dimension that two neighbouring indices of the reader count through, and their extents.

    A row along which vectors run stays whole.
    """
    simplify, extents = Simplifier.over(reader.extents), reader.extents
    is_statistic = source.reduction is not None and as_contraction(source) is None
    for dimension, subscript in enumerate(read.subscripts):
        for major, minor in pairwise(reader.indices if is_statistic else reader.indices[:-1]):
            counts = extents[major], extents[minor]
            is_candidate = {major, minor} <= subscript.variables and product(counts) is read.tensor.shape[dimension]
            if is_candidate and simplify(major * counts[1] + minor) is subscript:
                return dimension, *counts
    return None


def keep_dimensions(program: Program, name: str, dimensions: list[int]) -> None:
    tensor = program.tensor(name)
    new: Tensor | Statement = Tensor(name, tensor.dtype, tuple(tensor.shape[d] for d in dimensions))
    if statement := program.statements.get(name):
        new = reshaped(statement, {statement.indices[d]: tensor.shape[d] for d in dimensions}, statement.value)
    program.move(new, lambda subscripts: [subscripts[d] for d in dimensions])


def _finished_read(program: Program, name: str) -> Read | None:
    """A read of a reduction that has as many results as this pointwise statement."""
    statement = program.statements[name]
    for read in () if statement.reduction else reads(statement.value):
        source = program.statements.get(read.tensor.name)
        if source and source.reduction and product(read.tensor.shape) is product(statement.target.shape):
            return read
    return None


def _take_indices_of(program: Program, statement: Statement, read: Read) -> None:
    """Applies if each subscript is a number whose digits are indices, and each index is one digit."""
    simplify, fresh = Simplifier.over(statement.extents), new_indices(statement, len(read.subscripts))
    inverse: dict[Var, Expr] = {}
    for variable, subscript, extent in zip(fresh, read.subscripts, read.tensor.shape, strict=True):
        rest, place = simplify.linear(subscript), index(1)
        while digit := next((v for v in statement.indices if rest.collect(v)[0] == simplify.linear(place)), None):
            if digit in inverse:
                return
            inverse[digit] = variable // place % statement.extents[digit]
            rest, place = rest.collect(digit)[1], product([place, statement.extents[digit]])
        if rest != Linear() or place is not extent:
            return
    if len(inverse) == len(statement.indices):
        moved = reshaped(
            statement, dict(zip(fresh, read.tensor.shape, strict=True)), substitute(statement.value, inverse)
        )
        program.move(
            moved, lambda old: [substitute(s, dict(zip(statement.indices, old, strict=True))) for s in read.subscripts]
        )


def _split(program: Program, name: str, nodes: list[Expr]) -> bool:
    """Splits one index that some node divides by a factor of its extent. Returns whether there was one."""
    statement = program.statements[name]
    for node in filter(is_division, nodes):
        variable, factor = node.operands
        if isinstance(variable, Var) and variable in statement.extents and _is_size(factor, statement):
            count = program.quotient(statement.extents[variable], factor)
            if count and count not in (index(0), index(1)):
                split_index(program, statement, variable, count, factor)
                return True
    return False


def _is_size(expr: Expr, statement: Statement) -> bool:
    return expr is not index(1) and not expr.depends_on_data and expr.variables.isdisjoint(statement.extents)


def split_index(program: Program, statement: Statement, variable: Var, count: Expr, factor: Expr) -> None:
    outer, inner = new_indices(statement, 2)
    value = substitute(statement.value, {variable: outer * factor + inner})
    extents = list(statement.extents.items())
    at, rank = list(statement.extents).index(variable), len(statement.indices)
    extents[at : at + 1] = [(outer, count), (inner, factor)]
    if at >= rank:
        program.set(with_value(replace(statement, reduced=tuple(extents[rank:])), value))
    else:
        new = reshaped(statement, dict(extents[: rank + 1]), value)
        program.move(new, lambda old: [*old[:at], old[at] // factor, old[at] % factor, *old[at + 1 :]])


def _pace(scale: Scale, reader: Statement, subscript: Expr) -> tuple[int, int]:
    """Sorts the subscripts that change slowly in the reader's loops before those that change quickly."""
    loop = max((n for n, variable in enumerate(reader.extents) if variable in subscript.variables), default=-1)
    quotients = (node.args[1] for node in walk(subscript) if isinstance(node, Call) and node.op == "div")
    return loop, -max((scale.value(divisor) for divisor in quotients if _is_size(divisor, reader)), default=1)


def _permuted(read: Read, order: list[int]) -> Read:
    tensor = Tensor(read.tensor.name, read.dtype, tuple(read.tensor.shape[d] for d in order))
    return tensor(*(read.subscripts[d] for d in order))


def _count_divisions(reader: Statement, read: Read) -> int:
    return len(divisions(replace(reader, value=read)))
