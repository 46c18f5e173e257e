"""A comprehension under rewriting."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from tc_onnx.fuse.scale import Scale
from tc_onnx.lang.algebra import Simplifier, address, is_division
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Read, Statement, Tensor, Var, index
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import fresh_names, reads, rewrite_reads, walk

Extents = Mapping[Var, Expr]
Relocation = Callable[[tuple[Expr, ...]], Sequence[Expr]]  # an element's old subscripts to its new ones


class Program:
    """Tensors go by name, and keep it when their shape or layout changes."""

    def __init__(self, comprehension: Comprehension, scale: Scale, constants: Collection[str] = ()) -> None:
        self.scale = scale  # the typical one
        self.inputs = {tensor.name: tensor for tensor in comprehension.inputs}
        self.constants = set(constants)  # the inputs that are known ahead of time
        self.prepared: dict[str, Statement] = {}  # those of them that are to be computed from the others
        self.outputs = [tensor.name for tensor in comprehension.outputs]
        self.statements: dict[str, Statement] = {}  # each after those that it reads
        self.aliases: set[str] = set()  # the statements that only give a tensor's memory another shape
        self.companions: dict[str, str] = {}  # for some statements, an earlier one whose kernel they should share
        self.originals: dict[str, Statement] = {}  # each moved tensor as it was, as a view of what it is
        self._readers: dict[str, dict[str, None]] = defaultdict(dict)
        self._sizes = Simplifier.knowing(comprehension.extents)
        for statement in comprehension.statements:
            self.set(with_value(statement, statement.value))
        self._names = fresh_names("made", [*self.inputs, *self.statements])

    def new_name(self) -> str:
        return next(self._names)

    def add(self, extents: Extents, value: Expr, origins: frozenset[int], summed: Extents | None = None) -> Read:
        """Adds a temporary at the end, and gives its element."""
        target, reduced = Tensor(self.new_name(), value.dtype, tuple(extents.values())), tuple((summed or {}).items())
        self.set(
            with_value(Statement(target, tuple(extents), value, "add" if reduced else None, reduced, origins), value)
        )
        return target(*extents)

    def prepare(self, statement: Statement) -> None:
        """Adds a constant input that the statement gives."""
        name = statement.target.name
        self.inputs[name], self.prepared[name] = statement.target, statement
        self.constants.add(name)

    def drop_unread(self) -> None:
        for name in reversed(list(self.statements)):
            if name not in self.outputs and not self._readers[name]:
                self.remove(name)

    def sort(self) -> None:
        """Moves each statement that was added at the end to just before its first reader."""
        ordered: dict[str, Statement] = {}

        def place(name: str) -> None:
            if name in self.statements and name not in ordered:
                for read in reads(self.statements[name].value):
                    place(read.tensor.name)
                place(self.companions.get(name, ""))
                ordered[name] = self.statements[name]

        for name in self.statements:
            place(name)
        self.statements = ordered

    def rewrite(self, rule: Callable[[Comprehension], Comprehension]) -> None:
        """Applies a rewrite that keeps every tensor as it is, but may add others between them."""
        before = dict(self.statements)
        for statement in rule(self.comprehension("program")).statements:
            name = statement.target.name
            if statement != before.get(name):
                self.set(with_value(statement, statement.value))
            self.statements[name] = self.statements.pop(name)

    def tensor(self, name: str) -> Tensor:
        return self.inputs.get(name) or self.statements[name].target

    def memory_of(self, tensor: Tensor) -> str:
        """A tensor that has an alias goes by the alias's name."""
        return next((name for name in self._readers[tensor.name] if name in self.aliases), tensor.name)

    def quotient(self, extent: Expr, factor: Expr) -> Expr | None:
        """The extent that gives this one when multiplied by `factor`, whatever the sizes are."""
        divisor = self._sizes.linear(factor)
        if factor is index(0) or (quotient := self._sizes.linear(extent).exact_quotient(divisor)) is None:
            return None
        return quotient.expr() if all(map(self._sizes.is_not_negative, (quotient, divisor))) else None

    def readers(self, name: str) -> list[Statement]:
        return [self.statements[reader] for reader in self._readers[name]]

    def uses(self, name: str) -> list[tuple[Statement, Read]]:
        return [
            (reader, read) for reader in self.readers(name) for read in reads(reader.value) if read.tensor.name == name
        ]

    def set(self, statement: Statement) -> None:
        """Adds a statement, or replaces the one with its target's name in place."""
        name = statement.target.name
        self._forget_reads(name)
        self.statements[name] = statement
        for read in reads(statement.value):
            self._readers[read.tensor.name][name] = None

    def remove(self, name: str) -> None:
        self._forget_reads(name)
        del self.statements[name]

    def move(self, new: Tensor | Statement, relocate: Relocation) -> None:
        """Gives an input or a statement another shape, and points its readers at the same elements as before."""
        tensor = new if isinstance(new, Tensor) else new.target
        old = self.tensor(tensor.name)

        def redirected(statement: Statement) -> Statement:
            value = rewrite_reads(
                statement.value, lambda read: tensor(*relocate(read.subscripts)) if read.tensor is old else read
            )
            return with_value(statement, value)

        for reader in self.readers(old.name):
            self.set(redirected(reader))
        if isinstance(new, Tensor):
            self.inputs[new.name] = new
        else:
            own = self.statements[old.name]
            view = Statement(Tensor("original", old.dtype, old.shape), own.indices, old(*own.indices))
            self.originals[old.name] = redirected(self.originals.get(old.name, view))
            self.set(with_value(new, new.value))

    def comprehension(self, name: str) -> Comprehension:
        outputs = tuple(map(self.tensor, self.outputs))
        return Comprehension(name, tuple(self.inputs.values()), outputs, tuple(self.statements.values()))

    def _forget_reads(self, name: str) -> None:
        for read in reads(self.statements[name].value) if name in self.statements else ():
            self._readers[read.tensor.name].pop(name, None)


def reshaped(statement: Statement, extents: dict[Var, Expr], value: Expr) -> Statement:
    """The statement with other indices on its left."""
    target = Tensor(statement.target.name, statement.target.dtype, tuple(extents.values()))
    return replace(statement, target=target, indices=tuple(extents), value=value)


def new_indices(statement: Statement, count: int, avoiding: Iterable[Var] = ()) -> list[Var]:
    names = fresh_names("i", (v.name for v in (*statement.extents, *statement.value.variables, *avoiding)))
    return [Var(next(names), INDEX) for _ in range(count)]


def divisions(statement: Statement) -> list[Expr]:
    """The quotients and remainders that keep the statement's addresses from being linear in its indices."""
    simplify = Simplifier.over(statement.extents)
    addresses = rewrite_reads(statement.value, lambda read: Read(read.tensor, (address(read),)))
    moving = (node for node in walk(simplify(addresses)) if is_division(node))
    return [node for node in moving if node.depends_on_data or not node.variables.isdisjoint(statement.extents)]
