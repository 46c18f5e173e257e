"""Each operator against its formula in NumPy."""

import numpy as np
import pytest

from tc_onnx import InputError
from tests.caffe2.support import fill, op, returns, run
from tests.support.models import normal

X = normal(2, 6, 3, 4)
WIDE = X.astype(np.float64)
LAST = np.ascontiguousarray(X.transpose(0, 2, 3, 1))


def softmax(x, axis):
    powers = np.exp(x)
    return powers / powers.sum(tuple(range(axis, x.ndim)), keepdims=True)


UNARY = [
    (op("Abs"), abs(WIDE)),
    (op("Ceil"), np.ceil(WIDE)),
    (op("Floor"), np.floor(WIDE)),
    (op("Exp"), np.exp(WIDE)),
    (op("Abs", "x", "a") + op("Log", "a"), np.log(abs(WIDE))),
    (op("Abs", "x", "a") + op("Sqrt", "a"), abs(WIDE) ** 0.5),
    (op("Negative"), -WIDE),
    (op("Sign"), np.sign(WIDE)),
    (op("Sqr"), WIDE**2),
    (op("Pow", exponent=3.0), WIDE**3),
    (op("Relu"), WIDE.clip(0)),
    (op("Scale", scale=5.0) + op("ReluN", "y", "y"), (5 * WIDE).clip(0, 6)),
    (op("ReluN", n=1.0), WIDE.clip(0, 1)),
    (op("LeakyRelu"), np.where(X < 0, 0.01 * WIDE, WIDE)),
    (op("LeakyRelu", alpha=0.25), np.where(X < 0, 0.25 * WIDE, WIDE)),
    (op("Elu"), np.where(X < 0, np.expm1(WIDE), WIDE)),
    (op("Elu", alpha=0.5), np.where(X < 0, 0.5 * np.expm1(WIDE), WIDE)),
    (op("Sigmoid"), 1 / (1 + np.exp(-WIDE))),
    (op("Swish"), WIDE / (1 + np.exp(-WIDE))),
    (op("Tanh"), np.tanh(WIDE)),
    (op("Softplus"), np.log1p(np.exp(WIDE))),
    (op("Softsign"), WIDE / (1 + abs(WIDE))),
    (op("Clip", min=-0.5), WIDE.clip(-0.5)),
    (op("Clip", max=0.5), WIDE.clip(None, 0.5)),
    (op("Scale"), WIDE),
    (op("Dropout", "x", "y mask", is_test=1, ratio=0.4), WIDE),
    (op("StopGradient"), WIDE),
    (op("Cast", to=2), X.astype(np.int32)),
    (op("Cast", to="int64"), X.astype(np.int64)),
    (op("FloatToHalf") + op("HalfToFloat", "y", "y"), X.astype(np.float16).astype(np.float32)),
    (op("Softmax"), softmax(WIDE, 1)),
    (op("Softmax", axis=0), softmax(WIDE, 0)),
    (op("Softmax", axis=-2), softmax(WIDE, 2)),
    (op("Softmax", axis=3), softmax(WIDE, 3)),
    (op("Flatten"), X.reshape(2, -1)),
    (op("Flatten", axis=0), X.reshape(1, -1)),
    (op("Flatten", axis=4), X.reshape(-1, 1)),
    (op("FlattenToVec"), X.ravel()),
    (op("ExpandDims", dims=[5, 0]), X[None, ..., None]),
    (op("ExpandDims", dims=[1, 3]) + op("Squeeze", "y", "y", dims=[3]), X[:, None]),
    (op("Transpose"), X.T),
    (op("Transpose", axes=[2, 0, 3, 1]), X.transpose(2, 0, 3, 1)),
    (op("NCHW2NHWC"), LAST),
    (op("NHWC2NCHW"), X.transpose(0, 3, 1, 2)),
    (op("ChannelShuffle", group=2, kernel=1), X[:, [0, 3, 1, 4, 2, 5]]),
    (op("ChannelShuffle", group=2, order="NHWC"), X[..., [0, 2, 1, 3]]),
    (op("ChannelShuffle"), X),
    (op("Split", "x", "a b c"), np.split(X, 3, 1)),
    (op("Split", "x", "a b", order="NHWC", split=[1, 3]), np.split(X, [1], 3)),
    (op("Split", "x", "a b c", axis=-2, add_axis=1), [X[:, :, n] for n in range(3)]),
    (op("Reshape", "x", "y old", shape=[0, -1, 0]) + returns("y old"), [X.reshape(2, 24, 3), np.int64(X.shape)]),
    (op("Reshape", "x", "r old", shape=[-1, 8]) + op("Reshape", "r old", "y other"), X),
]


