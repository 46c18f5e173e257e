"""Seeded samples of ONNX's own operator tests. `make test-onnx` runs them all."""

import random

from tests.support.backend import LEAST_SHARE, cases, check, data_of, through_a_bundle
from tests.support.translations import results, translate


def sample(count):
    return random.Random(count).sample(sorted(cases(), key=lambda case: case.name), count)


def test_bundles_are_right(tmp_path_factory, subtests):
    for case in sample(8):
        with subtests.test(case.name):
            through_a_bundle(case, tmp_path_factory.mktemp("case"))


def test_most_cases_translate_whole_and_rightly(tmp_path, subtests):
    chosen, translated = sample(150), 0
    for case in chosen:
        with subtests.test(case.name):
            translation = translate(case.model, tmp_path)
            if translation.statements and not translation.refusals:
                check(case, results(case.model, data_of(case)[0], tmp_path))
                translated += 1
    assert translated >= LEAST_SHARE * len(chosen)


def test_folding_does_not_decide_a_branch_that_only_loads_undecided(tmp_path):
    [case] = (case for case in cases() if case.name == "test_affine_grid_2d_expanded")
    assert through_a_bundle(case, tmp_path)
