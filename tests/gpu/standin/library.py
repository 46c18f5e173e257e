"""Builds the stand-in `libcuda.so.1`."""

import ctypes
import importlib.util
import re
from pathlib import Path

from tc_onnx.kernels.cpu.toolchain import Toolchain
from tests.gpu.standin.api import ENTRY_POINTS

SONAME = "libcuda.so.1"


def load_library(folder):
    """From then on the stand-in answers whoever asks for the driver in this process. Others find it in `folder`."""
    lists = {"ENTRY_POINTS": ENTRY_POINTS, "REFUSED": set(_names_that_pycuda_binds()) - set(ENTRY_POINTS)}
    source = "".join(f"#define {macro}(X) {' '.join(f'X({name})' for name in lists[macro])}\n" for macro in lists)
    source += Path(__file__).with_name("forward.c").read_text()
    toolchain = Toolchain.find()
    built = toolchain.link([toolchain.compile(source, folder, ["-O0"])], folder, [f"-Wl,-soname,{SONAME}"])
    ctypes.CDLL(str(built.replace(folder / SONAME)))


def _names_that_pycuda_binds():
    """It cannot be imported unless all exist, although it calls few of them."""
    spec = importlib.util.find_spec("pycuda")
    for extension in Path(spec.origin).parent.glob("_driver*.so") if spec else ():
        yield from map(bytes.decode, re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", extension.read_bytes()))
