"""Options, their search and their files."""

import json
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tc_onnx as tc
from tests.support.models import normal

MATMUL = """
def matmul(float(M, K) A, float(K, N) B) -> (C) { C(m, n) +=! A(m, k) * B(k, n) }
def other(float(N) X) -> (Y) { Y(n) = -X(n) }
"""
QUICK = {"generations": 1, "pop_size": 2}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("tuned") / "32x16x48.tc"
    tc.define(MATMUL, name="matmul").autotune((32, 16), (16, 48), cache=prefix, **QUICK)
    return prefix


def with_unroll(prefix, folder, unroll):
    content = json.loads(prefix.with_suffix(".tc.options").read_text())
    [schedule] = content["entries"][0]["schedules"].values()
    schedule["0.unroll"] = unroll
    (folder / "edited.options").write_text(json.dumps(content))
    return folder / "edited"


@pytest.mark.parametrize("unroll", [1, 2])
def test_a_schedule_from_a_file_serves_other_sizes(prefix, tmp_path, unroll, monkeypatch):
    from tc_onnx.layers import cpu_library

    schedules, generate = [], cpu_library.generate
    monkeypatch.setattr(cpu_library, "generate", lambda *given: schedules.append(given[2]) or generate(*given))
    a, b = normal(61, 33), normal(33, 97)
    c = tc.define(MATMUL, name="matmul")(a, b, cache=with_unroll(prefix, tmp_path, unroll))
    assert_allclose(c, a.astype(np.float64) @ b, atol=1e-5)
    assert [schedule["0.unroll"] for schedule in schedules] == [unroll]


def test_a_file_keeps_other_layers_and_can_be_decoded(prefix):
    path, config = f"{prefix}.options", tc.TunerConfig().generations(0).threads(1)
    best = tc.autotune(MATMUL, "other", normal(9), tuner_config=config, cache_filename=path, store_to_cache=True)
    assert isinstance(best, tc.MappingOptions)
    tc.decode(path)
    lines = prefix.with_suffix(".tc.options.decoded").read_text().splitlines()
    assert [line.partition(", kernel")[0] for line in lines] == ["matmul [[32, 16], [16, 48]]", "other [[9]]"]


def test_a_layer_for_training_gets_a_pair(tmp_path):
    layer = tc.define(MATMUL, name="other", training=True)
    forward, backward = layer.autotune((40,), cache=tmp_path / "pair", generations=0)
    assert forward.serialize()
    assert backward.serialize()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pair.options", "pair_backward.options"]


@pytest.mark.parametrize("content", [b"\x0a\x93\x01proto", b'{"format": 1, "entries": [{}]}', b'{"format": 2}'])
def test_a_file_of_something_else_is_refused_and_kept(tmp_path, content):
    (path := tmp_path / "old.options").write_bytes(content)
    with pytest.raises(tc.InputError, match=r"old\.options"):
        tc.define(MATMUL, name="other").autotune((9,), cache=tmp_path / "old")
    assert path.read_bytes() == content


def test_what_has_no_meaning_says_so():
    with pytest.warns(UserWarning, match="has no meaning here") as caught:
        options = tc.Options("mlp").tile([4, 4]).useSharedMemory(True)
    assert (options, len(caught)) == (tc.Options("naive"), 2)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning, match="'log_generations' has no meaning"):
        tc.define(MATMUL, name="other").autotune((9,), **tc.small_size_autotuner_options, log_generations=True)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ([(9,)], {"generation": 2}, "no setting 'generation'"),
        ([(9,)], {"mutation_rate": 101}, "from 0 to 100"),
        ([(9,)], {"options": "fast"}, "no preset 'fast'"),
        ([(-1,)], {}, "a shape is whole numbers"),
        ([(2, 3)], {}, "of rank 1"),
    ],
)
def test_bad_settings_are_refused(arguments, settings, message):
    with pytest.raises(tc.InputError, match=message):
        tc.define(MATMUL, name="other").autotune(*arguments, **settings)
