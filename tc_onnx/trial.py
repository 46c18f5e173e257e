"""A finished bundle on this machine, held against its own copy of the original graph. This takes no compiler."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tc_onnx.accuracy import Tolerance, tolerance
from tc_onnx.bundle.integrity import damage
from tc_onnx.bundle.loading import open_bundle, provider_of, why_not_its_kernels
from tc_onnx.bundle.machine import differences
from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.bundle.registration import require_its_kernels
from tc_onnx.errors import InputError, RunError
from tc_onnx.examination import Original
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin, shape_of
from tc_onnx.graph.sessions import CPU, Feed, explained, open_session, session_options
from tc_onnx.graph.timing import Race, race
from tc_onnx.kernels.cpu.target import available_cores
from tc_onnx.kernels.cuda.target import TF32_BITS
from tc_onnx.options import check_comparison, check_threads, checked_dims, checked_shapes
from tc_onnx.tune.tuner import Progress
from tc_onnx.verification.outputs import Agreement, agreements, amount

Shapes = Mapping[str, Sequence[int]]

_BEST_TO_WORST = ("close", "sensitive", "chaotic", "wrong")


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Each is by default what the bundle was built with."""

    threads: int | None = None
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    dims: Mapping[str, int | tuple[int, int]] = field(default_factory=dict)
    inputs: Path | None = None
    atol: float | None = None
    rtol: float | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        check_threads(self.threads)
        check_comparison(self.atol, self.rtol, self.seed or 0)


@dataclass(frozen=True)
class Check:
    outputs: list[Agreement]  # each at its worst
    tolerance: Tolerance
    shapes: list[Shapes]  # of the inputs, in each run

    @property
    def error(self) -> float:
        """The largest, of outputs that are not chaotic."""
        return max((each.error for each in self.outputs if each.kind != "chaotic"), default=0.0)

    @property
    def failure(self) -> RunError | None:
        for each in self.outputs:
            if each.kind == "wrong":
                return RunError(f"the bundle's '{each.output}' differs from the original's {amount(each.error)}")
        return None


class Trial:
    """There is one only for a bundle that is whole, and whose kernels run here."""

    def __init__(self, folder: Path, conditions: Conditions, progress: Progress = lambda *_: None) -> None:
        progress("Checking the bundle's files", None)
        self.folder, self.conditions, self.manifest = folder, conditions, Manifest.read(folder)
        manifest, self._progress = self.manifest, progress
        self.threads = conditions.threads or min(manifest.threads, available_cores())
        self.differences = differences(manifest, self.threads)
        self._require_runnable()
        self.provider = provider_of(manifest)

        model, original = Model(folder / MODEL), Model(folder / manifest.original)
        require_its_kernels(folder, manifest, model, original)
        progress("Running the original", None)
        shapes = {**manifest.input_shapes, **checked_shapes(conditions.input_shapes)}
        dims, ranges = checked_dims(conditions.dims)
        for name in (dims | ranges).keys() & _pinned_names(model, original):
            raise InputError(f"the dimension '{name}' was pinned when the bundle was built")
        types = pin(model, shapes, dims, ranges)  # the bundle's own inputs say what is still open
        self._original = Original(original, types, manifest.seed if conditions.seed is None else conditions.seed)
        if conditions.inputs:
            self._reference, ends = self._original.on_file(conditions.inputs), list[Feed]()
        else:
            tuned = {name: (min(sizes), max(sizes)) for name, sizes in manifest.open_dimensions.items() if sizes[1:]}
            typical = {} if ranges else manifest.typical_shapes
            self._reference, ends = self._original.on_generated(tuned | ranges, typical)
        first, *others = self._reference.feeds
        self._timed = [first, *(feed for feed in others if any(feed is end for end in ends))]
        self._session = open_bundle(folder, self.threads)

    @property
    def is_on_cpu(self) -> bool:
        return self.provider == CPU

    def check(self) -> Check:
        self._progress("Checking the bundle against the original", None)
        graph, reference, allowed = self._original.graph, self._reference, self._tolerance()
        library = self.folder / self.manifest.library if self.manifest.library else None
        with explained(RunError, f"the bundle '{self.folder}' does not run"):
            options = session_options(threads=self.threads, library=library)
            results = reference.results_of(self._session, self.folder / MODEL, options, self.provider)
            runs = [
                list(agreements(graph, reference, number, outputs, allowed, self.provider))
                for number, outputs in enumerate(results)
            ]
        worst = [max(each, key=lambda a: (_BEST_TO_WORST.index(a.kind), a.error)) for each in zip(*runs, strict=True)]
        return Check(worst, allowed, list(map(_shapes, reference.feeds)))

    def races(self, rounds: int) -> list[tuple[Shapes, Race]]:
        """Against fully optimised ONNX Runtime: at the typical sizes, and then at the ends of the ranges."""
        self._progress("Timing the bundle against the original", None)
        with explained(RunError, "the bundle cannot be timed against the original"):
            options = session_options(threads=self.threads)
            baseline = open_session(self._original.model.path, options, self.provider, as_deployed=True)
            return [(_shapes(feed), race(baseline, self._session, feed, rounds=rounds)) for feed in self._timed]

    def summary(self, check: Check) -> dict[str, Any]:
        return {
            "bundle": self.folder,
            "has_checksums": bool(self.manifest.sha256),
            "kernels_run": len(self.manifest.kernels),
            "threads": self.threads if self.is_on_cpu else None,
            "same_machine": not self.differences,
            "differences": list(map(asdict, self.differences)),
            "largest_error": check.error,
            **asdict(check),
        }

    def _require_runnable(self) -> None:
        """The files come first, so that a damaged library is never loaded."""
        if damaged := damage(self.folder, self.manifest):
            listed = ", and ".join(f"'{name}' {state}" for name, state in damaged.items())
            raise RunError(f"the bundle '{self.folder}' is damaged: {listed}. Copy it again, or run optimize")
        with explained(RunError, f"the bundle '{self.folder}' cannot be loaded"):
            why = why_not_its_kernels(self.folder, self.manifest)
        if why:
            listed = "".join(f". This machine differs in its {difference}" for difference in self.differences)
            raise RunError(f"the bundle's kernels cannot run here, since {why}{listed}")

    def _tolerance(self) -> Tolerance:
        bits = min([self._original.graph.significant_bits, *[TF32_BITS] * self.manifest.allows_tf32])
        written = self.manifest.tolerance  # not every manifest has one
        built = Tolerance(written.get("of_largest") or tolerance(bits), written.get("atol"), written.get("rtol"))
        given = replace(built, atol=self.conditions.atol, rtol=self.conditions.rtol)
        return given if given.is_given else built


def _pinned_names(model: Model, original: Model) -> set[int | str]:
    ours, theirs = ({d for value in each.inputs for d in shape_of(value.type) or ()} for each in (model, original))
    return theirs - ours


def _shapes(feed: Feed) -> Shapes:
    return {name: value.shape for name, value in feed.items() if isinstance(value, np.ndarray)}