@pytest.mark.parametrize(("net", "expected"), UNARY, ids=[net.split('"')[1] for net, _ in UNARY])
def test_operators_of_one_input(net, expected, folder):
    folder.check(net, {"x": X}, expected)


@pytest.mark.parametrize(
    ("arguments", "shape", "aligned"),
    [
        ({}, X.shape, X.shape),
        ({"axis": 1}, (3, 1), (3, 1)),
        ({"broadcast": 1}, (3, 4), (3, 4)),
        ({"broadcast": 1}, (), ()),
        ({"broadcast": 1, "axis": 3}, (1, 1, 1, 1, 1), ()),
        ({"broadcast": 1, "axis": 0}, (2,), (2, 1, 1, 1)),
        ({"broadcast": 1, "axis": 1}, (6, 3), (6, 3, 1)),
        ({"broadcast": 1, "axis": 0}, (1, 6, 1), (6, 1, 1)),
        ({"broadcast": 1, "axis_str": "C"}, (6,), (6, 1, 1)),
        ({"broadcast": 1, "axis_str": "W", "order": "NHWC"}, (3,), (3, 1)),
    ],
)
def test_broadcasting(arguments, shape, aligned, folder):
    b = normal(*shape, seed=1)
    net = "".join(op(kind, "x b", kind, **arguments) for kind in ("Add", "Sub", "Mul", "Div"))
    expected = [function(WIDE, b.reshape(aligned)) for function in (np.add, np.subtract, np.multiply, np.divide)]
    folder.check(net, {"x": X}, expected, {"b": b})
    if len(shape) <= X.ndim:
        folder.check(net, {"x": X, "b": b}, expected)


def test_arithmetic_on_several_inputs_and_on_integers(folder):
    feed = {name: normal(3, 2, seed=seed) for seed, name in enumerate("abc")}
    stack = np.array([*feed.values()], np.float64)
    net = "".join(op(kind, "a b c", kind) for kind in ("Sum", "Mean", "Max", "Min")) + op("Sum", "a", "one")
    folder.check(net, feed, [stack.sum(0), stack.mean(0), stack.max(0), stack.min(0), stack[0]])
    feed = {"a": np.int32([7, -7]), "b": np.int32([2, 2])}
    folder.check(op("Div", "a b", "q") + op("Sum", "a b b", "s"), feed, [np.int32([3, -3]), np.int32([11, -3])])
    powers = np.float32([1, 2, 3])
    folder.check(op("Pow", "x p", broadcast=1, axis=2), {"x": X}, WIDE ** powers[:, None], {"p": powers})


@pytest.mark.parametrize(("order", "shape"), [("NCHW", (6, 1, 1)), ("NHWC", (4,)), ("NCHW", (1,))])
def test_prelu(order, shape, folder):
    slopes = normal(*shape)
    folder.check(op("PRelu", "x s", order=order), {"x": X}, np.where(X < 0, WIDE * slopes, X), {"s": slopes.ravel()})


@pytest.mark.parametrize(
    ("x", "arguments", "axis"), [(X, {}, 1), (LAST, {"order": "NHWC", "epsilon": 0.5}, 3), (X[:, :, 0, 0], {}, 1)]
)
def test_spatial_bn(x, arguments, axis, folder):
    weights = {name: normal(6, seed=seed) for seed, name in enumerate("sbm")} | {"v": normal(6) ** 2 / 1000}
    s, b, m, v = (np.float64(each).reshape(6, *[1] * (x.ndim - 1 - axis)) for each in weights.values())
    expected = (x - m) / np.sqrt(v + arguments.get("epsilon", 1e-5)) * s + b
    folder.check(op("SpatialBN", "x s b m v", is_test=1, momentum=0.9, **arguments), {"x": x}, expected, weights)


