"""Single nodes with their inputs, which between them use every pattern."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.support.models import normal


class Fixed:
    """An input that is an initializer."""

    def __init__(self, values, dtype=np.int64):
        self.array = np.asarray(values, dtype)


def case(op, *inputs, opset=20, outputs=1, **attributes):
    return pytest.param(op, inputs, opset, outputs, attributes, id=f"{op}-{opset}")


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


X, ROW, CUBE = normal(3, 4), normal(4), normal(2, 3, 4)
EDGES = np.float32([0, -0.0, 0.5, 1.5, 2.5, -2.5, 20, -20, np.nan])
UNIT, FLAGS = np.tanh(X), X > 0
INTEGERS, DIVISORS = np.int32([-7, 7, -7, 7, 0, 6]), np.int32([2, 2, -2, -2, 3, -3])
LINE, IMAGE, VOLUME = normal(2, 2, 9), normal(2, 6, 7, 8), normal(1, 2, 3, 4, 5)
INFINITE, EMPTY = np.float32([np.inf, -np.inf, np.nan, 1]), normal(3, 0)
WHOLE = np.int32([[-7, 2, 4], [5, 5, -3]])
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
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
    case("IsInf", INFINITE),
    case("IsInf", INFINITE, detect_negative=0),
    case("IsInf", INFINITE, detect_negative=0, detect_positive=0),
    *(case("BitShift", np.uint8([200, 3, 9, 255]), np.uint8([1, 7, 0, 9]), direction=way) for way in ("LEFT", "RIGHT")),
    case("Mod", np.float32([5, -5, 5, -5, 4, 1, -1]), np.float32([3, 3, -3, -3, -2, np.inf, np.inf]), opset=28),
    case("Pow", np.int32([3, -3, 2, 1, -1, 0]), np.int32([4, 3, -1, -2, -3, 0])),
    case("Pow", np.int64([3, 10, 7]), np.float32([4, 0.5, 2])),
    case("Pow", np.int64([2**31 + 1, -3]), Fixed(2)),
    case("Dropout", X, opset=10, ratio=0.3),
    case("Dropout", X, np.float32(0.3), Fixed(False, bool), outputs=2),
    case("Reshape", normal(2, 6, 1, 4, 5), Fixed([2, 3, 2, 1, 20, 1])),
    *(case("DepthToSpace", normal(2, 12, 2, 3), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    case("SpaceToDepth", normal(2, 3, 4, 6), blocksize=2),
    case("SpaceToDepth", normal(2, 3, 4, 6), opset=28, blocksize=2, mode="CRD"),
    *(case("Pad", CUBE, Fixed([0, 2, 1, 1, 0, 3]), mode=mode) for mode in ("edge", "reflect", "wrap")),
    case("Pad", normal(3), Fixed([7, 5]), mode="wrap"),
    case("Trilu", CUBE),
    *(case("Trilu", CUBE, np.int64(k), upper=upper) for k in (-1, 2, 9) for upper in (0, 1)),
    case("GatherElements", CUBE, np.int32([[[0, -1], [2, 1]]]), axis=1),
    case("GatherND", CUBE, np.array([[0, -1], [1, 0]])),
    case("GatherND", CUBE, np.array([[[2]], [[-3]]]), batch_dims=1),
    case("ConstantOfShape", Fixed([600, 500]), value=numpy_helper.from_array(np.int32([7]))),
    case("EyeLike", INTEGERS.reshape(2, 3), k=1, dtype=onnx.TensorProto.FLOAT),
    case("Range", Fixed(5), Fixed(-900000), Fixed(-3)),
    case("OneHot", np.array([[0, -1], [7, 2]]), Fixed(4), np.float32([0.5, 2]), axis=1),
    *(case(f"Reduce{kind}", WHOLE, Fixed([1])) for kind in ["L1", "L2", "Mean", "Prod", "SumSquare"]),
    case("ReduceProd", np.int32([[70000, 70000], [-70000, 70000]]), Fixed([1])),
    *(case(op, np.int32([2**31 - 1, 2**31 - 3])) for op in ("ReduceMean", "ReduceSum")),
    *(case(op, FLAGS, Fixed([0])) for op in ("ReduceMax", "ReduceMin")),
    *(case(op, X, noop_with_empty_axes=1) for op in ("ReduceSum", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")),
    case("ReduceLogSumExp", CUBE * 100, Fixed([1]), keepdims=0),
    case("ReduceLogSumExp", np.float32([[-np.inf, -np.inf], [-np.inf, 0], [np.inf, 1]]), Fixed([1])),
    *(case(op, np.round(CUBE), axis=1, select_last_index=last) for op in ("ArgMax", "ArgMin") for last in (0, 1)),
    case("ArgMax", WHOLE, opset=11, axis=-1, keepdims=0),
    *(case("Hardmax", np.round(CUBE), opset=opset) for opset in (11, 13)),
    *(case("CumSum", CUBE, Fixed(1), exclusive=a, reverse=b) for a in (0, 1) for b in (0, 1)),
    case("CumSum", WHOLE, np.int32(-2)),
    case("CumProd", X, np.int64(1), opset=26, exclusive=1),
    *(case("GlobalLpPool", IMAGE, p=order) for order in (1, 2, 3)),
    case("LayerNormalization", CUBE, ROW, outputs=3),
    case("BatchNormalization", CUBE, X, X + 1, X * X, np.abs(X), opset=7, spatial=0),
    case("BatchNormalization", ROW, normal(1), normal(1), normal(1), np.abs(normal(1))),
    *(case("LpNormalization", CUBE * np.float32([0, 1, 1, 1]), axis=1, p=order) for order in (1, 2)),
    case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0),
    *(
        case("Einsum", *(normal(*shape, seed=n) for n, shape in enumerate(shapes)), equation=equation)
        for equation, *shapes in [
            ("bij, bjk -> bik", (2, 3, 4), (2, 4, 5)),
            ("ca,ba", (3, 4), (5, 4)),
            ("...ii->...i", (2, 3, 3)),
            ("ii", (3, 3)),
            ("i,j->ji", (3,), (4,)),
            ("...j,...j", (2, 1, 4), (1, 3, 4)),
            ("ij,j->i", (3, 4), (1,)),
            ("ij,jk,kl,m->li", (2, 3), (3, 4), (4, 5), (3,)),
        ]
    ),
    case("ConvTranspose", LINE, normal(2, 3, 8), normal(3), strides=[4], pads=[2, 2]),
    case("ConvTranspose", LINE, normal(2, 3, 2), opset=7, strides=[3], output_padding=[2]),
    case(
        "ConvTranspose",
        IMAGE,
        normal(6, 2, 3, 2),
        normal(6),
        group=3,
        strides=[2, 2],
        dilations=[1, 3],
        pads=[1, 0, 2, 1],
    ),
    case("ConvTranspose", VOLUME, normal(2, 2, 2, 3, 1), strides=[1, 2, 3], dilations=[2, 2, 1]),
    *(case("ConvTranspose", LINE, normal(2, 3, 4), strides=[2], output_shape=[size]) for size in (17, 20, 21)),
    case("ConvTranspose", LINE, normal(2, 3, 4), output_shape=[5]),
    case("ConvTranspose", LINE, normal(2, 3, 3), strides=[3], output_padding=[1], auto_pad="SAME_UPPER"),
    *(case("ConvTranspose", IMAGE, normal(6, 2, 3, 4), auto_pad=mode, strides=[2, 2]) for mode in AUTOMATIC),
    *(case("LpPool", IMAGE, kernel_shape=[3, 2], strides=[2, 3], pads=[1, 0, 1, 1], p=order) for order in (1, 2, 3)),
    case("LpPool", IMAGE, kernel_shape=[2, 3], dilations=[2, 1], strides=[2, 2], ceil_mode=1),
    *(
        case("MaxPool", np.round(IMAGE), outputs=2, kernel_shape=[3, 2], pads=[1] * 4, storage_order=order)
        for order in (0, 1)
    ),
    *(
        case("Resize", IMAGE, None, *target, coordinate_transformation_mode=coordinates, **mode)
        for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
        for target in [(Fixed([1, 1, 2, 0.75], np.float32),), (None, Fixed([2, 6, 1, 12]))]
        for mode in [{"mode": "linear"}, *({"nearest_mode": rounding} for rounding in ROUNDINGS)]
        if coordinates != "half_pixel_symmetric" or "mode" in mode
    ),
    case("Resize", VOLUME, None, Fixed([1.7, 0.6, 2.5], np.float32), axes=[2, 4, 3], mode="linear"),
    case("Resize", WHOLE, None, Fixed([2.6, 0.7], np.float32)),
    case("Resize", normal(18), None, Fixed([0.3], np.float32), nearest_mode="round_prefer_ceil"),
    *(case("Resize", IMAGE, Fixed([1, 1, 1.5, 3], np.float32), opset=10, mode=mode) for mode in ("nearest", "linear")),
    case("Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5]),
    case("Upsample", IMAGE, Fixed([1, 1, 2, 3], np.float32), opset=9, mode="linear"),
    case("Relu", EMPTY),
    case("Concat", EMPTY, X, EMPTY, axis=1),
    case("Split", X, Fixed([0, 4]), outputs=2, axis=1),
    case("Reshape", EMPTY, Fixed([0, 5, 2]), allowzero=1),
    case("Pad", EMPTY, Fixed([0, 1, 0, 1])),
    case("MatMul", EMPTY, EMPTY.T),
    *(case(f"Reduce{kind}", EMPTY, Fixed([1])) for kind in ["Sum", "Prod", "Max", "Mean", "LogSumExp"]),
]
