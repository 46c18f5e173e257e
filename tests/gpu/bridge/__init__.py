"""Runs a bundle's unmodified CUDA ops in an ONNX Runtime that has only its CPU provider.

It does not exercise the real CUDA provider: its allocator, the copies that it inserts, and its use of contexts.
"""

import ctypes
import shutil
import tempfile
from functools import cache
from pathlib import Path

from tc_onnx.bundle.devices import c_file
from tc_onnx.bundle.obstacle import obstacle
from tc_onnx.errors import RunError
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.kernels.cpu.toolchain import Toolchain


def open_bridged(model, library, *, device=0, capture=False, skew=0):
    """A session whose CUDA ops copy their tensors to a GPU and back. Constants are copied once.

    With `capture`, an op's second run is captured in a CUDA graph, and later runs replay it.
    Every tensor on the GPU starts `skew` bytes after an aligned address.
    """
    bridge, folder = _bridge()
    if why := obstacle(Path(library)):
        raise RunError(why)
    # A library keeps the first interface that it is given, so the bridge needs a copy to itself.
    if not (private := Path(folder.name, Path(library).name)).exists():
        shutil.copy(library, private)
    bridge.configure(bytes(private), device, capture, skew)
    return open_session(Path(model), session_options(threads=1, library=Path(bridge._name)))


def take_gpu_seconds():
    """The GPU's time in ops that this thread has run since it last asked, without the copies."""
    return _bridge()[0].take_gpu_seconds()


def replay_last_op():
    """Queues this thread's last captured op on the default stream, without copies. Its session must still be open."""
    if failure := _bridge()[0].replay_last_op():
        raise RunError(f"the bridge's replay failed with error {failure}")


@cache
def _bridge():
    folder, toolchain = tempfile.TemporaryDirectory(prefix="bridge-"), Toolchain.find()
    own = (Path(__file__).with_name(name).read_text() for name in ("interfaces.h", "lanes.c", "bridge.c"))
    unit = toolchain.compile("\n".join([c_file("cuda_driver.h"), c_file("ort.h"), *own]), Path(folder.name), ["-O1"])
    bridge = ctypes.CDLL(str(toolchain.link([unit], Path(folder.name), ["-ldl", "-pthread"])))
    bridge.take_gpu_seconds.restype = ctypes.c_double
    return bridge, folder
