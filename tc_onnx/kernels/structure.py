"""The structure that fusion and scheduling go by: which indices each statement reads, reduces and shares."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tc_onnx.lang.algebra import Simplifier, address
from tc_onnx.lang.conditions import all_of, conjuncts
from tc_onnx.lang.ir import Call, Comprehension, Const, Expr, Read, Statement, Tensor, Var, call, const, index, select
from tc_onnx.lang.scatters import as_scatter
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute

Axis = tuple[Var, ...]  # one index of each statement

_MOST_CASES = 8


def shared_axes(statements: Sequence[Statement]) -> list[Axis]:
    """The loops that all statements can run inside, because no point reads another's results along them.

    In `M(i) max=! X(i, j)` and `Y(p, q) = X(p, q) - M(p)`, that is `i` with `p`. Statements that no read
    connects may share their first indices.
    """
    producers = {statement.target: position for position, statement in enumerate(statements)}
    inner_reads = [[read for read in reads(s.value) if read.tensor in producers] for s in statements]
    links: dict[tuple[int, Var], set[tuple[int, Expr]]] = defaultdict(set)
    for reader, its_reads in enumerate(inner_reads):
        for read in its_reads:
            writer = producers[read.tensor]
            for variable, subscript in zip(statements[writer].indices, read.subscripts, strict=True):
                links[writer, variable].add((reader, subscript))
                if isinstance(subscript, Var):
                    links[reader, subscript].add((writer, variable))
    if all(statement.indices for statement in statements):
        for position in _unconnected(inner_reads, producers):
            links[0, statements[0].indices[0]].add((position, statements[position].indices[0]))

    def follow(start: Var) -> Axis | None:
        found, frontier = {0: start}, [(0, start)]
        while frontier:
            for position, subscript in links[frontier.pop()]:
                statement = statements[position]
                if not isinstance(subscript, Var) or subscript not in statement.indices:
                    return None
                if statement.extents[subscript] is not statements[0].extents[start]:
                    return None
                if position not in found:
                    found[position] = subscript
                    frontier.append((position, subscript))
                elif found[position] is not subscript:
                    return None
        return tuple(found[p] for p in sorted(found)) if len(found) == len(statements) else None

    switched = list(map(switches, statements))  # all cases run together, to share their work
    axes = [axis for axis in map(follow, statements[0].indices) if axis is not None]
    axes = [axis for axis in axes if not any(v in its for v, its in zip(axis, switched, strict=True))]
    # A read along a diagonal, `T(i, i)`, ties two axes together, and then neither can be tiled alone.
    return [a for a in axes if not any(x is y for b in axes if b is not a for x, y in zip(a, b, strict=True))]


def _unconnected(inner_reads: Sequence[Sequence[Read]], producers: Mapping[Tensor, int]) -> list[int]:
    """The first statement of each part that no chain of reads connects to the very first."""
    firsts = list(range(len(inner_reads)))
    for reader, its_reads in enumerate(inner_reads):
        joined = {firsts[reader], *(firsts[producers[read.tensor]] for read in its_reads)}
        firsts = [min(joined) if first in joined else first for first in firsts]
    return sorted(set(firsts) - {0})


def switch(variable: Var, cases: Sequence[Expr]) -> Expr:
    """The case that has the index's number."""
    value = cases[-1]
    for number in reversed(range(len(cases) - 1)):
        value = select(call("eq", variable, number), cases[number], value)
    return value


def switches(statement: Statement) -> list[Var]:
    """The outer indices for each of whose few values a pointwise statement has another formula."""
    found, value = [], statement.value
    while not statement.reduction and (variable := _tested(value, 0)) in statement.indices[:-1]:
        count, rest = 1, value
        while _tested(rest, count - 1) is variable:
            count, rest = count + 1, rest.operands[2]
        assert variable
        if statement.extents[variable] is not index(count) or count > _MOST_CASES or variable in found:
            break
        found.append(variable)
        value = value.operands[1]
    return found


def _tested(value: Expr, number: int) -> Var | None:
    match value:
        case Call("select", (Call("eq", (Var() as variable, Const(case))), _, _)) if case == number:
            return variable
    return None


