"""A layer among other nodes, through the analysis, fusion and the reference evaluator."""

import numpy as np
import pytest
from onnx import helper

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import RunError
from tc_onnx.graph.feeds import generated_feeds
from tc_onnx.nodes.bodies import with_bodies
from tests.nodes.layers import DENSE, network, network_of, with_layers
from tests.support.models import normal, oracle
from tests.support.translations import results, run_translation, translate


def test_a_layer_is_its_source_and_not_its_body(tmp_path):
    translation = translate(with_bodies(network()), tmp_path)
    assert [len(statements) for statements in translation.statements.values()] == [1, 2, 1]
    [y] = run_translation(translation, {"x": (x := normal(3, 64))})
    assert relative_error(y, network_of(x)) < 1e-5


def test_names_like_ours_are_not_captured(tmp_path):
    source = """def f(float(N1, i0) V0, float(r0) T0) -> (V1, T1) {
        V1(N0, i1) +=! V0(i1, N0 + k) * T0(k) / (N1 + 2 * i0 + 3 * r0)
        T1(i1) argmax=! V1(i1, N0)
    }"""
    text = "g (float[a, b] x, float[c] t) => (y, z) { v, z = f(x, t)  y = Neg(v) }"
    model, feed = with_bodies(with_layers(text, f=source)), {"x": normal(4, 9), "t": normal(3)}
    assert relative_error(results(model, feed, tmp_path), oracle(model, feed)) < 1e-5


def test_a_layer_tells_that_two_dimensions_are_one(tmp_path):
    text = "g (float[a, b] x, float[c, d] w, float[e] b) => (y) { y = dense(x, w, b) }"
    graph = translate(with_bodies(with_layers(text, dense=DENSE)), tmp_path).graph
    (rows, depth), (units, same_depth) = graph.shapes["x"], graph.shapes["w"]
    assert (same_depth, graph.shapes["b"], graph.shapes["y"]) == (depth, (units,), (rows, units))


def test_a_layer_inside_a_function(tmp_path):
    text = """g (float[n, 3] x) => (y) { y = own.Block(x, w, b) }
    <domain: "own", opset_import: ["" : 18]> Block (x, w, b) => (y) { d = dense(x, w, b)  y = Neg(d) }"""
    model = with_layers(text, dense=DENSE, w=normal(2, 3), b=normal(2))
    model.opset_import.append(helper.make_opsetid("own", 1))
    [y] = results(with_bodies(model), {"x": normal(5, 3)}, tmp_path)
    assert relative_error(y, -np.maximum(normal(5, 3) @ normal(2, 3).T + normal(2), 0)) < 1e-5


def test_fusion_keeps_a_precondition(tmp_path):
    source = "def f(float(M) X, float(N) Z) -> (Y) { Y(i) = X(i) + Z(i) where i in 0:N }"
    text = "g (float[9] x, float[n] z) => (y) { head = Slice(x, start, end)  y = f(head, z) }"
    translation = translate(with_bodies(with_layers(text, f=source, start=[0], end=[4])), tmp_path)
    [y] = run_translation(translation, {"x": normal(9), "z": normal(4)})
    np.testing.assert_array_equal(y, normal(9)[:4] + normal(4))
    with pytest.raises(RunError, match="out of range"):
        run_translation(translation, {"x": normal(9), "z": normal(5)})


def test_generated_subscripts_span_their_table(tmp_path):
    source = "def f(float(V, D) T, int32(N) I) -> (Y) { Y(n, d) = T(I(n), d) }"
    model = with_layers("g (int32[200] i) => (y) { y = f(t, i) }", f=source, t=normal(7, 2))
    assert set(generated_feeds(translate(with_bodies(model), tmp_path).graph)[0]["i"]) == set(range(7))


def test_a_layer_after_an_unknown_shape_stays_with_its_body(tmp_path):
    text = """g (float[n, 3] x) => (y) { e = com.microsoft.Gelu(x)  d = dense(e, w, b)  y = Neg(d) }"""
    model = with_layers(text, dense=DENSE, w=normal(2, 3), b=normal(2))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    translation = translate(with_bodies(model), tmp_path)
    assert [node.proto.op_type for node in translation.statements] == ["Neg"]
