"""Keeps only the kernels that pay. Profiles name suspects; timing whole models decides."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from networkx.utils import UnionFind

from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.draft import Draft
from tc_onnx.compilation import Compiler
from tc_onnx.errors import InternalError, RunError
from tc_onnx.graph.model import Node
from tc_onnx.graph.probes import open_model
from tc_onnx.graph.profile import Cost, costs
from tc_onnx.graph.sessions import CPU, Provider, Session, explained, session_options
from tc_onnx.graph.timing import Race, Spread, race
from tc_onnx.libraries import left_to_libraries
from tc_onnx.verification.verdict import Verdict, Verifier


@dataclass(frozen=True)
class Candidate:
    draft: Draft
    verdict: Verdict
    race: Race | None = None  # against the user's own file, if there was any kernel and it could run


class Selection:
    def __init__(self, compiler: Compiler, verifier: Verifier, provider: Provider | None, folder: Path) -> None:
        self.compiler, self.verifier, self.reference, self.provider = compiler, verifier, verifier.reference, provider
        self.backend, self.progress = compiler.tuner.backend, compiler.tuner.progress
        self._folders = (folder / str(number) for number in count())

    def choose(self, *, keep_all: bool) -> Candidate:
        """The faster of all kernels and all but the suspects, if that surely beats the original.

        Where the bundle cannot be run, the suspects get no such chance.
        """
        if (provider := self.provider) is None:
            return self._candidate({} if keep_all else left_to_libraries(self.compiler))
        best = self._candidate({})
        contents = best.draft.contents
        if not contents.ops:
            return best
        self.progress("Timing the bundle against the original", None)
        if not keep_all and (suspects := self._suspects(contents)):
            rival, feed = self._candidate(suspects), self.reference.feeds[0]
            if (
                rival.draft.library
                and race(best.draft.open(provider), rival.draft.open(provider), feed).speedup.median > 1
            ):
                best = rival
        with explained(RunError, "the bundle cannot be timed against the original"):
            result = race(self._original(provider), best.draft.open(provider), self.reference.feeds[0])
        if keep_all or result.is_faster:
            return replace(best, race=result)
        reason = f"the model is not surely faster with kernels ({result.speedup.median:.2f}x)"
        original_only = self._candidate({node: reason for op in contents.ops for node in op.region.nodes})
        return replace(original_only, race=replace(result, after=result.before, speedup=Spread(1.0, 1.0, 1.0)))

    def _original(self, provider: Provider) -> Session:
        model, threads = self.reference.model, self.backend.threads
        try:
            with explained(RunError, "ONNX Runtime's optimisations break the original, so it is timed without them"):
                session = open_model(model, session_options(threads=threads), provider)
                session.run(None, self.reference.feeds[0])
                return session
        except RunError as error:
            warnings.warn(str(error), stacklevel=1)
            return open_model(model, session_options(threads=threads, optimised=False, timed=True), provider)

    def _candidate(self, refusals: Mapping[Node, str]) -> Candidate:
        draft = Draft.write(self.compiler.compile(refusals), self.backend, next(self._folders))
        if draft.library:
            self.progress("Checking the bundle against the original", None)
        try:
            return Candidate(draft, self.verifier.verify(draft, self.provider))
        except (InternalError, RunError) as error:
            # Both of these round otherwise than the original, and a long loop's own sums drift.
            loops = [node for op in draft.contents.ops for node in op.region.nodes if node in self.compiler.graph.loops]
            if self.compiler.forgo_winograd():
                warning = f"Winograd's identity is left out, since with it {error}"
            elif loops:
                warning = f"no loop is lifted, since with that {error}"
                refusals = {**refusals, **dict.fromkeys(loops, "the bundle failed its check with the loops lifted")}
            else:
                raise
        candidate = self._candidate(refusals)
        warnings.warn(warning, stacklevel=1)
        return candidate

    def _suspects(self, contents: Contents) -> dict[Node, str]:
        if self.provider != CPU:  # where ONNX Runtime's profile has the time to launch a node, and not to run it
            return left_to_libraries(self.compiler)
        return dict.fromkeys(suspected_losers(contents, self._profile()), "ONNX Runtime runs it faster")

    def _profile(self) -> list[Cost]:
        (folder := next(self._folders)).mkdir()
        with suppress(RunError), explained(RunError, "ONNX Runtime cannot profile its optimised model"):
            return costs(self.compiler.graph, self.reference.feeds[0], self.backend.threads, folder)
        return []  # with no suspects, the race against the original still decides


def suspected_losers(contents: Contents, profile: Iterable[Cost]) -> list[Node]:
    """The nodes whose kernels take longer than ONNX Runtime does.

    Kernels and ONNX Runtime's own fusions overlap, so nodes that either of them joins are judged together.
    What ONNX Runtime fuses into a node that we leave to it costs it nothing.
    """
    ours = {node for op in contents.ops for node in op.region.nodes}
    rivals = [(list(cost.nodes), cost.seconds) for cost in profile if cost.nodes and cost.nodes <= ours]
    kernels = [(contents.nodes_of(call), -contents.tuned[call.workload].record.seconds) for call in contents.calls]
    units = UnionFind(ours)
    for nodes, _ in rivals + kernels:
        units.union(*nodes)
    saved: dict[Node, float] = defaultdict(float)
    for nodes, seconds in rivals + kernels:
        saved[units[nodes[0]]] += seconds
    return [node for node in contents.graph.nodes if node in ours and saved[units[node]] < 0]
