"""Faults that users have reported against other optimisers, through compiled kernels and with their right values.

The graphs of one opset are optimised side by side, as one model. Faults in a graph's interface are in `test_graphs`,
those of large files in `test_external_data`, and a slower result in `test_selection`.
"""

import subprocess
import sys
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnx
import onnx.compose
import pytest

import tc_onnx
from tc_onnx.selection import Selection
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal, oracle, saved

f32, INF, NAN = np.float32, np.inf, np.nan


@dataclass(frozen=True)
class Case:
    nodes: str  # from `x` to `y`
    x: np.ndarray
    y: object = None  # where it is not given, what unoptimised ONNX Runtime says
    constants: dict = field(default_factory=dict)
    opset: int = 19
    may_stay: bool = False  # with ONNX Runtime

    @property
    def model(self):
        model = model_from_text(f"g (float x) => (y) {{ {self.nodes} }}", self.opset, **self.constants)
        element = onnx.helper.np_dtype_to_tensor_dtype(self.x.dtype)
        model.graph.input[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(element, self.x.shape))
        for number, node in enumerate(model.graph.node):
            node.name = str(number)
        return model


def integers(**lists):
    return {name: np.array(values, np.int64) for name, values in lists.items()}


def norm(reduction):
    return f"""m = ReduceMean<{reduction}>(x)  d = Sub(x, m)  p = Pow(d, two)  v = ReduceMean<{reduction}>(p)
        e = Add(v, epsilon)  s = Sqrt(e)  n = Div(d, s)  t = Mul(n, g)  y = Add(t, b)"""


NORM = {"two": f32(2), "epsilon": f32(1e-5), "g": f32([1, 2, 3]), "b": f32([4, 5, 6])}
FILTERS = {"u": normal(2, 2, 3, 3), "v": normal(2, 2, 3, 3, seed=1)}
STATISTICS = {"a": f32([1, 2]), "b": f32([3, 0.5])}
MASKED = np.where([[False] * 200, [False] * 199 + [True]], 0, -INF).astype(f32)
WINDOWS = "kernel_shape = [{}], strides = [2], pads = [1, 1], ceil_mode = 1"

CASES = {
    "a producer with two readers": Case(
        "p = Pad(x, pads)  a = Conv(p, u)  b = Conv(p, v)  y = Concat<axis = 1>(a, b, a)",
        normal(1, 2, 4, 4),
        constants=FILTERS | integers(pads=[0, 0, 1, 1] * 2),
    ),
    "norms after convolutions that share a weight": Case(
        """c = Conv(x, u)  d = Conv(x, u)  e = Conv(x, v)  p = BatchNormalization(c, a, a, b, b)
        q = BatchNormalization(d, b, a, b, a)  r = BatchNormalization(e, a, b, a, b)  y = Concat<axis = 1>(p, q, r)""",
        normal(1, 2, 4, 4),
        constants=FILTERS | STATISTICS,
    ),
    "a norm's look-alike that drops its axis": Case(norm("axes = [-1], keepdims = 0"), normal(3, 3), None, NORM, 11),
    "a norm's look-alike along columns": Case(norm("axes = [0]"), normal(3, 3), None, NORM, 11),
    "a norm that its scale widens": Case(norm("axes = [-1]"), f32([[7]]), [[4, 5, 6]], NORM, 11),
    "a transpose that swaps nothing": Case(
        "t = Transpose<perm = [0, 1]>(x)  p = MatMul(t, w)  y = Add(p, w)",
        f32([[1, 2], [3, 4]]),
        [[2, 4], [3, 8]],
        {"w": f32([[1, 1], [0, 1]])},
    ),
    "a scale that adds a dimension": Case(
        "s = Mul(x, c)  y = MatMul(s, w)", np.array(2, f32), [6, 12], {"c": f32([3]), "w": f32([[1, 2]])}
    ),
    "zeros that a pool must not ignore": Case(
        "p = Pad(x, pads)  y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(p)",
        np.full((1, 1, 2, 2), -1, f32),
        np.zeros((1, 1, 2, 2)),
        integers(pads=[0, 0, 1, 1] * 2),
    ),
    "reshapes with allowzero": Case(
        "r = Reshape(x, first)  y = Reshape<allowzero = 1>(r, second)",
        normal(0, 6, 2),
        np.zeros((0, 0, 3)),
        integers(first=[3, 2, -1], second=[0, 0, 3]),
        may_stay=True,
    ),
    "a strided slice of a reversed one": Case(
        "r = Slice(x, nine, zero, zero, back)  y = Slice(r, zero, nine, zero, two)",
        np.arange(10, dtype=f32),
        [9, 3],
        integers(nine=[9], zero=[0], back=[-3], two=[2]),
    ),
    "an old softmax flattens": Case("y = Softmax(x)", np.zeros((1, 2, 2), f32), np.full((1, 2, 2), 0.25), opset=11),
    "negative indices": Case("y = Gather(table, x)", np.array([-1, -3]), [30, 10], {"table": f32([10, 20, 30])}),
    "no cell beyond the padding counts": Case(
        f"y = AveragePool<{WINDOWS.format(3)}, count_include_pad = 1>(x)", np.ones((1, 1, 4), f32), [[[2 / 3, 1, 0.5]]]
    ),
    "no window is all padding": Case(
        f"p = AveragePool<{WINDOWS.format(2)}>(x)  y = Neg(p)", f32([[range(5)]]), [[[0, -1.5, -3.5]]], may_stay=True
    ),
    "floor and truncation": Case(
        "d = Div(x, two)  m = Mod(x, two)  f = Mod<fmod = 1>(x, two)  y = Concat<axis = 0>(d, m, f)",
        np.int32([-7]),
        [-3, 1, -1],
        {"two": np.int32(2)},
    ),
    "a cast to integers loses": Case("i = Cast<to = 6>(x)  y = Cast<to = 9>(i)", f32([0.2, 1.2]), [False, True]),
    "ties round to even": Case("y = Round(x)", f32([0.5, 1.5, 2.5] * 9), [0, 2, 2] * 9),
    "a maximum keeps NaN": Case("y = Relu(x)", f32([2, NAN, -1] * 9), [2, NAN, 0] * 9),
    "a variance that cancels": Case(
        "y = LayerNormalization(x, g)", f32([range(40000, 40004)]), [[-1.341635, -0.447212, 0.447212, 1.341635]],
        {"g": np.ones(4, f32)},
    ),
    "rows that are masked": Case("y = Softmax(x)", MASKED, [[NAN] * 200, [0] * 199 + [1]]),
    # 16-bit floats loosen the tolerance of a whole model, so these have their own.
    "a cast to halves loses": Case("h = Cast<to = 10>(x)  y = Cast<to = 1>(h)", f32([123456.7]), [INF], opset=23),
    "squares of halves overflow": Case(
        "y = RMSNormalization(x, g)", np.full((1, 64), 8000, np.float16), np.ones((1, 64)),
        {"g": np.ones(64, np.float16)}, opset=23,
    ),
    "attention gives zeros for a masked row": Case(
        "y = Attention(x, x, x, mask)", f32([[[[1, 2], [3, 4]]]]), [[[[0, 0], [3, 4]]]],
        {"mask": np.array([[False, False], [False, True]])}, opset=23, may_stay=True,
    ),
}  # fmt: skip


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    @cache
    def of_opset(opset):
        cases = {name: case for name, case in CASES.items() if case.opset == opset}
        whole, *others = (onnx.compose.add_prefix(case.model, f"{name}/") for name, case in cases.items())
        for other in others:
            whole.graph.MergeFrom(other.graph)
        bundle = optimised(whole, tmp_path_factory.mktemp("pitfalls"))
        results = tc_onnx.load(bundle).run(None, {f"{name}/x": case.x for name, case in cases.items()})
        return dict(zip(cases, results, strict=True)), manifest(bundle)["refusals"]

    return of_opset


