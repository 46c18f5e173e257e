"""Records, the cache and the rules of the archive. Nothing here is compiled."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tc_onnx.errors import RunError
from tc_onnx.kernels.cpu.target import PORTABLE
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.keys import Key
from tc_onnx.tune.record_files import collection, read_entries
from tc_onnx.tune.records import Choice, Record
from tests.support.kernels import MATMUL, workload_of


@pytest.fixture(scope="module")
def backend(toolchain):
    return CpuBackend(toolchain, None, threads=2)


@pytest.fixture
def record(backend):
    def make(rows=37, budget=5.0, on=backend, **fields):
        key = Key.of(workload_of(MATMUL.replace("37", str(rows)), "WB"), on)
        return replace(Record(key, {"tasks": 1}, 1e-3, None, 7, budget), **fields)

    return make


def cache_of(folder, *entries):
    cache = Cache(folder)
    for entry in entries:
        cache.put(entry)
    return cache


def choice_on(backend, *records, **fields):
    basis = {each.key.digest: each.fingerprint for each in records}
    return replace(Choice(Key.of_choice("m", [[]], backend), {0: "slow", 3: "slow"}, True, basis, "1", False), **fields)


def test_the_key_holds_all_that_decides_a_winner(backend):
    toolchain, workload = backend.toolchain, workload_of(MATMUL, "WB")
    host = replace(toolchain.host, instructions=replace(PORTABLE, name="other"))
    keys = [
        Key.of(workload, backend),
        Key.of(workload_of(MATMUL.replace("37", "38"), "WB"), backend),
        Key.of(workload_of(MATMUL.replace("+ B", "- B"), "WB"), backend),
        Key.of(workload_of(MATMUL, "B"), backend),
        Key.of(workload, replace(backend, threads=3)),
        Key.of(workload, replace(backend, toolchain=replace(toolchain, version="other"))),
        Key.of(workload, replace(backend, toolchain=replace(toolchain, host=host))),
    ]
    assert len({key.digest for key in keys}) == len(keys)


def test_the_key_holds_no_float(backend):
    source = "def f(float(8) X) -> (Y) {{ Y(i) = X(i) * {} }}"
    assert len({Key.of(workload_of(source.format(x), ""), backend) for x in ("0.25", "-3.0", "1e-12", "2.5e20")}) == 1


def test_a_file_gives_back_what_was_written(backend, record, tmp_path):
    full = record(variants={(3, 4): {"tasks": 2}}, curve=((1, 2.0), (7, 1.0)), spent=0.5, neighbour="ab")
    entries = [choice_on(backend, full), full, record(38, is_estimate=True)]
    (tmp_path / "all.json").write_text(collection(entries))
    assert sorted(read_entries(tmp_path / "all.json"), key=entries.index) == entries
    assert collection(entries) == collection(reversed(entries))


@pytest.mark.parametrize("text", ["", "{", "[]", "null", '{"format": 1}', '{"format": true}', "[" * 100_000, "\0\xff"])
def test_a_damaged_file_is_skipped_with_a_warning(record, tmp_path, text):
    cache = cache_of(tmp_path, record())
    [path] = cache.paths()
    path.write_text(text)
    with pytest.warns(UserWarning, match="damaged tuning record"):
        assert cache.get(record().key.digest) is None
    with pytest.warns(UserWarning, match="damaged tuning record"):
        assert read_entries(path) == []
    assert cache.put(record())
    assert list(cache.entries()) == [record()]


@pytest.mark.parametrize(
    "change",
    [
        {"format": 2},
        {"schedule": {"tasks": "1); system(0); ("}},
        {"schedule": {"tasks": 1.5}},
        {"schedule": {"tasks": 10**400}},
        {"schedule": [1]},
        {"seconds": float("nan")},
        {"seconds": -1},
        {"budget": float("inf")},
        {"budget": 10**400},
        {"curve": [[1]]},
        {"variants": [{"sizes": ["*/"], "schedule": {}}]},
        {"key": {"comprehension": 1}},
    ],
    ids=lambda change: str(change)[:30],
)
def test_a_bad_record_costs_only_itself(record, tmp_path, change):
    listed = [record(38).to_data() | change, record().to_data()]
    (tmp_path / "all.json").write_text(json.dumps({"format": 1, "records": listed}))
    with pytest.warns(UserWarning, match="newer" if "format" in change else "damaged"):
        assert read_entries(tmp_path / "all.json") == [record()]


def test_damage_to_a_key_is_noticed(record, tmp_path):
    [path] = cache_of(tmp_path, record()).paths()
    path.write_text(path.read_text().replace("37", "39"))
    with pytest.warns(UserWarning, match="damaged tuning record .* its key is not the one"):
        assert Cache(tmp_path).get(record().key.digest) is None


def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe.json")
    with pytest.warns(UserWarning, match="not a plain file"):
        assert read_entries(tmp_path / "pipe.json") == []


def test_a_choice_cannot_name_a_file_outside_the_cache(record, tmp_path):
    (cache := Cache(tmp_path)).folder.mkdir()
    (tmp_path / "secret.json").write_text("{")
    assert cache.get("../secret") is None
    assert not cache._warned_of


def test_a_cache_that_cannot_be_written_warns_once(record, tmp_path):
    (tmp_path / "file").touch()
    archive = Archive(Cache(tmp_path / "file"), 5)
    with pytest.warns(UserWarning, match="cannot be kept") as caught:
        list(map(archive.keep, [record(), record(38)]))
    assert (len(caught), archive.settled(record().key)) == (1, record())


@pytest.mark.filterwarnings("error")
def test_a_reader_never_sees_half_a_record(record, tmp_path):
    first = record(curve=((1, 1.0),) * 300)

    def work(number):
        (cache := Cache(tmp_path)).put(replace(first, candidates=number))
        return cache.get(first.key.digest)

    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(work, range(100)))
    assert len(list((tmp_path / "records").iterdir())) == 1


def test_a_shorter_search_does_not_replace_a_longer_one(record, tmp_path):
    short = Archive(Cache(tmp_path), 1)
    assert not short.settled(record().key)
    cache = cache_of(tmp_path, record(budget=0.0, spent=50.0))
    short.keep(record(budget=1.0))
    assert [each.spent for each in cache.entries()] == [50]


@pytest.mark.parametrize(
    ("budget", "named", "may_tune", "is_settled"),
    [
        (0, False, True, True),
        (5, False, True, True),
        (6, False, True, False),
        (6, True, True, True),
        (6, False, False, True),
    ],
)
def test_only_a_larger_budget_reopens_a_record_and_only_one_from_the_cache(
    record, tmp_path, budget, named, may_tune, is_settled
):
    archive = Archive(cache_of(tmp_path, record()), budget, [record()] * named, may_tune=may_tune)
    assert (archive.settled(record().key) == record()) == is_settled


def test_the_first_named_record_goes_before_all_others(record, tmp_path):
    first, second, cached = (record(budget=n, schedule={"tasks": n}) for n in (1, 2, 3))
    assert Archive(cache_of(tmp_path, cached), 0, [first, second]).settled(first.key) == first


def test_a_rejected_record_gives_way_to_the_next_and_its_copies_go_with_it(record, tmp_path):
    first, second, cached = (record(schedule={"tasks": n}) for n in (1, 2, 3))
    archive = Archive(cache_of(tmp_path, cached), 0, [first, second, first])
    for expected in (first, second, cached):
        assert archive.settled(first.key) == expected
        archive.use(expected)
        with pytest.warns(UserWarning, match="for this: it is wrong"):
            archive.reject(first.key, "this", "it is wrong")
    assert (archive.settled(first.key), archive.prior(first.key), archive.used) == (None, None, {})


def test_a_named_record_that_is_only_near_says_so(backend, record, tmp_path):
    archive = Archive(Cache(tmp_path), 5, [record(on=replace(backend, threads=9))])
    with pytest.warns(UserWarning, match="only a starting point, since its thread count is 9, not 2") as caught:
        archive.warn_of_near_misses([record(38).key, record().key])
    assert len(caught) == 1


def test_the_neighbours_are_the_nearest_by_ratio_that_were_searched(backend, record, tmp_path):
    other_kernel = replace(record(100), key=Key.of(workload_of(MATMUL.replace("37", "100"), "B"), backend))
    elsewhere = record(101, on=replace(backend, threads=9))
    cache = cache_of(tmp_path, record(8), record(60), record(150), record(99, budget=0.0), other_kernel, elsewhere)
    assert Archive(cache, 0).neighbours(record(100).key) == [elsewhere, record(150)]


def test_a_record_of_no_search_gives_way_once_to_a_new_neighbour(record, tmp_path):
    cache = cache_of(tmp_path, guess := record(budget=0.0))
    assert Archive(cache, 0).settled(guess.key)
    cache.put(record(64))
    assert not Archive(cache, 0).settled(guess.key)
    cache.put(replace(guess, neighbour=record(64).key.digest))
    assert Archive(cache, 0).settled(guess.key)


@pytest.mark.parametrize(
    ("budget", "kernel", "changes", "holds"),
    [
        (5, {}, {}, True),
        (6, {}, {}, False),
        (5, {"schedule": {"tasks": 2}}, {}, False),
        (5, {}, {"runtime": "2"}, False),
        (5, {}, {"is_forced": True}, False),
    ],
)
def test_a_choice_from_the_cache_holds_while_all_that_it_rests_on_does(
    backend, record, tmp_path, budget, kernel, changes, holds
):
    choice = choice_on(backend, record(), **changes)
    archive = Archive(cache := cache_of(tmp_path, record(**kernel), choice), budget)
    assert (archive.choice(choice.key, "1") == choice) == holds
    assert len(archive.used) == 2 * holds
    assert Archive(cache, budget, [choice]).choice(choice.key, "1") == choice


def test_a_miss_says_how_a_near_record_differs(backend, record, tmp_path):
    archive = Archive(cache_of(tmp_path, record(on=replace(backend, threads=9))), 5, may_tune=False)
    archive.miss(record().key, "this")
    archive.miss(record(38).key, "that")
    with pytest.raises(RunError, match="this; there is one, but its thread count is 9, not 2\n  that\n"):
        archive.require_all()
