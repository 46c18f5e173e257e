"""Which values deserve a statement of their own."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from tc_onnx.lang.ir import Expr, Read, Statement, Tensor
from tc_onnx.lang.transform import value_at, with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute
from tc_onnx.lifting.guards import reach
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.tidying.likeness import are_alike

_DEEPEST = 50  # operations one inside another, which keeps a statement within the language's limit


def inlined(statements: Sequence[Statement], outputs: Sequence[Tensor]) -> list[Statement]:
    """A copy or a constant goes into all its readers, and any other value into a sole one that would not repeat it."""
    statements = needed(statements, outputs)
    readers = Counter(tensor for each in statements for tensor in {read.tensor for read in reads(each.value)})
    found: dict[Tensor, Statement] = {}
    for reader in statements:
        writers = (found.get(tensor) for tensor in dict.fromkeys(read.tensor for read in reads(reader.value)))
        chosen = {
            writer.target: writer
            for writer in writers
            if writer and not writer.reduction and writer.target not in outputs
            if _is_cheap(writer.value) or (readers[writer.target] == 1 and _takes_in(reader, writer))
        }
        found[reader.target] = _with_values(reader, chosen)
    return needed([*found.values()], outputs)


def _is_cheap(value: Expr) -> bool:
    is_a_copy = isinstance(value, Read) and not any(subscript.depends_on_data for subscript in value.subscripts)
    return is_a_copy or not (value.depends_on_data or value.variables)


def _takes_in(reader: Statement, writer: Statement) -> bool:
    """Whether each of the reader's points reads at most one of the writer's, and not the same as its neighbours."""
    own = [read for read in reads(reader.value) if read.tensor is writer.target]
    if writer.value.depth + reader.value.depth > _DEEPEST or any(reader.extents.keys() - r.variables for r in own):
        return False
    places = reach([reader.value], Points.within(reader.extents)) if len(own) > 1 else {}
    return not any(a in places and b in places and places[a] & places[b] for a, b in combinations(own, 2))


def _with_values(reader: Statement, writers: Mapping[Tensor, Statement]) -> Statement:
    value = rewrite_reads(reader.value, lambda r: value_at(writers[r.tensor], r) if r.tensor in writers else r)
    return with_value(reader, value)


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