@pytest.mark.filterwarnings("ignore:ONNX Runtime's optimisations break the original")
@pytest.mark.parametrize("name", CASES)
def test_pitfall(outcome, name):
    case = CASES[name]
    results, refusals = outcome(case.opset)
    expected = oracle(case.model, {"x": case.x})[0] if case.y is None else np.asarray(case.y)
    assert results[name].shape == expected.shape
    np.testing.assert_allclose(results[name], expected, rtol=1e-5, atol=1e-5)
    assert case.may_stay or not [each for each in refusals if each["node"].startswith(f"{name}/")]


def test_a_fault_of_onnx_runtimes_optimiser_in_its_own_nodes_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(
        Selection, "choose", lambda self, **_: self._candidate(dict.fromkeys(self.compiler.graph.nodes[1:], ""))
    )
    nodes = "x = Tanh(z)  " + norm("axes = [-1], keepdims = 0")
    with pytest.warns(UserWarning, match="own optimisations change 'y'"):
        optimised(model_from_text(f"g (float[3, 3] z) => (y) {{ {nodes} }}", 11, **NORM), tmp_path)


_TWO_SESSIONS = """
import sys, numpy, tc_onnx
for first in (0, 1):
    sessions = [tc_onnx.load(sys.argv[1]) for _ in range(2)]
    del sessions[first]
    print(sessions.pop().run(None, {"x": numpy.ones((4, 8), "f")})[0].sum())
"""


def test_models_that_differ_in_weights_share_a_record_and_nothing_else(tmp_path):
    """The second is optimised in a new process. It also outlives its library, whichever session closes first."""
    text, cache_dir = "g (float[4, 8] x) => (y) { y = MatMul(x, w) }", tmp_path / "cache"
    first, second = (model_from_text(text, w=np.full((8, 40), n, f32)) for n in (1, 2))
    optimised(first, tmp_path, budget=0.01, cache_dir=cache_dir)
    [record] = cache_dir.rglob("*.json")
    flags = ["-o", tmp_path / "second.tc", "--budget", "0", "--keep-all", "--threads", "2", "--cache-dir", cache_dir]
    subprocess.run([sys.executable, "-m", "tc_onnx", "optimize", saved(second, tmp_path), *flags], check=True)
    assert next(tmp_path.glob("second.tc/kernels/*.json")).read_text() == record.read_text()
    assert_same_results(second, tmp_path / "second.tc", {"x": normal(4, 8)})
    sums = subprocess.check_output([sys.executable, "-c", _TWO_SESSIONS, tmp_path / "second.tc"], text=True)
    assert sums.split() == ["2560.0"] * 2
