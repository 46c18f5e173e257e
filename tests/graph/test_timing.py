import random
from types import SimpleNamespace

import pytest

from tc_onnx.graph import timing


@pytest.mark.parametrize(("speedup", "noise", "is_faster"), [(1.2, 0.05, True), (1.0, 0.2, False), (0.9, 0.0, False)])
def test_a_race_sees_through_noise_and_drift(monkeypatch, speedup, noise, is_faster):
    clock, chance = SimpleNamespace(now=0.0), random.Random(0)

    def session(seconds):
        def run(*_):
            clock.now += seconds * (1 + clock.now / 10) * chance.uniform(1 - noise, 1 + noise)

        return SimpleNamespace(run=run)

    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.now, monotonic=lambda: clock.now))
    monkeypatch.setattr(timing, "_rest", lambda: None)
    result = timing.race(session(0.01 * speedup), session(0.01), {}, rounds=31)
    assert (result.rounds, result.is_faster) == (31, is_faster)
    assert result.speedup.median == pytest.approx(speedup, abs=0.05)
