"""Each pattern, fused and run by the reference evaluator, against unoptimised ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tc_onnx.accuracy import relative_error
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.lang.dtypes import BFLOAT16, HALF
from tc_onnx.patterns.translate import PATTERNS, Translation
from tests.support.models import model_from_text, normal, oracle, saved
from tests.support.plans import fused, run_plan


class Fixed:
    """An input that is an initializer."""

    def __init__(self, values, dtype=np.int64):
        self.array = np.asarray(values, dtype)


def case(op, *inputs, opset=20, outputs=1, **attributes):
    return pytest.param(op, inputs, opset, outputs, attributes, id=f"{op}-{opset}")


X, ROW, CUBE = normal(3, 4), normal(4), normal(2, 3, 4)
EDGES = np.float32([0, -0.0, 0.5, 1.5, 2.5, -2.5, 20, -20, np.nan])
UNIT, FLAGS = np.tanh(X), X > 0
INTEGERS, DIVISORS = np.int32([-7, 7, -7, 7, 0, 6]), np.int32([2, 2, -2, -2, 3, -3])
LINE, IMAGE, VOLUME = normal(2, 2, 9), normal(2, 6, 7, 8), normal(1, 2, 3, 4, 5)
AUTOMATIC = ("SAME_UPPER", "SAME_LOWER", "VALID")

CASES = [
    *(
        case(op, EDGES)
        for op in [
            "Abs",
            "Ceil",
            "Floor",
            "Neg",
            "Relu",
            "Round",
            "Sigmoid",
            "Softplus",
            "Softsign",
            "Tanh",
            "Erf",
            "IsNaN",
        ]
    ),
    *(
        case(op, X)
        for op in [
            "Asinh",
            "Atan",
            "Cos",
            "Cosh",
            "Exp",
            "Sin",
            "Sinh",
            "Tan",
            "Reciprocal",
            "Sign",
            "HardSwish",
            "Selu",
            "Identity",
        ]
    ),
    *(case(op, UNIT) for op in ("Acos", "Asin", "Atanh", "Log", "Sqrt")),
    case("Acosh", 1 + np.abs(X)),
    *(
        case(op, X, ROW)
        for op in ["Add", "Sub", "Mul", "Div", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "PRelu"]
    ),
    *(
        case(op, INTEGERS, DIVISORS)
        for op in ["Add", "Div", "Mod", "Equal", "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]
    ),
    *(case(op, FLAGS, ROW > 0) for op in ("And", "Or", "Xor")),
    *(case(op, X, ROW, CUBE) for op in ("Sum", "Min", "Max")),
    case("Mean", X, X + 1, X * X),
    case("Add", np.uint8([200, 3]), np.uint8([100, 4])),
    case("Mul", X.astype(float), Fixed(0.1, float)),
    case("Not", FLAGS),
    case("BitwiseNot", INTEGERS),
    case("Mod", INTEGERS, DIVISORS, fmod=1),
    case("Mod", X, ROW, fmod=1),
    case("Where", FLAGS, ROW, CUBE),
    case("Elu", X, alpha=0.3),
    case("LeakyRelu", X),
    case("HardSigmoid", X * 4, beta=0.4),
    case("Gelu", X),
    case("Gelu", X, approximate="tanh"),
    *(case("Pow", np.abs(X), Fixed([exponent], np.float32)) for exponent in (2, 3, -1, 0.5, 1.7)),
    case("Pow", X, Fixed([[[2]]])),
    case("Clip", X, opset=9, min=-0.5),
    case("Clip", X, None, np.float32(0.2)),
    case("Clip", INTEGERS, Fixed(3, np.int32), Fixed(1, np.int32)),
    *(case("Cast", X * 3, to=to) for to in (onnx.TensorProto.INT32, onnx.TensorProto.BOOL, onnx.TensorProto.DOUBLE)),
    case("CastLike", INTEGERS, X),
    case("Reshape", CUBE, Fixed([0, -1, 3])),
    case("Flatten", CUBE, axis=2),
    case("Squeeze", normal(3, 1, 2), opset=11, axes=[1]),
    case("Unsqueeze", X, Fixed([-1, 0])),
    case("Transpose", CUBE),
    case("Transpose", CUBE, perm=[1, 2, 0]),
    case("Transpose", normal(2, 2), perm=[0, 1]),
    case("Expand", normal(3, 1), Fixed([2, 1, 5])),
    case("Tile", X, Fixed([2, 3])),
    case("Slice", normal(10), Fixed([9]), Fixed([0]), Fixed([0]), Fixed([-3])),
    case("Slice", CUBE, Fixed([-99, 99]), Fixed([2**63 - 1, -(2**63)]), Fixed([-1, 1]), Fixed([2, -1])),
    case("Slice", CUBE, opset=9, starts=[1, -2], ends=[9, 9]),
    case("Split", CUBE, Fixed([1, 3]), outputs=2, axis=-1),
    case("Split", normal(7), outputs=3, num_outputs=3),
    case("Concat", X, normal(3, 1), X, axis=-1),
    case("Pad", X, opset=10, pads=[1, 0, 0, 2], value=1.5),
    case("Pad", CUBE, Fixed([2, -1]), np.float32(7), Fixed([-1])),
    case("Gather", normal(3), np.array([-1, -3])),
    case("Gather", CUBE, np.int32([[0, 2], [1, -1]]), axis=1),
    case("Gather", CUBE, Fixed(-1), axis=2),
    *(
        case(f"Reduce{kind}", CUBE, Fixed([0, -1]))
        for kind in ["L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
    ),
    case("ReduceLogSum", np.abs(CUBE), keepdims=0),
    case("ReduceMean", CUBE, opset=11, axes=[1], keepdims=0),
    case("ReduceSum", INTEGERS),
    *(case(op, normal(2, 3, 4, 5)) for op in ("GlobalAveragePool", "GlobalMaxPool")),
    *(case(op, CUBE, opset=opset) for op in ("Softmax", "LogSoftmax") for opset in (11, 13)),
    case("Softmax", CUBE * 100, axis=0),
    case("Softmax", np.float32([[-np.inf, -np.inf], [-np.inf, 0]])),
    case("LayerNormalization", CUBE, X, X, axis=1, epsilon=0.1),
    case("LayerNormalization", np.float32([[40000, 40001, 40002, 40003]]), ROW),
    case("RMSNormalization", CUBE, ROW, opset=23),
    case("InstanceNormalization", CUBE, normal(3), normal(3)),
    case("BatchNormalization", CUBE, normal(3), normal(3), normal(3), np.abs(normal(3)), momentum=0.5),
    *(case("MatMul", normal(*a), normal(*b)) for a, b in [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,))]),
    case("MatMul", normal(5, 1, 3, 4), normal(2, 4, 6)),
    case("Gemm", normal(4, 3), normal(5, 4), normal(3, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", X, normal(4, 2)),
    case("GroupNormalization", IMAGE, normal(6), normal(6, seed=1), opset=21, num_groups=2, epsilon=0.1),
    case("GroupNormalization", IMAGE, normal(6), normal(6, seed=1), opset=21, num_groups=6),
    case("Conv", LINE, normal(4, 2, 3), opset=7),
    case("Conv", LINE, normal(4, 2, 2), pads=[4, 0], dilations=[4]),
    case("Conv", IMAGE, normal(5, 6, 1, 1), normal(5), strides=[3, 2], auto_pad="SAME_UPPER"),
    case("Conv", IMAGE, normal(4, 3, 3, 2), normal(4), group=2, pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 3]),
    case("Conv", IMAGE, normal(6, 1, 3, 3), group=6, pads=[1] * 4, kernel_shape=[3, 3]),
    case("Conv", VOLUME, normal(3, 2, 2, 3, 1), normal(3), pads=[1, 0, 0, 0, 1, 2]),
    *(case("Conv", IMAGE, normal(4, 6, 2, 3), auto_pad=mode, strides=[1, 2]) for mode in AUTOMATIC),
    *(
        each
        for op in ("MaxPool", "AveragePool")
        for each in [
            case(op, -np.abs(IMAGE), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4),
            case(op, IMAGE, kernel_shape=[2, 3], strides=[2, 3], ceil_mode=1),
            case(op, IMAGE, kernel_shape=[2, 3], dilations=[3, 2], pads=[1, 2, 0, 1]),
            case(op, VOLUME, opset=7, kernel_shape=[2, 1, 3]),
            *(case(op, IMAGE, kernel_shape=[2, 3], auto_pad=mode, strides=[1, 2]) for mode in AUTOMATIC),
        ]
    ),
    case("MaxPool", np.int8([[[-7, -128, -128, 5]]]), kernel_shape=[2], pads=[1, 1]),
    case("AveragePool", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 2, 1], count_include_pad=1),
    case("AveragePool", normal(1, 1, 4), kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1),
    case("AveragePool", normal(1, 1, 5), opset=22, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1),
    case("Cast", np.float32([0.1, 2049, 3e-8, -123456.7]), to=onnx.TensorProto.FLOAT16),
]


def single_node(op, inputs, opset, outputs, attributes):
    names = ["" if value is None else f"in{n}" for n, value in enumerate(inputs)]
    given = {name: value for name, value in zip(names, inputs, strict=True) if name}
    feed = {name: np.asarray(value) for name, value in given.items() if not isinstance(value, Fixed)}
    node = helper.make_node(op, names, [f"out{n}" for n in range(outputs)], **attributes)
    graph = helper.make_graph(
        [node],
        "single",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for n, v in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output],
        [numpy_helper.from_array(value.array, name) for name, value in given.items() if name not in feed],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feed


def translate(proto, folder):
    model = Model(saved(proto, folder))
    return Translation(analyse(model, pin(model, {}, {})))


def results(proto, feed, folder):
    translation = translate(proto, folder)
    assert not translation.refusals
    [region] = partition(translation.graph, translation.statements)
    comprehension = translation.comprehension(region)
    values = [translation.tensors.values[tensor.name] for tensor in comprehension.inputs]
    arrays = [feed[value] if value in feed else translation.graph.array(value) for value in values]
    return run_plan(fused(comprehension), comprehension, arrays)


def array_of(value):
    return np.asarray(value.array if isinstance(value, Fixed) else value)


def converted(inputs, old, new):
    """The inputs, with one element type in place of another."""

    def convert(value):
        with np.errstate(over="ignore"):
            return Fixed(value.array, new) if isinstance(value, Fixed) else np.asarray(value).astype(new)

    return [convert(value) if array_of(value).dtype == old else value for value in inputs]


@pytest.mark.parametrize(("op", "inputs", "opset", "outputs", "attributes"), CASES)
def test_pattern(tmp_path, op, inputs, opset, outputs, attributes):
    proto, feed = single_node(op, inputs, opset, outputs, attributes)
    actual, expected = results(proto, feed, tmp_path), oracle(proto, feed)
    assert [array.dtype for array in actual] == [array.dtype for array in expected]
    assert relative_error(actual, expected) < 2e-6


@pytest.mark.parametrize(
    ("dtype", "op", "inputs", "opset", "outputs", "attributes"),
    [
        pytest.param(dtype, *each.values, id=f"{each.id}-{dtype}")
        for each in CASES
        for dtype in (HALF, BFLOAT16)
        if any(array_of(value).dtype == np.float32 for value in each.values[1])
        if dtype == HALF or each.values[2] >= 20  # older opsets lack bfloat16
    ],
)
def test_a_narrow_result_is_the_float_one_rounded_once(tmp_path, dtype, op, inputs, opset, outputs, attributes):
    opset = opset if dtype == HALF else max(opset, 22)
    narrow = converted(inputs, np.float32, dtype.numpy)
    actual = results(*single_node(op, narrow, opset, outputs, attributes), tmp_path)
    expected = oracle(*single_node(op, converted(narrow, dtype.numpy, np.float32), opset, outputs, attributes))
    assert [array.dtype for array in actual] == [array.dtype for array in converted(expected, np.float32, dtype.numpy)]
    assert relative_error(actual, expected) < 0.5**dtype.significant_bits + 2e-6


def test_squares_of_halves_are_summed_in_float(tmp_path):
    model = model_from_text(
        "g (float16[1, 64] x) => (y) { s = Mul(x, x)  m = ReduceMean(s)  r = Sqrt(m)  y = Div(x, r) }"
    )
    [y] = results(model, {"x": np.full((1, 64), 8000, np.float16)}, tmp_path)
    assert (y == 1).all()


@pytest.mark.parametrize(
    ("to", "rounded"), [(onnx.TensorProto.FLOAT16, [np.inf, 2048]), (onnx.TensorProto.BFLOAT16, [123392, 2048])]
)
def test_a_cast_rounds_although_fusion_inlines_it(tmp_path, to, rounded):
    model = model_from_text(f"g (float[2] x) => (y) {{ n = Cast<to={to}>(x)  a = Abs(n)  y = Cast<to=1>(a) }}")
    [y] = results(model, {"x": np.float32([123456.7, 2049])}, tmp_path)
    assert y.tolist() == rounded


def test_every_pattern_has_a_case():
    assert {each.values[0] for each in CASES} == PATTERNS.keys()


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("g (float[3] x) => (float[3] y) { y = Hardmax(x) }", "no translation"),
        ("g (float[batch] x) => (float[batch] y) { y = Relu(x) }", "dimension 'batch' is open"),
        ("g (string[3] x) => (string[3] y) { y = Identity(x) }", "string is not supported"),
        ("g (float[1, 1, 4] x) => (y, i) { y, i = MaxPool<kernel_shape=[2]>(x) }", "optional outputs"),
        ("g (float[1, 1, 2] x) => (y) { y = MaxPool<kernel_shape=[2], dilations=[3], pads=[1, 1]>(x) }", "too large"),
        (
            'g (float[1, 1, 9] x) => (y) { y = MaxPool<kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER">(x) }',
            "pads",
        ),
        ("g (float[1, 4] x, float[2] s) => (y) { y = GroupNormalization<num_groups=2>(x, s, s) }", "withdrawn"),
        ("g (float[0] x) => (float[0] y) { y = Relu(x) }", "empty"),
        ("g (float[4] x, int64[2] s) => (float[2, 2] y) { y = Reshape(x, s) }", "unknown"),
        ("g (float[2, 4] x, float[4] s) => (y, m) { y, m = LayerNormalization(x, s) }", "optional outputs"),
    ],
)
def test_a_refusal_has_its_reason(tmp_path, text, reason):
    [found] = translate(model_from_text(text), tmp_path).refusals.values()
    assert reason in found
