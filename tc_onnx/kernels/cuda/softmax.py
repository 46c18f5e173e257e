"""Finds the stages of a chain that can run as an online softmax, one tile of keys after another.

    S(i, k) = ...                     scores, in any number of stages
    M(i) max=! S(i, k)
    E(i, k) = exp(S(i, k) - M(i))
    Z(i) +=! E(i, k)                  sums that are linear in E
    O(i, d) +=! E(i, k) * V(k, d)

Each tile is weighed against the largest score so far. When that grows from `m` to `n`, the sums so far are multiplied
by `exp(m - n)`. So no more than one tile of `S` and `E` ever exists.
"""

from dataclasses import dataclass

from tc_onnx.kernels.cuda.frame import Frame, Roles
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Call, Expr, Read, Var
from tc_onnx.lang.traverse import substitute


@dataclass(frozen=True)
class Softmax:
    """Consecutive stages, by number."""

    scores: range
    sums: range

    @property
    def maximum(self) -> int:
        return self.scores.stop

    @property
    def powers(self) -> int:
        return self.maximum + 1

    @property
    def stages(self) -> range:
        return range(self.scores.start, self.sums.stop)

    def has_keys_as_columns(self, number: int) -> bool:
        return number in self.scores or number == self.powers


def find_softmax(frame: Frame) -> Softmax | None:
    roles = frame.roles
    for number in range(len(roles) - 2):
        if not _is_shifted_exponential(roles[number], roles[number + 1]):
            continue
        start, stop = number, number + 2
        while start and roles[start - 1].columns.extents == roles[number].depth.extents:
            start -= 1
        while stop < len(roles) and _is_linear_sum(roles[stop], roles[number + 1]):
            stop += 1
        softmax = Softmax(range(start, number), range(number + 2, stop))
        if any(roles[n].factors for n in softmax.sums) and _needs_one_tile_at_a_time(softmax, frame):
            return softmax
    return None


def _is_shifted_exponential(maximum: Roles, powers: Roles) -> bool:
    root, shifted = maximum.stage.root, powers.stage.root
    if root.reduction != "max" or root.target.dtype != FLOAT or maximum.columns or len(root.reduced) != 1:
        return False
    if shifted.reduction or powers.columns.extents != maximum.depth.extents:
        return False
    theirs = (*powers.stage.axes, *powers.columns.variables)
    names: dict[Var, Expr] = dict(zip((*maximum.stage.axes, *maximum.depth.variables), theirs, strict=True))
    difference = substitute(root.value - root.target(*root.indices), names)
    power = Call("exp", (difference,), FLOAT)
    return all(_without_roundings(value) is power for _, value in powers.stage.stores)


def _is_linear_sum(roles: Roles, powers: Roles) -> bool:
    root = roles.stage.root
    if root.reduction != "add" or roles.depth.extents != powers.columns.extents or root.target.dtype != FLOAT:
        return False
    term = _without_roundings(roles.factors[0].value if roles.factors else root.value)
    is_power = isinstance(term, Read) and any(term.tensor is element.tensor for element, _ in powers.stage.stores)
    return is_power and bool(roles.factors or not roles.columns)


def _needs_one_tile_at_a_time(softmax: Softmax, frame: Frame) -> bool:
    """Whether each score and power is read only at its own key, and only while that key's tile is there."""
    keyed = {
        tensor: element.subscripts.index(frame.roles[writer].columns.variables[0])
        for tensor, (writer, element) in frame.temporaries.items()
        if softmax.has_keys_as_columns(writer)
    }
    for number, roles in enumerate(frame.roles):
        key = roles.columns if softmax.has_keys_as_columns(number) else roles.depth
        for read in roles.reads:
            if read.tensor in keyed and (
                number not in softmax.stages or (read.subscripts[keyed[read.tensor]],) != key.variables
            ):
                return False
    outputs = frame.workload.comprehension.outputs
    return not any(element.tensor in outputs for element, _ in frame.roles[softmax.powers].stage.stores)


def _without_roundings(value: Expr) -> Expr:
    while is_call(value, "cast") and value.dtype.is_float:
        value = value.operands[0]
    return value
