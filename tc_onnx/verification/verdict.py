"""Whether a draft is right. Sensitivity excuses a difference in an output only if no kernel is at fault."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tc_onnx.accuracy import Tolerance, tolerance
from tc_onnx.bundle.draft import Draft
from tc_onnx.bundle.manifest import MODEL
from tc_onnx.errors import InternalError, RunError
from tc_onnx.graph.sessions import Provider, explained, session_options
from tc_onnx.graph.tables import Graph
from tc_onnx.verification.kernels import Finding, check_kernels
from tc_onnx.verification.outputs import CHAOS, agreements, amount
from tc_onnx.verification.reference import Reference


@dataclass(frozen=True)
class Verdict:
    tolerance: Tolerance  # what the bundle is held to where its kernels run
    error: float = 0.0  # the largest, of outputs that are not chaotic
    unsteady_outputs: dict[str, str] = field(default_factory=dict)  # each is "random", "sensitive" or "chaotic"


class Verifier:
    """`atol` and `rtol` are the user's. With either, outputs are held to them and to nothing else."""

    def __init__(self, graph: Graph, reference: Reference, atol: float | None, rtol: float | None) -> None:
        self.graph, self.reference = graph, reference
        given = (None if each is None else float(each) for each in (atol, rtol))  # JSON takes no NumPy numbers
        self.tolerance = Tolerance(tolerance(graph.significant_bits), *given)

    def verify(self, draft: Draft, provider: Provider | None) -> Verdict:
        """With no provider to run the draft, its kernels are checked. It must also be right without its library."""
        where_it_runs = replace(self.tolerance, of_largest=tolerance(_significant_bits(draft)))
        verdict = Verdict(where_it_runs, 0.0, dict.fromkeys(self.reference.random_outputs, "random"))
        if draft.library is None:
            return verdict
        bits = _significant_bits(draft, runs_kernels=draft.backend.runs_here, runs_nodes=provider is not None)
        allowed = replace(self.tolerance, of_largest=tolerance(bits))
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
        if self.reference.random_outputs or not all(map(allowed.admits, outputs, run.outputs)):
            _require_right(check_kernels(draft, run.given, Tolerance(allowed.of_largest)))
        unsteady, error = dict(so_far.unsteady_outputs), so_far.error
        for each in agreements(self.graph, self.reference, number, outputs, allowed, provider):
            if each.kind == "wrong":
                mismatch = f"the bundle's '{each.output}' differs from the original's {amount(each.error)}"
                ending = "No kernel differs; nothing was written"
                if allowed.is_given:
                    raise RunError(f"{mismatch}, more than --atol and --rtol allow. {ending}")
                raise InternalError(f"{mismatch}, which nothing explains. {ending}")
            if each.kind == "chaotic":
                unsteady[each.output] = each.kind
                continue
            error = max(error, each.error)
            if each.kind == "sensitive":
                unsteady.setdefault(each.output, each.kind)
        return replace(so_far, error=error, unsteady_outputs=unsteady)

    def _check_fallback(self, path: Path) -> None:
        for number, outputs in enumerate(self.reference.results(path, session_options(optimised=False))):
            for each in agreements(self.graph, self.reference, number, outputs, self.tolerance, None):
                if each.kind == "wrong":
                    mismatch = f"without its library the bundle's '{each.output}' differs {amount(each.error)}"
                    raise InternalError(f"{mismatch}; nothing was written")

    def _worst_port(self, draft: Draft, allowed: Tolerance) -> float:
        """The largest error of the values that leave custom ops, other than those that rounding has made jump."""
        findings = [finding for run in self.reference.runs for finding in check_kernels(draft, run.given, allowed)]
        _require_right(findings)
        ports = {value for op in draft.contents.ops for value in op.region.outputs}
        steady = CHAOS * allowed.of_largest
        return max((each.error for each in findings if each.value in ports and each.error <= steady), default=0.0)


def _require_right(findings: Iterable[Finding]) -> None:
    for finding in findings:
        if not finding.is_right:
            culprit = f"{finding.kernel}, whose '{finding.value}' is off {amount(finding.error)}"
            mismatch = "the bundle differs from the original, so nothing was written"
            raise InternalError(f"{mismatch}. The first kernel that differs is {culprit}")


def _significant_bits(draft: Draft, *, runs_kernels: bool = True, runs_nodes: bool = True) -> int:
    """The precision of the coarsest rounding in what is run. A node that is left to the provider may be a product."""
    contents, product_bits = draft.contents, draft.backend.product_bits
    bits = [workload.significant_bits(product_bits) for workload in contents.uses if runs_kernels]
    bits += [product_bits] * bool(runs_nodes and contents.refusals)
    return min([contents.graph.significant_bits, *bits])
