"""Loops are lifted and held against unoptimised ONNX Runtime, or else are refused with a reason."""

import math

import numpy as np
import pytest

from tc_onnx.accuracy import relative_error
from tests.support.loops import FEED, loop, model, put, random_model
from tests.support.models import normal, oracle
from tests.support.seeds import seeds
from tests.support.translations import run_translation, translate

ROW = "row = Gather(x, i) "
NEXT = "after = Add(i, one) "
BOUNDS = NEXT + "start = Unsqueeze(i, first)  end = Unsqueeze(after, first) "


def folding(body, initial="v", trips="n"):
    return loop("z", f"{trips}, yes, {initial}", "s", body, "t")


def appending(body, joining):
    filling = loop("full", "n, yes, empty", "s", body + " t = SequenceInsert(s, piece)", "t")
    return f"empty = SequenceEmpty() {filling} {joining}"


def branches(chosen, otherwise):
    return f"t = If(c) <then_branch = a () => (p) {{ {chosen} }}, else_branch = b () => (q) {{ {otherwise} }}>"


def scan(attributes):
    return f"""total, rows = Scan(v, x, turned) <num_scan_inputs = 2, {attributes}, body = b (s, p, q) => (t, r) {{
        r = Sub(p, q)  t = Add(s, r)
    }}>"""


def counting(comparison):
    body = "row = Gather(x, k)  t = Add(s, row)  next = Add(k, two) " + comparison
    return loop("z, last", ", starts, v, zero", "s, k", body, "t, next", goes_on="on")


