import pytest

from tc_onnx.kernels.cpu.runner import Runner
from tc_onnx.kernels.cpu.toolchain import Toolchain


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    """No test reads or writes the user's own tuning records."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def toolchain():
    return Toolchain.find()


@pytest.fixture(scope="session")
def runner(toolchain, tmp_path_factory):
    return Runner(toolchain, tmp_path_factory.mktemp("kernels"), threads=3)
