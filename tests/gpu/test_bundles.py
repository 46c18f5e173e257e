"""Whole networks through bundle, ONNX Runtime, the C op and the GPU, held against unoptimised ONNX Runtime."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import tc_onnx
from tc_onnx import deployment
from tc_onnx.accuracy import relative_error, tolerance
from tests.gpu.bridge import open_bridged
from tests.gpu.standin.machine import machine
from tests.support.bundles import manifest, optimised, stock_session
from tests.support.models import convnet, normal, oracle, transformer

LAYERS, LENGTH = 2, 19
TOKENS = {
    "ids": np.arange(2 * LENGTH).reshape(2, -1) * 2,
    "mask": (np.arange(LENGTH) < [[LENGTH], [5]]).astype(np.int64),
}
EXACT, ELEVEN_BITS = 1e-5, tolerance(11)  # half and TF32 both have that many


class Case(NamedTuple):
    network: str
    dtype: str
    tf32: bool
    architecture: str  # on the stand-in

    def __str__(self):
        return f"{self.network}-{self.dtype}{'-tf32' * self.tf32}-{self.architecture}"

    @property
    def model(self):
        dtype = np.dtype(self.dtype)
        return convnet(dtype) if self.network == "convnet" else transformer(LAYERS, width=128, dtype=dtype)

    @property
    def feed(self):
        return {"image": normal(2, 3, 16, 16).astype(self.dtype)} if self.network == "convnet" else TOKENS


CASES = [
    Case("transformer", "float32", True, "sm_90"),
    Case("transformer", "float32", False, "sm_80"),
    Case("transformer", "float16", False, "sm_75"),
    Case("convnet", "float32", True, "sm_80"),
    Case("convnet", "float32", False, "sm_75"),
    Case("convnet", "float16", False, "sm_90"),
]


def built_elsewhere(model, folder, architecture, **options):
    """The bundle that a machine without a GPU builds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(deployment, "find_gpu", lambda: None)
        return optimised(model, folder, cuda_arch=architecture, **options)


def bridged(bundle, **options):
    return open_bridged(bundle / "model.onnx", bundle / manifest(bundle)["library"], **options)


def launches(bundle):
    return sum(len(kernel["calls"]) for kernel in manifest(bundle)["kernels"])


@pytest.fixture(scope="module")
def bundle_of(gpu, pytestconfig, tmp_path_factory):
    """It also puts the case's GPU in the stand-in."""

    @cache
    def build(case, architecture):
        shapes = {name: array.shape for name, array in case.feed.items()}
        folder = tmp_path_factory.mktemp("bundle")
        return built_elsewhere(case.model, folder, architecture, tf32=case.tf32, input_shapes=shapes)

    def install(case):
        if pytestconfig.option.real_gpu:
            return build(case, gpu.architecture)
        machine.install(case.architecture)
        return build(case, case.architecture)

    return install


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_network_is_one_node_that_gives_the_originals_results(bundle_of, case):
    bundle = bundle_of(case)
    assert (manifest(bundle)["nodes"]["after"], manifest(bundle)["refusals"]) == (1, [])
    [actual], [expected] = bridged(bundle).run(None, case.feed), oracle(case.model, case.feed)
    assert actual.dtype == case.dtype
    assert relative_error(actual, expected) < (ELEVEN_BITS if case.tf32 or case.dtype == "float16" else EXACT)


def test_a_captured_network_replays_on_other_inputs(bundle_of):
    case = CASES[-1]
    session = bridged(bundle_of(case), capture=True)
    for seed in range(3):  # an ordinary run, the capture, and a replay
        feed = {"image": normal(2, 3, 16, 16, seed=seed).astype(case.dtype)}
        assert relative_error(session.run(None, feed), oracle(case.model, feed)) < ELEVEN_BITS


@pytest.mark.parametrize("case", CASES[:3], ids=str)
def test_a_layer_is_seven_launches(bundle_of, case):
    assert launches(bundle_of(case)) == len(["mask", "embedding"]) + 7 * LAYERS


@pytest.mark.parametrize("case", CASES[:2], ids=str)
def test_products_use_tf32_only_if_allowed(bundle_of, standin, case):
    library = (bundle := bundle_of(case)) / manifest(bundle)["library"]
    assert (b".tf32.tf32" in library.read_bytes()) == manifest(bundle)["target"]["tf32"] == case.tf32


@pytest.mark.parametrize("case", [CASES[0], CASES[-1]], ids=str)
def test_without_a_gpu_or_its_library_a_bundle_runs_its_original_nodes(bundle_of, standin, case):
    bundle, expected = bundle_of(case), oracle(case.model, case.feed)
    sessions = [stock_session(bundle, with_library=False)]
    standin.install()
    sessions.append(stock_session(bundle, with_library=True))
    with pytest.warns(UserWarning, match="runs its original nodes"):
        sessions.append(tc_onnx.load(bundle))
    for session in sessions:
        assert relative_error(session.run(None, case.feed), expected) < (EXACT if case.tf32 else ELEVEN_BITS)
    assert not standin.launches


def assert_nvcc_compiles(bundle, folder):
    kernels, architecture = manifest(bundle)["kernels"], manifest(bundle)["target"]["architecture"]

    def compiles(kernel):
        source, cubin = bundle / "kernels" / f"{kernel['name']}.cu", folder / f"{kernel['name']}.cubin"
        subprocess.run(["nvcc", "--cubin", f"--gpu-architecture={architecture}", source, "-o", cubin], check=True)
        return f".text.{kernel['name']}".encode() in cubin.read_bytes()

    with ThreadPoolExecutor(2) as threads:
        assert set(threads.map(compiles, kernels)) == {True}


needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")


@needs_nvcc
@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=[pytest.mark.slow] * (case != CASES[0])) for case in CASES], ids=str
)
def test_nvcc_compiles_each_shipped_source(bundle_of, tmp_path, case):
    assert_nvcc_compiles(bundle_of(case), tmp_path)


@pytest.fixture(scope="module")
def minilm():
    pytest.importorskip("huggingface_hub")
    from models.minilm import fetch

    return fetch()


@pytest.mark.slow
def test_minilm_gives_the_originals_results(minilm, gpu, tmp_path):
    bundle = built_elsewhere(minilm, tmp_path, gpu.architecture, input_shapes={"input_ids": (1, 16)})
    random, mask = np.random.default_rng(0), (np.arange(16)[None] < 11).astype(np.int64)
    feed = {
        "input_ids": random.integers(0, 30522, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": random.integers(0, 2, mask.shape),
    }
    error = relative_error(bridged(bundle).run(None, feed), oracle(minilm, feed))
    print(f"{error:.1e} of the largest output")
    assert manifest(bundle)["nodes"]["after"] == 1
    assert error < ELEVEN_BITS


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_minilm_builds_with_seven_launches_in_a_layer(minilm, tmp_path, architecture):
    bundle = built_elsewhere(minilm, tmp_path, architecture, input_shapes={"input_ids": (1, 128)})
    assert (manifest(bundle)["nodes"]["after"], launches(bundle)) == (1, len(["mask", "embedding"]) + 7 * 6)
    if shutil.which("nvcc"):
        assert_nvcc_compiles(bundle, tmp_path)
