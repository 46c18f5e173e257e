"""What a model would become, or what a bundle holds. Nothing is compiled, and a bundle's library is not loaded."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tc_onnx.bundle.manifest import Manifest
from tc_onnx.examination import examine
from tc_onnx.fuse.policy import GPU_APPETITE, Appetite
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.sessions import has_cuda_provider
from tc_onnx.graph.skipping import names_to_skip, with_skipped
from tc_onnx.intake import read_model
from tc_onnx.kernels.cpu.target import this_cpu, typical_target
from tc_onnx.kernels.cuda.driver import find_gpu
from tc_onnx.kernels.cuda.target import typical_gpu
from tc_onnx.options import PlanOptions
from tc_onnx.planning import Planner


@dataclass(frozen=True)
class Group:
    """A kernel, and the nodes that it stands for."""

    name: str
    calls: list[list[str]]  # the nodes' labels, for each call
    comprehension: str | None  # None where a bundle was copied without its sources
    seconds: float | None = None
    estimated_seconds: float | None = None
    schedule: dict[str, int] | None = None


@dataclass(frozen=True)
class Outline:
    """The fields that a manifest has too mean the same as there."""

    target: dict[str, Any]
    input_shapes: dict[str, list[int]]
    open_dimensions: dict[str, list[int]]
    nodes: dict[str, int]
    groups: list[Group]
    refusals: list[dict[str, str]]


def outline_model(options: PlanOptions) -> Outline:
    """All the kernels that can be made. Which of them pay, only `optimize` finds out."""
    target, appetite = _aim(options)
    model = read_model(options)
    input_types = pin(model, options.input_shapes, options.dims, options.ranges)
    skip = names_to_skip(model, options.skip)
    examined = examine(model, input_types, options.ranges, options.inputs, seed=0)
    contents = Planner(with_skipped(examined.graph, skip), appetite, examined.points).outline({})
    groups = [Group(workload.name, calls, workload.source) for workload, calls in contents.labels_by_kernel.items()]
    return Outline(
        target, contents.input_shapes, contents.open_dimensions, contents.node_counts, groups, contents.listed_refusals
    )


def outline_bundle(folder: Path) -> Outline:
    manifest = Manifest.read(folder)
    files = {path.name: path for path in folder.glob("kernels/*")}
    groups = [_group(kernel, files) for kernel in manifest.kernels]
    return Outline(
        manifest.target, manifest.input_shapes, manifest.open_dimensions, manifest.nodes, groups, manifest.refusals
    )


def _group(kernel: dict[str, Any], files: dict[str, Path]) -> Group:
    name, comprehension, schedule = kernel["name"], None, None
    with suppress(KeyError, OSError, TypeError, ValueError):  # `verify` is what looks for damage
        comprehension = files[f"{name}.tc"].read_text(errors="replace")
        schedule = json.loads(files[f"{name}.json"].read_bytes())["schedule"]
    return Group(name, kernel["calls"], comprehension, kernel.get("seconds"), kernel.get("estimated_seconds"), schedule)


def _aim(options: PlanOptions) -> tuple[dict[str, Any], Appetite]:
    """The target that `optimize` would take, as far as it shapes a plan."""
    if options.cuda_arch is not None:
        return {"device": "cuda", "architecture": typical_gpu(options.cuda_arch).architecture}, GPU_APPETITE
    may_choose = options.target == "auto" and options.cpu_arch is None
    if options.target == "cuda" or (may_choose and has_cuda_provider() and find_gpu()):
        return {"device": "cuda"}, GPU_APPETITE
    cpu = this_cpu() if options.cpu_arch is None else this_cpu().standing_in_for(typical_target(options.cpu_arch))
    appetite = replace(Appetite.of_cache(cpu.caches[1]), allows_winograd=options.winograd)
    return {"device": "cpu", "instructions": cpu.instructions.name, "processor": cpu.processor}, appetite