@pytest.mark.parametrize(
    "arguments",
    [
        {"size": 3, "alpha": 0.5, "beta": 0.75},
        {"size": 5, "alpha": 2.0, "beta": 0.5, "bias": 2.0, "order": "NHWC"},
        {"size": 15, "alpha": 1.0, "beta": 1.0},
        {"size": 3, "alpha": 1.0},
        {"size": 3, "beta": 0.5, "bias": 4.0},
    ],
)
def test_lrn_and_its_scale(arguments, folder):
    reach, order = arguments["size"] // 2, (0, 2, 3, 1) if "order" in arguments else (0, 1, 2, 3)
    sums = np.stack([(WIDE[:, max(c - reach, 0) : c + reach + 1] ** 2).sum(1) for c in range(6)], 1)
    scale = arguments.get("bias", 1) + arguments.get("alpha", 0) / arguments["size"] * sums
    expected = [(WIDE / scale ** arguments.get("beta", 0)).transpose(order), scale.transpose(order)]
    folder.check(op("LRN", "x", "y s", **arguments) + returns("y s"), {"x": X.transpose(order).copy()}, expected)


@pytest.mark.parametrize(
    ("arguments", "shape", "leading"),
    [
        ({}, (5, 72), (2,)),
        ({}, (5, 6, 3, 4), (2,)),
        ({"axis": 2}, (5, 12), (2, 6)),
        ({"axis": -1, "axis_w": 3}, (1, 1, 5, 4), (2, 6, 3)),
        ({"axis": 0}, (5, 144), ()),
    ],
)
def test_fc(arguments, shape, leading, folder):
    w, b = normal(*shape), normal(5)
    expected = WIDE.reshape(*leading, -1) @ w.reshape(5, -1).T + b
    folder.check(op("FC", "x w b", **arguments), {"x": X}, expected, {"w": w, "b": b})
    net = op("FCTransposed", "x w b", axis=len(leading))
    folder.check(net, {"x": X}, expected, {"w": w.reshape(5, -1).T, "b": b})


@pytest.mark.parametrize(
    ("kind", "arguments", "left", "right", "formula"),
    [
        ("BatchMatMul", {}, (2, 3, 4), (2, 4, 5), "bik,bkj->bij"),
        ("BatchMatMul", {"trans_a": 1, "trans_b": 1}, (2, 2, 4, 3), (2, 2, 5, 4), "abki,abjk->abij"),
        ("BatchMatMul", {"broadcast": 1, "trans_b": 1}, (3, 2, 3, 4), (2, 5, 4), "abik,bjk->abij"),
        ("BatchMatMul", {"broadcast": 1}, (4,), (2, 4, 5), "k,bkj->bj"),
        ("BatchMatMul", {"broadcast": 1}, (2, 3, 4), (4,), "bik,k->bi"),
        ("BatchMatMul", {"broadcast": 1}, (4,), (4,), "k,k->"),
        ("MatMul", {"trans_a": 1}, (4, 3), (4, 5), "ki,kj->ij"),
    ],
)
def test_products(kind, arguments, left, right, formula, folder):
    a, b = normal(*left), normal(*right, seed=1)
    folder.check(op(kind, "a b", **arguments), {"a": a, "b": b}, np.atleast_1d(np.einsum(formula, np.float64(a), b)))


@pytest.mark.parametrize(
    ("arguments", "axis"), [({}, 1), ({"order": "NHWC"}, 3), ({"axis": 0}, 0), ({"axis": -2}, 2), ({"add_axis": 1}, 1)]
)
def test_concat_and_the_split_that_undoes_it(arguments, axis, folder):
    other = X.take([1], axis)
    net = op("Concat", "x o", "y info", **arguments) + op("Split", "y info", "a b", **arguments) + returns("y info a b")
    expected = [np.concatenate([X, other], axis), np.int32([X.shape[axis], 1]), X, other]
    folder.check(net, {"x": X, "o": other}, expected)


@pytest.mark.parametrize("axis", [0, 2, -1])
def test_concat_along_a_new_axis(axis, folder):
    net = op("Concat", "x o x", "y info", axis=axis, add_axis=1) + returns("y info")
    folder.check(net, {"x": X, "o": -X}, [np.stack([X, -X, X], axis), np.int32([1, 1, 1])])


def test_reshape_to_a_blob(folder):
    net, shape = op("Reshape", "x s", "y old") + returns("y old"), np.int32([-1, 0, 2])
    folder.check(net, {"x": X}, [X.reshape(12, 6, 2), np.int32(X.shape)], {"s": shape})
    folder.check(net, {"x": X, "s": shape}, [X.reshape(12, 6, 2), np.int32(X.shape)])


def test_open_sizes_pass_through_views(folder):
    net = op("ChannelShuffle", group=3) + op("Softmax", "y", "y", axis=2) + op("Reshape", "y", "y old", shape=[-1])
    model, x = folder.convert(net + op("Reshape", "y old", "y other"), {"x": X}), normal(3, 6, 5, 2)
    np.testing.assert_allclose(run(model, {"x": x})[0], softmax(np.float64(x), 2)[:, [0, 2, 4, 1, 3, 5]], atol=1e-6)


