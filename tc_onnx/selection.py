"""Keeps only the kernels that pay. Profiles name suspects; timing whole models decides."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from networkx.utils import UnionFind

from tc_onnx.bundle.contents import Contents
from tc_onnx.bundle.draft import Draft
from tc_onnx.errors import RunError
from tc_onnx.graph.model import Node
from tc_onnx.graph.profile import Cost, costs
from tc_onnx.graph.sessions import Feed, Session, explained, open_session, session_options
from tc_onnx.graph.timing import Race, race

_ROUNDS, _SECONDS = 31, 3.0


@dataclass(frozen=True)
class Choice:
    draft: Draft
    race: Race | None  # against the user's own file; none if the draft is that file


def choose(draft_without: Callable[[Mapping[Node, str]], Draft], feed: Feed, *, keep_all: bool) -> Choice:
    """The faster of all kernels and all but the suspects, if that surely beats the original."""
    draft = draft_without({})
    contents, setting = draft.contents, draft.setting
    if not contents.ops:
        return Choice(draft, None)
    if not keep_all and (suspects := _suspects(contents, _profile(draft, feed))):
        rival = draft_without(dict.fromkeys(suspects, "ONNX Runtime runs it faster"))
        if rival.library and _race(draft.open(), rival.open(), feed).speedup.median > 1:
            draft = rival
    original = open_session(contents.graph.model.path, session_options(threads=setting.threads))
    result = _race(original, draft.open(), feed)
    if keep_all or result.is_faster:
        return Choice(draft, result)
    reason = f"the model is not surely faster with kernels ({result.speedup.median:.2f}x)"
    return Choice(draft_without({node: reason for op in contents.ops for node in op.region.nodes}), None)


def _race(before: Session, after: Session, feed: Feed) -> Race:
    return race(before, after, feed, rounds=_ROUNDS, seconds=_SECONDS)


def _profile(draft: Draft, feed: Feed) -> list[Cost]:
    (folder := draft.folder.with_suffix(".profile")).mkdir()
    try:
        with explained(RunError, "ONNX Runtime cannot profile its optimised model"):
            return costs(draft.contents.graph, feed, draft.setting.threads, folder)
    except RunError:
        return []  # with no suspects, the race against the original still decides


def _suspects(contents: Contents, profile: Iterable[Cost]) -> list[Node]:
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
