import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tc_onnx.tune import contest as contests
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.contest import Contest
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.keys import Key
from tc_onnx.tune.records import Record
from tc_onnx.tune.search import Search
from tc_onnx.tune.tuner import Tuner
from tc_onnx.tune.workers import Failure, LocalWorkers
from tests.support.kernels import MATMUL, first_choice, workload_of

WORKLOAD = workload_of(MATMUL, "WB")


@pytest.fixture(scope="module")
def backend(toolchain, tmp_path_factory):
    return CpuBackend(toolchain, tmp_path_factory.mktemp("build"), threads=2)


@pytest.fixture(scope="module")
def workers(backend):
    with closing(LocalWorkers(backend, 2)) as workers:
        yield workers


def tune(backend, workers, folder, budget, uses, named=()):
    steps, archive = [], Archive(Cache(folder), budget, named)
    results = Tuner(backend, workers, archive, lambda text, _: steps.append(text)).tune(uses)
    return results, [step for step in steps if step.startswith("Tuning")]


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        ("*(volatile int *)0 = 0;", "crashed: Segmentation fault"),
        ('for (;;) __asm__ volatile("");', "did not finish"),
        ("Y_[5] += 1;", "differs from the reference"),
        ('Y_[5] = __builtin_nanf("");', "differs from the reference"),
    ],
)
def test_a_bad_candidate_loses_only_itself(backend, workers, runner, monkeypatch, sabotage, reason):
    good = first_choice(WORKLOAD, backend.toolchain.host)
    bad = replace(good, source=good.source.replace("return TC_OK;", f"{sabotage} return TC_OK;"))
    monkeypatch.setattr(contests, "_LEAST_RUN_SECONDS", 4 if "finish" in reason else 60)
    contest = Contest(WORKLOAD, backend, workers, weight_bytes=1 << 20)
    contest.admit([(0,), (1,)], [bad, good], rounds=1)
    assert list(contest.times) == [(1,)]
    assert reason in contest.failures[0].reason


