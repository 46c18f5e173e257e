"""Graphs that optimisers get wrong, through the whole pipeline."""

import numpy as np
import onnx
import pytest

import tc_onnx
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal, saved

X = {"x": normal(4, 8)}
DENSE = "g (float[4, 8] x) => (float[4, 41] y) { p = MatMul(x, w)  y = Relu(p) }"

GRAPHS = {
    "outputs that are inner values, inputs and initializers": (
        "g (float[4, 8] x) => (s, y, x, c) { s = Sigmoid(x)  t = Mul(x, s)  y = Min(t, c) }",
        {"c": normal(8)},
        X,
    ),
    "a value that only a subgraph reads": (
        """g (float[4, 8] x, bool c) => (float[4, 8] y) {
            t = Tanh(x)
            y = If(c) <then_branch = a () => (float[4, 8] u) { u = Neg(t) },
                       else_branch = b () => (float[4, 8] v) { v = Add(t, k) }>
        }""",
        {"k": normal(8)},
        X | {"c": np.array(False)},
    ),
    "a default that is overridden": (
        "g (float[4, 8] x, float[8] w) => (y) { n = Neg(w)  y = Add(x, n) }",
        {"w": normal(8)},
        X | {"w": normal(8, seed=5)},
    ),
    "a path that leaves our nodes and comes back": (
        "g (float[4, 8] x) => (y) { a = Tanh(x)  h, i = TopK(a, k)  y = Add(a, h) }",
        {"k": np.array([8])},
        X,
    ),
    "a weight that is packed, read plainly and left to ONNX Runtime": (
        """g (float[4, 8] x, int64[2] i) => (y, z, e) {
            y = MatMul(x, w)  z = Gather(w, i)  e = ScatterND(w, rows, y)
        }""",
        {"w": normal(8, 700), "rows": np.arange(4)[:, None]},
        X | {"i": np.array([7, -8])},
    ),
    "a transposed weight": ("g (float[4, 8] x) => (y) { y = Gemm<transB = 1>(x, w) }", {"w": normal(601, 8)}, X),
    "names that are code": (
        """g (float[3] "a.1", float[3] "a_1", float[3] "*/ x:0\\"") => ("int") {
            "tc_onnx/0" = Sub("a.1", "a_1")  "int" = Div("tc_onnx/0", "*/ x:0\\"")
        }""",
        {},
        {"a.1": normal(3), "a_1": normal(3, seed=1), '*/ x:0"': normal(3, seed=2)},
    ),
    "shape arithmetic": (
        """g (float[4, 8] x) => (y) {
            s = Shape(x)  h = Div(s, k)  m = Concat<axis = 0>(h, rest)  r = Reshape(x, m)  y = Softmax(r)
        }""",
        {"k": np.array([2, 2]), "rest": np.array([-1])},
        X,
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graph(tmp_path, name):
    text, constants, feed = GRAPHS[name]
    model = model_from_text(text, **constants)
    bundle = optimised(model, tmp_path)
    assert manifest(bundle)["library"]
    assert_same_results(model, bundle, feed)


def test_an_old_model_whose_weights_are_listed_as_inputs(tmp_path):
    model = model_from_text(DENSE.replace(" x)", " x, float[8, 41] w)"), opset=7, ir_version=3, w=normal(8, 41))
    bundle = optimised(model, tmp_path)
    assert "is packed" in next(bundle.glob("kernels/*.c")).read_text()
    assert_same_results(model, bundle, X)


def test_a_shape_that_onnx_infers_wrongly(tmp_path):
    text = """g (float[1, 1, 5] x) => (y) {
        p = MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(x)  y = Tanh(p)
    }"""
    bundle = optimised(model := model_from_text(text, opset=13), tmp_path)
    assert tc_onnx.load(bundle).run(None, {"x": normal(1, 1, 5)})[0].shape == (1, 1, 3)
    assert_same_results(model, bundle, {"x": normal(1, 1, 5)})


def test_no_name_reaches_generated_code_or_a_shell(tmp_path):
    name = "MARK\n#error $(exit 1) `exit 1` */ ' \\"
    model = model_from_text("g (float[n, 8] x) => (y) { p = MatMul(x, w)  y = Relu(p) }", w=normal(8, 41))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    model.graph.name = model.graph.node[0].name = model.graph.node[0].input[1] = model.graph.initializer[0].name = name
    (folder := tmp_path / "a b; $(exit 1) '").mkdir()
    bundle = optimised(saved(model, folder, "-o MARK.onnx"), folder, dims={name: 4})
    code = [*bundle.glob("kernels/*"), bundle / manifest(bundle)["library"]]
    assert not any(b"MARK" in path.read_bytes() for path in code)
    assert_same_results(model, bundle, X)


def test_a_size_that_is_read_from_a_value_with_other_open_sizes(tmp_path):
    text = """g (float[b, n] x, float[m] z) => (y) {
        s = Shape<start = 1>(x)  pads = Concat<axis = 0>(s, zero)  y = Pad(z, pads)
    }"""
    model = model_from_text(text, zero=np.array([0]))
    assert_same_results(model, optimised(model, tmp_path), {"x": normal(2, 3), "z": normal(5)})


def test_the_long_name_of_the_standard_domain(tmp_path):
    model = model_from_text(DENSE, w=normal(8, 41))
    model.graph.node[1].domain = "ai.onnx"
    assert_same_results(model, optimised(model, tmp_path), X)


@pytest.mark.parametrize("node", ["Gemm<transB = 1>(x, w)", "ScatterND(w, i, x)"], ids=["ours", "foreign"])
def test_external_data_and_metadata_are_carried_over(tmp_path, node):
    model = model_from_text(f"g (float[4, 8] x) => (y) {{ y = {node} }}", w=normal(900, 8), i=np.arange(4)[:, None])
    onnx.helper.set_model_props(model, {"licence": "open"})
    inline = saved(model, tmp_path, "inline.onnx")
    bundle = optimised(saved(model, tmp_path, save_as_external_data=True, location="weights"), tmp_path)
    (tmp_path / "weights").unlink()
    assert_same_results(inline, bundle, X)
    assert tc_onnx.load(bundle).get_modelmeta().custom_metadata_map == {"licence": "open"}


def test_two_bundles_with_the_same_kernel_names_work_side_by_side(tmp_path):
    models = [model_from_text(DENSE, w=normal(8, 41, seed=seed)) for seed in (1, 2)]
    bundles = [optimised(saved(model, tmp_path, f"{n}.onnx"), tmp_path / str(n)) for n, model in enumerate(models)]
    sessions = [tc_onnx.load(bundle) for bundle in bundles * 2]
    del sessions[0]
    for model, bundle in zip(models, bundles, strict=True):
        assert_same_results(model, bundle, X)
