"""Loops go through the whole product, and their bundles run with and without the library."""

import numpy as np
import onnx
import pytest
import torch

from tc_onnx.accuracy import relative_error
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.loops import FEED, loop, model, put
from tests.support.models import normal, oracle
from tests.support.translations import results

SEVERAL = (
    "t = Tanh(x)  empty = SequenceEmpty()"
    + loop(
        "total, table, rows",
        "n, yes, v, y, empty",
        "a, b, c",
        "row = Gather(t, i)  p = MatMul(row, w)  q = local.Twice(p)  d = Add(a, q)  f = SequenceInsert(c, q)"
        + put("e", "b", "i", "p", "add"),
        "d, e, f",
    )
    + "joined = ConcatFromSequence<axis = 0, new_axis = 1>(rows)  z = Mul(joined, total)"
    + loop("state, others", "n, yes, total, empty", "g, h", "k = Tanh(g)  l = SequenceInsert(h, g)", "k, l", "j")
    + "history = ConcatFromSequence<axis = 0>(others)"
)
TWICE = '<domain: "local", opset_import: ["" : 18]> Twice (a) => (b) { b = Add(a, a) }'


def test_a_bundle_holds_the_lifted_loop_in_its_function_and_leaves_a_recurrence(tmp_path):
    original = model(SEVERAL, "z, table, state, history", "rows", w=normal(4, 4))
    original.functions.append(onnx.parser.parse_function(TWICE))
    original.opset_import.add(domain="local", version=1)
    bundle = optimised(original, tmp_path)
    for rows in (1, 9):
        assert_same_results(original, bundle, FEED | {"x": normal(rows, 4), "y": normal(rows, 4, seed=1)})
    rewritten = onnx.load(bundle / "model.onnx")
    assert [node.op_type for node in rewritten.graph.node] == ["SequenceEmpty", "Region1", "Loop", "ConcatFromSequence"]
    assert next(node for node in original.graph.node if node.op_type == "Loop") in rewritten.functions[-1].node
    assert "recurrence" in next(each["reason"] for each in manifest(bundle)["refusals"] if each["operator"] == "Loop")


def test_a_loop_stays_if_its_own_sum_drifts(tmp_path):
    original = model(
        loop("z", "many, yes, v", "s", "t = Add(s, step)", "t"), many=np.int64(30000), step=np.float32(0.1)
    )
    with pytest.warns(UserWarning, match="no loop is lifted"):
        bundle = optimised(original, tmp_path)
    assert manifest(bundle)["library"] is None
    assert "failed its check" in manifest(bundle)["refusals"][0]["reason"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [11, 17])
def test_what_pytorch_exports_is_lifted(opset, tmp_path):
    def loops(x):
        assigned, nested, total, rows = torch.zeros_like(x), torch.zeros_like(x), torch.zeros(x.size(1)), []
        for i in range(1, x.size(0)):
            assigned[i] += torch.softmax(x[i - 1], 0)
        for i in range(x.size(0)):
            for j in range(x.size(1)):
                nested[i, j] = x[i, j] * j
        for j in range(x.size(1)):
            nested[:, j] += x[:, 0]
        for row in x:
            rows.append(row * 2)
            if row.sum() > 0:
                total = total + row
        return assigned, nested, total, torch.cat(rows)

    path, names = tmp_path / "exported.onnx", {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(torch.jit.script(loops), (torch.zeros(6, 4),), path, opset_version=opset, dynamo=False, **names)
    feed = {"x": normal(7, 4)}
    assert relative_error(results(onnx.load(path), feed, tmp_path), oracle(path, feed)) < 1e-5
