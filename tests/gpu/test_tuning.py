"""Tuning for a GPU that is here, and for one that is not. The stand-in's times are invented, so none is looked at."""

from contextlib import closing
from dataclasses import replace

import pytest

from tc_onnx.kernels.cuda.target import Target
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.contest import Contest
from tc_onnx.tune.cuda import CudaBackend
from tc_onnx.tune.keys import Key
from tc_onnx.tune.tuner import Tuner
from tc_onnx.tune.workers import LocalWorkers
from tests.support.handwritten import handwritten
from tests.support.kernels import workload_of

SUM = workload_of("def sum(float(96) A, float(96) B) -> (Y) { Y(i) = A(i) + B(i) }")
PRODUCT = workload_of("def product(float(16, 24) A, float(24, 16) W) -> (Y) { Y(i, j) +=! A(i, k) * W(k, j) }", "W")


@pytest.fixture(scope="module")
def backend(gpu, toolchain, tmp_path_factory):
    return CudaBackend(toolchain, tmp_path_factory.mktemp("build"), 1, Target(gpu), is_here=True)


@pytest.fixture(scope="module")
def workers(backend):
    with closing(LocalWorkers(backend, 1)) as workers:
        yield workers


@pytest.mark.parametrize(
    ("body", "reason", "is_replaced"),
    [
        ("Y[i] = A[i] - B[i];", "differs from the reference", False),
        ("if (i) Y[i] = A[i] + B[i];", "differs from the reference", False),
        ("Y[i + (1LL << 40)] = A[i] + B[i];", "CUDA_ERROR_", True),
    ],
    ids=["wrong", "unwritten", "fault"],
)
def test_a_bad_candidate_loses_only_itself(gpu, backend, workers, body, reason, is_replaced):
    good, bad = (handwritten(SUM, gpu, text, blocks=3) for text in ("Y[i] = A[i] + B[i];", body))
    contest, process = Contest(SUM, backend, workers, weight_bytes=0), workers.timer._process
    contest.admit([(0,), (1,), (2,)], [good, bad, good], rounds=1)
    assert list(contest.times) == [(0,), (2,)]
    [failure] = contest.failures
    assert reason in failure.reason
    assert (process.poll() is not None) == is_replaced


def test_an_estimate_settles_another_estimate_but_never_a_run_on_the_gpu(backend, workers, tmp_path):
    def tune(backend, budget):
        steps = []
        tuner = Tuner(backend, workers, Archive(Cache(tmp_path), budget), lambda text, _: steps.append(text))
        return tuner.tune({PRODUCT: 1})[PRODUCT].record, any(step.startswith("Tuning") for step in steps)

    absent = replace(backend, is_here=False)
    estimate, searched = tune(absent, 0.02)
    assert searched
    assert estimate.is_estimate
    assert tune(absent, 0.01) == (estimate, False)

    measured, searched = tune(backend, 0.01)
    assert searched
    assert measured.candidates > 1
    assert not measured.is_estimate
    assert tune(backend, 0.01)[1] is False


def test_the_key_holds_all_that_decides_a_winner(backend):
    gpu = replace(backend.cuda.gpu, capability=90)
    others = [replace(gpu, capability=89), replace(gpu, name="other"), replace(gpu, multiprocessors=1)]
    targets = [Target(gpu), Target(gpu, tf32=False), *map(Target, others)]
    assert len({Key.of(PRODUCT, replace(backend, cuda=target)).digest for target in targets}) == len(targets)
    assert Key.of(PRODUCT, replace(backend, threads=7)) == Key.of(PRODUCT, backend)
