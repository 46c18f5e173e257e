"""The zoo's benchmark, on tiny models and made-up times."""

import json
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.zoo import chart, racing, tables
from benchmarks.zoo.building import built, search_gain
from benchmarks.zoo.peaks import Peaks
from benchmarks.zoo.results import OPENVINO, ORT, OURS, Cost, Heat, Results, Row, merged
from benchmarks.zoo.work import Work, work_of
from models.zoo import CASES, Case
from tc_onnx.bundle.manifest import Manifest
from tests.support.models import model_from_text, normal, saved


def row(key, ort, openvino, ours, error=0.0):
    times = {ORT: [ort] * 3, OPENVINO: [openvino] * 3, OURS: [ours] * 3}
    heats = [Heat(1, times, {OURS: error}, 0.5, []), Heat(2, times | {OURS: [ours / 4] * 3}, {OURS: 0.0}, 0.25, [])]
    return Row(key, f"<{key}>", 3.0, Cost(100, 120, 800), 1.1, heats)


def results(*rows):
    return Results({"Processor": "any"}, [str(Peaks(1, 5e10, 2e10))], list(rows))


def cells(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]


def test_convolutions_count_by_the_direct_algorithm(tmp_path):
    text = """g (float[1, 4, n] x) => (float[1, 5, m] y) {
        grouped = Conv <group = 2, strides = [2]> (x, w)
        y = ConvTranspose <strides = [4]> (grouped, u)
    }"""
    path = saved(model_from_text(text, w=normal(6, 2, 3), u=normal(6, 5, 8)), tmp_path)
    assert work_of(path, {"x": normal(1, 4, 21)}) == Work(10 * 6 * 2 * 3 + 10 * 6 * 5 * 8, 4 * (36 + 240))


@pytest.mark.parametrize(("head", "weights"), [("other", 3 * 8 + 800), ("table", 800)])
def test_a_table_counts_with_the_rows_that_are_read_and_constant_products_are_free(tmp_path, head, weights):
    text = f"""g (int64[n] ids) => (float[n, 100] y) {{
        x = Gather (table, ids)
        square = MatMul (w, w)
        mixed = MatMul (x, square)
        y = Gemm <transB = 1> (mixed, {head})
    }}"""
    path = saved(model_from_text(text, table=normal(100, 8), other=normal(100, 8), w=normal(8, 8)), tmp_path)
    assert work_of(path, {"ids": np.arange(3)}) == Work(3 * 8 * 8 + 3 * 8 * 100, 4 * (weights + 64))


def test_the_floor_is_the_longer_of_multiplying_and_reading():
    peaks = Peaks(1, multiply_adds=100, read_bytes=10)
    assert (peaks.floor(Work(300, 10)), peaks.floor(Work(300, 50))) == (3, 5)


def test_each_side_follows_each_other_equally_often(monkeypatch):
    turns = []
    monkeypatch.setattr(racing, "burst", lambda side, feed, runs: turns.append(side) or 1.0)
    racing.alternate({name: name for name in "abc"}, {}, rounds=2)
    assert sorted(map("".join, pairwise(turns[2:]))) == ["ab", "ac", "ba", "bc", "ca", "cb"]


def test_a_kept_bundle_is_reused_and_its_search_gain_is_weighted_by_calls(tmp_path):
    bundle = tmp_path / "tiny.tc"
    (bundle / "kernels").mkdir(parents=True)
    records = {"thrice": (3, 1.0, 2.0), "once": (1, 4.0, None), "never_run": (1, None, None)}
    for name, (_, best, first) in records.items():
        (bundle / f"kernels/{name}.json").write_text(json.dumps({"seconds": best, "first_choice_seconds": first}))
    kernels = [{"name": name, "calls": [[]] * calls} for name, (calls, _, _) in records.items()]
    Manifest(None, "model.onnx", [], {}, 1, {}, {"before": 5, "after": 1}, kernels, [], 0.0, None).write(bundle)
    assert built(Case("tiny", "Tiny", pytest.fail, pytest.fail, 1.0), tmp_path, budget=0) == (bundle, None)
    assert search_gain(bundle) == 10 / 7


def test_the_tables_hold_the_bundle_against_the_faster_rival():
    text = tables.markdown(results(row("a", 3, 2, 1), row("b", 1, 2, 2), row("c", 1, 1, 1, error=0.5)))
    _, _, a, b, c, mean, _, _, _, first_heat, *_ = cells(text.replace("\N{MULTIPLICATION SIGN}", "x"))
    assert a == ["<a>", "4.00x", "3.00x, met", "120 s", "800 MB", "1.10x"]
    assert (b[1:3], c[2], mean[1]) == (["1.00x", "3.00x, missed"], "3.00x, wrong outputs", "2.00x")
    assert first_heat[5:8] == ["2.00x (2.00 to 2.00)", "500.0 ms", "2.00"]
    assert "<c>: Bundle is off by 5e-01" in text


def test_the_bars_are_in_proportion():
    picture = ElementTree.fromstring(chart.svg(results(row("a", 3, 2, 1), row("b", 1, 2, 2))))
    _, *bars = picture.findall("{*}rect")
    widths = [float(bar.get("width")) for bar in bars]
    assert [width / widths[1] for width in widths] == pytest.approx([4, 1, 2], rel=0.01)
    assert "<a>" in picture.itertext()


def test_of_merged_runs_the_later_row_counts(tmp_path):
    first, second = results(row("b", 9, 9, 1), row("a", 3, 2, 1)), results(replace(row("b", 1, 2, 2), cost=None))
    for number, run in enumerate((first, second)):
        run.write(tmp_path / f"{number}.json")
    runs = [Results.read(tmp_path / f"{number}.json") for number in range(2)]
    assert merged(runs, order=["a", "b"]) == results(first.rows[1], second.rows[0])
    with pytest.raises(ValueError, match="processor"):
        merged([first, replace(second, setting={})], order=[])


def test_the_feeds_are_the_same_each_time():
    for case in CASES.values():
        np.testing.assert_equal(case.feed(), case.feed())
