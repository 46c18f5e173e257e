import numpy as np
import pytest

from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.feeds import generated_feeds
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import index
from tc_onnx.lang.traverse import substitute
from tests.support.models import model_from_text, normal, saved, transformer


def graph_of(proto, folder, shapes=None, dims=None):
    model = Model(saved(proto, folder))
    return analyse(model, pin(model, shapes or {}, dims or {}))


def operators(graph):
    return [node.proto.op_type for node in graph.nodes]


def test_only_a_rounding_that_happens_at_run_time_makes_a_graph_coarse(tmp_path):
    def bits(body):
        model = model_from_text(f"g (float[3] x, float16[3] h) => (y) {{ {body} }}", w=np.float16([1, 2, 3]))
        return graph_of(model, tmp_path).significant_bits

    assert bits("n = Neg(w)  a = Cast<to=1>(n)  b = Cast<to=1>(h)  y = Sum(x, a, b)") == 24
    assert bits("n = Neg(h)  y = Cast<to=1>(n)") == 11
    assert bits("n = Cast<to=16>(x)  y = Cast<to=1>(n)") == 8


def test_pinning_one_input_pins_its_named_dimensions_everywhere_and_folds_shape_arithmetic(tmp_path):
    graph = graph_of(transformer(), tmp_path, {"ids": (2, 5)})
    assert graph.sizes("mask") == (2, 5)
    assert graph.sizes(graph.model.outputs[0]) == (2, 5, 48)
    assert not {"Shape", "Concat"} & set(operators(graph))


def test_a_dimension_that_is_not_pinned_stays_open(tmp_path):
    graph = graph_of(transformer(), tmp_path, dims={"batch": 2})
    assert graph.sizes("ids") is None
    assert "Shape" in operators(graph)


def test_an_old_comparison_has_a_shape(tmp_path):
    model = model_from_text("g (float[2, 1] x, float[3] u) => (y) { y = GreaterOrEqual(x, u) }", opset=15)
    assert graph_of(model, tmp_path).sizes("y") == (2, 3)


def test_a_shape_that_indexes_itself_is_not_followed(tmp_path):
    graph = graph_of(model_from_text("g (float[a, b] x) => (y) { s = Shape(x)  y = Gather(s, s) }"), tmp_path)
    assert graph.expressions("y") is None


@pytest.mark.parametrize(
    ("nodes", "met", "unmet"),
    [
        # With a target of [0, -1], ONNX gives [b, 0] and not [0, 4 * b].
        (
            "s = Shape<start = 1, end = 2>(x)  t = Concat<axis = 0>(s, rest)  y = Reshape(x, t)",
            [(2, 3), (0, 0)],
            [(2, 0)],
        ),
        ("y = Add(x, w)", [(2, 5), (2, 1)], [(2, 6), (2, 0)]),
    ],
)
def test_a_region_has_the_conditions_of_its_shapes(tmp_path, nodes, met, unmet):
    model = model_from_text(f"g (float[b, n, 4] x) => (y) {{ {nodes} }}", rest=[-1], w=normal(5, 4))
    graph = graph_of(model, tmp_path)
    [region] = partition(graph, graph.nodes)
    [condition] = region.conditions
    for sizes in met + unmet:
        values = {variable: index(sizes[origin.axis]) for variable, origin in region.sizes.items()}
        assert Simplifier()(substitute(condition, values)).value == (sizes in met)


def test_what_must_not_be_folded(tmp_path):
    text = """g (float[3] x, float[3] default) => (a, b, c, d, e) {
        a = RandomNormalLike(w)  b = DequantizeLinear(q, scale)  c = Expand(w, large)  d = Neg(default)  e = Neg(w)
        unused = Relu(x)
    }"""
    constants = {"w": normal(3), "default": normal(3), "q": np.int8([1, 2]), "scale": np.float32(2)}
    graph = graph_of(model_from_text(text, large=np.array([500_000, 3]), **constants), tmp_path)
    assert operators(graph) == ["RandomNormalLike", "DequantizeLinear", "Expand", "Neg"]
    assert (graph.array("e") == -normal(3)).all()


def test_generated_indices_span_their_table_and_masks_are_padded(tmp_path):
    plain, padded, _ = generated_feeds(graph_of(transformer(), tmp_path, {"ids": (4, 50)}))
    assert 0 <= plain["ids"].min() < 10 < 90 < plain["ids"].max() < 101
    assert plain["mask"].all()
    assert padded["mask"][:, 0].all()
    assert not padded["mask"][:, -1].any()
