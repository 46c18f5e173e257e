"""What a model does with each input, and so which whole numbers it can take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from tc_onnx.graph.model import Array, Node
from tc_onnx.graph.tables import DTYPES, Graph
from tc_onnx.lang.ir import Var
from tc_onnx.lang.transform import value_of
from tc_onnx.nodes.checks import subscripts_among_inputs
from tc_onnx.nodes.reading import comprehension_of

Extents = Callable[[str], tuple[int, ...] | None]  # a value's shape, with its open dimensions at least that large

_MOVES = (
    "Abs", "Cast", "CastLike", "Clip", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Pad",
    "ReduceMax", "ReduceMin", "Relu", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze",
)  # fmt: skip
# The inputs from whose elements the result is picked.
_CARRIERS = {
    **dict.fromkeys(_MOVES, slice(1)),
    **dict.fromkeys(("Concat", "Max", "Min"), slice(None)),
    "Where": slice(1, None),
}
_INDEXERS = ("Gather", "GatherElements", "GatherBlockQuantized", "Scatter", "ScatterElements")
_COMPARISONS = ("Less", "LessOrEqual", "Greater", "GreaterOrEqual")
_RECURRENT, _SEQUENCE_LENGTHS = ("GRU", "LSTM", "RNN"), 4
_LARGEST_DIVISOR = 9


@dataclass(frozen=True)
class Role:
    """The numbers from `low` to `high`, both included."""

    low: int
    high: int
    is_length: bool = False  # then `high` is the usual one

    def __and__(self, other: "Role") -> "Role":
        low = max(self.low, other.low)
        return Role(low, max(low, min(self.high, other.high)), self.is_length or other.is_length)


def roles(graph: Graph, extents: Extents, open_length: int) -> dict[str, Role]:
    """Follows each index, divisor and length back from where it is used. `open_length` stands for an unknown one."""
    found: dict[str, Role] = {}
    positions = _positions(graph)
    for node in reversed(graph.nodes):
        uses = [*_uses(graph, node, extents), *_comparisons(node, positions, extents, open_length)]
        uses += [use for name in node.outputs if name in found for use in _before(graph, node, found[name])]
        for name, role in uses:
            found[name] = found.get(name, role) & role
    return found


def _uses(graph: Graph, node: Node, extents: Extents) -> Iterator[tuple[str, Role]]:
    op, inputs = node.proto.op_type, [*node.proto.input]
    integers = {attribute.name: attribute.i for attribute in node.proto.attribute}
    shape = (extents(inputs[0]) if inputs else None) or ()

    def along(axis: int) -> int:
        return shape[axis % len(shape)]  # a rank that is only a guess may be too low

    if node.is_layer:
        yield from _subscripts(node, extents)
    elif op in ("Div", "Mod") and _is_whole(graph, inputs[1]):
        yield inputs[1], Role(1, _LARGEST_DIVISOR)
    elif op == "OneHot" and (depth := _constant(graph, inputs[1])) is not None:
        yield inputs[0], Role(0, int(depth.max()) - 1)
    elif not shape:
        return
    elif op in _INDEXERS:
        yield inputs[1], Role(0, along(integers.get("axis", integers.get("gather_axis", 0))) - 1)
    elif op in ("GatherND", "ScatterND"):
        first, coordinates = integers.get("batch_dims", 0), (extents(inputs[1]) or (len(shape),))[-1]
        yield inputs[1], Role(0, min(shape[first : first + coordinates], default=1) - 1)
    elif op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield inputs[1], Role(0, along(1) - 1)
    elif op == "TopK" and len(inputs) > 1:
        yield inputs[1], Role(1, along(integers.get("axis", -1)))
    elif op == "ReverseSequence":
        yield inputs[1], Role(1, along(integers.get("time_axis", 0)), is_length=True)
    elif op in _RECURRENT and len(inputs) > _SEQUENCE_LENGTHS:
        yield inputs[_SEQUENCE_LENGTHS], Role(1, along(integers.get("layout", 0)), is_length=True)


def _subscripts(node: Node, extents: Extents) -> Iterator[tuple[str, Role]]:
    """The inputs of a layer whose elements are subscripts."""
    layer = comprehension_of(node.proto)
    names = dict(zip(layer.inputs, node.proto.input, strict=True))
    dimensions = (
        pair for tensor, name in names.items() for pair in zip(tensor.shape, extents(name) or (), strict=False)
    )
    sizes = {extent.name: size for extent, size in dimensions if isinstance(extent, Var)}
    for tensor, extent in subscripts_among_inputs(layer):
        if all(variable.name in sizes for variable in extent.variables):
            yield names[tensor], Role(0, value_of(extent, sizes) - 1)


def _comparisons(node: Node, positions: set[str], extents: Extents, open_length: int) -> Iterator[tuple[str, Role]]:
    """What is compared with 0, 1, 2, ... is a length, from which the model makes a mask."""
    if node.proto.op_type in _COMPARISONS:
        for length, counter in (node.proto.input, node.proto.input[::-1]):
            if counter in positions:
                longest = max(extents(counter) or (1,))
                yield length, Role(1, longest if longest > 1 else open_length, is_length=True)


def _positions(graph: Graph) -> set[str]:
    """The values that count up from 0."""
    found = {name for name in graph.constants if _is_whole(graph, name) and _counts(graph.array(name))}
    for node in graph.nodes:
        op = node.proto.op_type
        if op == "Range" or (op in _CARRIERS and node.proto.input[0] in found):
            found.update(node.outputs)
    return found


def _counts(array: Array) -> bool:
    return array.size > 2 and array.flat[:3].tolist() == [0, 1, 2]


def _before(graph: Graph, node: Node, role: Role) -> Iterator[tuple[str, Role]]:
    """What the inputs must be for the result to have the role."""
    op, inputs = node.proto.op_type, [*node.proto.input]
    if op in _CARRIERS:
        yield from ((name, role) for name in inputs[_CARRIERS[op]])
    elif op == "Neg":
        yield inputs[0], Role(-role.high, -role.low)
    elif op in ("Add", "Sub", "Mul", "Div", "Mod"):
        for position, name in enumerate(inputs):
            if bounds := _solved(op, position, role, _constant(graph, inputs[1 - position])):
                yield name, Role(bounds[0], max(bounds), role.is_length)


def _solved(op: str, position: int, result: Role, other: Array | None) -> tuple[int, int] | None:
    """The bounds of one operand, given the other if that is a constant."""
    low, high = result.low, result.high
    if other is None:
        return (-(-low // 2), high // 2) if op == "Add" else None
    least, most = int(other.min()), int(other.max())
    if op == "Add":
        return low - least, high - most
    if op == "Sub":
        return (most - high, least - low) if position else (low + most, high + least)
    if least < 1 or (position and op != "Mul"):
        return None
    if op == "Mul":
        return -(-max(low, 0) // least), high // most
    return (max(low, 0) * most, high * least + least - 1) if op == "Div" else (low, min(high, least - 1))


def _constant(graph: Graph, name: str) -> Array | None:
    """The value, if it is a constant of whole numbers."""
    if name not in graph.constants:
        return None
    array = graph.array(name)
    return array if array.size and (abs(array) < 2**62).all() and (array % 1 == 0).all() else None


def _is_whole(graph: Graph, name: str) -> bool:
    dtype = DTYPES.get(graph.element(name)) if name in graph.types else None
    return dtype is not None and not dtype.is_float
