"""Seeded random comprehensions, with inputs that suit them."""

import math
import random
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise

import numpy as np

from tc_onnx.errors import RunError
from tc_onnx.lang.algebra import Simplifier, product, ravel, unravel
from tc_onnx.lang.dtypes import DOUBLE, FLOAT, INDEX, INT32, INT64
from tc_onnx.lang.evaluate import evaluate, sizes_of
from tc_onnx.lang.ir import Comprehension, Statement, Tensor, Var, call, cast, const, index, select, widen
from tc_onnx.lang.linear import factors
from tc_onnx.lang.transform import value_of
from tc_onnx.lang.traverse import reads

EXTENTS = (1, 2, 3, 4, 5, 7, 8, 12, 13, 16, 17, 24, 31, 32, 40, 53)
MOST_POINTS = 60_000
ALIGNED, ODD = (16, 32, 48, 64), (1, 3, 7, 13, 17, 33, 53)  # to the tiles of a matrix instruction, or not


class Generator:
    """Each statement reads the one before it, the way that a model's operators do."""

    def __init__(self, seed, open_sizes=False, dtype=None, is_mixed=False):
        self.random, self.values = random.Random(seed), np.random.default_rng(seed)
        self.open_sizes, self.is_mixed = open_sizes, is_mixed
        self.sizes, self.inputs, self.arrays, self.statements = {}, [], [], []
        self.dtype = self.random.choice([FLOAT] * 7 + [DOUBLE])
        self.dtype = dtype or self.dtype

    def comprehension(self, most_statements, start=None):
        if start:
            current = getattr(self, start)()
        else:
            current = self.input([self.extent() for _ in range(self.random.randint(1, 3))])
        steps = [self.map] * 3 + [self.product] * 4 + [self.reduce, self.normalise] * 2
        steps += [self.transpose, self.pad, self.gather, self.window, self.integers]
        steps += [self.regroup if self.open_sizes else self.reshape] * 3
        while not self.statements or (len(self.statements) < most_statements and self.random.random() < 0.85):
            if self.is_mixed:
                self.dtype = self.random.choice([FLOAT, DOUBLE])
                current = self.convert(current) if self.random.random() < 0.6 else current
            current = self.random.choice(steps if current.shape else [self.map])(current)
        extra = [s.target for s in self.statements[:-1] if self.random.random() < 0.15]
        return Comprehension("random", tuple(self.inputs), (*extra, current), tuple(self.statements))

    def extent(self, beside=()):
        room = max(1, MOST_POINTS // max(1, math.prod(map(self.number, beside))))
        size = self.random.choice([n for n in EXTENTS if n <= room])
        if self.open_sizes and self.random.random() < 0.4:
            name = f"N{len(self.sizes)}"
            self.sizes[name] = size
            self.input([variable := Var(name, INDEX)])  # so that the size is bound even if no read uses it
            return variable
        return index(size)

    def number(self, extent):
        return value_of(extent, self.sizes)

    def input(self, shape, integers=None):
        sizes = [self.number(extent) for extent in shape]
        tensor = Tensor(f"X{len(self.inputs)}", INT64 if integers else self.dtype, tuple(map(Simplifier(), shape)))
        array = self.values.integers(*integers, sizes) if integers else self.values.standard_normal(sizes)
        self.inputs.append(tensor)
        self.arrays.append(np.asarray(array, tensor.dtype.numpy))
        return tensor

    def define(self, shape, body, reduction=None, over=(), *, rounds=True):
        """As in a pattern, a reduction stays wide and any other float is rounded to be stored."""
        at = tuple(Var(f"i{n}", INDEX) for n in range(len(shape)))
        along = tuple(Var(f"r{n}", INDEX) for n in range(len(over)))
        value = body(at, along) if over else body(at)
        is_rounded = rounds and not reduction and self.dtype.is_narrow and value.dtype == FLOAT
        value = widen(value) if reduction else cast(value, self.dtype) if is_rounded else value
        target = Tensor(f"T{len(self.statements)}", value.dtype, tuple(map(Simplifier(), shape)))
        statement = Statement(target, at, value, reduction, tuple(zip(along, over, strict=True)))
        self.statements.append(replace(statement, rounding_is_optional=is_rounded))
        return target

    def operand(self, shape, at):
        """A constant, an earlier tensor of this shape, or an input that is broadcast or transposed."""
        earlier = [s.target for s in self.statements if s.target.shape == tuple(shape)]
        earlier = [tensor for tensor in earlier if tensor.dtype == self.dtype]
        if earlier and self.random.random() < 0.3:
            return self.random.choice(earlier)(*at)
        if self.random.random() < 0.2:
            return const(self.random.choice([0.5, -2.0, 3.0]), self.dtype)
        axes = [axis for axis in range(len(shape)) if self.random.random() < 0.7]
        if self.random.random() < 0.2:
            self.random.shuffle(axes)
        return self.input([shape[axis] for axis in axes])(*(at[axis] for axis in axes))

    def convert(self, x):
        return self.define(x.shape, lambda at: cast(x(*at), self.dtype))

    def map(self, x):
        def body(at):
            value = x(*at)
            for _ in range(self.random.randint(1, 3)):
                other = self.operand(x.shape, at)
                value = self.random.choice(
                    [
                        value + other,
                        other - value,
                        value * other,
                        value / (other * other + 1),
                        call(self.random.choice(["min", "max", "fmin", "fmax"]), value, other),
                        call(self.random.choice(["tanh", "erf", "abs", "neg", "atan"]), value) + other,
                        call("exp", call("neg", value * value)),
                        call(self.random.choice(["log", "sqrt"]), value * value + 1),
                        select(call("or", value < other, call("not", value >= other)), value, other),
                        select(at[-1] % 3 < 1, value, other) if at else value,
                        value + cast(at[0], self.dtype) / 8 if at else value,
                    ]
                )
            return value

        return self.define(x.shape, body)

    def product(self, x):
        depth = self.random.choice([1, 1, 1, 2]) if len(x.shape) > 1 else 1
        rows, over = x.shape[:-depth], x.shape[-depth:]
        columns = [self.extent(x.shape)] if self.random.random() < 0.9 else []
        batches = self.random.randint(0, max(0, len(rows) - 1))
        transposed = self.random.random() < 0.3
        order = [*columns, *over] if transposed else [*over, *columns]
        weights = self.input([*rows[:batches], *order])
        scale = 1 / math.sqrt(max(1, math.prod(map(self.number, over))))

        def term(at, along):
            inner = [*at[len(rows) :], *along] if transposed else [*along, *at[len(rows) :]]
            factors = [x(*at[: len(rows)], *along), weights(*at[:batches], *inner)]
            if self.random.random() < 0.2:
                side = self.random.randrange(2)
                factors[side] = cast(call("max", factors[side], -0.5), self.dtype)
            return call("mul", *self.random.sample(factors, 2))

        total = self.define([*rows, *columns], term, "add", over)
        return self.define(total.shape, lambda at: total(*at) * scale)

    def reduce(self, x):
        axes = self.random.sample(range(len(x.shape)), self.random.randint(1, min(2, len(x.shape))))
        kept = [axis for axis in range(len(x.shape)) if axis not in axes]
        reduction = self.random.choice(["add", "add", "max", "min", "mul"])

        def term(at, along):
            subscripts = dict(zip([*kept, *axes], [*at, *along], strict=True))
            value = x(*(subscripts[axis] for axis in range(len(x.shape))))
            return {"mul": call("tanh", value) / 16 + 1, "add": value * value}.get(reduction, value)

        total = self.define([x.shape[axis] for axis in kept], term, reduction, [x.shape[a] for a in axes])
        return self.define(total.shape, lambda at: call("log", call("abs", total(*at)) + 2))

    def normalise(self, x):
        axis = self.random.choice([len(x.shape) - 1] * 2 + [0])

        def rest(items):
            return [*items[:axis], *items[axis + 1 :]]

        def row(tensor):
            return lambda at, along: tensor(*at[:axis], *along, *at[axis:])

        largest = self.define(rest(x.shape), row(x), "max", [x.shape[axis]])
        powers = self.define(x.shape, lambda at: call("exp", x(*at) - largest(*rest(at))))
        total = self.define(rest(x.shape), row(powers), "add", [x.shape[axis]])
        return self.define(x.shape, lambda at: powers(*at) / total(*rest(at)))

    def transpose(self, x):
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.define([x.shape[a] for a in order], lambda at: x(*(at[order.index(a)] for a in range(len(at)))))

    def reshape(self, x):
        remaining, shape = product(x.shape).value, []
        for _ in range(self.random.randint(0, 3)):
            shape.append(self.random.choice([n for n in range(1, 65) if remaining % n == 0]))
            remaining //= shape[-1]
        shape = [*map(index, self.random.sample([*shape, remaining], len(shape) + 1))]
        return self.define(shape, lambda at: x(*unravel(ravel(at, shape), x.shape)))

    def regroup(self, x):
        """A reshape that deals the extents' factors out anew, as it must where they are open."""
        parts = []
        for extent in x.shape:
            total = Simplifier().linear(extent)
            whole = math.gcd(total.constant, *total.terms.values())
            small = self.random.choice([n for n in range(1, 65) if whole % n == 0])
            rest = total.split(whole)[0].expr()
            parts += [*factors(rest), index(small), index(whole // small)]
        if self.random.random() < 0.3:
            self.random.shuffle(parts)
        cuts = sorted(self.random.sample(range(1, len(parts)), self.random.randint(0, 2)))
        shape = [product(parts[start:stop]) for start, stop in pairwise([0, *cuts, len(parts)])]
        return self.define(shape, lambda at: x(*unravel(ravel(at, shape), x.shape)))

    def pad(self, x):
        axis = self.random.randrange(len(x.shape))
        before, after = self.random.choice([0, 1, 8]), self.random.choice([0, 3, 8])

        def body(at):
            inner = at[axis] - before
            inside = call("and", inner >= 0, inner < x.shape[axis])
            return select(inside, x(*at[:axis], inner, *at[axis + 1 :]), const(0.25, self.dtype))

        return self.define([e + before + after if a == axis else e for a, e in enumerate(x.shape)], body)

    def gather(self, x):
        axis, count = self.random.randrange(len(x.shape)), index(self.random.choice([1, 3, 9]))
        chosen = self.input([count], integers=(0, self.number(x.shape[axis])))
        shape = [count if a == axis else extent for a, extent in enumerate(x.shape)]
        return self.define(shape, lambda at: x(*at[:axis], chosen(at[axis]), *at[axis + 1 :]))

    def window(self, x):
        width = min(3, self.number(x.shape[-1]))
        step = self.random.choice([1, 2, -1])
        length = call("max", (x.shape[-1] - width) // abs(step) + 1, 0)

        def term(at, along):
            start = at[-1] * step + (length - 1 if step < 0 else 0)
            return x(*at[:-1], start + along[0]) * taps(*along)

        taps = self.input([index(width)])
        total = self.define([*x.shape[:-1], length], term, "add", [index(width)])
        return self.define(total.shape, lambda at: total(*at)) if self.dtype.is_narrow else total

    def integers(self, x):
        """Integer arithmetic on exact inputs, so that no rounding can move a quotient."""
        a, b = self.input(x.shape, integers=(-20, 20)), self.input(x.shape[-1:], integers=(1, 5))
        op, dtype = (
            self.random.choice(["div", "mod", "trunc_div", "trunc_mod", "min"]),
            self.random.choice([INT32, INT64]),
        )
        sign = self.random.choice([1, -1])
        whole = self.define(x.shape, lambda at: call(op, cast(a(*at), dtype), cast(b(at[-1]) * sign, dtype)))
        return self.define(x.shape, lambda at: x(*at) + cast(whole(*at), self.dtype) / 4)

    def convolution(self):
        """Padded, strided, dilated and grouped, in 1 to 3 dimensions, with a bias and a ReLU."""
        choice, is_aligned = self.random.choice, self.random.random() < 0.5
        rank, batches, groups = choice([1, 2, 2, 2, 3]), choice([1, 2, 3]), choice([1, 1, 1, 2, 3])
        depth, width = (choice((8, 16, 32) if is_aligned else (1, 1, 3, 5, 13)) for _ in range(2))
        taps, strides, dilations = ([choice(c) for _ in range(rank)] for c in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2]))
        places = [choice((4, 8, 16) if is_aligned else (3, 5, 7, 13)) // (1 + rank // 3) for _ in range(rank)]
        pads, sizes = [], []
        for count, k, stride, dilation in zip(places, taps, strides, dilations, strict=True):
            pads.append(choice([0, k // 2 * dilation, k // 2 * dilation]))
            sizes.append(max(1, (count - 1) * stride + (k - 1) * dilation + 1 - pads[-1] * choice([1, 2])))
        x = self.input(list(map(index, [batches, groups * depth, *sizes])))
        weights = self.input(list(map(index, [groups * width, depth, *taps])))
        bias = self.input([index(groups * width)])

        def term(at, along):
            (batch, group, column, *place), (channel, *tap) = at, along
            inner = [p * s + t * d - pad for p, s, t, d, pad in zip(place, strides, tap, dilations, pads, strict=True)]
            inside = reduce(
                partial(call, "and"), [b for i, n in zip(inner, sizes, strict=True) for b in (i >= 0, i < n)]
            )
            element = select(inside, x(batch, group * depth + channel, *inner), const(0, self.dtype))
            return element * weights(group * width + column, *along)

        def finish(at):
            value = total(at[0], at[1] // width, at[1] % width, *at[2:]) / math.sqrt(depth * math.prod(taps))
            return call("max", value + bias(at[1]), 0)

        total = self.define(list(map(index, [batches, groups, width, *places])), term, "add", weights.shape[1:])
        return self.define(list(map(index, [batches, groups * width, *places])), finish)

    def attention(self):
        """Scores, a mask, a softmax and a product, with the heads outermost or side by side in each row."""
        choice, extents = self.random.choice, self.random.choice([ALIGNED, ALIGNED, ODD, ALIGNED + ODD])
        heads, queries, keys, depth = (index(choice(each)) for each in ([1, 2, 3], extents, extents, extents))
        is_packed, masking = self.random.random() < 0.5, choice(["none", "added", "causal", "padded"])

        def operand(length):
            x = self.input([length, product([heads, depth])] if is_packed else [heads, length, depth])
            return lambda head, row, column: x(row, head * depth + column) if is_packed else x(head, row, column)

        def masked(at):
            score, hidden = scores(*at) / math.sqrt(depth.value), const(-math.inf, scores.dtype)
            if masking == "added":
                return score + self.input([keys])(at[2]) * 8
            if masking == "padded":  # on the left, so that a row begins with nothing but -inf
                return select(at[2] < self.input([], integers=(0, keys.value))(), hidden, score)
            return select(at[1] >= at[2], score, hidden) if masking == "causal" else score

        q, k, v, square = operand(queries), operand(keys), operand(keys), [heads, queries, keys]
        scores = self.define(square, lambda at, d: q(*at[:2], *d) * k(at[0], at[2], *d), "add", [depth])
        logits = self.define(square, masked, rounds=False)
        largest = self.define(square[:2], lambda at, key: logits(*at, *key), "max", [keys])
        powers = self.define(square, lambda at: call("exp", logits(*at) - largest(*at[:2])), rounds=False)
        total = self.define(square[:2], lambda at, key: powers(*at, *key), "add", [keys])
        weights = self.define(square, lambda at: powers(*at) / total(*at[:2]))
        mixed = self.define(
            [heads, queries, depth], lambda at, key: weights(*at[:2], *key) * v(at[0], *key, at[2]), "add", [keys]
        )
        if is_packed:
            return self.define([queries, heads * depth], lambda at: mixed(at[1] // depth, at[0], at[1] % depth))
        return self.define(mixed.shape, lambda at: mixed(*at))

    def band(self):
        """A product whose operands and result may each be cut off by comparisons of their indices."""
        choice = self.random.choice
        rows, columns, depth = (index(choice(each)) for each in ([1, 5, 30, 67], [3, 16, 45, 70], [64, 67, 90]))

        def cut(value, a, b, filler):
            def condition():
                return call(
                    choice(["lt", "le", "gt", "ge"]), a, b * choice([1, 1, 1, -1, 2]) + choice([0, 0, 1, -9, 40])
                )

            holds = call(choice(["and", "or"]), condition(), condition()) if self.random.random() < 0.3 else condition()
            return choice([value, select(holds, value, filler), select(holds, filler, value)])

        def operand(extent):
            order = choice([1, -1])
            x = self.input([extent, depth][::order])
            return self.define(x.shape, lambda at: cut(x(*at), *at[::-order], const(0, self.dtype)))

        def term(at, along):
            first, second = (
                x(*[v, *along][:: 1 if x.shape[1] is depth else -1]) for x, v in zip(pair, at, strict=True)
            )
            return first * second

        pair = operand(rows), operand(columns)
        total, old = self.define([rows, columns], term, "add", [depth]), self.input([rows, columns])
        return self.define(total.shape, lambda at: cut(total(*at) / 8, *at, old(*at)))


def random_case(seed, *, most_statements, open_sizes=False, dtype=None, start=None, is_mixed=False):
    """A comprehension and its inputs, in `dtype` or else mostly in float. A mixed one has floats and doubles.

    `start` is "convolution" (2 statements), "attention" (8) or "band" (4). Random steps follow while
    `most_statements` allows.
    """
    generator = Generator(seed, open_sizes, dtype, is_mixed)
    return generator.comprehension(most_statements, start), generator.arrays


def _at_small_sizes(comprehension, arrays, seed):
    """Inputs for which some size variables are 0 or 1, and the reference's outputs. None if the reference faults."""
    chance, sizes = random.Random(seed), sizes_of(comprehension, arrays)
    sizes = {name: min(size, chance.choice([0, 1, 1, size])) for name, size in sizes.items()}
    shapes = ([value_of(extent, sizes) for extent in tensor.shape] for tensor in comprehension.inputs)
    inputs = [np.resize(array, shape) for array, shape in zip(arrays, shapes, strict=True)]
    try:
        return inputs, evaluate(comprehension, inputs)
    except RunError:
        return None


def open_cases(seed, most_statements, dtype=None):
    """A comprehension with open sizes, and pairs of inputs and expected outputs."""
    comprehension, inputs = random_case(seed, most_statements=most_statements, open_sizes=True, dtype=dtype)
    small = filter(None, (_at_small_sizes(comprehension, inputs, 3 * seed + n) for n in range(3)))
    return comprehension, [(inputs, evaluate(comprehension, inputs)), *small]


def could_be_constants(comprehension, seed):
    chance = random.Random(seed)
    used = dict.fromkeys(r.tensor for s in comprehension.statements for r in reads(s.value))
    return frozenset(tensor for tensor in comprehension.inputs if tensor in used and chance.random() < 0.6)