ELEMENT = "row = Gather(x, i)  e = Gather(row, j)  a = Unsqueeze(i, both)  b = Unsqueeze(j, both) "
PLACE = "at = Concat<axis = 1>(a, b)  r = Unsqueeze(e, first) "
LIFTED = {
    "scan output": loop("z", 'n, ""', "", ROW + "t = Softmax(row)", "t"),
    "iteration as a number": loop("z", 'n, ""', "", "f = Cast<to = 1>(i)  t = Mul(f, v)", "t"),
    "slice": loop("z", 'n, ""', "", BOUNDS + "t = Slice(x, start, end, first)", "t"),
    "unchanged": loop("same, z", "n, , v", "s", ROW + "t = Mul(row, s)", "s, t"),
    "unchanged and stacked": loop("same, z", "n, , v", "s", "", "s, s"),
    "overwritten": folding(ROW + "t = Tanh(row)"),
    "chain": folding(ROW + "a = Add(row, s)  b = Gather(y, i)  t = Sub(a, b)"),
    "product": folding(ROW + "t = Mul(s, row)"),
    "minimum": folding(ROW + "t = Min(s, row, v)"),
    "constant term": folding("t = Add(s, v)"),
    "first row as the term": folding("row = Gather(x, zero)  t = Add(s, row)"),
    "under Where": folding(ROW + "c = Less(row, nought)  a = Add(s, row)  t = Where(c, s, a)"),
    "record": folding(ROW + "c = Greater(row, s)  t = Where(c, row, s)"),
    "low record": folding(ROW + "c = Greater(s, row)  t = Where(c, row, s)"),
    "any": "none = Greater(v, half)" + folding(ROW + "c = Greater(row, half)  t = Or(s, c)", "none"),
    "integers": folding("square = Mul(i, i)  t = Add(s, square)", "two"),
    "wrapping": folding(
        "a = Cast<to = 6>(i)  k = Constant<value = int32 {1000000007}>()  b = Mul(a, k)  c = Cast<to = 7>(b)"
        " t = Min(s, c)",
        "two",
    ),
    "many choices": folding(
        ROW + "s0 = Identity(s)  c = Less(row, half)"
        + "".join(f" a{n} = Add(s{n}, row)  s{n + 1} = Where(c, a{n}, s{n})" for n in range(12)) + " t = Identity(s12)"
    ),
    "long way": folding(
        "r0 = Gather(s, i)" + "".join(f" r{n + 1} = Sin(r{n})" for n in range(60)) + put("t", "s", "i", "r60"), "y"
    ),
    "rows written": folding(ROW + "r = Exp(row)" + put("t", "s", "i", "r"), "y"),
    "own row": folding("own = Gather(s, i)  r = Softmax(own)" + put("t", "s", "i", "r"), "y"),
    "next row": "m = Sub(n, one)" + folding(NEXT + "r = Gather(s, after)" + put("t", "s", "i", "r"), "y", "m"),
    "backwards": folding(ROW + NEXT + "at = Neg(after)" + put("t", "s", "at", "row", "add"), "y"),
    "elements": folding(
        ROW + "r = Unsqueeze(row, first)  size = Shape(r)  at = Expand(i, size)  t = ScatterElements(s, at, r)", "y"
    ),
    "histogram": folding(
        ROW + "at = ArgMin<keepdims = 0>(row)  old = Gather(s, at)  new = Add(old, half)" + put("t", "s", "at", "new")
    ),
    "stack": appending(ROW + "piece = Neg(row)", "z = ConcatFromSequence<axis = -1, new_axis = 1>(full)"),
    "cat": appending(ROW + "piece = Neg(row)", "j = ConcatFromSequence<axis = 0>(full)  z = Relu(j)"),
    "unstacked": loop("rows", 'n, ""', "", ROW + "t = Neg(row)", "t")
    + "s = SplitToSequence<keepdims = 0>(rows)  z = ConcatFromSequence<axis = 0>(s)",
    "growing": folding(ROW + "t = Concat<axis = -1>(s, row)"),
    "while": "starts = Less(zero, n)" + counting("on = Less(next, n)"),
    "If on shapes": folding(
        ROW + "size = Size(row)  size1 = Shape(row)  c = Less(size, two)"
        + branches("p, at = TopK(row, size1)", "q = Add(s, row)")
    ),
    "If on data": folding(
        ROW + "m = ReduceSum(row)  c = Less(m, nought)" + branches(put("p", "s", "i", "row"), "q = Identity(s)"), "y"
    ),
    "nested writes": "m = Size(v)"
    + folding(
        loop("t", "m, , s", "u", ELEMENT + PLACE + "w = ScatterND(u, at, r)", "w", "j"),
        "y",
    ),
    "nested sums": "m = Size(v)  column = ReduceSum<keepdims = 0>(y, second)"
    + folding(loop("t", "m, , s", "u", ELEMENT + put("w", "u", "i", "e", "add"), "w", "j"), "column"),
    "nested counter": "m = Size(v)  minus = Neg(second)  flat = Reshape(y, minus)"
    + loop(
        "z, count",
        "n, , flat, zero",
        "s, k",
        loop("t, l", "m, , s, k", "u, h", ELEMENT + "g = Add(h, one)" + put("w", "u", "h", "e"), "w, g", "j"),
        "t, l",
    ),
}  # fmt: skip
REFUSED = {
    "recurrence": (folding(ROW + "a = Add(s, row)  t = Tanh(a)"), "recurrence"),
    "two operators": (folding(ROW + "a = Mul(s, half)  t = Add(a, row)"), "recurrence"),
    "subtracted": (folding(ROW + "t = Sub(row, s)"), "recurrence"),
    "running sums": (loop("last, z", "n, , v", "s", ROW + "t = Add(s, row)", "t, t"), "recurrence"),
    "previous row": (folding("p = Sub(i, one)  r = Gather(s, p)" + put("t", "s", "i", "r"), "y"), "recurrence"),
    "all rows": (folding("r = ReduceSum<keepdims = 0>(s, first)" + put("t", "s", "i", "r"), "y"), "recurrence"),
    "halves": ("h = Cast<to = 10>(v)" + folding("t = Add(s, h)", "h"), "16-bit"),
    "trips from data": ("m = ArgMax<keepdims = 0>(v)" + folding("t = Add(s, v)", trips="m"), "trip count is not known"),
    "condition from data": (
        loop("z", "n, yes, v", "s", "t = Add(s, v)  m = ReduceMax(t)  on = Less(m, half)", "t", "i", "on"),
        "condition is not known",
    ),
    "counted data": (
        folding(ROW + "c = Less(row, half)  found = NonZero(c)  k = Size(found)  t = Add(s, k)", "zero"),
        "has a NonZero",
    ),
    "long recurrence": (
        folding("r0 = Neg(s)" + "".join(f" r{n + 1} = Sin(r{n})" for n in range(300)) + " t = Neg(r300)"),
        "recurrence",
    ),
    "random": (folding("r = RandomUniformLike(v)  t = Add(s, r)"), "random numbers"),
    "random in a dead branch": (
        folding("c = Not(yes)" + branches("p = RandomUniformLike(v)", "q = Add(s, v)")),
        "random numbers",
    ),
    "no translation": (folding("r, at = TopK(v, second)  t = Add(s, r)"), "has a TopK"),
    "longer slices": (
        folding(BOUNDS + "r = Slice(x, first, end, first)  t = ReduceSum<keepdims = 0>(r, first)"),
        "shapes may change",
    ),
    "broadcast": (folding("t = Add(s, v)", "half"), "shape may change"),
    "triangle": (folding(loop("t", "i, , s", "u", "w = Add(u, v)", "w", "j")), "trip count changes"),
    "guarded read": (
        folding(NEXT + "c = Less(after, n)" + branches("p = Gather(x, after)", "q = Identity(v)")),
        "branch that is not taken",
    ),
    "sequence read": (appending("piece = Gather(x, i)", "z = SequenceAt(full, one)"), "goes to a SequenceAt"),
    "sequence given": (appending("piece = Gather(x, i)", "").replace("full", "z"), "output of the model"),
}  # fmt: skip


def assert_lifted(proto, folder, feeds=(FEED,)):
    translation = translate(proto, folder)
    for feed in feeds:
        assert relative_error(run_translation(translation, feed), oracle(proto, feed)) < 1e-5


def with_rows(count):
    return FEED | {"x": normal(count, 4), "y": normal(count, 4, seed=1)}


