"""What a bundle's report says, apart from how it is drawn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.manifest import Manifest
from tc_onnx.graph.model import Node
from tc_onnx.graph.profile import Cost
from tc_onnx.graph.timing import Race
from tc_onnx.kernels.cpu import cost as cpu_cost
from tc_onnx.kernels.cpu.kernel import Kernel as CpuKernel
from tc_onnx.kernels.demand import Peaks, compulsory_bytes, flops
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.tune.records import Record


@dataclass(frozen=True)
class Origin:
    """A node of the user's model."""

    name: str
    operator: str


@dataclass(frozen=True)
class Kernel:
    name: str
    calls: list[list[Origin]]
    comprehension: str
    sizes: dict[str, int]  # at which the record's time and the counts hold
    flops: int
    bytes: int
    record: Record
    source: str
    suffix: str

    @property
    def seconds(self) -> float:
        """In one run of the model."""
        return self.record.seconds * len(self.calls)


@dataclass(frozen=True)
class Leftover:
    """Nodes that stay with ONNX Runtime and that it runs alike, with their time together in its profile."""

    nodes: list[Origin]
    seconds: float


@dataclass(frozen=True)
class Description:
    model: str
    manifest: Manifest
    race: Race | None
    kernels: list[Kernel]  # the dearest first
    leftovers: list[Leftover]  # likewise; none where no profile was taken
    refusals: dict[str, list[Origin]]  # by reason, the commonest first
    peaks: Peaks | None

    @property
    def is_estimate(self) -> bool:
        """Whether the kernels' times are a cost model's."""
        return any(kernel.record.is_estimate for kernel in self.kernels)

    @property
    def untimed_nodes(self) -> int:
        """Those that stay with ONNX Runtime, and that no profile accounts for."""
        return len(self.manifest.refusals) - sum(len(leftover.nodes) for leftover in self.leftovers)

    @property
    def unexplained_seconds(self) -> float:
        """What a run takes beyond its parts. It is negative if they were slower when they were timed."""
        return self.race.after.median - self._seconds_of_parts if self.race else 0.0

    def share(self, seconds: float) -> float:
        whole = self._seconds_of_parts + max(0.0, self.unexplained_seconds)
        return seconds / whole if whole else 0.0

    @cached_property
    def _seconds_of_parts(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels) + sum(each.seconds for each in self.leftovers)


def describe(
    model: str, contents: Contents, manifest: Manifest, race: Race | None, profile: Sequence[Cost] = ()
) -> Description:
    """`profile` is that of the original model."""
    refusals: dict[str, list[Origin]] = defaultdict(list)
    for node, reason in contents.refusals.items():
        refusals[reason] += _origins([node])
    return Description(
        model,
        manifest,
        race,
        sorted(_kernels(contents), key=lambda kernel: -kernel.seconds),
        sorted(_leftovers(contents, profile), key=lambda leftover: -leftover.seconds),
        dict(sorted(refusals.items(), key=lambda item: -len(item[1]))),
        _peaks(contents, manifest.threads),
    )


def operators(origins: Iterable[Origin]) -> Counter[str]:
    return Counter(origin.operator for origin in origins)


def _kernels(contents: Contents) -> Iterator[Kernel]:
    calls: dict[Workload, list[list[Origin]]] = defaultdict(list)
    for call in contents.calls:
        calls[call.workload].append(_origins(contents.nodes_of(call)))
    for workload, its_calls in calls.items():
        tuned = contents.tuned[workload]
        yield Kernel(
            name=workload.name,
            calls=its_calls,
            comprehension=workload.source,
            sizes=workload.sizes,
            flops=flops(workload),
            bytes=compulsory_bytes(workload),
            record=tuned.record,
            source=tuned.kernel.source,
            suffix=tuned.kernel.suffix,
        )


def _leftovers(contents: Contents, profile: Iterable[Cost]) -> Iterator[Leftover]:
    """A group that lost some of its nodes to a kernel takes another time in the bundle, so it is left out."""
    alike: dict[frozenset[str], list[Cost]] = defaultdict(list)
    for cost in profile:
        if cost.nodes and cost.nodes <= contents.refusals.keys():
            alike[frozenset(node.proto.op_type for node in cost.nodes)].append(cost)
    for costs in alike.values():
        nodes = sorted({node for cost in costs for node in cost.nodes}, key=lambda node: node.number)
        yield Leftover(_origins(nodes), sum(cost.seconds for cost in costs))


def _origins(nodes: Iterable[Node]) -> list[Origin]:
    return [Origin(node.label, node.proto.op_type) for node in nodes]


def _peaks(contents: Contents, threads: int) -> Peaks | None:
    if not contents.calls:
        return None
    kernel = contents.tuned[contents.calls[0].workload].kernel
    if isinstance(kernel, CpuKernel):
        return cpu_cost.peaks(kernel.target, threads)
    from tc_onnx.kernels.cuda import cost as gpu_cost  # so that a run for the CPU does not wait for this import

    bits = min(workload.comprehension.significant_bits for workload in contents.uses)
    return gpu_cost.peaks(kernel.target, has_narrow_floats=bits < FLOAT.significant_bits)
