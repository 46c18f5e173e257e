"""Brings a kernel's comprehension into one form, so that equal kernels are equal values."""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from tc_onnx.fuse.program import Program, divisions, new_indices, reshaped
from tc_onnx.fuse.scale import Scale
from tc_onnx.fuse.weighting import as_weighting
from tc_onnx.kernels.structure import as_contraction, shared_axes, stages
from tc_onnx.lang.algebra import Simplifier, product, unravel
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Const, Expr, Read, Statement, Tensor, Var
from tc_onnx.lang.transform import map_tensors, rename_indices, with_value
from tc_onnx.lang.traverse import fresh_names, substitute

_SHORT_ROWS = 32  # so few that remainders of register tiles and second passes over the weights count


def canonical(comprehension: Comprehension, scale: Scale, weights: Collection[str] = ()) -> Comprehension:
    """Merges loops that always run together, and numbers all names. Every tensor's memory stays as it is.

    `weights` are the inputs that the target may pack.
    """
    program = Program(comprehension, scale, weights)
    for name in program.inputs:
        _merge_input_dimensions(program, name)
    while _merge_shared_axes(program):
        pass
    for statement in list(program.statements.values()):
        program.set(_with_merged_reductions(statement))
    for name in program.inputs:
        _merge_input_dimensions(program, name)
    for statement in program.statements.values():
        _split_weights(program, statement)
    return _renamed(program.comprehension(_kind(comprehension)))


def _merge_shared_axes(program: Program) -> bool:
    """`Y(b, s, n) +=! X(b, s, k) * W(k, n)` becomes `Y(m, n) +=! X(m / S, m % S, k) * W(k, n)`."""
    statements = list(program.statements.values())
    axes = shared_axes(statements)
    for outer, inner in ((a, b) for a in axes for b in axes):
        starts = [statement.indices.index(variable) for statement, variable in zip(statements, outer, strict=True)]
        places = list(zip(statements, starts, strict=True))
        if all(s.indices[at + 1 : at + 2] == (v,) for (s, at), v in zip(places, inner, strict=True)) and (
            any(_has_short_rows(program, *place) for place in places)
            or all(_merges_cleanly(*place) for place in places)
        ):
            for name, at in zip(list(program.statements), starts, strict=True):
                _merge_dimensions(program, _merged(program.statements[name], at), at)
            return True
    return False


def _has_short_rows(program: Program, statement: Statement, at: int) -> bool:
    """Joining a product's rows may add divisions, but they lie outside its sum."""
    weighting, contraction = as_weighting(program, statement), as_contraction(statement)
    inner = statement.target.shape[at + 1]
    return bool(
        weighting
        and contraction
        and contraction.right is weighting.weights
        and set(statement.indices[at : at + 2]).issubset(contraction.rows)
        and isinstance(inner, Const)
        and 0 < inner.value <= _SHORT_ROWS
    )


def _split_weights(program: Program, statement: Statement) -> None:
    """`W(8 * g + n, k)` becomes `W(g, n, k)`, which can be packed."""
    weighting = as_weighting(program, statement)
    if not weighting or not weighting.digits or len(program.uses((tensor := weighting.weights.tensor).name)) > 1:
        return
    shapes = [[statement.extents[digit] for digit in digits] for digits in weighting.digits]
    split = Tensor(tensor.name, tensor.dtype, tuple(chain(*shapes)))
    if split is not tensor:
        program.move(split, lambda old: [*chain(*map(unravel, old, shapes))])


def _with_merged_reductions(statement: Statement) -> Statement:
    for at in reversed(range(len(statement.indices), len(statement.extents) - 1)):
        if _merges_cleanly(statement, at):
            statement = _merged(statement, at)
    return statement


def _merge_input_dimensions(program: Program, name: str) -> None:
    """`X(m / S, m % S, k)` becomes `X(m, k)`."""
    for at in reversed(range(len(program.inputs[name].shape) - 1)):
        tensor = program.inputs[name]
        if all(_reads_better_merged(reader, read, at) for reader, read in program.uses(name)):
            shape = (*tensor.shape[:at], product(tensor.shape[at : at + 2]), *tensor.shape[at + 2 :])
            _merge_dimensions(program, Tensor(name, tensor.dtype, shape), at)


def _reads_better_merged(reader: Statement, read: Read, at: int) -> bool:
    """Whether that spares a division, and keeps the subscripts that a guard may speak of."""
    (major, minor), shape = read.subscripts[at : at + 2], read.tensor.shape[at : at + 2]
    simplify = Simplifier.over(reader.extents)
    merged = simplify(major * shape[1] + minor)
    return _divisions_in(merged, reader) < _divisions_in(minor, reader) and (
        simplify(merged % shape[1]) is minor or (simplify.within(major, shape[0]) and simplify.within(minor, shape[1]))
    )


def _merge_dimensions(program: Program, new: Tensor | Statement, at: int) -> None:
    minor = program.tensor((new if isinstance(new, Tensor) else new.target).name).shape[at + 1]
    program.move(new, lambda old: [*old[:at], old[at] * minor + old[at + 1], *old[at + 2 :]])


def _merged(statement: Statement, at: int) -> Statement:
    """The statement with one index in place of those at `at` and the next position."""
    extents, rank = list(statement.extents.items()), len(statement.indices)
    (outer, major), (inner, minor) = extents[at : at + 2]
    [both] = new_indices(statement, 1)
    extents[at : at + 2] = [(both, product([major, minor]))]
    value = substitute(statement.value, {outer: both // minor, inner: both % minor})
    merged = (
        reshaped(statement, dict(extents[: rank - 1]), value)
        if at < rank
        else replace(statement, reduced=tuple(extents[rank:]))
    )
    return with_value(merged, value)


def _merges_cleanly(statement: Statement, at: int) -> bool:
    return len(divisions(_merged(statement, at))) <= len(divisions(statement))


def _divisions_in(subscript: Expr, reader: Statement) -> int:
    return len(divisions(replace(reader, value=subscript)))


def _kind(comprehension: Comprehension) -> str:
    roots = [stage.root for stage in stages(comprehension)]
    if any(map(as_contraction, roots)):
        return "product" if len(roots) == 1 else "chain"
    return "reduce" if any(root.reduction for root in roots) else "map"


def _renamed(comprehension: Comprehension) -> Comprehension:
    sizes = [variable.name for variable in comprehension.size_variables]
    temporaries = [s.target for s in comprehension.statements if s.target not in comprehension.outputs]
    names = {
        tensor: name
        for stem, tensors in (("X", comprehension.inputs), ("T", temporaries), ("Y", comprehension.outputs))
        for tensor, name in zip(tensors, fresh_names(stem, sizes), strict=False)
    }

    def with_plain_indices(statement: Statement) -> Statement:
        letters = chain((letter for letter in "ijklmn" if letter not in sizes), fresh_names("i", sizes))
        return rename_indices(statement, {old: Var(next(letters), INDEX) for old in statement.extents})

    renamed = map_tensors(comprehension, lambda tensor: Tensor(names[tensor], tensor.dtype, tensor.shape))
    return replace(renamed, statements=tuple(map(with_plain_indices, renamed.statements)))
