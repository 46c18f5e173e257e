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
from tc_onnx.choices import Choices
from tc_onnx.compilation import Compiler
from tc_onnx.errors import InternalError, RunError
from tc_onnx.graph.model import Node
from tc_onnx.graph.probes import open_model
from tc_onnx.graph.profile import Cost, costs
from tc_onnx.graph.sessions import CPU, Provider, Session, explained, session_options
from tc_onnx.graph.timing import Race, Spread, race
from tc_onnx.libraries import left_to_libraries
from tc_onnx.verification.verdict import Verdict, Verifier

_REPORTING_ROUNDS = 9  # of a race that decides nothing


@dataclass(frozen=True)
class Candidate:
    draft: Draft
    verdict: Verdict
    allows_winograd: bool
    race: Race | None = None  # against the user's own file, if there was any kernel and it could run


class Selection:
    def __init__(self, compiler: Compiler, verifier: Verifier, provider: Provider | None, folder: Path) -> None:
        self.compiler, self.verifier, self.reference, self.provider = compiler, verifier, verifier.reference, provider
        self.backend, self.progress = compiler.tuner.backend, compiler.tuner.progress
        self.archive = compiler.tuner.archive
        self._folders = (folder / str(number) for number in count())
        self._failed_a_check = False
        self.profile: list[Cost] = []  # of the original, if the choice took one

    def choose(self, *, keep_all: bool) -> Candidate:
        """What a record says, if all goes as it did for that build. Or else the choice is made, and recorded."""
        choices = Choices(self.compiler, keep_all=keep_all)
        if (refusals := choices.recall()) is not None:
            repeated = self._candidate(refusals)
            if not (self.archive.has_news or self._is_forced):
                return self._timed(repeated, keep_all=keep_all)
        if (is_timed := self.provider is not None and not keep_all) and self.compiler.compile({}).ops:
            choices.require_tuning()
        chosen = self._decide(keep_all=keep_all)
        if (is_timed and chosen.race) or self._is_forced:
            refusals = chosen.draft.contents.refusals
            choices.remember(refusals, allows_winograd=chosen.allows_winograd, is_forced=self._is_forced)
        return chosen

    @property
    def _is_forced(self) -> bool:
        return self._failed_a_check or self.compiler.tuner.has_failures

    def _decide(self, *, keep_all: bool) -> Candidate:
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
        result = self._race(best, provider)
        if keep_all or result.is_faster:
            return replace(best, race=result)
        reason = f"the model is not surely faster with kernels ({result.speedup.median:.2f}x)"
        original_only = self._candidate({node: reason for op in contents.ops for node in op.region.nodes})
        return replace(original_only, race=_as_a_tie(result))

    def _timed(self, repeated: Candidate, *, keep_all: bool) -> Candidate:
        """With this machine's figures, for the record's choice stands whatever they are."""
        if self.provider is None:
            return repeated
        self.progress("Timing the bundle against the original", None)
        result = self._race(repeated, self.provider, _REPORTING_ROUNDS)
        if repeated.draft.library and not keep_all and result.speedup.high < 1:
            speedup = f"{result.speedup.median:.2f}x"
            warnings.warn(f"a record says to keep these kernels, but here they gain nothing ({speedup})", stacklevel=1)
        return replace(repeated, race=result if repeated.draft.library else _as_a_tie(result))

    def _race(self, candidate: Candidate, provider: Provider, rounds: int | None = None) -> Race:
        with explained(RunError, "the bundle cannot be timed against the original"):
            original = self._original(provider)
            bundle = candidate.draft.open(provider) if candidate.draft.library else original
            return race(original, bundle, self.reference.feeds[0], rounds=rounds)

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
            return Candidate(draft, self.verifier.verify(draft, self.provider), self.compiler.appetite.allows_winograd)
        except (InternalError, RunError) as error:
            if not self.archive.may_tune:  # another build than the records describe is no repeat
                raise
            self._failed_a_check = True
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
        self.profile = self._profile()
        return dict.fromkeys(suspected_losers(contents, self.profile), "ONNX Runtime runs it faster")

    def _profile(self) -> list[Cost]:
        (folder := next(self._folders)).mkdir()
        with suppress(RunError), explained(RunError, "ONNX Runtime cannot profile its optimised model"):
            return costs(self.compiler.graph, self.reference.feeds[0], self.backend.threads, folder)
        return []  # with no suspects, the race against the original still decides


def _as_a_tie(result: Race) -> Race:
    return replace(result, after=result.before, speedup=Spread(1.0, 1.0, 1.0), is_faster=False)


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
