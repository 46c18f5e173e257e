"""What is not ours comes through untouched, with kernels before and after it."""

import numpy as np
import onnx
import pytest

import tc_onnx
from tests.support.bundles import assert_same_results, manifest, optimised, stock_session
from tests.support.models import model_from_text, normal

MIXED = """g (string[2] words, float[4, 8] x, seq(float[4, 8]) items, int64 trips, float[8] bias)
    => (float[4, 8] looped, string[2] same, seq(float[4, 8]) more, float[4, 8] contrib, float[4, 8] noisy, biased) {
    t = Tanh(x)  captured = Identity(t)  start = Sigmoid(captured)
    looped = Loop(trips, , start) <body = step (int64 i, bool go, float[4, 8] s) => (bool on, float[4, 8] next) {
        on = Identity(go)  next = Mul(s, captured)
    }>
    same = Identity(words)
    more = SequenceInsert(items, t)
    gelu = com.microsoft.BiasGelu(t, k)  contrib = Neg(gelu)
    noise = RandomUniformLike(t)  noisy = Add(noise, t)
    biased = Add(t, bias)
}"""
FEED = {"words": np.array(["a", "b"], object), "x": normal(4, 8), "items": [normal(4, 8)], "trips": np.array(3)}

QUANTISED = """g (float[1, 4, 6, 6] x) => (y) {
    t = Tanh(x)  q = QuantizeLinear(t, scale, zero)
    a = DequantizeLinear(q, scale, zero)  b = DequantizeLinear(w, scale)  c = Conv(a, b)
    r = QuantizeLinear(c, wide, zero)  d = DequantizeLinear(r, wide, zero)  p = MaxPool<kernel_shape = [2, 2]>(d)
    s = QuantizeLinear(p, wide, zero)  e = DequantizeLinear(s, wide, zero)  y = Erf(e)
}"""


@pytest.fixture(scope="module")
def original():
    model = model_from_text(MIXED, k=normal(8), bias=normal(8, seed=1))
    model.opset_import.add(domain="com.microsoft", version=1)
    model.producer_name, model.model_version, model.doc_string, model.graph.doc_string = "exporter", 7, "all", "graph"
    model.graph.input[1].doc_string = "an input"
    onnx.helper.set_model_props(model, {"licence": "open"})
    return model


@pytest.fixture(scope="module")
def bundle(original, tmp_path_factory):
    return optimised(original, tmp_path_factory.mktemp("mixed"))


def test_foreign_nodes_are_unchanged(original, bundle):
    foreign = [n for n in original.graph.node if n.output[0] in ("looped", "same", "more", "gelu", "noise")]
    nodes = onnx.load(bundle / "model.onnx").graph.node
    assert all(node in nodes for node in foreign)
    assert not {"Tanh", "Sigmoid", "Add"} & {node.op_type for node in nodes}


def test_names_their_order_and_metadata_are_unchanged(original, bundle):
    model = onnx.load(bundle / "model.onnx")
    assert model.graph.input == original.graph.input
    assert [value.name for value in model.graph.output] == [value.name for value in original.graph.output]
    for field in ("producer_name", "model_version", "doc_string", "metadata_props"):
        assert getattr(model, field) == getattr(original, field)
    assert (model.graph.name, model.graph.doc_string) == ("g", "graph")


@pytest.mark.parametrize("with_library", [True, False])
def test_the_results_are_right_and_noise_stays_random(bundle, with_library):
    session, t = stock_session(bundle, with_library=with_library), np.tanh(FEED["x"])
    looped, same, more, _, noisy, biased = session.run(None, FEED | {"bias": np.ones(8, np.float32)})
    np.testing.assert_allclose([looped, more[1], biased], [t**3 / (1 + np.exp(-t)), t, t + 1], atol=1e-6)
    assert same.tolist() == ["a", "b"]
    assert (noisy != session.run(["noisy"], FEED)[0]).any()
    assert manifest(bundle)["unsteady_outputs"] == {"noisy": "random"}


def test_a_quantised_pattern_stays_whole(tmp_path):
    weights = np.random.default_rng(0).integers(-60, 60, (8, 4, 3, 3), np.int8)
    scales = {"scale": np.float32(0.01), "wide": np.float32(0.05), "zero": np.uint8(128)}
    model = model_from_text(QUANTISED, w=weights, **scales)
    bundle = optimised(model, tmp_path)
    graph = onnx.load(bundle / "model.onnx").graph
    assert [node for node in graph.node if not node.domain] == model.graph.node[1:-1]
    assert next(t for t in graph.initializer if t.name == "w").data_type == onnx.TensorProto.INT8
    assert_same_results(model, bundle, {"x": normal(1, 4, 6, 6)})


def test_a_map_is_an_input_like_any_other(tmp_path):
    body = 'v = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(m)  t = Tanh(x)  y = Add(v, t)'
    model = model_from_text(f"g (map(string, float) m, float[2] x) => (y) {{ {body} }}")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    [y] = tc_onnx.load(optimised(model, tmp_path)).run(None, {"m": {"b": 3.0}, "x": np.zeros(2, np.float32)})
    assert y.tolist() == [[0, 3]]


def test_a_sparse_initializer_stays(tmp_path):
    model = model_from_text("g (float[4] x) => (y) { t = Tanh(x)  y = Add(t, w) }")
    values, indices = onnx.numpy_helper.from_array(np.float32([5]), "w"), onnx.numpy_helper.from_array(np.array([2]))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [4]))
    assert tc_onnx.load(optimised(model, tmp_path)).run(None, {"x": np.zeros(4, np.float32)})[0].tolist() == [
        0,
        0,
        5,
        0,
    ]