@pytest.mark.parametrize(
    ("init", "expected"),
    [
        *((fill("w", array), array) for array in map(np.arange(6).reshape(2, 3).astype, "fdhiq?B")),
        (op("GivenTensorFill", "", "w", values=[1.5]), np.float32(1.5)),
        (op("GivenTensorFill", "", "w", shape=[2], values=[1, 1 << 40], dtype=10), np.int64([1, 1 << 40])),
        (op("GivenTensorFill", "", "w", shape=[0, 2]), np.zeros((0, 2), np.float32)),
        (op("ConstantFill", "", "w", shape=[2, 3]), np.zeros((2, 3), np.float32)),
        (op("ConstantFill", "", "w", shape=[2], value=0.5), np.float32([0.5, 0.5])),
        (op("ConstantFill", "", "w", shape=[2], value=7), np.int64([7, 7])),
        (op("ConstantFill", "", "w", value=7, dtype=2), np.int32(7)),
        (op("ConstantFill", "", "w", shape=[2], value=1, dtype=5), np.bool_([1, 1])),
        (fill("s", np.int64([2, 1])) + op("ConstantFill", "s", "w", input_as_shape=1), np.zeros((2, 1), np.float32)),
    ],
    ids=lambda value: "" if isinstance(value, str) else value.dtype.name,
)
def test_fills(init, expected, folder):
    model = folder.convert(op("Relu") + returns("w"), {"x": X}, init)
    np.testing.assert_array_equal(run(model, {"x": X})[0], expected, strict=True)


def test_a_fill_in_the_shape_of_an_input(folder):
    folder.check(op("ConstantFill", value=2.0, extra_shape=[2]), {"x": X}, np.full((*X.shape, 2), 2.0))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (op("Add", "x w", broadcast=1, axis=3), "does not fit into the first from axis 3 on"),
        (op("Add", "x w", broadcast=1, axis=1), "6 elements along a broadcast axis where it needs 5"),
        (op("Add", "x w", broadcast=1, axis_str="D"), "one letter of 'NCHW'"),
        (op("Add", "x w"), "types or shapes do not fit"),
        (op("SpatialBN", "x w w w w"), "training mode"),
        (op("LRN", size=4), "odd"),
        (op("FC", "x w w"), "72 features where it needs 4"),
        (op("BatchMatMul", "x w", trans_b=1), "without 'broadcast'"),
        (op("Concat", "x w"), "types or shapes do not fit"),
        (op("Split", "x", "a b c d"), "6 elements along its axis where it needs 4"),
        (op("Split", "x", "a b", split=[6]), "one length for each output"),
        (op("Reshape"), "lacks the argument 'shape'"),
        (op("Reshape", shape=[-1, 7]), "the shape -1x7 does not fit"),
        (op("Reshape", shape=[-1, -1]), "one -1"),
        (op("Transpose", axes=[0, 1]), "no permutation"),
        (op("ChannelShuffle", group=4), "6 channels do not make 4 groups"),
        (op("Cast", to=4), "the type 4 in its argument 'to' is not supported"),
        (op("GivenTensorFill", "", "w", shape=[3], values=[1.0]) + op("Relu"), "1 values where it needs 3"),
        (op("GivenTensorIntFill", "", "w", values=[1.5]) + op("Relu"), "list of integers"),
    ],
    ids=lambda value: value.split('"')[1] if '"' in value else "",
)
def test_refusals(net, message, folder):
    with pytest.raises(InputError, match=message):
        folder.convert(net, {"x": X}, {"w": normal(5, 4)}, pinned=True)


@pytest.mark.parametrize("shape", [(0, 3), (0, 3, 2)])
def test_softmax_of_an_empty_batch(shape, folder):
    folder.check(op("Softmax"), {"x": normal(*shape)}, normal(*shape))


def test_old_names_and_arguments_without_effect(folder):
    net = op("DepthSplit", "x", "a b") + op("DepthConcat", "b a", "c sizes")
    net += op("Conv", "c w", "d", kernel=1, no_bias=1) + op("Cast", "d", from_type=1, to=13)
    x, weights = normal(1, 2, 3, 3), np.float32([1, 2]).reshape(1, 2, 1, 1)
    folder.check(net, {"x": x}, x[:, 1:] + 2 * x[:, :1], {"w": weights})