def test_a_worker_starts_without_the_slow_imports():
    code = """import sys, tc_onnx.tune.worker, tc_onnx.tune.cpu
print([name for name in ("ml_dtypes", "onnx", "cuda.bindings") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_error_in_a_worker_comes_back_as_a_failure(workers):
    [result] = workers.map(Bench.build, [(WORKLOAD, {})], timeout=60)
    assert isinstance(result, Failure)


def test_a_winner_is_cached_and_reused_without_search(backend, workers, tmp_path):
    first, generations = tune(backend, workers, tmp_path, 0.01, {WORKLOAD: 1})
    assert len(generations) == 1
    assert first[WORKLOAD].record.candidates > 1
    for budget in (0, 0.01):
        again, generations = tune(backend, workers, tmp_path, budget, {WORKLOAD: 1})
        assert (again[WORKLOAD].kernel.source, generations) == (first[WORKLOAD].kernel.source, [])
    further, generations = tune(backend, workers, tmp_path, 0.02, {WORKLOAD: 1})
    tried, seconds = zip(*further[WORKLOAD].record.curve, strict=True)
    assert generations
    assert tried[0] == 1 < first[WORKLOAD].record.candidates < tried[-1] == further[WORKLOAD].record.candidates
    assert list(seconds) == sorted(seconds, reverse=True)


def test_other_sizes_get_schedules_of_their_own_with_one_packing(backend, workers, runner, tmp_path):
    source = """def f(float(N, 16) A, float(16, 256) W, float(256, 8) V) -> (Y) {
        T(i, j) +=! A(i, k) * W(k, j)
        Y(i, j) +=! T(i, k) * V(k, j)
    }"""
    workload = replace(workload_of(source, "W", (1,)), other_sizes=((300,),))
    first, generations = tune(backend, workers, tmp_path, 0.01, {workload: 1})
    tuned = first[workload]
    assert generations
    assert tuned.kernel.workload == workload
    assert tuned.record.schedule["1.rows"] == 1 < tuned.record.variants[300,]["1.rows"]
    assert tuned.record.schedule["0.vectors"] == tuned.record.variants[300,]["0.vectors"]
    assert Record.from_json(tuned.record.to_json()) == tuned.record
    for rows in (0, 1, 2, 37, 1000):
        a, w, v = (np.random.default_rng(0).integers(-5, 5, n).astype("f") for n in ((rows, 16), (16, 256), (256, 8)))
        np.testing.assert_array_equal(runner.run(tuned.kernel, [a, w, v])[0], a @ w @ v)
    again, generations = tune(backend, workers, tmp_path, 0.01, {workload: 1})
    assert (again[workload].kernel.source, generations) == (tuned.kernel.source, [])


def test_the_budget_goes_first_to_where_the_time_goes(backend, workers, tmp_path):
    other = workload_of(MATMUL.replace("37", "38"), "WB")
    _, [generation] = tune(backend, workers, tmp_path, 0.01, {WORKLOAD: 1, other: 1_000_000})
    assert other.name in generation


def test_a_record_from_outside_the_space_is_replaced(backend, workers, tmp_path):
    Cache(tmp_path).put(Record(Key.of(WORKLOAD, backend), {"tasks": 5}, 1e-9, None, 1, 1e9))
    with pytest.warns(UserWarning, match="holds no schedule of this kernel"):
        results, _ = tune(backend, workers, tmp_path, 0, {WORKLOAD: 1})
    assert results[WORKLOAD].kernel.schedule == first_choice(WORKLOAD, backend.toolchain.host).schedule
    assert list(Cache(tmp_path).entries()) == [results[WORKLOAD].record]


def test_a_bad_named_record_leaves_the_caches_own_to_be_used(backend, workers, tmp_path, monkeypatch):
    schedule = first_choice(WORKLOAD, backend.toolchain.host).schedule
    Cache(tmp_path).put(good := Record(Key.of(WORKLOAD, backend), schedule, 1e-3, None, 99, 100))
    monkeypatch.delattr(Search, "_descend")  # it would be a tenth of a build from records
    with pytest.warns(UserWarning, match="holds no schedule of this kernel"):
        results, _ = tune(backend, workers, tmp_path, 0, {WORKLOAD: 1}, [replace(good, schedule={"tasks": 5})])
    assert [results[WORKLOAD].record] == list(Cache(tmp_path).entries()) == [good]


@pytest.mark.parametrize("is_faster", [True, False])
def test_a_new_shape_takes_its_neighbours_schedule_if_that_is_faster(
    backend, workers, tmp_path, monkeypatch, is_faster
):
    own = first_choice(WORKLOAD, backend.toolchain.host).schedule
    theirs = own | {"0.rows": 1 + (own["0.rows"] == 1)}
    Cache(tmp_path).put(Record(Key.of(workload_of(MATMUL.replace("37", "50"), "WB"), backend), theirs, 1, None, 9, 5))

    def race(self, genomes, _):
        self.times |= {genome: 1 + ((self.search.schedule(genome) == theirs) != is_faster) for genome in genomes}

    monkeypatch.setattr(Contest, "_race", race)
    results, generations = tune(backend, workers, tmp_path, 0, {WORKLOAD: 1})
    assert (results[WORKLOAD].kernel.schedule, generations) == (theirs if is_faster else own, [])


def test_kernels_that_differ_in_a_literal_share_one_search(backend, workers, tmp_path):
    source = "def f(float(8, 40) X) -> (Y) {{ Y(i, j) = X(i, j) * {} }}"
    workloads = [workload_of(source.format(factor), "") for factor in (0.25, 3.0)]
    results, _ = tune(backend, workers, tmp_path, 0.01, dict.fromkeys(workloads, 1))
    assert [results[workload].kernel.workload for workload in workloads] == workloads
    assert [results[workload].record for workload in workloads] == 2 * list(Cache(tmp_path).entries())
