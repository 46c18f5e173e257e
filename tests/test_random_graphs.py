"""Random graphs through the whole product, held against unoptimised ONNX Runtime. `make fuzz` runs thousands."""

import copy
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tc_onnx.accuracy import TOLERANCE
from tc_onnx.graph.sessions import open_session, session_options
from tests.gpu.bridge import open_bridged
from tests.support.bundles import manifest, optimised
from tests.support.graphs import random_graph
from tests.support.models import oracle
from tests.support.seeds import seeds
from tests.support.series import in_series

CPU_SEEDS = seeds(12, 12, variable="TC_TEST_GRAPHS")
CUDA_SEEDS = seeds(3, 3, variable="TC_TEST_CUDA_GRAPHS")


def bundle_for(model, feeds, folder, **options):
    np.savez(folder / "feed.npz", **feeds[0])
    bundle = optimised(model, folder, load_inputs=folder / "feed.npz", **options)
    assert not [refusal for refusal in manifest(bundle)["refusals"] if "kernel failed" in refusal["reason"]]
    return bundle


def copies_a_size_for_zero(model, feed):
    """Whether a Reshape takes a computed 0 to mean another size, which a bundle documents as an error."""
    constants = {tensor.name for tensor in model.graph.initializer}
    reshapes = [node for node in model.graph.node if node.op_type == "Reshape" and node.input[1] not in constants]
    if not reshapes or all(array.size for array in feed.values()):
        return False
    probe = copy.deepcopy(model)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=x) for node in reshapes for x in (node.input[1], node.output[0]))
    values = oracle(probe, feed)
    return any(((to == 0) & (np.array(y.shape) != 0)).any() for to, y in zip(values[::2], values[1::2], strict=True))


def assert_agrees(session, model, feeds):
    for feed in feeds:
        wanted = oracle(model, feed)
        if copies_a_size_for_zero(model, feed):
            try:
                session.run(None, feed)
            except Exception as error:  # ONNX Runtime's have no base class of their own
                if "Reshape a 0" in str(error):
                    continue
        for actual, expected in zip(session.run(None, feed), wanted, strict=True):
            # Each input is near 1, so a result near 0 may come of cancellation.
            scale = max(1, np.abs(expected[np.isfinite(expected)]).max(initial=0))
            np.testing.assert_allclose(actual, expected, rtol=0, atol=TOLERANCE * scale, strict=True)


class TestOnTheCpu:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def series(tmp_path_factory):
        with in_series(tmp_path_factory.mktemp("objects")):
            yield

    @pytest.mark.parametrize("seed", CPU_SEEDS)
    def test_a_graph(self, seed, tmp_path):
        model, feeds = random_graph(seed)
        bundle = bundle_for(model, feeds, tmp_path)
        options = session_options(threads=2, library=next(bundle.glob("*.so"), None))
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # so that a sanitizer sees each tensor's ends
        assert_agrees(open_session(bundle / "model.onnx", options), model, feeds)


@pytest.mark.slow
def test_under_address_sanitizer(pytestconfig):
    names = ("libasan.so", "libstdc++.so")  # the second, so that the first can wrap ONNX Runtime's exceptions
    preloaded = [subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip() for name in names]
    environment = {"CC": "gcc -fsanitize=address", "LD_PRELOAD": " ".join(preloaded), "ASAN_OPTIONS": "detect_leaks=0"}
    command = [sys.executable, "-m", "pytest", "-q", "-s", f"{__file__}::TestOnTheCpu"]
    environment = os.environ | environment | {"TC_TEST_GRAPHS": "5000:5016"}
    result = subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]
    assert "AddressSanitizer" not in result.stderr


@pytest.mark.parametrize("seed", CUDA_SEEDS)
def test_on_the_stand_in(seed, tmp_path, standin):
    model, feeds = random_graph(100_000 + seed)
    with standin.installed():
        bundle = bundle_for(model, feeds, tmp_path, cuda_arch="sm_90", tf32=False)
    for library in bundle.glob("*.so"):
        for feed in feeds:  # a bridged session keeps the sizes of its first run
            assert_agrees(open_bridged(bundle / "model.onnx", library), model, [feed])
