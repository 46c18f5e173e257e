"""Making nodes, and completing the models that hold them."""

import numpy as np
import onnx
import pytest
from onnx import helper

from tc_onnx.accuracy import relative_error
from tc_onnx.errors import InputError
from tc_onnx.nodes.bodies import with_bodies
from tc_onnx.nodes.making import make_node
from tests.nodes.layers import DENSE, WEIGHTS, network, network_of, with_layers
from tests.support.models import normal, oracle

STRIDED = "def strided(float(N) X, int32 step, float gain) -> (Y) { Y(p) = gain * X(step * p) }"
TWICE = "def twice(float(N) X) -> (Y) { Y(i) = 2 * X(i) }"


def test_a_node_carries_its_source():
    node = make_node(f"{DENSE}\n{STRIDED}", ["x", "g"], ["y"], name="strided", scalars={"step": np.int64(3)})
    assert (node.domain, node.op_type, node.input, node.output) == ("tc_onnx", "Comprehension", ["x", "g"], ["y"])
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    assert attributes == {"source": f"{DENSE}\n{STRIDED}".encode(), "name": b"strided", "scalars": [3]}


@pytest.mark.parametrize(
    ("source", "inputs", "options", "message"),
    [
        (DENSE + TWICE, ["x"], {}, "a name must choose a def; it has 'dense', 'twice'"),
        (TWICE, ["x"], {"name": "thrice"}, "no def named 'thrice'"),
        (TWICE, "x", {}, "must be a list of names"),
        (DENSE, ["x", "w"], {}, r"'dense' has the inputs \(X, W, B\), but the node names 2"),
        (STRIDED, ["x", "g"], {}, "'step' decides a shape"),
        (STRIDED, ["x", "g"], {"scalars": {"step": 1.5}}, "needs a whole number"),
        (STRIDED, ["x"], {"scalars": {"step": 2, "gain": 2}}, "'gain' is not a scalar that decides a shape"),
    ],
)
def test_mistakes_in_making_a_node(source, inputs, options, message):
    with pytest.raises(InputError, match=message):
        make_node(source, inputs, ["y"], **options)


def test_a_completed_model_is_valid_and_runs():
    model = network()
    before, completed = model.SerializeToString(), with_bodies(model)
    assert model.SerializeToString() == before
    assert with_bodies(completed) == completed
    assert relative_error(oracle(completed, {"x": (x := normal(5, 64))})[0], network_of(x)) < 1e-5
    completed.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [None, 96]))
    onnx.checker.check_model(completed, full_check=True)


def test_equal_layers_share_a_function():
    text = """g (float[n] x, float g) => (y) {
        a = strided<step = 2>(x, g)  b = strided<step = 3>(a, g)  y = strided<step = 2>(b, g)
    }"""
    completed = with_bodies(with_layers(text, strided=STRIDED))
    assert len(completed.functions) == 2
    [y] = oracle(completed, {"x": normal(50), "g": np.array(2, np.float32)})
    np.testing.assert_array_equal(y, normal(50)[::12] * 8)


def test_layers_in_subgraphs_and_functions():
    text = """g (float[n] x, bool c) => (y) {
        y = If(c) <then_branch = t () => (a) { a = twice(x) }, else_branch = e () => (b) { b = own.Four(x) }>
    }
    <domain: "own", opset_import: ["" : 18]> Four (x) => (y) { t = twice(x)  y = twice(t) }"""
    model = with_layers(text, twice=TWICE)
    model.opset_import.append(helper.make_opsetid("own", 1))
    for condition, factor in ((True, 2), (False, 4)):
        [y] = oracle(with_bodies(model), {"x": normal(3), "c": np.array(condition)})
        np.testing.assert_array_equal(y, normal(3) * factor)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: network("double[batch, 64] x"), "node that writes 'd': 'X' is float, but 'a' is double"),
        (lambda: network("float[64] x"), "'X' has rank 2, but 'a' has rank 1"),
        (lambda: network(weights=WEIGHTS[:, :60]), "dimension 1 of 'W' is 60, but must be K = 64"),
        (lambda: with_layers("g (float[3] x) => (int32[3] y) { y = f(x) }", f=TWICE), "'Y' is float, but 'y' is int32"),
        (lambda: with_layers("g (float[3] x) => (y) { y = f(x) }", 11, f=TWICE), "needs opset 13 or later"),
    ],
)
def test_inputs_that_do_not_suit_the_source(model, message):
    with pytest.raises(InputError, match=message):
        with_bodies(model())


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "lacks the attribute 'source'"),
        ({"source": 3}, "its attribute 'source' makes no sense"),
        ({"source": DENSE, "tile": 3}, "its attribute 'tile' makes no sense"),
        ({"source": DENSE, "scalars": [3]}, r"the static scalars \(\), but is given 1"),
        ({"source": DENSE.replace("max", "most")}, "'most' is neither a builtin"),
    ],
)
def test_attributes_that_make_no_sense(attributes, message):
    model = network()
    model.graph.node[1].CopyFrom(helper.make_node("Comprehension", "awb", ["d"], "own", domain="tc_onnx", **attributes))
    with pytest.raises(InputError, match=f"(?s)in the Comprehension node 'own': .*{message}"):
        with_bodies(model)
