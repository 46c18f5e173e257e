import gc
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda.driver import DRIVERS, open_driver
from tc_onnx.kernels.cuda.runner import Runner as GpuRunner
from tests.gpu.standin.library import load_library
from tests.gpu.standin.machine import machine

ARCHITECTURES = ("sm_75", "sm_80", "sm_90")  # of the stand-in's GPUs; a test sees the last unless it asks

_STANDIN_FOLDER = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="run on this machine's GPU, not on the stand-in")
    parser.addoption("--driver", choices=DRIVERS, default=DRIVERS[0], help="the package that speaks to the driver")


def pytest_configure(config):
    """A process keeps the first driver that it loads, so the stand-in comes before all tests, as yet with no GPU."""
    gc.set_threshold(50_000)  # walking the objects of PyTorch and JAX would take a tenth of the time
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
    if not config.option.real_gpu:
        folder = tempfile.TemporaryDirectory(prefix="standin-")
        config.add_cleanup(folder.cleanup)
        config.stash[_STANDIN_FOLDER] = folder.name
        load_library(Path(folder.name))
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # also for child processes, which may find a real driver


def pytest_generate_tests(metafunc):
    if "each_gpu_runner" in metafunc.fixturenames:
        real = metafunc.config.option.real_gpu
        metafunc.parametrize("architecture", [open_driver().gpu.architecture] if real else ARCHITECTURES)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only a test that depends on `driver` sees the stand-in's GPU, as do its fixtures and its child processes."""
    if item.config.option.real_gpu or "driver" not in getattr(item, "fixturenames", ()):
        return (yield)
    with pytest.MonkeyPatch.context() as patch, machine.installed(ARCHITECTURES[-1]):
        patch.delenv("CUDA_VISIBLE_DEVICES")
        patch.setenv("LD_LIBRARY_PATH", item.config.stash[_STANDIN_FOLDER], prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(item.config.rootpath), prepend=os.pathsep)
        try:
            return (yield)
        finally:
            machine.reset()


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own tuning records."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder / "tc-onnx"


@pytest.fixture(autouse=True)
def _own_records(private_cache):
    """Nor those of another test."""
    shutil.rmtree(private_cache / "records", ignore_errors=True)


@pytest.fixture(scope="session")
def toolchain():
    return Toolchain.find()


@pytest.fixture(scope="session")
def runner(toolchain, tmp_path_factory):
    return Runner(toolchain, tmp_path_factory.mktemp("kernels"), threads=3)


@pytest.fixture(scope="session")
def driver(pytestconfig):
    return open_driver(pytestconfig.option.driver)


@pytest.fixture(scope="session")
def gpu(driver):
    return driver.gpu


@pytest.fixture
def standin(driver, pytestconfig):
    """The controls of the stand-in."""
    if pytestconfig.option.real_gpu:
        pytest.skip("this needs the stand-in")
    return machine


class _CheckedRunner(GpuRunner):
    def run(self, kernel, inputs, sizes=None):
        before = machine.unwritten
        outputs = super().run(kernel, inputs, sizes)
        assert machine.unwritten == before, f"{machine.unwritten - before} bytes of the outputs were never written"
        return outputs


@pytest.fixture(scope="session")
def gpu_runners(driver, pytestconfig):
    """A runner for each architecture that there is."""
    if pytestconfig.option.real_gpu:
        return {driver.gpu.architecture: GpuRunner(driver)}
    runners = {}
    for architecture in ARCHITECTURES:
        with machine.installed(architecture):
            runners[architecture] = _CheckedRunner(open_driver(pytestconfig.option.driver))
    return runners


@pytest.fixture(scope="session")
def gpu_runner(gpu_runners, gpu):
    return gpu_runners[gpu.architecture]


@pytest.fixture
def each_gpu_runner(gpu_runners, architecture):
    """Repeats a test on each architecture."""
    return gpu_runners[architecture]
