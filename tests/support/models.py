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
    options.log_severity_level = 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"]).run(None, feed)


def transformer(layers=2, width=48, heads=4, vocabulary=101):
    """An encoder as old exporters spell it: opset 11, open dimensions, and norms and GELU written out."""
    nodes, weights = [], []

    def constant(array):
        weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(weights)}"))
        return weights[-1].name

    def op(kind, *inputs, **attributes):
        names = [x if isinstance(x, str) else constant(np.float32(x) if isinstance(x, float) else x) for x in inputs]
        nodes.append(helper.make_node(kind, names, [f"v{len(nodes)}"], f"{kind}_{len(nodes)}", **attributes))
        return nodes[-1].output[0]

    def random(*shape):
        return normal(*shape, seed=len(weights)) / np.float32(shape[0] ** 0.5)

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

    mask = op("Cast", op("Unsqueeze", "mask", axes=[1, 2]), to=onnx.TensorProto.FLOAT)
    mask = op("Mul", op("Sub", 1.0, mask), float(np.finfo(np.float32).min))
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
    output = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["batch", "length", width])
    graph = helper.make_graph(nodes, "transformer", inputs, [output], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
