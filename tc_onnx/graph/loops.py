"""A Loop or a Scan with a known trip count, as one iteration whose number is a variable."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tc_onnx.graph.model import Node
from tc_onnx.lang.ir import Expr, Var


class Carried(NamedTuple):
    """The names of a value before the loop, before an iteration, after that, and after the loop."""

    initial: str
    current: str
    following: str
    final: str


class Stacked(NamedTuple):
    """Each iteration's piece goes into the whole, along a new axis."""

    piece: str
    whole: str
    axis: int = 0
    is_reversed: bool = False


@dataclass(frozen=True)
class Loop:
    iteration: Var
    trips: Expr
    iterations: dict[Var, Expr]  # its own and those of the loops around it, each with its trip count
    nodes: list[Node] = field(default_factory=list)
    speculative: set[Node] = field(default_factory=set)  # those from branches that an iteration may not take
    carried: list[Carried] = field(default_factory=list)
    counters: dict[str, Expr] = field(default_factory=dict)  # the final value of each
    stacked: list[Stacked] = field(default_factory=list)
    epilogue: list[Node] = field(default_factory=list)  # they join the pieces of a value that grows
