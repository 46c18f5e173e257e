"""The bundle's shared library: its kernels, tables that describe its ops, and the code that runs them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.devices import c_file, device_code
from tc_onnx.bundle.tables import Table
from tc_onnx.kernels.cpu.toolchain import Toolchain


@dataclass(frozen=True)
class Library:
    path: Path
    digest: str

    @property
    def file_name(self) -> str:
        """It holds the digest, since a process that has loaded a path keeps running that path's old code."""
        return f"libtc_onnx_{self.digest}.so"

    @property
    def domain(self) -> str:
        return _domain(self.digest)


def build_library(contents: Contents, toolchain: Toolchain, folder: Path) -> Library:
    device = device_code(contents, toolchain, folder)
    tables = [Table(contents, op) for op in contents.ops]
    source = "\n".join(
        [
            *device.declarations,
            c_file("ort.h"),
            c_file("regions.h"),
            *(line for table in tables for line in table.function()),
            "static const tc_region tc_regions[] = {",
            *(line for table in tables for line in table.lines),
            "};",
            c_file("custom_ops.c"),
            device.ops,
        ]
    )
    digest = hashlib.sha256(repr([source, *(path.name for path in device.objects)]).encode()).hexdigest()[:12]
    # This unit is built for any CPU of the architecture, because it is what asks which CPU it is on.
    unit = toolchain.compile(f'#define TC_DOMAIN "{_domain(digest)}"\n{source}', folder, ["-O1"])
    return Library(toolchain.link([unit, *device.objects], folder, device.link_flags), digest)


def _domain(digest: str) -> str:
    return f"tc_onnx.{digest}"
