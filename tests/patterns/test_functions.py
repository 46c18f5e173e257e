"""Calls of functions, which translate as their bodies do and otherwise stay whole."""

import numpy as np
import onnx
import onnx.parser
import pytest

import tc_onnx
from tc_onnx.accuracy import relative_error
from tc_onnx.graph.functions import PRIMITIVE
from tc_onnx.patterns.translate import PATTERNS
from tests.support.models import model_from_text, normal, oracle, saved
from tests.support.translations import results, translate

FUNCTIONS = """
<domain: "local", opset_import: ["" : 18]>
Leak <slope: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }

<domain: "local", opset_import: ["" : 18, "local" : 1]>
Dense <steep> (x, w, b) => (y, product) {
    turned = Transpose(w)
    product = Gemm(x, turned, b)
    half = Constant<value_float = 0.5>()
    scaled = Mul(product, half)
    y = local.Leak<slope: float = @steep>(scaled)
}

<domain: "local", opset_import: ["" : 18]>
Volume (x) => (y) { square = Mul(x, x)  y = Det(square) }
"""


def with_functions(graph):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18, "local" : 1]>\n{graph}\n{FUNCTIONS}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(40, 40), "w"))
    return model


def layers(rows):
    return with_functions(f"""g (float[{rows}, 40] x, float[40] b) => (float[{rows}, 40] y, float[{rows}, 40] p) {{
        h, p = local.Dense<steep = 0.7>(x, w, b)
        turned = local.Leak(h)
        half, unused = local.Dense<steep = 2.0>(turned, w)
        y = Mish(half)
    }}""")


FEED = {"x": normal(3, 40), "b": normal(40)}
HEADS = {"q": normal(2, 4, 5, 8), "k": normal(2, 2, 7, 8), "v": normal(2, 2, 7, 6)}


def test_local_functions_nest_and_take_attributes_and_optional_values(tmp_path):
    assert relative_error(results(layers(3), FEED, tmp_path), oracle(layers(3), FEED)) < 2e-6


def test_a_bundle_of_calls_is_right_with_its_library_and_without(tmp_path):
    result = tc_onnx.optimize(saved(layers(3), tmp_path), tmp_path / "bundle", keep_all=True, budget=0)
    assert [node.op_type for node in onnx.load(result.path / "model.onnx").graph.node] == ["Region0"]
    expected = oracle(layers(3), FEED)
    assert relative_error(tc_onnx.load(result.path).run(None, FEED), expected) < 2e-6
    assert relative_error(oracle(result.path / "model.onnx", FEED), expected) < 2e-6


def test_a_function_does_not_copy_its_weights(tmp_path):
    constants = translate(layers(3), tmp_path).graph.constants
    assert [name for name, tensor in constants.items() if np.prod(tensor.dims) > 1] == ["w"]


def test_a_call_stays_whole_and_its_readers_still_translate(tmp_path):
    translation = translate(with_functions("g (float[2, 3, 3] x) => (y) { v = local.Volume(x)  y = Neg(v) }"), tmp_path)
    [(refused, reason)] = translation.refusals.items()
    assert refused.proto.op_type == "Volume"
    assert "has a Det" in reason
    assert [node.proto.op_type for node in translation.statements] == ["Neg"]


@pytest.mark.parametrize(
    ("opset", "inputs", "call"),
    [
        (10, {"x": normal(3, 4)}, "ThresholdedRelu<alpha = 0.3>(x)"),
        (12, {"x": normal(3, 4)}, "Celu(x)"),
        (9, {"x": normal(3, 4)}, "Shrink<bias = 0.2>(x)"),
        (23, HEADS | {"m": normal(5, 7) > 1}, "Attention(q, k, v, m)"),
        (23, HEADS, "Attention<is_causal = 1>(q, k, v)"),
        (23, {"x": normal(2, 3, 5, 8), "c": normal(2, 5, 4), "s": normal(2, 5, 4, seed=1)}, "RotaryEmbedding(x, c, s)"),
    ],
)
def test_an_operator_that_onnx_defines_as_a_function(tmp_path, opset, inputs, call):
    declared = ", ".join(
        f"{'bool' if x.dtype == bool else 'float'}{list(x.shape)} {name}" for name, x in inputs.items()
    )
    model = model_from_text(f"g ({declared}) => (y) {{ y = {call} }}", opset)
    assert relative_error(results(model, inputs, tmp_path), oracle(model, inputs)) < 2e-6


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [
        ("y = Attention(q, k, k, m)", "lowest float"),
        ('y, a, b = Attention<is_causal = 1>(q, k, k, "", k, k)', "several new keys"),
        ("z, a, b, y = Attention(q, k, k)", "scores"),
        ("y = MeanVarianceNormalization(k)", "do not vary"),
    ],
)
def test_a_function_that_onnx_runtime_computes_otherwise_is_refused(tmp_path, nodes, reason):
    model = model_from_text(f"g (float[1, 2, 1, 4] q, float[1, 2, 3, 4] k, float[1, 3] m) => (y) {{ {nodes} }}", 23)
    [found] = translate(model, tmp_path).refusals.values()
    assert reason in found


def test_a_pattern_wins_over_a_function():
    schemas = onnx.defs.get_all_schemas_with_history()
    functions = {schema.name for schema in schemas if schema.has_function or schema.has_context_dependent_function}
    assert functions & PATTERNS.keys() <= PRIMITIVE <= PATTERNS.keys()
