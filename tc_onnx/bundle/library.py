"""The bundle's shared library: its kernels, tables that describe its ops, and the code that runs them."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onnx import TensorProto

from tc_onnx.bundle.contents import Contents, CustomOp, Operand
from tc_onnx.bundle.devices import c_file, cuda_kernels, device_code
from tc_onnx.bundle.workspace import workspace_of
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.lang.dtypes import FLOAT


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
    source = "\n".join(
        [
            *device.declarations,
            c_file("ort.h"),
            c_file("regions.h"),
            "static const tc_region tc_regions[] = {",
            *(line for op in contents.ops for line in _region(contents, op)),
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


def _region(contents: Contents, op: CustomOp) -> Iterator[str]:
    graph, operands = contents.graph, contents.operands(op)
    ports = {operand: n for n, operand in enumerate([*operands, *map(Operand, op.region.outputs)])}
    workspace = workspace_of(contents, op)
    offsets, zeroed = workspace.offsets, workspace.zeroed

    def port_type(value: str) -> str:
        if value in graph.constants:
            return "{0}"
        return _type(graph.types[value].tensor_type.elem_type, graph.sizes(value) or ())

    def place(name: str, operand: Operand) -> str:
        return f"{{TC_WORKSPACE, {offsets[name]}}}" if name in offsets else f"{{TC_PORT, {ports[operand]}}}"

    types = [port_type(operand.value) for operand in ports]
    if cuda_kernels(contents):
        types.append(_type(TensorProto.FLOAT, [math.ceil(workspace.nbytes / FLOAT.itemsize)]))
    yield f'    {{"{op.name}", {len(operands)}, {len(types) - len(operands)}, {_array("tc_type", types)},'
    yield f"     {workspace.nbytes}, {{{zeroed.start}, {len(zeroed)}}}, {len(op.plan.calls)}, (const tc_step[]){{"
    for call in op.plan.calls:
        places = [*map(place, call.inputs, contents.sources(call))]
        places += [place(name, Operand(contents.values.get(name, ""))) for name in call.outputs]
        places += [f"{{TC_WORKSPACE, {offset}}}" for offset in workspace.extras]
        yield f'        {{&{call.workload.name}, "{call.workload.name}", {len(places)}, {_array("tc_place", places)}}},'
    yield "    }},"


def _type(element: int, sizes: Sequence[int]) -> str:
    return f"{{{element}, {len(sizes)}, {_array('int64_t', map(str, sizes or [0]))}}}"


def _array(element: str, items: Iterable[str]) -> str:
    return f"(const {element}[]){{{', '.join(items)}}}"
