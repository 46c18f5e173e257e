"""Seeded random ONNX graphs, with inputs at several sizes. Each node is tried in ONNX Runtime as it is added."""

import random
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from tests.support.models import oracle

EXTENTS = (1, 2, 3, 4, 5, 7, 8, 13, 16, 24, 33)
MOST_ELEMENTS, LARGEST = 20_000, 1e3
SMOOTH = ("Abs", "Neg", "Relu", "Sigmoid", "Tanh", "Erf", "Softsign", "LeakyRelu", "Elu", "HardSigmoid", "Sin", "Exp")
REDUCTIONS = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceLogSumExp")


@dataclass(frozen=True, eq=False)
class Value:
    name: str
    arrays: list  # for each feed; None once the graph does not run on it
    is_exact: bool  # whether no rounding has touched it, so that a step function of it is safe

    @property
    def shape(self):
        return self.arrays[0].shape

    @property
    def rank(self):
        return len(self.shape)

    def is_open(self, axis):
        return any(array is not None and array.shape[axis] != self.shape[axis] for array in self.arrays)


class Discard(Exception):
    """The step does not suit its operand."""


class Generator:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([11, 13, 17, 18, 21, 23])
        self.nodes, self.inputs, self.weights, self.values, self.fed = [], [], [], [], []
        self.has_open_sizes = self.random.random() < 0.6
        first = {"n": self.random.choice([3, 5, 8, 13]), "m": self.random.choice([2, 4, 7, 19])}
        others = [{"n": 17, "m": 6}, {"n": 1, "m": 1}, self.random.choice([{"n": 0, "m": 3}, {"n": 2, "m": 0}])]
        self.sizes = [first, *others * self.has_open_sizes]

    def model(self):
        steps = [self.unary, self.binary, self.binary, self.matmul, self.reduce, self.normalise, self.transpose] * 2
        steps += [self.reshape, self.flatten, self.slice, self.concat, self.pad, self.gather, self.expand, self.split]
        steps += [self.convolve, self.pool, self.choose, self.integers, self.positions, self.foreign, self.upsample]
        self.values.append(self.input([self.dimension() for _ in range(self.random.randint(1, 4))]))
        wanted = self.random.randint(2, 9)
        for _ in range(60):
            x = self.random.choice(self.values[-2:] * 3 + self.values)
            before = [len(items) for items in (self.nodes, self.inputs, self.weights, self.fed)]
            try:
                self.values.append(self.random.choice(steps)(x))
            except Discard:
                for items, length in zip((self.nodes, self.inputs, self.weights, self.fed), before, strict=True):
                    del items[length:]
            if len(self.values) > wanted:
                break
        read = {name for node in self.nodes for name in node.input}
        outputs = [v for v in self.values[1:] if v.name not in read or self.random.random() < 0.15]
        runs = [n for n in range(len(self.sizes)) if all(v.arrays[n] is not None for v in self.values)]
        feeds = [{value.name: value.arrays[n] for value in self.fed} for n in runs]
        declared = [helper.make_tensor_value_info(v.name, TensorProto.FLOAT, [None] * v.rank) for v in outputs]
        return self._model(self.nodes, self.inputs, declared, self.weights), feeds

    def dimension(self):
        return self.random.choice("nm" if self.has_open_sizes and self.random.random() < 0.4 else EXTENTS[:9])

    def input(self, dimensions, integers=None):
        name, shapes = f"x{len(self.inputs)}", [[sizes.get(d, d) for d in dimensions] for sizes in self.sizes]
        if np.prod(shapes[0]) > MOST_ELEMENTS:
            return self.input(dimensions[1:], integers)
        draw = (lambda shape: self.numbers.integers(*integers, shape)) if integers else self._floats
        element = TensorProto.INT64 if integers else TensorProto.FLOAT
        self.inputs.append(helper.make_tensor_value_info(name, element, dimensions))
        self.fed.append(Value(name, [np.asarray(draw(shape)) for shape in shapes], True))
        return self.fed[-1]

    def op(self, kind, *operands, outputs=1, is_exact=False, **attributes):
        """An operand that is not a value becomes an initializer."""
        operands = [x if isinstance(x, Value) or x is None else self._constant(x) for x in operands]
        names = [f"v{len(self.nodes)}_{n}" for n in range(outputs)]
        node = helper.make_node(kind, [x.name if x else "" for x in operands], names, **attributes)
        results = [self._run(node, [*dict.fromkeys(filter(None, operands))], n) for n in range(len(self.sizes))]
        if results[0] is None or not all(0 < y.size <= MOST_ELEMENTS for y in results[0]):
            raise Discard
        if any(y.dtype.kind == "f" and not np.abs(y).max(initial=0) < LARGEST for ys in results[:2] for y in ys or ()):
            raise Discard
        self.nodes.append(node)
        is_exact = is_exact and all(x.is_exact for x in operands if x)
        chosen = self.random.randrange(outputs)
        return Value(names[chosen], [ys and ys[chosen] for ys in results], is_exact)

    def listed(self, kind, x, since, *others, is_exact=True, **lists):
        """Lists are attributes before an opset, and inputs from then on."""
        attributes = lists.pop("attributes", {})
        if self.opset >= since:
            return self.op(kind, x, *lists.values(), *others, is_exact=is_exact, **attributes)
        return self.op(kind, x, *others, is_exact=is_exact, **lists, **attributes)

    def axis(self, x, *, closed=False):
        axes = [axis for axis in range(x.rank) if not (closed and x.is_open(axis))]
        if not axes:
            raise Discard
        return self.random.choice(axes) - self.random.choice([0, x.rank])

    def extent_of(self, x, axis):
        return self.op("Gather", self.op("Shape", x), [axis])

    def partner(self, x):
        """An earlier value, a new input or a constant that may broadcast against `x`."""
        if self.random.random() < 0.5:
            return self.random.choice(self.values)
        kept = range(x.rank)[self.random.randint(0, x.rank) :]
        if self.random.random() < 0.5:
            return self._floats([1 if x.is_open(n) or self.random.random() < 0.3 else x.shape[n] for n in kept])
        return self.input([1 if self.random.random() < 0.3 else self._dimension_of(x, n) for n in kept])

    def unary(self, x):
        return self.op(self.random.choice(SMOOTH), x)

    def binary(self, x):
        kind, other = self.random.choice(["Add", "Sub", "Mul", "Max", "Min", "Div"]), self.partner(x)
        if kind == "Div":
            return self.op(kind, x, self.op("Add", self.op("Abs", other), np.float32(1)))
        return self.op(kind, *self.random.sample([x, other], 2))

    def matmul(self, x):
        if x.rank >= 2 and (x.is_open(-1) or self.random.random() < 0.3):
            swapped = self.op("Transpose", self.unary(x), perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
            return self.op("MatMul", *self.random.sample([x, swapped], 2))
        if not x.rank or x.is_open(-1):
            raise Discard
        weights = self._floats([x.shape[-1], self.random.choice(EXTENTS)]) / np.float32(x.shape[-1] ** 0.5)
        if x.rank == 2 and self.random.random() < 0.4:
            return self.op("Gemm", x, weights.T, self._floats(weights.shape[1:]), transB=1, alpha=0.5)
        return self.op("MatMul", x, weights)

    def reduce(self, x):
        kind, axes = (
            self.random.choice(REDUCTIONS),
            [*{self.axis(x) % x.rank for _ in range(self.random.randint(1, 2))}],
        )
        since, keeps = 13 if kind == "ReduceSum" else 18, {"keepdims": self.random.randrange(2)}
        return self.listed(kind, x, since, is_exact=False, axes=axes, attributes=keeps)

    def normalise(self, x):
        if self.opset >= 17 and x.rank and not x.is_open(-1) and x.shape[-1] > 3 and self.random.random() < 0.5:
            return self.op("LayerNormalization", x, *(self._floats(x.shape[-1:]) for _ in range(2)), epsilon=0.01)
        return self.op(self.random.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=self.axis(x))

    def transpose(self, x):
        if x.rank < 2:
            return self.listed("Unsqueeze", x, 13, axes=[self.random.randint(0, x.rank)])
        return self.op("Transpose", x, perm=self.random.sample(range(x.rank), x.rank), is_exact=True)

    def reshape(self, x):
        """Splits a dimension or merges two, with the others taken from the input's shape as exporters do."""
        axis = self.axis(x) % x.rank
        parts = [self.extent_of(x, n) for n in range(x.rank)]
        if not x.is_open(axis) and (factors := [n for n in (2, 3, 4) if x.shape[axis] % n == 0]):
            parts[axis : axis + 1] = [[self.random.choice(factors)], [-1]]
        elif axis + 1 < x.rank:
            parts[axis : axis + 2] = [self.random.choice([[-1], self.op("Mul", *parts[axis : axis + 2])])]
        return self.op("Reshape", x, self.op("Concat", *parts, axis=0))

    def flatten(self, x):
        return self.op("Flatten", x, axis=self.random.randint(0, x.rank), is_exact=True)

    def slice(self, x):
        axis, step = self.axis(x), self.random.choice([1, 1, 2, -1, -2])
        bounds = [0, 1, 2, -1, -2, -3, 5, 1 << 40, -(1 << 40)]
        other = self.random.choice(self.values)
        end = self.extent_of(other, self.axis(other)) if self.random.random() < 0.3 else [self.random.choice(bounds)]
        return self.op("Slice", x, [self.random.choice(bounds)], end, [axis], [step], is_exact=True)

    def concat(self, x):
        other = self.random.choice([self.unary(x), self.random.choice(self.values)])
        return self.op("Concat", *self.random.sample([x, other], 2), axis=self.axis(x), is_exact=True)

    def split(self, x):
        axis = self.axis(x, closed=True)
        first = self.random.randint(1, max(1, x.shape[axis] - 1))
        return self.listed(
            "Split", x, 13, split=[first, x.shape[axis] - first], attributes={"axis": axis, "outputs": 2}
        )

    def pad(self, x):
        pads = [self.random.choice([0, 0, 1, 2]) for _ in range(2 * x.rank)]
        mode = self.random.choice(["constant", "constant", "edge", "reflect"])
        return self.op("Pad", x, np.array(pads, np.int64), np.float32(0.5), mode=mode, is_exact=True)

    def gather(self, x):
        axis = self.axis(x, closed=True)
        chosen = self.input([self.dimension()], integers=(-x.shape[axis], x.shape[axis]))
        return self.op("Gather", x, chosen, axis=axis, is_exact=True)

    def expand(self, x):
        if self.random.random() < 0.5:
            return self.op("Expand", x, self.op("Shape", self.random.choice(self.values)))
        return self.op("Tile", x, np.array([self.random.choice([1, 1, 2]) for _ in range(x.rank)], np.int64))

    def convolve(self, x):
        if x.rank < 3 or x.is_open(1):
            raise Discard
        groups, window = self.random.choice([1, 1, x.shape[1]]), self._window(x)
        filters, depth = groups * self.random.choice([1, 3, 8]), x.shape[1] // groups
        scale = np.float32((depth * np.prod(window["kernel_shape"])) ** -0.5)
        if self.random.random() < 0.25:
            weights = self._floats([x.shape[1], filters // groups, *window["kernel_shape"]]) * scale
            return self.op("ConvTranspose", x, weights, group=groups, **window)
        weights = self._floats([filters, depth, *window["kernel_shape"]]) * scale
        return self.op("Conv", x, weights, self._floats([filters]), group=groups, **window)

    def pool(self, x):
        if x.rank < 3:
            raise Discard
        kind = self.random.choice(["MaxPool", "AveragePool"])
        return self.op(kind, x, ceil_mode=self.random.randrange(2), **self._window(x))

    def upsample(self, x):
        if x.rank != 4 or self.opset < 13:
            raise Discard
        return self.op("Resize", x, None, np.float32([1, 1, 2, 3]), mode=self.random.choice(["nearest", "linear"]))

    def choose(self, x):
        test = self.random.choice([value for value in self.values if value.is_exact])
        condition = self.op(self.random.choice(["Greater", "Less"]), test, np.float32(0.25))
        return self.op("Where", condition, x, self.partner(x))

    def integers(self, x):
        if not x.is_exact:
            raise Discard
        if self.random.random() < 0.4:
            whole = self.op("ArgMax", x, axis=self.axis(x))
        else:
            whole = self.op("Cast", self.op("Mul", x, np.float32(4)), to=TensorProto.INT64)
        result = self.op(self.random.choice(["Div", "Mod", "Mul"]), whole, np.int64(self.random.choice([3, -2])))
        return self.op("Cast", result, to=TensorProto.FLOAT)

    def positions(self, x):
        """Adds a ramp as long as the last dimension, and divides by its length."""
        length = self.op("Gather", self.op("Shape", x), np.int64(-1))
        ramp = self.op("Cast", self.op("Range", np.int64(0), length, np.int64(1)), to=TensorProto.FLOAT)
        return self.op("Add", x, self.op("Div", ramp, self.op("Cast", length, to=TensorProto.FLOAT)))

    def foreign(self, x):
        """Something that stays with ONNX Runtime, and whose size depends on data."""
        if not x.is_exact or not x.rank:
            raise Discard
        flat = self.op("Reshape", x, [-1])
        return self.op("Compress", flat, self.op("Greater", flat, np.float32(0)))

    def _window(self, x):
        taps = [self.random.choice([1, 2, 3]) for _ in x.shape[2:]]
        pads = [self.random.randint(0, size // 2) for size in taps * 2]
        return {"kernel_shape": taps, "pads": pads, "strides": [self.random.choice([1, 1, 2]) for _ in taps]}

    def _dimension_of(self, x, axis):
        if not x.is_open(axis):
            return x.shape[axis]
        known = [(sizes, array) for sizes, array in zip(self.sizes, x.arrays, strict=True) if array is not None]
        return next((d for d in "nm" if all(sizes[d] == array.shape[axis] for sizes, array in known)), 1)

    def _floats(self, shape):
        return np.asarray(self.numbers.standard_normal(tuple(shape)), np.float32)

    def _constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.weights)}"))
        return Value(self.weights[-1].name, [np.asarray(array)] * len(self.sizes), True)

    def _run(self, node, operands, feed):
        arrays = {x.name: x.arrays[feed] for x in operands}
        if any(array is None for array in arrays.values()):
            return None
        types = {name: helper.np_dtype_to_tensor_dtype(array.dtype) for name, array in arrays.items()}
        inputs = [helper.make_tensor_value_info(name, element, None) for name, element in types.items()]
        try:
            outputs = map(helper.make_empty_tensor_value_info, node.output)
            return oracle(self._model([node], inputs, outputs, []), arrays)
        except Exception:  # ONNX Runtime's have no base class of their own
            return None

    def _model(self, nodes, inputs, outputs, weights):
        graph = helper.make_graph(nodes, "random", inputs, list(outputs), weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


def random_graph(seed):
    """A model, and the feeds on which ONNX Runtime runs it: one, or for open sizes up to four, with sizes 1 and 0."""
    for attempt in range(5):
        model, feeds = Generator(seed + (attempt << 32)).model()
        # It may run each node alone, and yet infer shapes for the whole graph that do not fit together.
        with suppress(Fail):
            oracle(model, feeds[0])
            return model, feeds
    raise AssertionError("ONNX Runtime loads none of the graphs")
