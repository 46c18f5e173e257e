"""Small ONNX models for tests, and the oracle that they are held against."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper


def model_from_text(text, opset=20, ir_version=9, **constants):
    """A model from ONNX's own text syntax, with keyword arguments as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n{text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return model


def saved(model, folder, name="model.onnx", **options):
    onnx.save(model, folder / name, **options)
    return folder / name


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def oracle(model, feed):
    """Unoptimised ONNX Runtime."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feed)


class Network:
    """Builds a model node by node. An input that is not a name becomes an initializer, in `dtype` if it is a float."""

    def __init__(self, dtype):
        self.dtype, self.element = dtype, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.nodes, self.weights = [], []

    def op(self, kind, *inputs, **attributes):
        names, number = [x if isinstance(x, str) else self._constant(np.asarray(x)) for x in inputs], len(self.nodes)
        self.nodes.append(helper.make_node(kind, names, [f"v{number}"], f"{kind}_{number}", **attributes))
        return self.nodes[-1].output[0]

    def random(self, *shape, fan_in=None):
        return normal(*shape, seed=len(self.weights)) / np.float32((fan_in or shape[0]) ** 0.5)

    def model(self, name, inputs, output_shape, opset, ir_version):
        """The last node's value is the output."""
        output = helper.make_tensor_value_info(self.nodes[-1].output[0], self.element, output_shape)
        graph = helper.make_graph(self.nodes, name, inputs, [output], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)

    def _constant(self, array):
        typed = array.astype(self.dtype) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(typed, f"c{len(self.weights)}"))
        return self.weights[-1].name


def transformer(layers=2, width=48, heads=4, vocabulary=101, dtype=np.float32):
    """An encoder as old exporters spell it: opset 11, open dimensions, and norms and GELU written out."""
    net = Network(dtype)
    op, random = net.op, net.random

    def dense(x, rows, columns):
        return op("Add", random(columns), op("MatMul", x, random(rows, columns)))

    def norm(x):
        centred = op("Sub", x, op("ReduceMean", x, axes=[-1]))
        spread = op("Sqrt", op("Add", op("ReduceMean", op("Pow", centred, 2.0), axes=[-1]), 1e-12))
        return op("Add", op("Mul", op("Div", centred, spread), 1 + random(width)), random(width))

    def reshape(x, *tail):
        leading = [op("Unsqueeze", op("Gather", op("Shape", x), np.int64(n)), axes=[0]) for n in (0, 1)]
        return op("Reshape", x, op("Concat", *leading, np.array(tail), axis=0))

    def split_heads(x, order):
        return op("Transpose", reshape(dense(x, width, width), heads, width // heads), perm=order)

    mask = op("Cast", op("Unsqueeze", "mask", axes=[1, 2]), to=net.element)
    mask = op("Mul", op("Sub", 1.0, mask), np.finfo(dtype).min)
    x = norm(op("Gather", random(vocabulary, width), "ids"))
    for _ in range(layers):
        scores = op("MatMul", split_heads(x, [0, 2, 1, 3]), split_heads(x, [0, 2, 3, 1]))
        attention = op("Softmax", op("Add", op("Div", scores, (width // heads) ** 0.5), mask), axis=3)
        mixed = op("Transpose", op("MatMul", attention, split_heads(x, [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        x = norm(op("Add", dense(reshape(mixed, width), width, width), x))
        wide = dense(x, width, 4 * width)
        wide = op("Mul", op("Mul", wide, op("Add", op("Erf", op("Div", wide, 2**0.5)), 1.0)), 0.5)
        x = norm(op("Add", dense(wide, 4 * width, width), x))
    inputs = [helper.make_tensor_value_info(n, onnx.TensorProto.INT64, ["batch", "length"]) for n in ("ids", "mask")]
    return net.model("transformer", inputs, ["batch", "length", width], opset=11, ir_version=6)


def convnet(dtype=np.float32, batch=2, size=16, stem=8, blocks=((8, 1), (32, 2)), classes=10):
    """A residual network with its norms folded into biases. `blocks` has the channels and the stride of each."""
    net = Network(dtype)
    op, random = net.op, net.random

    def conv(x, depth, filters, taps, stride=1):
        weights, bias = random(filters, depth, taps, taps, fan_in=depth * taps * taps), random(filters)
        return op("Conv", x, weights, bias, pads=[taps // 2] * 4, strides=[stride] * 2)

    x, depth = op("Relu", conv("image", 3, stem, 3)), stem
    x = op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for filters, stride in blocks:
        branch = conv(op("Relu", conv(x, depth, filters, 3, stride)), filters, filters, 3)
        shortcut = x if (filters, stride) == (depth, 1) else conv(x, depth, filters, 1, stride)
        x, depth = op("Relu", op("Add", branch, shortcut)), filters
    features = op("Flatten", op("GlobalAveragePool", x))
    op("Gemm", features, random(classes, depth, fan_in=depth), random(classes), transB=1)
    image = helper.make_tensor_value_info("image", net.element, [batch, 3, size, size])
    return net.model("convnet", [image], [batch, classes], opset=17, ir_version=8)


def decoder(width=16, heads=2, vocabulary=101):
    """One causal layer with a cache of keys and values, and a mask over both the cache and the new tokens."""
    net = Network(np.float32)
    op, random, depth = net.op, net.random, width // heads

    def size(x, axis):
        return op("Gather", op("Shape", x), np.int64(axis))

    def by_heads(x):
        split = op("Reshape", op("MatMul", x, random(width, width)), np.array([0, 0, heads, depth]))
        return op("Transpose", split, perm=[0, 2, 1, 3])

    past, total = size("keys", 2), op("Add", size("keys", 2), size("ids", 1))
    positions = op("Range", past, total, np.int64(1))
    x = op("Add", op("Gather", random(vocabulary, width), "ids"), op("Gather", random(1024, width), positions))
    keys, values = (op("Concat", cache, by_heads(x), axis=2) for cache in ("keys", "values"))
    is_past = op("LessOrEqual", op("Range", np.int64(0), total, np.int64(1)), op("Unsqueeze", positions, np.array([1])))
    is_seen = op("And", is_past, op("Cast", op("Unsqueeze", "mask", np.array([1, 2])), to=onnx.TensorProto.BOOL))
    scores = op("MatMul", by_heads(x), op("Transpose", keys, perm=[0, 1, 3, 2]))
    mixed = op("MatMul", op("Softmax", op("Where", is_seen, scores, -1e9)), values)
    joined = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, width]))
    op("MatMul", op("Add", x, joined), random(width, vocabulary))
    shapes = {"ids": ["batch", "length"], "mask": ["batch", "total"]}
    inputs = [helper.make_tensor_value_info(name, onnx.TensorProto.INT64, shape) for name, shape in shapes.items()]
    inputs += [
        helper.make_tensor_value_info(n, net.element, ["batch", heads, "past", depth]) for n in ("keys", "values")
    ]
    model = net.model("decoder", inputs, ["batch", "length", vocabulary], opset=17, ir_version=8)
    model.graph.output.extend(helper.make_tensor_value_info(name, net.element, [None] * 4) for name in (keys, values))
    return model
