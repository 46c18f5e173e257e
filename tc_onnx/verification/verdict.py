"""Whether a draft is right. Sensitivity excuses a difference in an output only if no kernel is at fault."""

import math
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tc_onnx.accuracy import Tolerance, relative_error, tolerance
from tc_onnx.bundle.draft import Draft
from tc_onnx.bundle.manifest import MODEL
from tc_onnx.errors import InternalError, RunError
from tc_onnx.graph.sessions import Provider, explained, session_options
from tc_onnx.graph.tables import Graph
from tc_onnx.verification.kernels import Finding, check_kernels
from tc_onnx.verification.reference import Reference, Run
from tc_onnx.verification.sensitivity import Sensitivity

_CHAOS = 100  # times the tolerance, beyond which an output's error says nothing about the bundle


@dataclass(frozen=True)
class Verdict:
    error: float = 0.0  # the largest, of outputs that are not chaotic
    unsteady_outputs: dict[str, str] = field(default_factory=dict)  # each is "random", "sensitive" or "chaotic"


class Verifier:
    """`atol` and `rtol` are the user's. With either, outputs are held to them and to nothing else."""

    def __init__(self, graph: Graph, reference: Reference, atol: float | None, rtol: float | None) -> None:
        self.graph, self.reference = graph, reference
        self.tolerance = Tolerance(tolerance(graph.significant_bits), atol, rtol)

    def verify(self, draft: Draft, provider: Provider | None) -> Verdict:
        """With no provider to run the draft, its kernels are checked. It must also be right without its library."""
        verdict = Verdict(0.0, dict.fromkeys(self.reference.random_outputs, "random"))
        if draft.library is None:
            return verdict
        allowed = replace(self.tolerance, of_largest=tolerance(_significant_bits(draft, provider)))
        with explained(InternalError, "the bundle does not run, and was not written"):
            self._check_fallback(draft.folder / MODEL)
            if provider is None:
                return replace(verdict, error=self._worst_port(draft, allowed))
            for number, outputs in enumerate(self._results(draft, provider)):
                verdict = self._judge(draft, provider, number, outputs, allowed, verdict)
        return verdict

    def _results(self, draft: Draft, provider: Provider) -> list[list[Any]]:
        session = draft.open(provider)
        options = session_options(threads=draft.backend.threads, library=draft.library)
        return self.reference.results_of(session, draft.folder / MODEL, options, provider)

    def _judge(
        self, draft: Draft, provider: Provider, number: int, outputs: list[Any], allowed: Tolerance, so_far: Verdict
    ) -> Verdict:
        """Adds one run to the verdict."""
        run = self.reference.runs[number]
        errors = dict(zip(self.graph.model.outputs, map(relative_error, outputs, run.outputs), strict=True))
        strays = dict(self._strays(run, outputs, allowed))
        if strays or self.reference.random_outputs:
            _require_right(check_kernels(draft, run.given, Tolerance(allowed.of_largest)))
        unsteady, sensitivity = dict(so_far.unsteady_outputs), self._sensitivity(run, allowed)
        for name, actual in strays.items():
            mismatch = f"the bundle's '{name}' differs from the original's {_amount(errors[name])}"
            if allowed.is_given:
                raise RunError(f"{mismatch}, more than --atol and --rtol allow. No kernel differs; nothing was written")
            if not sensitivity.explains(name, actual):
                # What stays with ONNX Runtime meets its optimisations, which change quantised models and have faults.
                results = self.reference.results(self.graph.model, session_options(), provider)
                if not sensitivity.explains(name, actual, results[number][self.graph.model.outputs.index(name)]):
                    raise InternalError(f"{mismatch}, which nothing explains. No kernel differs; nothing was written")
                warnings.warn(f"ONNX Runtime's own optimisations change '{name}', in the original too", stacklevel=1)
            if errors[name] > _CHAOS * allowed.of_largest:
                unsteady[name] = "chaotic"
                del errors[name]
            else:
                unsteady.setdefault(name, "sensitive")
        return Verdict(max([so_far.error, *errors.values()]), unsteady)

    def _check_fallback(self, path: Path) -> None:
        results = self.reference.results(path, session_options(optimised=False))
        for run, outputs in zip(self.reference.runs, results, strict=True):
            sensitivity = self._sensitivity(run, self.tolerance)
            for name, actual in self._strays(run, outputs, self.tolerance):
                if not sensitivity.explains(name, actual):
                    amount = _amount(relative_error(actual, sensitivity.expected[name]))
                    raise InternalError(
                        f"without its library the bundle's '{name}' differs {amount}; nothing was written"
                    )

    def _worst_port(self, draft: Draft, allowed: Tolerance) -> float:
        """The largest error of the values that leave custom ops, other than those that rounding has made jump."""
        findings = [finding for run in self.reference.runs for finding in check_kernels(draft, run.given, allowed)]
        _require_right(findings)
        ports = {value for op in draft.contents.ops for value in op.region.outputs}
        steady = _CHAOS * allowed.of_largest
        return max((each.error for each in findings if each.value in ports and each.error <= steady), default=0.0)

    def _strays(self, run: Run, outputs: list[Any], allowed: Tolerance) -> Iterator[tuple[str, Any]]:
        for name, actual, expected in zip(self.graph.model.outputs, outputs, run.outputs, strict=True):
            if not allowed.admits(actual, expected):
                yield name, actual

    def _sensitivity(self, run: Run, allowed: Tolerance) -> Sensitivity:
        return Sensitivity(
            self.graph, run.given, dict(zip(self.graph.model.outputs, run.outputs, strict=True)), allowed
        )


def _require_right(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if not finding.is_right:
            culprit = f"{finding.kernel}, whose '{finding.value}' is off {_amount(finding.error)}"
            mismatch = "the bundle differs from the original, so nothing was written"
            raise InternalError(f"{mismatch}. The first kernel that differs is {culprit}")


def _amount(error: float) -> str:
    if math.isinf(error):
        return "in shapes, integers, NaNs or infinities"
    return f"by {error:.1e} of the largest value"


def _significant_bits(draft: Draft, provider: Provider | None) -> int:
    """The precision of the coarsest rounding in what is run. A node that is left to the provider may be a product."""
    contents, product_bits = draft.contents, draft.backend.product_bits
    bits = [workload.significant_bits(product_bits) for workload in contents.uses if not draft.backend.estimator]
    bits += [product_bits] * bool(provider and contents.refusals)
    return min([contents.graph.significant_bits, *bits])
