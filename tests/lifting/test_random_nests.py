from contextlib import suppress

import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INT64
from tc_onnx.lifting.checking import Mismatch
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.pinning import pinned
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources import python
from tests.lifting.calls import SIZES, arguments_for, assert_agree
from tests.lifting.random_nests import ARRAYS, PARAMETERS, random_nest
from tests.support.seeds import seeds

HINTS = Hints(shapes={name: (1,) * rank for name, rank in (ARRAYS | {"p": 1}).items()}, types={"p": INT64})


def fits(lifted, arguments):
    given = dict(zip(PARAMETERS, arguments, strict=True))
    with suppress(InputError):
        return pinned(lifted, {name: given[name].shape for name in HINTS.shapes}, {"n": given["n"], "m": given["m"]})
    return None


def outcome(seed):
    """The lifter's own check must never be what saves it."""
    text, scope = random_nest(seed), {}
    try:
        lifted = lift(python.read(text, HINTS))
    except Mismatch:
        raise
    except Refusal as refusal:
        return refusal
    exec(text, scope)
    calls = [arguments_for(PARAMETERS, n, m, seed) for n, m in [*SIZES, (4, 4)]]
    for arguments in (each for each in calls if not lifted.conditions or fits(lifted, each)):
        assert_agree(scope["nest"], lifted, arguments)
    return lifted


@pytest.mark.parametrize("first", seeds(20, 10, step=10))
def test_a_random_nest_is_lifted_rightly_or_refused_clearly(first):
    outcomes = {seed: outcome(seed) for seed in range(first, first + 10)}
    refusals = {seed: found for seed, found in outcomes.items() if isinstance(found, Refusal)}
    assert len(refusals) < len(outcomes)
    for seed, refusal in refusals.items():
        line = random_nest(seed).splitlines()[refusal.line - 1]
        if "time allowed" not in refusal.reason:
            assert "recurrence" in refusal.reason or "outside" in refusal.reason
            assert "=" in line
