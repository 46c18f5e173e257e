"""One translation with open sizes, against unoptimised ONNX Runtime at every small size at which that runs."""

from itertools import product

import numpy as np
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as failures

from tc_onnx.accuracy import relative_error
from tests.support.models import model_from_text, normal, oracle
from tests.support.translations import run_translation, translate

SIZES = (0, 1, 2, 5)
CONSTANTS = {
    "zero": [0], "one": [1], "two": [2], "back": [-1], "three_back": [-3], "far": [2**63 - 1], "far_back": [-(2**63)],
    "zero0": 0, "one0": 1, "halves": [0, 0, 2, 2], "margins": [0, 2, 0, 1], "twice": np.float32([1, 1, 2]),
    "w": normal(2, 2, 3), "gain": normal(2), "none_and_all": [0, 2], "picks": [0, -1], "off_on": np.float32([0, 1]),
}  # fmt: skip

# The shapes of the inputs x, u and v, in which `b` and `n` are open, and the nodes.
GRAPHS = [
    ("b n 4", "y = Reshape(x, halves)"),
    ("b n 4", "y = Flatten<axis = 2>(x)"),
    ("b n 4", "s = Shape(x)  f = Flatten<axis = 2>(x)  e = Exp(f)  y = Reshape<allowzero = 1>(e, s)"),
    ("b n", "y = Unsqueeze(x, one)"),
    ("b n", "y = Slice(x, one, back, one)"),
    ("b n", "y = Slice(x, three_back, far, one, two)"),
    ("b n", "y = Slice(x, two, far_back, one, back)"),
    ("b n", "y = Slice(x, far, zero, one, three_back)"),
    ("b n, n", "s = Shape<end = 1>(x)  y = Slice(u, s, far)"),
    ("b n, n", "s = Shape<end = 1>(x)  t = Neg(s)  y = Slice(u, t, far)"),
    ("b 2, n 2", "y = Concat<axis = 0>(x, u, x)"),
    ("b n 4", "y, z = Split<axis = 2, num_outputs = 2>(x)"),
    *(("b n", f'y = Pad<mode = "{mode}">(x, margins)') for mode in ("constant", "edge", "reflect", "wrap")),
    ("b n", "s = Shape(x)  p = Concat<axis = 0>(s, one, zero)  y = Pad(x, p)"),
    ("b n", "s = Shape(x)  y = Tile(x, s)"),
    ("b n, b 1", "s = Shape(x)  y = Expand(u, s)"),
    ("b n", "s = Shape(x)  c = ConstantOfShape<value = float[1] {3}>(s)  y = Add(x, c)"),
    ("b n", "s = Size(x)  y = Range(one0, s, one0)"),
    ("b n", "y = Add(x, gain)"),
    ("b 2, n 2", "a = Add(x, u)  t = Transpose(a)  y = MatMul(t, x)"),
    ("b 2 2, n 2 2, b 3", "p = MatMul(x, u)  t = Transpose(p)  y = MatMul(t, v)"),
    ("b n", "s = Shape(x)  e, z = Split(s, none_and_all)  f = Cast<to = 1>(z)  y = Mul(f, gain)"),
    ("b n", "s = Shape<start = 1>(x)  m = Squeeze(s)  y = Range(zero0, m, one0)"),
    ("b n", "y = Trilu<upper = 0>(x, one0)"),
    ("b n", "y = EyeLike(x)"),
    ("b 8 n 3", "y = DepthToSpace<blocksize = 2>(x)"),
    ("b n 4 2", "y = SpaceToDepth<blocksize = 2>(x)"),
    ("b n", "y = Gather<axis = 1>(x, picks)"),
    ("b n", "i = ArgMax<axis = 1>(x)  y = GatherElements<axis = 1>(x, i)"),
    *(("b n 2", f"y = Reduce{kind}(x, one)") for kind in ("Sum", "Mean", "Max", "LogSumExp")),
    *(("b n", f"y = {op}(x)") for op in ("Softmax", "Hardmax", "LpNormalization", "Mish")),
    ("b n 3", "y = CumSum(x, back)"),
    ("b n, n", "y = LayerNormalization(x, u)"),
    ("b 2 n", "y = InstanceNormalization<epsilon = 0.1>(x, gain, gain)"),
    ("b 2 n", "y = GroupNormalization<num_groups = 2, epsilon = 0.1>(x, gain, gain)"),
    ("b n, n b", "y = MatMul(x, u)"),
    ("b n 2, n 2", 'y = Einsum<equation = "ijk,lk->ijl">(x, u)'),
    ("b 2 n", "y = Conv<pads = [1, 2], strides = [2]>(x, w)"),
    ("b 2 n", 'y = Conv<auto_pad = "SAME_LOWER", strides = [2]>(x, w)'),
    ("b 2 n", "y = ConvTranspose<pads = [1, 0], strides = [2]>(x, w)"),
    ("b 2 n", 'y = ConvTranspose<auto_pad = "SAME_UPPER", strides = [2]>(x, w)'),
    ("b 2 n", "y, z = MaxPool<kernel_shape = [3], pads = [1, 1], strides = [2]>(x)"),
    ("b 2 n", "y = MaxPool<kernel_shape = [2], strides = [2]>(x)"),
    ("b 2 n", "y = AveragePool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)"),
    ("b 2 n", 'y = AveragePool<kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER">(x)'),
    *(("b 2 n", f'y = Resize<mode = "{mode}">(x, "", twice)') for mode in ("nearest", "linear")),
    ("2 2 b, 2 2 n", 's = Shape(u)  y = Resize<mode = "linear">(x, "", "", s)'),
    ("b 2 n 4, b 1 n 4, b 1 n 4", "y = Attention<is_causal = 1>(x, u, v)"),
    ("b 2 n 4, b n 2, b n 2", "y = RotaryEmbedding(x, u, v)"),
]


@pytest.mark.parametrize(("shapes", "nodes"), GRAPHS)
def test_open_sizes(tmp_path, shapes, nodes):
    inputs = dict(zip("xuv", map(str.split, shapes.split(",")), strict=False))
    declared = ", ".join(f"float[{', '.join(shape)}] {name}" for name, shape in inputs.items())
    model = model_from_text(f"g ({declared}) => ({'y, z' if 'z =' in nodes else 'y'}) {{ {nodes} }}", 23, **CONSTANTS)
    translation, runs = translate(model, tmp_path), 0
    for sizes in product(SIZES, repeat=2):
        known = dict(zip("bn", sizes, strict=True))
        feed = {name: normal(*(int(known.get(d, d)) for d in shape), seed=ord(name)) for name, shape in inputs.items()}
        try:
            expected = oracle(model, feed)
        except (failures.Fail, failures.InvalidArgument, failures.RuntimeException):
            continue
        assert relative_error(run_translation(translation, feed), expected) < 1e-5, known
        runs += 1
    assert runs >= len(SIZES)
