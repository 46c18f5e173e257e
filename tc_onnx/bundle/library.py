"""The bundle's shared library: its kernels, tables that describe its ops, and the code that runs them."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from tc_onnx.bundle.contents import Contents, CustomOp, Operand
from tc_onnx.bundle.workspace import plan_workspace
from tc_onnx.kernels.cpu.render import c_file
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
    kernels = [contents.tuned[workload].kernel for workload in contents.uses]
    ort, regions, custom_ops = (
        files(__package__).joinpath(name).read_text() for name in ("ort.h", "regions.h", "custom_ops.c")
    )
    checks = [f'__builtin_cpu_supports("{feature}")' for feature in toolchain.host.instructions.features]
    source = "\n".join(
        [
            c_file("runtime.h"),
            ort,
            regions,
            f"#define TC_CPU_IS_CAPABLE ({' && '.join(checks) or 1})",
            # Hidden, so that another bundle's kernel of the same name cannot take its place.
            *(f'__attribute__((visibility("hidden"))) tc_kernel {kernel.workload.name};' for kernel in kernels),
            "static const tc_region tc_regions[] = {",
            *(line for op in contents.ops for line in _region(contents, op)),
            "};",
            custom_ops,
        ]
    )
    objects = [kernel.compile(toolchain, folder) for kernel in kernels]
    digest = hashlib.sha256(repr([source, *(path.name for path in objects)]).encode()).hexdigest()[:12]
    # This unit is built for any CPU of the architecture, because it is what asks which CPU it is on.
    unit = toolchain.compile(f'#define TC_DOMAIN "{_domain(digest)}"\n{source}', folder, ["-O1"])
    return Library(toolchain.link([unit, *objects], folder), digest)


def _domain(digest: str) -> str:
    return f"tc_onnx.{digest}"


def _region(contents: Contents, op: CustomOp) -> Iterator[str]:
    graph, operands = contents.graph, contents.operands(op)
    ports = {operand: n for n, operand in enumerate([*operands, *map(Operand, op.region.outputs)])}
    escaping = {name for name in op.plan.written if contents.values.get(name) in op.region.outputs}
    offsets, workspace = plan_workspace(op.plan.calls, escaping)

    def port_type(value: str) -> str:
        if value in graph.constants:
            return "{0}"
        sizes = graph.sizes(value) or ()
        element, shape = graph.types[value].tensor_type.elem_type, _array("int64_t", map(str, sizes or [0]))
        return f"{{{element}, {len(sizes)}, {shape}}}"

    def place(name: str, operand: Operand) -> str:
        return f"{{TC_WORKSPACE, {offsets[name]}}}" if name in offsets else f"{{TC_PORT, {ports[operand]}}}"

    yield f'    {{"{op.name}", {len(operands)}, {len(op.region.outputs)},'
    yield f"     {_array('tc_type', (port_type(operand.value) for operand in ports))},"
    yield f"     {workspace}, {len(op.plan.calls)}, (const tc_step[]){{"
    for call in op.plan.calls:
        places = [*map(place, call.inputs, contents.sources(call))]
        places += [place(name, Operand(contents.values.get(name, ""))) for name in call.outputs]
        yield f'        {{{call.workload.name}, "{call.workload.name}", {len(places)}, {_array("tc_place", places)}}},'
    yield "    }},"


def _array(element: str, items: Iterable[str]) -> str:
    return f"(const {element}[]){{{', '.join(items)}}}"