@pytest.mark.parametrize("name", LIFTED)
def test_a_loop_is_lifted(name, tmp_path):
    assert_lifted(model(LIFTED[name]), tmp_path)


@pytest.mark.parametrize("name", LIFTED)
def test_a_loop_is_lifted_for_any_number_of_rows(name, tmp_path):
    """With no rows, ONNX Runtime cannot join a sequence, and may not know a stack's other extents."""
    counts = [5, 1, 0] if "z = Loop(n, yes" in LIFTED[name] else [5, 1]
    assert_lifted(model(LIFTED[name], rows="rows"), tmp_path, map(with_rows, counts))


@pytest.mark.parametrize(
    "attributes",
    [
        "scan_input_axes = [0, 1]",
        "scan_input_axes = [-2, -1], scan_input_directions = [0, 1], scan_output_axes = [-1]",
        "scan_input_axes = [0, 1], scan_output_axes = [1], scan_output_directions = [1]",
    ],
)
def test_a_scan_follows_its_axes_and_directions(attributes, tmp_path):
    assert_lifted(model("turned = Transpose(y)" + scan(attributes), "total, rows", "r"), tmp_path)


@pytest.mark.parametrize("starts", ["Identity(yes)", "Not(yes)", "Less(two, n)"])
@pytest.mark.parametrize("comparison", ["Less(next, n)", "Greater(two, k)", "LessOrEqual(next, zero)", "Not(yes)"])
def test_a_condition_gives_the_trip_count(starts, comparison, tmp_path):
    proto = model(f"starts = {starts}" + counting(f"on = {comparison}"), "z, last", "rows")
    assert_lifted(proto, tmp_path, map(with_rows, [3, 4, 7]))


@pytest.mark.parametrize(("span", "step"), [("n, two", 1), ("n, one", 3), ("one, n", -2)])
def test_a_trip_count_may_be_rounded_up_in_floats(span, step, tmp_path):
    limit = f"d = Sub({span})  f = Cast<to = 1>(d)  q = Div(f, step)  c = Ceil(q)  m = Cast<to = 7>(c)"
    proto = model(limit + folding(ROW + "t = Add(s, row)", trips="m"), rows="rows", step=np.float32(step))
    assert_lifted(proto, tmp_path, map(with_rows, range(9)))


def test_a_nan_sets_no_record(tmp_path):
    x = FEED["x"].copy()
    x[2, :2] = np.nan
    assert_lifted(model(LIFTED["record"]), tmp_path, [FEED | {"x": x}])


@pytest.mark.parametrize("name", REFUSED)
def test_any_other_loop_is_refused_with_a_reason(name, tmp_path):
    text, reason = REFUSED[name]
    translation = translate(model(text), tmp_path)
    [given] = [why for node, why in translation.refusals.items() if node.is_a("Loop")]
    assert reason in given


def test_what_follows_a_recurrence_is_translated(tmp_path):
    translation = translate(model(REFUSED["recurrence"][0] + "w = Relu(z)", "w"), tmp_path)
    assert [node.proto.op_type for node in translation.refusals] == ["Loop"]


def large_fold(term):
    body = f"a = Gather(big, i)  b = Transpose(a)  p = MatMul(a, b)  {term}  t = Add(s, r)"
    text = folding(body, "total", "many")
    return model(text, inputs=", float[512, 256, 2] big, float[256, 256] total", many=np.int64(512))


def test_a_fold_holds_no_large_value_of_all_iterations(tmp_path):
    translation = translate(large_fold("r = Transpose(p)"), tmp_path)
    [statements] = translation.statements.values()
    assert max(math.prod(statement.target.sizes) for statement in statements) <= 512 * 256 * 2
    [reason] = translate(large_fold("r = Tanh(p)"), tmp_path).refusals.values()
    assert "too much memory" in reason


def test_a_sum_of_large_products_is_right(tmp_path, monkeypatch):
    monkeypatch.setattr("tc_onnx.patterns.loops.memory._ALWAYS_AFFORDABLE", 0)
    monkeypatch.setattr("tc_onnx.patterns.loops.memory._MOST_GROWTH", 0.5)
    body = "a = Gather(big, i)  b = Transpose(a)  p = MatMul(a, b)  t = Add(s, p)"
    proto = model(folding(body, "total"), inputs=", float[6, 5, 2] big, float[5, 5] total")
    assert_lifted(proto, tmp_path, [FEED | {"big": normal(6, 5, 2), "total": normal(5, 5)}])


@pytest.mark.parametrize("seed", seeds(60))
def test_a_random_loop_is_lifted_rightly_or_is_a_recurrence(seed, tmp_path):
    translation = translate(proto := random_model(seed), tmp_path)
    if translation.refusals:
        assert all("recurrence" in reason for reason in translation.refusals.values())
    else:
        assert relative_error(run_translation(translation, FEED), oracle(proto, FEED)) < 1e-5


def test_most_random_loops_are_lifted(tmp_path):
    assert sum(not translate(random_model(seed), tmp_path).refusals for seed in range(20)) >= 15