@dataclass(frozen=True)
class Stage:
    """One loop nest: a statement, and the pointwise statements that finish its values before they are stored."""

    root: Statement
    stores: tuple[tuple[Read, Expr], ...]  # element and value; `root.target` in a value is the reduction's result
    axes: tuple[Var, ...] = ()  # the root's index for each shared axis


def stages(comprehension: Comprehension) -> list[Stage]:
    statements = comprehension.statements
    axes = shared_axes(statements)
    nests: list[tuple[int, dict[Read, Expr]]] = []
    read_from_memory = set(comprehension.outputs)
    for position, statement in enumerate(statements):
        # A scatter's results are never in registers, since none is finished before all are.
        if not nests or as_scatter(statements[nests[-1][0]]) or not _attach(statement, nests[-1][1]):
            element = statement.target(*statement.indices)
            nests.append((position, {element: element if statement.reduction else statement.value}))
        in_registers = {element.tensor for element in nests[-1][1]}
        read_from_memory |= {read.tensor for read in reads(statement.value)} - in_registers
    return [
        Stage(
            statements[position],
            tuple((element, value) for element, value in values.items() if element.tensor in read_from_memory),
            tuple(axis[position] for axis in axes),
        )
        for position, values in nests
    ]


def _attach(statement: Statement, nest: dict[Read, Expr]) -> bool:
    """Adds the statement to the nest if each of its points needs exactly one point of the nest."""
    elements: dict[Tensor, Read] = {element.tensor: element for element in nest}
    pairs = {
        pair
        for read in reads(statement.value)
        if read.tensor in elements
        for pair in zip(read.subscripts, elements[read.tensor].subscripts, read.tensor.shape, strict=True)
    }
    names = {own: other for own, other, size in pairs if isinstance(own, Var) and statement.extents.get(own) is size}
    one_to_one = len(pairs) == len(names) == len(set(names.values())) == len(statement.indices)
    if statement.reduction or not one_to_one or len(statement.indices) != len(next(iter(nest)).subscripts):
        return False
    value = rewrite_reads(substitute(statement.value, names), lambda read: nest.get(read, read))
    nest[statement.target(*(names[variable] for variable in statement.indices))] = value
    return True


@dataclass(frozen=True)
class Contraction:
    """A sum of `left * right`. Which of the two use an index gives it its role."""

    left: Expr
    right: Expr  # the one that uses the last index that is not shared
    batch: tuple[Var, ...]
    rows: tuple[Var, ...]  # only in `left`
    columns: tuple[Var, ...]  # only in `right`


def as_contraction(statement: Statement) -> Contraction | None:
    """The statement's roles, if it is a sum of products that uses some value more than once."""
    match statement.reduction, statement.value:
        case "add", Call("mul", (left, right)):
            exclusive = [v for v in statement.indices if (v in left.variables) != (v in right.variables)]
            if not exclusive:
                return None
            if exclusive[-1] in left.variables:
                left, right = right, left
            return Contraction(
                left,
                right,
                batch=tuple(v for v in statement.indices if v not in exclusive),
                rows=tuple(v for v in exclusive if v in left.variables),
                columns=tuple(v for v in exclusive if v in right.variables),
            )
    return None


@dataclass(frozen=True)
class GuardedRead:
    """A read where all conditions hold, and a filler elsewhere."""

    conditions: tuple[Expr, ...]
    read: Read
    filler: Const

    @property
    def value(self) -> Expr:
        if not self.conditions:
            return self.read
        return select(all_of(self.conditions), self.read, self.filler)


def as_guarded_read(value: Expr) -> GuardedRead | None:
    match value:
        case Read():
            return GuardedRead((), value, const(0, value.dtype))
        case Call("select", (condition, chosen, Const() as filler)):
            if (inner := as_guarded_read(chosen)) and (not inner.conditions or inner.filler is filler):
                return GuardedRead((*conjuncts(condition), *inner.conditions), inner.read, filler)
    return None


@lru_cache(1024)  # a cost model asks again for each schedule
def stride(read: Read, variable: Var, statement: Statement) -> int | None:
    """The elements between one value of an index and the next, or None where that varies."""
    return Simplifier.over(statement.extents).linear(address(read)).stride(variable)
