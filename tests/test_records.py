"""Records through the whole product. Races are scripted where they would decide, so no test depends on a clock."""

import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import tc_onnx
from tc_onnx import selection
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.contest import Contest
from tests.support.bundles import assert_same_results, manifest, snapshot
from tests.support.models import model_from_text, normal, saved

# The Conv has identities to race, and `gain` becomes a literal. With Hardmax skipped, the Sin has its own kernel.
TEXT = """g (float[1, 32, 40] x) => (y) {
    c = Conv<pads=[1, 1]>(x, w)  m = Mul(c, gain)  h = Hardmax(m)  a = Add(h, m)  y = Sin(a)
}"""
SMALL = "g (float[N, 8] x) => (y) { p = MatMul(x, w)  y = Tanh(p) }"


def network(seed=0):
    return model_from_text(TEXT, w=normal(32, 32, 3, seed=seed) / 10, gain=np.float32(0.5 - seed))


def small():
    return model_from_text(SMALL, w=normal(8, 40))


def build(model, folder, **options):
    folder.mkdir(exist_ok=True)
    options = {"budget": 0, "threads": 2, "cache_dir": folder / "cache"} | options
    return tc_onnx.optimize(saved(model, folder), folder / "bundle.tc", **options).path


def command(*arguments):
    return [sys.executable, "-m", "tc_onnx", "optimize", *map(str, arguments), "--threads", "2"]


def program(bundle):
    return {name: data for name, data in snapshot(bundle).items() if name.suffix in (".onnx", ".data", ".so")}


def records(bundle):
    return json.loads((bundle / "records.json").read_text())["records"]


def script(patch, *speedups):
    remaining = list(speedups)

    def race(*_, **__):
        ratio = Spread(*[remaining.pop(0)] * 3)
        return Race(ratio, Spread(1, 1, 1), ratio, 9, ratio.median > 1.01)

    patch.setattr(selection, "race", race)


def forbid_timing(patch):
    patch.delattr(Contest, "admit")
    patch.delattr(selection, "costs")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A bundle from a search, a race between identities, and a choice that drops the last kernel."""
    with pytest.MonkeyPatch.context() as patch:
        script(patch, 1.2, 1.1)
        patch.setattr(selection, "suspected_losers", lambda contents, _: contents.graph.nodes[-2:])
        return build(network(), tmp_path_factory.mktemp("first"), budget=0.01, skip="Hardmax")


def test_a_bundle_carries_all_that_its_build_used(first):
    carried = records(first)
    [choice] = (each for each in carried if "dropped" in each)
    assert choice["dropped"] == [{"reason": "ONNX Runtime runs it faster", "nodes": [3, 4]}]
    assert [each["candidates"] > 1 for each in carried if "winner" in each.get("schedule", ())] == [True]
    assert any("sin(" in each["key"]["comprehension"] for each in carried)
    assert not any("sin(" in path.read_text() for path in first.glob("kernels/*.tc"))
    assert len(choice["basis"]) == len(carried) - 1


def test_records_alone_give_the_same_bytes_in_another_process(first, tmp_path):
    flags = ["--records", first, "--no-tune", "--skip", "Hardmax", "--cache-dir", "empty", "--json"]
    arguments = command(saved(network(), tmp_path, "other.onnx"), *flags)
    answer = json.loads(subprocess.check_output(arguments, cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "77"}))
    assert len(program(first)) == 4
    assert program(tmp_path / "other.tc") == program(first)
    assert records(tmp_path / "other.tc") == records(first)
    assert answer["tuning"] == {
        "searched": 0,
        "reused": sum(manifest(first)["tuning"].values()),
        "adapted": 0,
        "untuned": 0,
    }
    assert not (tmp_path / "empty").exists()


@pytest.mark.parametrize("source", ["bundle", "cache"])
def test_other_weights_need_no_timing(first, tmp_path, monkeypatch, source):
    """The first run's budget ended before most kernels had any of it."""
    forbid_timing(monkeypatch)
    script(monkeypatch, 0.5)
    options = {"records": first, "budget": 100} if source == "bundle" else {"cache_dir": first.with_name("cache")}
    with pytest.warns(UserWarning, match="here they gain nothing"):
        bundle = build(network(seed=1), tmp_path, **{"budget": 0.01, "skip": "Hardmax"} | options)
    assert records(bundle) == records(first)
    assert manifest(bundle)["refusals"] == manifest(first)["refusals"]
    assert_same_results(network(seed=1), bundle, {"x": normal(1, 32, 40)})


