"""Seeded random comprehensions whose subscripts and guards are of the kinds that lifted loops have."""

import random
from functools import partial, reduce

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import DOUBLE, INDEX
from tc_onnx.lang.ir import Comprehension, Statement, Tensor, Var, call, cast, const, identity, index, select

N, M = SIZES = Var("n", INDEX), Var("m", INDEX)
INDICES = tuple(Var(name, INDEX) for name in "ijk")
_SHAPES = {"x": (N,), "y": (N,), "w": (M,), "A": (N, M), "B": (N, N), "s": ()}
_EXTENTS = (N, N, N, M, M, index(2), index(1), call("max", N - 2, 0), call("min", N, M), N + M, N // 2)


class _Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.choice = self.chance.choice
        self.tensors = [Tensor(name, DOUBLE, shape) for name, shape in _SHAPES.items()]
        self.at = Tensor("at", INDEX, (N,))

    def statement(self, name, shape):
        reduction = self.choice([None, None, "add", "add", "max"])
        reduced = ((INDICES[2], Simplifier()(self.choice(_EXTENTS))),) if reduction else ()
        self.extents = dict([*zip(INDICES, shape, strict=False), *reduced])
        value = self.value(2)
        if reduction and self.chance.random() < 0.3:
            value = select(self.condition(), value, identity(reduction, DOUBLE))
        return Statement(Tensor(name, DOUBLE, shape), INDICES[: len(shape)], value, reduction, reduced)

    def value(self, depth):
        kind = self.choice(["read"] * 2 + ["number"] + ["select", "select", "mul", "add", "sub"] * depth)
        if kind == "read":
            return self.read(self.choice(self.tensors))
        if kind == "number":
            return self.choice([const(0, DOUBLE), const(1.5, DOUBLE), cast(self.index(), DOUBLE)])
        operands = self.value(depth - 1), self.value(depth - 1)
        return select(self.condition(), *operands) if kind == "select" else call(kind, *operands)

    def read(self, tensor):
        """Guarded wherever it might leave its tensor."""
        subscripts, simplify = list(map(self.subscript, tensor.shape)), Simplifier.over(self.extents)
        guards = [g for s, n in zip(subscripts, tensor.shape, strict=True) for g in (s >= 0, s < n)]
        guards = [guard for guard in guards if simplify(guard) is not const(True, guard.dtype)]
        if not guards:
            return tensor(*subscripts)
        return select(reduce(partial(call, "and"), guards), tensor(*subscripts), self.value(0))

    def index(self):
        return self.choice(list(self.extents) or [index(0)])

    def subscript(self, extent):
        fitting = [variable for variable, its in self.extents.items() if its is extent]
        if fitting and self.chance.random() < 0.6:
            return self.choice([i := self.choice(fitting), i, i, extent - 1 - i])
        i, j = self.index(), self.index()
        gathers = [self.at(variable) for variable, its in self.extents.items() if its is N]
        return self.choice([i, i + 1, i - 2, 2 * i, i + j, i - j, M * i + j, i // 2, index(0), extent - 1, *gathers])

    def condition(self):
        i, j, op = self.index(), self.index(), self.choice(["lt", "le", "gt", "ge", "eq", "ne"])
        if self.chance.random() < 0.3:
            return call(self.choice(["and", "and", "or"]), self.condition(), self.condition())
        sides = [(i, 0), (i, 2), (i, N - 1), (2 * i, M), (i, j), (i, j + 1), (i % 3, 1), (N, 2), (self.value(0), 0)]
        return call(op, *self.choice(sides))


def random_reads(seed):
    """Some statements update an input, and any may read an input's old contents or its new ones."""
    generator = _Generator(seed)
    inputs, choice = (*generator.tensors, generator.at), generator.choice
    statements, outputs = [], []
    for old in generator.chance.sample(generator.tensors, 3):
        if is_update := choice([True, True, False]):
            statement = generator.statement(f"{old.name}_out", old.shape)
        else:
            shape = tuple(Simplifier()(choice(_EXTENTS)) for _ in range(choice([0, 1, 1, 2])))
            statement = generator.statement(f"t{len(statements)}", shape)
        if is_update and not statement.reduction and choice([True, False]):
            kept = old(*statement.indices)
            value = select(generator.condition(), choice([statement.value, kept + statement.value]), kept)
            statement = Statement(statement.target, statement.indices, value)
        statements.append(statement)
        generator.tensors.append(statement.target)
        outputs += [statement.target] * (is_update or len(statements) == 3 or choice([True, False]))
    return Comprehension("random", inputs, tuple(outputs), tuple(statements))
