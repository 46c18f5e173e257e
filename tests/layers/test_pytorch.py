"""Layers under autograd, `torch.compile` and the ONNX exporters."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import tc_onnx as tc
from tests.support.bundles import manifest, stock_session
from tests.support.layers import DIFFERENTIABLE, EXAMPLES

DENSE = """
def dense(float(R, K) X, float(U, K) W, float gain) -> (Y) {
    T(r, u) +=! X(r, k) * W(u, k)
    Y(r, u) = tanh(gain * T(r, u))
}
def pair(float(N) X, int32(N) I) -> (P, Q) { P(n) = X(n) * I(n)  Q(n) = X(n) * X(n) }
def pair_backward(float(N) X, int32(N) I, float(N) DQ, float(N) DP) -> (DX) { DX(n) = DP(n) * I(n) + 2 * DQ(n) * X(n) }
def pool(float(N) X, int32 step) -> (Y) { Y(p) +=! X(step * p + t) where t in 0:step }
"""


def leaves(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]


def assert_same_gradients(ours, theirs, inputs):
    found = [(y := f(*inputs), *torch.autograd.grad(y.square().sum(), inputs)) for f in (ours, theirs)]
    assert_close(*found, atol=1e-4, rtol=1e-4)


def test_tensors_are_used_where_they_lie():
    x, w = (leaf.detach() for leaf in leaves((5, 7), (7, 3)))
    dense, y = tc.define(DENSE, name="dense"), torch.empty(5, 3)
    version = y._version
    assert dense(x, w.T, 0.5, outputs=y) is y
    assert_close(y, torch.tanh(x @ w / 2))
    assert y._version > version
    with pytest.raises(tc.InputError, match="'W' must be a PyTorch array as the others are, not a NumPy array"):
        dense(x, w.T.numpy(), 0.5)
    with pytest.raises(tc.InputError, match="autograd cannot follow outputs="):
        dense(x.requires_grad_(), w.T, 0.5, outputs=y)


def test_strided_outputs_may_interleave_but_not_overlap():
    pair, x, memory = tc.define(DENSE, name="pair"), torch.arange(4.0), torch.zeros(5, 2)
    pair(x, torch.ones(4).int(), outputs=[memory[:4, 0], memory[:4, 1]])
    assert_close(memory[:4], torch.stack([x, x * x], 1))
    with pytest.raises(tc.InputError, match="two outputs must not share memory"):
        pair(x, torch.ones(4).int(), outputs=[memory[:4, 0], memory[1:, 0]])


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="there are no huge pages")
def test_a_large_new_output_asks_for_huge_pages():
    y = tc.define("def spread(float(N) X) -> (Y) { Y(n, k) = X(n) where k in 0:1048576 }")(torch.arange(10.0))
    assert_close(y[:, -1], torch.arange(10.0))
    areas = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:([^\n]*)", Path("/proc/self/smaps").read_text(), re.M | re.S)
    [flags] = (flags for start, end, flags in areas if int(start, 16) <= y[5].data_ptr() < int(end, 16))
    assert "hg" in flags.split()


def test_gradients_are_derived():
    dense = tc.define(DENSE, name="dense")
    assert_same_gradients(dense, lambda x, w, gain: torch.tanh(gain * x @ w.T), leaves((5, 7), (3, 7), ()))
    pool = tc.define(DENSE, name="pool")
    assert_same_gradients(lambda x: pool(x, 3), lambda x: x[:9].reshape(3, 3).sum(1), leaves(10))


def test_gradients_have_gradients():
    cube = tc.define("def cube(double(N) X) -> (Y) { Y(n) = X(n) * X(n) * X(n) }")
    assert torch.autograd.gradgradcheck(cube, [leaves(4)[0].double()])


def test_a_second_derivative_that_could_be_wrong_is_refused():
    product, [x] = tc.define("def product(float(N) X) -> (Y) { Y *=! X(n) }"), leaves(3)
    [slope] = torch.autograd.grad(product(x), x, create_graph=True)
    with pytest.raises(tc.InputError, match="cannot be derived in turn"):
        slope.sum().backward()


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_each_layer_of_the_database_passes_gradcheck(name):
    constants, arrays = EXAMPLES[name]
    source = re.sub(r"\bfloat\b", "double", tc.database[name]["lang"])
    tensors = [torch.from_numpy(np.array(array)) for array in arrays]
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in tensors]
    assert torch.autograd.gradcheck(tc.define(source, name=name, constants=constants or None), inputs)


def test_a_backward_of_ones_own_may_take_its_gradients_in_another_order():
    pair, counts = tc.define(DENSE, name="pair", training=True, backward="pair_backward"), torch.arange(4).int()

    def ours(x):
        p, q = pair(x, counts, reorder_function=lambda gradients: gradients[::-1])
        return p + 3 * q

    assert_same_gradients(ours, lambda x: x * counts + 3 * x * x, leaves(4))
    [x] = leaves(4)
    [swapped] = torch.autograd.grad(pair(x, counts)[0].sum(), x)
    assert_close(swapped, 2 * x)


def test_compiled_defs_can_be_joined():
    source = (
        "def f(float(N) X) -> (Y) { Y(n) = sin(X(n)) } def g(float(N) X, float(N) D) -> (Y) { Y(n) = cos(X(n)) * D(n) }"
    )
    [x] = leaves(6)
    joined = tc.make_autograd(tc.compile(source, "f", "naive", x), tc.compile(source, "g", "naive", x, x))
    assert_same_gradients(joined, torch.sin, [x])


@pytest.mark.parametrize("dynamic", [False, True])
def test_torch_compile_takes_a_layer_into_its_graph(dynamic):
    dense = tc.define(f"{DENSE} # which nothing has called: {dynamic}", name="dense")
    ours = torch.compile(lambda x, w: dense(x + 1, w, 0.5) * 2, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    assert_same_gradients(ours, lambda x, w: torch.tanh((x + 1) @ w.T / 2) * 2, leaves((5, 7), (3, 7)))


def test_torch_compile_follows_scalars_and_outputs():
    dense, pool = tc.define(DENSE, name="dense"), tc.define(DENSE, name="pool")
    x, w, long = (leaf.detach() for leaf in leaves((5, 7), (3, 7), 400))

    @torch.compile(fullgraph=True, backend="aot_eager")
    def both(gain, y):
        return dense(x, w, gain, outputs=y), pool(long, 200, cache="unread")

    for gain in (2.0, 3.0):
        _, sums = both(gain, y := torch.empty(5, 3))
        assert_close((y, sums), (torch.tanh(gain * x @ w.T), long.reshape(2, 200).sum(1)))


SQUARE = """def square(float(N) X, float s) -> (Y) { Y(n) = s * X(n) * X(n) }
def slope(float(N) X, float s, float(N) D) -> (Y) { Y(n) = 2 * s * X(n) * D(n) }"""


def test_a_tensor_without_memory_is_never_read():
    [x], square = leaves(4), tc.define(SQUARE, name="square")
    joined = tc.make_autograd(square, tc.compile(SQUARE, "slope", "naive", x, 1.0, x))
    assert_same_gradients(lambda x: joined(x, np.float32(3)), lambda x: square(x, np.float32(3)), [x])
    [zeros] = torch.autograd.grad(joined(x, 1.0).sgn().sum(), x)  # whose gradient is a tensor that stands for zeros
    assert not zeros.any()
    square(freed := torch.ones(4), 1.0)
    freed.untyped_storage().resize_(0)
    with pytest.raises(tc.InputError, match="no memory"):
        square(freed, 1.0)


def test_what_watches_tensors_sees_the_layer_or_is_refused():
    x, square = torch.arange(4.0), partial(lambda layer, x: layer(x, 1.0), tc.define(SQUARE, name="square"))
    assert_close(make_fx(lambda x: square(x))(x)(x + 1), (x + 1) ** 2)
    with pytest.raises(tc.InputError, match="vmap"):
        torch.vmap(square)(x[None])
    with forward_ad.dual_level(), pytest.raises(tc.InputError, match="forward-mode"):
        square(forward_ad.make_dual(x, x))


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense, [weights] = tc.define(DENSE, name="dense"), leaves((3, 7))
        self.weights = torch.nn.Parameter(weights)

    def forward(self, x):
        return self.dense(x, self.weights, 0.5).relu() + 1


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_an_exported_layer_fuses_with_its_neighbours(tmp_path, dynamo):
    network, (x, longer) = Network().eval(), (leaf.detach() for leaf in leaves((5, 7), (11, 7)))
    rows = {"dynamic_shapes": ({0: "rows"},)} if dynamo else {"dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(network, (x,), tmp_path / "model.onnx", input_names=["x"], dynamo=dynamo, **rows)
    bundle = tc.optimize(tmp_path / "model.onnx", tmp_path / "model.tc", budget=0, keep_all=True).path
    assert len(manifest(bundle)["kernels"]) == 1
    for with_library in (True, False):
        [y] = stock_session(bundle, with_library=with_library).run(None, {"x": longer.numpy()})
        assert_close(torch.from_numpy(y), torch.tanh(longer @ network.weights.T / 2).relu() + 1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_manuals_examples_run(tmp_path, monkeypatch):
    """They check their own results, and each goes on from the one before."""
    page = (Path(__file__).parents[2] / "docs/layers.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)), {"__name__": "manual"})
    assert {path.name for path in tmp_path.iterdir()} == {"128x256x64.tc.options", "network.onnx", "network.tc"}
