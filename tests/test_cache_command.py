"""`tc-onnx cache`."""

import json
import os
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tc_onnx.cli import app
from tc_onnx.errors import InputError
from tc_onnx.layers.disk import installation
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.keys import GENERATOR_VERSION, Key
from tc_onnx.tune.records import Choice, Record
from tests.support.bundles import snapshot

KEY = Key("def map(float(8) X0) -> (Y0) {}", "", "", "avx2; a CPU", 2, f"tc-onnx {GENERATOR_VERSION}; cc 1")
FRESH = Record(KEY, {"tasks": 1}, 1e-3, None, 7, 5.0)
STALE = replace(FRESH, key=replace(KEY, compiler="tc-onnx 1; cc\x1b[2J"))
CHOICE = Choice(replace(KEY, comprehension="model 1"), {2: "slow"}, True, {}, "1", False)


def run(*arguments):
    return CliRunner().invoke(app, ["cache", *map(str, arguments)], catch_exceptions=False).stdout


def answer(*arguments):
    return json.loads(run(*arguments, "--json"))


@pytest.fixture
def folder(tmp_path):
    for entry in (FRESH, STALE, CHOICE):
        Cache(tmp_path / "cache").put(entry)
    return tmp_path / "cache"


def test_listing_is_the_default(folder):
    text = run("--cache-dir", folder)
    assert text == run("list", "--cache-dir", folder) == run("--cache-dir", folder, "list")
    assert all(part in text for part in ("map(float(8) X0)", "1000.00 us", "(stale)", "1 node dropped", "3 records"))
    assert "\x1b" not in text
    listed = answer("--cache-dir", folder)["records"]
    assert {row["id"] for row in listed} == {entry.key.digest for entry in (FRESH, STALE, CHOICE)}


@pytest.mark.parametrize("action", ["list", "export", "prune"])
def test_a_cache_that_is_not_there_is_empty_and_stays_away(tmp_path, action):
    assert answer(action, "--cache-dir", tmp_path / "none")["ok"]
    assert not snapshot(tmp_path)


def test_what_is_exported_can_be_imported(folder, tmp_path):
    assert answer("export", file := tmp_path / "records.json", "--cache-dir", folder)["exported"] == 3
    assert run("export", "--cache-dir", folder) == run("export", "-q", "--cache-dir", folder) == file.read_text()
    assert answer("import", file, "--cache-dir", tmp_path / "other")["imported"] == 3
    assert snapshot(tmp_path / "other") == snapshot(folder)

    Cache(folder).put(longer := replace(FRESH, budget=9.0))
    assert answer("import", file.parent, "--cache-dir", folder)["skipped"] == 1  # as a bundle has the file
    assert Cache(folder).get(KEY.digest) == longer


@pytest.mark.parametrize(
    ("flags", "reasons"),
    [
        ([], "damaged damaged stale stale"),
        (["--older-than", "3"], "damaged damaged stale stale"),
        (["--older-than", "47h"], "damaged damaged old stale stale"),
        (["--all"], "all all all all damaged damaged stale stale"),
    ],
)
def test_pruning_leaves_what_is_not_the_caches(folder, flags, reasons):
    files = {
        f"records/{'0' * 32}.json": "{",
        f"records/{'1' * 32}.json": '{"format": 2}',
        "records/.abandoned.tmp": "",
        f"layers/{'2' * 32}/library.so": "",
        f"layers/{installation()}/library.so": "",
    }
    for name, text in (files | (foreign := {"records/mine.json": "{", "layers/mine/a": "", "notes": ""})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for name in (f"{KEY.digest}.json", ".abandoned.tmp"):
        os.utime(folder / "records" / name, (time.time() - 2 * 86400,) * 2)
    before = snapshot(folder)
    planned = answer("prune", *flags, "--dry-run", "--cache-dir", folder)["removed"]
    assert snapshot(folder) == before
    assert answer("prune", *flags, "--cache-dir", folder)["removed"] == planned
    assert sorted(each["reason"] for each in planned) == reasons.split()
    assert not any(os.path.lexists(each["path"]) for each in planned)
    assert all((folder / name).exists() for name in foreign)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["import"], "takes one or more"),
        (["import", "absent"], "no such bundle or file"),
        (["import", __file__], "not JSON"),
        (["export", "a", "b"], "takes one file"),
        (["export", "."], "in the way"),
        (["list", "--all"], "only with 'prune'"),
        (["prune", "--older-than", "soon"], "not an age"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(folder, arguments, message):
    before = snapshot(folder)
    with pytest.raises(InputError, match=message):
        run(*arguments, "--cache-dir", folder)
    assert snapshot(folder) == before
