import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from tc_onnx.kernels.cpu.target import PORTABLE
from tc_onnx.tune import contest as contests
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.contest import Contest
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.records import Cache, Key, Record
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


def tune(backend, workers, folder, budget, uses):
    steps = []
    results = Tuner(backend, workers, Cache(folder), budget, lambda text, _: steps.append(text)).tune(uses)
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
    assert tune(backend, workers, tmp_path, 0.02, {WORKLOAD: 1})[1]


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


def test_the_key_holds_all_that_decides_a_winner(backend):
    toolchain = backend.toolchain
    keys = [
        Key.of(WORKLOAD, backend),
        Key.of(workload_of(MATMUL.replace("37", "38"), "WB"), backend),
        Key.of(workload_of(MATMUL.replace("+ B", "- B"), "WB"), backend),
        Key.of(workload_of(MATMUL, "B"), backend),
        Key.of(WORKLOAD, replace(backend, threads=3)),
        Key.of(WORKLOAD, replace(backend, toolchain=replace(toolchain, version="other"))),
        Key.of(
            WORKLOAD,
            replace(
                backend,
                toolchain=replace(
                    toolchain, host=replace(toolchain.host, instructions=replace(PORTABLE, name="other"))
                ),
            ),
        ),
    ]
    assert len({key.digest for key in keys}) == len(keys)


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"format": 1}', '{"format": 99}'])
def test_a_damaged_record_is_skipped_with_a_warning(backend, tmp_path, damage):
    cache, record = Cache(tmp_path), Record(Key.of(WORKLOAD, backend), {"tasks": 1}, 1e-3, None, 1, 5.0)
    cache.put(record)
    assert cache.get(record.key) == record
    next(tmp_path.rglob("*.json")).write_text(damage)
    with pytest.warns(UserWarning, match="damaged tuning record"):
        assert cache.get(record.key) is None


def test_a_record_from_outside_the_space_is_not_used(backend, workers, tmp_path):
    Cache(tmp_path).put(Record(Key.of(WORKLOAD, backend), {"tasks": -5}, 1e-9, None, 1, 1e9))
    results, _ = tune(backend, workers, tmp_path, 0, {WORKLOAD: 1})
    assert results[WORKLOAD].kernel.schedule == first_choice(WORKLOAD, backend.toolchain.host).schedule