def test_the_check_runs_whatever_the_records(first, tmp_path):
    with pytest.raises(tc_onnx.RunError, match="more than --atol and --rtol allow"):
        build(network(), tmp_path, records=first, tune=False, skip="Hardmax", atol=0)


@pytest.mark.parametrize(
    ("lacking", "message"),
    [("sin(", None), ("winner", "the race among"), ("dropped", "the choice of which"), ("def ", r"the kernel \w+_")],
)
def test_no_tune_names_what_is_missing_and_writes_nothing(first, tmp_path, monkeypatch, lacking, message):
    forbid_timing(monkeypatch)
    script(monkeypatch, 1.1)
    rest = [each for each in records(first) if lacking not in json.dumps(each)]
    (tmp_path / "some.json").write_text(json.dumps({"format": 1, "records": rest}))
    options = {"records": [tmp_path / "some.json"], "tune": False, "skip": "Hardmax"}
    if message is None:  # that kernel is dropped
        assert program(build(network(), tmp_path, **options)) == program(first)
        return
    with pytest.raises(tc_onnx.RunError, match=f"records are missing for:\n  {message}"):
        build(network(), tmp_path, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.onnx", "some.json"]


def test_the_choice_to_keep_nothing_is_a_record_even_with_no_budget(tmp_path, monkeypatch):
    script(monkeypatch, 1.0, 2.0, 2.0)
    monkeypatch.setattr(selection, "suspected_losers", lambda *_: [])
    first = build(small(), tmp_path / "first")
    forbid_timing(monkeypatch)
    for name, options in {"named": {"records": first}, "cached": {"cache_dir": first.with_name("cache")}}.items():
        again = build(small(), tmp_path / name, tune=False, budget=100, **options)
        assert manifest(again)["library"] is None
        assert (program(again), records(again)) == (program(first), records(first))


def test_a_hostile_record_reaches_no_code(tmp_path):
    honest = build(small(), tmp_path / "honest", keep_all=True)
    [record] = records(honest)
    record["schedule"]["*/ int planted; /*"] = 1
    (tmp_path / "hostile.json").write_text(json.dumps(record))
    with pytest.warns(UserWarning, match="holds no schedule of this kernel"):
        bundle = build(small(), tmp_path, keep_all=True, records=tmp_path / "hostile.json")
    assert program(bundle) == program(honest)
    assert not any(b"planted" in data for data in snapshot(bundle).values() if data)


@pytest.mark.parametrize("source", ["absent", "."])
def test_records_must_be_somewhere(tmp_path, source):
    with pytest.raises(tc_onnx.InputError, match="cannot read tuning records from"):
        build(small(), tmp_path, records=tmp_path / source)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_search_is_resumed(tmp_path, ending):
    with subprocess.Popen(
        command(saved(small(), tmp_path), "--dim", "N=64", "--cache-dir", tmp_path / "cache", "-v"),
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        generations = (line for line in process.stderr if "Tuning" in line)
        next(generations), next(generations)
        process.send_signal(ending)
    assert process.returncode == (130 if ending == signal.SIGINT else -ending)
    [found] = Cache(tmp_path / "cache").entries()
    assert (found.budget, found.candidates > 1) == (0, True)

    # The time that is spent counts, so this budget is used up.
    bundle = build(small(), tmp_path, dims={"N": 64}, keep_all=True, budget=found.spent)
    [record] = records(bundle)
    assert manifest(bundle)["tuning"]["searched"] == 0
    assert (record["budget"], record["candidates"], "spent" in record) == (found.spent, found.candidates, False)


@pytest.mark.slow
def test_eight_runs_share_a_cache(tmp_path):
    model, flags = saved(network(), tmp_path), ["--cache-dir", tmp_path / "cache", "--budget", "3", "-q"]
    runs = [
        subprocess.Popen(command(model, "-o", tmp_path / f"{n}.tc", *flags), stderr=subprocess.PIPE) for n in range(8)
    ]
    for number, run in enumerate(runs):
        assert b"tuning record" not in run.communicate()[1]
        assert run.returncode == 0
        assert_same_results(network(), tmp_path / f"{number}.tc", {"x": normal(1, 32, 40)})
    cache = Cache(tmp_path / "cache")
    assert len(list(cache.entries())) == len(list(cache.folder.iterdir()))
    again = build(network(), tmp_path / "again", records=tmp_path / "7.tc", tune=False, cache_dir=tmp_path / "cache")
    assert program(again) == program(tmp_path / "7.tc")
