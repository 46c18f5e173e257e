"""Each pattern, fused and run by the reference evaluator, against unoptimised ONNX Runtime."""

from itertools import compress

import numpy as np
import onnx
import pytest

from tc_onnx.accuracy import relative_error
from tc_onnx.lang.dtypes import BFLOAT16, HALF
from tc_onnx.patterns.translate import PATTERNS
from tests.patterns.cases import CASES, Fixed, single_node
from tests.support.models import model_from_text, oracle
from tests.support.translations import results, translate


def array_of(value):
    return np.asarray(value.array if isinstance(value, Fixed) else value)


def converted(value, dtype):
    with np.errstate(over="ignore"):
        return Fixed(value.array, dtype) if isinstance(value, Fixed) else np.asarray(value).astype(dtype)


def formal_types(parameters, count):
    """The name of each value's type in a schema. The last parameter may be variadic."""
    return [parameters[min(position, len(parameters) - 1)].type_str for position in range(count)]


def narrow_opset(dtype, opset):
    return opset if dtype == HALF else max(opset, 22)  # older opsets lack bfloat16


def may_be_narrow(dtype, op, inputs, opset):
    """Whether each input is a float that the operator would also take in the narrow type."""
    schema = onnx.defs.get_schema(op, narrow_opset(dtype, opset))
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    name = "tensor(float16)" if dtype == HALF else "tensor(bfloat16)"
    pairs = zip(inputs, formal_types(schema.inputs, len(inputs)), strict=True)
    return [array_of(value).dtype == np.float32 and name in allowed.get(kind, ()) for value, kind in pairs]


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
        if any(may_be_narrow(dtype, *each.values[:3])) and (dtype == HALF or each.values[2] >= 20)
    ],
)
def test_a_narrow_result_is_the_float_one_rounded_once(tmp_path, dtype, op, inputs, opset, outputs, attributes):
    chosen, schema = may_be_narrow(dtype, op, inputs, opset), onnx.defs.get_schema(op, opset)
    narrow = [converted(x, dtype.numpy) if is_chosen else x for x, is_chosen in zip(inputs, chosen, strict=True)]
    rounded = [converted(x, np.float32) if is_chosen else x for x, is_chosen in zip(narrow, chosen, strict=True)]
    actual = results(*single_node(op, narrow, narrow_opset(dtype, opset), outputs, attributes), tmp_path)
    expected = oracle(*single_node(op, rounded, opset, outputs, attributes))
    narrow_types = set(compress(formal_types(schema.inputs, len(inputs)), chosen))
    for result, wide, kind in zip(actual, expected, formal_types(schema.outputs, outputs), strict=True):
        assert result.dtype == (dtype.numpy if kind in narrow_types else wide.dtype)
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
        ("g (float[3, 3] x) => (y) { y = Det(x) }", "no translation"),
        ("g (string[3] x) => (string[3] y) { y = Identity(x) }", "string is not supported"),
        ("g (float[1, 1, 2] x) => (y) { y = MaxPool<kernel_shape=[2], dilations=[3], pads=[1, 1]>(x) }", "too large"),
        (
            'g (float[1, 1, 9] x) => (y) { y = MaxPool<kernel_shape=[1], strides=[3], auto_pad="SAME_UPPER">(x) }',
            "pads",
        ),
        ("g (float[1, 4] x, float[2] s) => (y) { y = GroupNormalization<num_groups=2>(x, s, s) }", "withdrawn"),
        ("g (float[4] x, float r, bool t) => (y) { y = Dropout(x, r, t) }", "'training_mode' is not a constant"),
        ("g (float[513] x, int64 a) => (y) { y = CumSum(x, a) }", "longer than 512"),
        ('g (float[4] x) => (y) <int64[2] p = {-1, 2}> { y = Pad<mode="wrap">(x, p) }', "may crop"),
        ('g (float[5] x) => (y) <float[1] s = {1.1}> { y = Resize(x, "", s) }', "too small"),
        ('g (float[5] x) => (y) <float[1] s = {2}> { y = Resize<mode="cubic">(x, "", s) }', "'cubic'"),
    ],
)
def test_a_refusal_has_its_reason(tmp_path, text, reason):
    [found] = translate(model_from_text(text), tmp_path).refusals.values()
    assert reason in found


@pytest.mark.parametrize(("outputs", "is_refused"), [("y", False), ("y, bool[4] m", True)])
def test_an_old_dropout_stays_only_if_its_mask_is_read(tmp_path, outputs, is_refused):
    model = model_from_text(f"g (float[4] x) => ({outputs}) {{ y, m = Dropout(x) }}", opset=10)
    assert bool(translate(model, tmp_path).refusals) == is_refused
