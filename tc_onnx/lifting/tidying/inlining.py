"""Which values deserve a statement of their own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tc_onnx.lang.ir import Expr, Read, Statement, Tensor
from tc_onnx.lang.transform import value_at, with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.likeness import are_alike

_DEEPEST = 50  # operations one inside another, which keeps a statement within the language's limit


def inlined(statements: Sequence[Statement], outputs: Sequence[Tensor]) -> list[Statement]:
    """A copy or a constant goes into all its readers, and any other value into a sole reader that would not repeat it."""
    statements = needed(statements, outputs)
    uses = Counter(read.tensor for statement in statements for read in reads(statement.value))
    found: dict[Tensor, Statement] = {}
    for reader in statements:

        def meaning(read: Read, reader: Statement = reader) -> Expr:
            writer = found.get(read.tensor)
            if writer is None or writer.reduction or writer.target in outputs:
                return read
            is_a_copy = isinstance(writer.value, Read) and not any(s.depends_on_data for s in writer.value.subscripts)
            is_sole = uses[read.tensor] == 1 and read.variables >= reader.extents.keys()
            is_cheap = is_a_copy or not (writer.value.depends_on_data or writer.value.variables)
            fits = writer.value.depth + reader.value.depth <= _DEEPEST
            return value_at(writer, read) if is_cheap or (is_sole and fits) else read

        found[reader.target] = with_value(reader, rewrite_reads(reader.value, meaning))
    return needed([*found.values()], outputs)


def shared(statements: Sequence[Statement], outputs: Sequence[Tensor], sizes: Points) -> list[Statement]:
    """Of statements that compute the same, the first stands for all."""
    found: list[Statement] = []
    twins: dict[Tensor, Tensor] = {}
    for statement in statements:
        statement = _renamed(statement, twins)
        earlier = () if statement.target in outputs else (other for other in found if other.target not in outputs)
        if twin := next((other for other in earlier if _compute_the_same(other, statement, sizes)), None):
            twins[statement.target] = twin.target
        else:
            found.append(statement)
    return found


def as_outputs(statements: Sequence[Statement], outputs: Sequence[Tensor]) -> list[Statement]:
    """A temporary that an output only copies becomes that output."""
    temporaries = {statement.target for statement in statements}.difference(outputs)
    names: dict[Tensor, Tensor] = {}
    for statement in statements:
        copied, target = statement.value, statement.target
        is_whole = isinstance(copied, Read) and (copied.subscripts, copied.tensor.shape) == (
            statement.indices,
            target.shape,
        )
        if is_whole and isinstance(copied, Read) and copied.tensor in temporaries and target in outputs:
            names.setdefault(copied.tensor, target)
    return [_renamed(statement, names) for statement in statements if statement.target not in names.values()]


def needed(statements: Sequence[Statement], outputs: Sequence[Tensor]) -> list[Statement]:
    wanted, found = set(outputs), []
    for statement in reversed(statements):
        if statement.target in wanted:
            wanted.update(read.tensor for read in reads(statement.value))
            found.append(statement)
    return found[::-1]


def _renamed(statement: Statement, names: Mapping[Tensor, Tensor]) -> Statement:
    value = rewrite_reads(statement.value, lambda read: Read(names.get(read.tensor, read.tensor), read.subscripts))
    return replace(statement, target=names.get(statement.target, statement.target), value=value)


def _compute_the_same(first: Statement, second: Statement, sizes: Points) -> bool:
    outlines = [(s.reduction, s.target.shape, [*s.extents.values()], s.value.depth) for s in (first, second)]
    if outlines[0] != outlines[1]:
        return False
    value = substitute(second.value, dict(zip(second.extents, first.extents, strict=True)))
    return are_alike(first.value, value, sizes & Points.within(first.extents))
