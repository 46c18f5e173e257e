"""From a scalar expression of a lane's number to the vector of its values."""

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.vector_math import EXPANSIONS, op, splat
from tc_onnx.kernels.cpu.vector_types import bits_of
from tc_onnx.kernels.loops import IndirectLoad, Load, PartialLoad
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, cast, const, index
from tc_onnx.lang.operators import COMPARISONS
from tc_onnx.lang.traverse import substitute

_LANE_WISE = {"add", "sub", "mul", "div", "neg", "sqrt", *COMPARISONS}
_MASK_OPS = {"and": "bit_and", "or": "bit_or", "not": "bit_not"}


def lane_of(vector: Expr, lane: Expr | int) -> Expr:
    return Call("lane", (vector, index(lane)), vector.dtype.with_lanes(1))


class Vectoriser:
    """Conditions and values of the vector's type become vector operations. Anything else is computed lane by lane.

    Only the first `count` lanes are real. The others read as 0 or repeat the last real one, and touch no other memory.
    """

    def __init__(self, builder: Builder, lane: Var, vector: DType, has_masks: bool, count: Expr) -> None:
        self.builder, self.lane, self.lanes, self.count = builder, lane, vector.lanes, count
        self.dtype, self._mask = vector.with_lanes(1), bits_of(vector)
        self._goes_lane_by_lane = isinstance(count, Const) and not has_masks  # at the end of a row
        self._real_lanes = [builder.simplify(call("min", count - 1, n)) for n in range(self.lanes)]
        self._vectors: dict[Expr, Expr] = {}

    def __call__(self, scalar: Expr) -> Expr:
        if scalar not in self._vectors:
            self._vectors[scalar] = self._vectorise(scalar)
        return self._vectors[scalar]

    def stores(self, destination: Load, value: Expr) -> list[tuple[Load, Expr]]:
        """One vector store where the elements are neighbours, and otherwise one for each lane."""
        if value.dtype == self.dtype and (whole := self._contiguous(destination)):
            return [(whole, self(value))]

        def of_lane(lane: Expr) -> Expr:
            if value.dtype.is_float and is_call(value, "cast") and value.operands[0].dtype == self.dtype:
                return cast(lane_of(self(value.operands[0]), lane), value.dtype)
            return lane_of(self(value), lane) if value.dtype == self.dtype else self._at(value, lane)

        return [(self._element(destination, lane), of_lane(lane)) for lane in dict.fromkeys(self._real_lanes)]

    def padded(self, vector: Expr, filler: Expr) -> Expr:
        """The vector with another's values in the lanes that are not real."""
        if self.count is index(self.lanes):
            return vector
        return op("blend", self._first_lanes(self.count), vector, filler)

    def _vectorise(self, scalar: Expr) -> Expr:
        if self.lane not in scalar.variables:
            return splat(self._as_lane(scalar), self.lanes)
        match scalar:
            case Call("lane", (vector, self.lane)):
                return vector
            case Load() if scalar.dtype == self.dtype and (whole := self._contiguous(scalar)):
                return whole
            case Call("blend", args):
                return op("blend", *map(self, args))
            case Call("select", (condition, chosen, otherwise)) if uniform := self._uniform(condition):
                return Call("select", (uniform, self(chosen), self(otherwise)), self(chosen).dtype)
            case Call("cast", (flag,)) if flag.dtype == BOOL:
                return op("blend", self(flag), self(const(1, self.dtype)), 0.0)
            case Call("lt" | "le" | "gt" | "ge", (left, _)) if left.dtype == INDEX and (mask := self._edge(scalar)):
                return mask
            case Call(name, args) if name in _MASK_OPS:
                return op(_MASK_OPS[name], *map(self, args))
            case Call(name, args) if args[0].dtype == self.dtype and name in EXPANSIONS[self.dtype]:
                return EXPANSIONS[self.dtype][name](*map(self, args))
            case Call("fma", args) if args[0].dtype == self.dtype:
                return op("accumulate", *map(self, args))
            case Call(name, args) if args[0].dtype == self.dtype and name in _LANE_WISE:
                return op(name, *map(self, args))
        values = tuple(self._as_lane(self._at(scalar, lane)) for lane in self._real_lanes)
        return Call("vector", values, values[0].dtype.with_lanes(self.lanes))

    def _contiguous(self, element: Load) -> Load | None:
        if self.builder.simplify.linear(element.offset).stride(self.lane) != 1:
            return None
        first, dtype = self._at(element.offset, 0), element.dtype.with_lanes(self.lanes)
        if self.count is index(self.lanes) or element.buffer.padded:
            return element.at(first, dtype)
        pointer = element.pointer if isinstance(element, IndirectLoad) else None
        return None if self._goes_lane_by_lane else PartialLoad(element.buffer, first, dtype, self.count, pointer)

    def _uniform(self, condition: Expr) -> Expr | None:
        """The condition without the lane in it, if all lanes agree: `8 * n + lane < 64` is `n < 8`."""
        simplify = self.builder.simplify
        match condition:
            case _ if self.lane not in condition.variables:
                return condition
            case Call("and" | "or", (left, right)):
                both = [uniform for uniform in (self._uniform(left), self._uniform(right)) if uniform]
                return condition.with_operands(both) if len(both) == 2 else None
            case Call("lt" | "le" | "gt" | "ge", (left, _)) if left.dtype == INDEX:
                coarse = simplify(simplify.slack(condition).expr() // self.lanes)
                return None if self.lane in coarse.variables else coarse >= 0
        return None

    def _edge(self, ordering: Call) -> Expr | None:
        """The mask of a comparison of indices that holds up to some lane, or from some lane on."""
        simplify = self.builder.simplify
        slack = simplify.slack(ordering)
        if ordering.depends_on_data or (slope := slack.stride(self.lane)) not in (-1, 1):
            return None
        first = self._at(slack.expr(), 0)
        count = simplify(call("min", call("max", first + 1 if slope < 0 else call("neg", first), 0), self.lanes))
        return self._first_lanes(count) if slope < 0 else op("bit_not", self._first_lanes(count))

    def _first_lanes(self, count: Expr) -> Expr:
        return Call("first_lanes", (count,), self._mask)

    def _element(self, element: Load, lane: Expr) -> Load:
        return Load(element.buffer, self._at(element.offset, lane), element.dtype)

    def _at(self, scalar: Expr, lane: Expr | int) -> Expr:
        return self.builder.simplify(substitute(scalar, {self.lane: index(lane)}))

    def _as_lane(self, scalar: Expr) -> Expr:
        """In a vector, a condition is a mask."""
        bits = self._mask.with_lanes(1)
        return Call("blend", (scalar, const(-1, bits), const(0, bits)), bits) if scalar.dtype == BOOL else scalar
