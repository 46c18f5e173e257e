"""Writes a program's steps, and makes its variables."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from tc_onnx.lang.dtypes import INDEX, DType
from tc_onnx.lang.ir import Call, Const, Expr, Read, Tensor, Var
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Allocate, Step, Store, counted
from tc_onnx.lifting.sources.python.arithmetic import converted, joined, stretched
from tc_onnx.lifting.sources.python.indices import ONE, ZERO, most
from tc_onnx.lifting.sources.python.values import Kind, Obstacle, Value, as_array, axes

_DEEPEST_UNNAMED = 12  # integer arithmetic that is deeper gets a variable


class Writer:
    """A scalar is **steady** if one step stores it, which comes before all that read it. It never needs a copy."""

    def __init__(self, line: int, taken: Sequence[str], kinds: dict[Hashable, Kind]) -> None:
        self.line = line
        self.calls: tuple[Hashable, ...] = ()  # those that are being inlined
        self.node: Hashable = None  # the call of a library function that is being written out
        self.steps: list[Step] = []
        self._outermost = self.steps
        self.kinds = kinds  # of the variables and lists, as far as earlier readings have found them
        self.steady: set[Tensor] = set()
        self.naturals: set[Tensor] = set()  # steady, and never negative
        self.unnamed: set[Tensor] = set()  # arrays that hold the result of an expression, and that no name has yet
        self.shared: set[Tensor] = set()  # arrays that more than one name has seen
        self.shapes: dict[Tensor, tuple[Expr, ...]] = {}  # of local arrays, as they were asked for
        self.limits: dict[Expr, Expr] = {}  # for the extent of a slice, that of what it is cut from
        self.tested: set[Expr] = set()  # the numbers that were used as conditions
        self.sealed: set[Tensor] = set()  # rows that a list has a copy of
        self._taken = set(taken)
        self._variables: dict[Hashable, str] = {}
        self._lists: dict[Tensor, Hashable] = {}

    def name(self, stem: str) -> str:
        name, serial = stem, 1
        while name in self._taken:
            name = f"{stem}_{(serial := serial + 1)}"
        self._taken.add(name)
        return name

    def scalar(self, stem: str, dtype: DType) -> Read:
        return Tensor(self.name(stem), dtype, ())()

    def store(self, target: Expr, value: Expr) -> None:
        assert isinstance(target, Read)
        self.steps.append(Store(self.line, target, converted(value, target.dtype)))

    @contextmanager
    def aside(self) -> Iterator[list[Step]]:
        """Gathers the steps that are written meanwhile, for the caller to place."""
        outer, line, self.steps = self.steps, self.line, []
        try:
            yield self.steps
        finally:
            self.steps, self.line = outer, line

    @contextmanager
    def loop(self, stem: str, start: Expr, stop: Expr, step: Expr = ONE) -> Iterator[Expr]:
        counter, stop, step = self.scalar(stem, INDEX), self.frozen(stop), self.frozen(step)
        self.steady.add(counter.tensor)
        if self.is_natural(stop + 1 if isinstance(step, Const) and step.value < 0 else start):
            self.naturals.add(counter.tensor)
        with self.aside() as body:
            yield counter
        self.steps += counted(self.line, counter.tensor, start, stop, step, tuple(body))

    @contextmanager
    def nest(self, shape: Sequence[Expr]) -> Iterator[list[Expr]]:
        with ExitStack() as stack:
            yield [stack.enter_context(self.loop("ijkl"[place % 4], ZERO, n)) for place, n in enumerate(shape)]

    def is_natural(self, value: Expr) -> bool:
        """Whether it is plain that an integer is not negative. Sizes are not."""
        match value:
            case Const(literal):
                return bool(literal >= 0)
            case Read(tensor):
                return tensor in self.naturals
            case Call("add", (Const(a), Const(b))):
                return bool(a + b >= 0)
            case Call("add" | "mul" | "div" | "min", operands):
                return value.depth <= _DEEPEST_UNNAMED and all(map(self.is_natural, operands))
            case Call("max", operands):
                return value.depth <= _DEEPEST_UNNAMED and any(map(self.is_natural, operands))
        return isinstance(value, Var)

    def clamped(self, count: Expr) -> Expr:
        return count if self.is_natural(count) else most(count, ZERO)

    def is_steady(self, value: Expr) -> bool:
        return all(read.tensor in self.steady for read in reads(value))

    def frozen(self, value: Expr, stem: str = "held") -> Expr:
        """What it is now, whatever is stored later. It may have axes."""
        is_plain = not value.operands or (not value.dtype.is_float and value.depth <= _DEEPEST_UNNAMED)
        if self.is_steady(value) and is_plain:
            return value
        if any(variable.name.startswith("#") for variable in value.variables):
            return value.with_operands([self.frozen(operand) for operand in value.operands])
        copy = self.scalar(stem, value.dtype)
        self.store(copy, value)
        self.steady.add(copy.tensor)
        if self.is_natural(value):
            self.naturals.add(copy.tensor)
        if value in self.limits:
            self.limits[copy] = self.limits[value]
        return copy

    def kept(self, value: Value, stem: str = "held") -> Value:
        """What a name for it must stand for: a steady number, or a view that stays on the same elements."""
        if not value.rank:
            return replace(value, element=self.frozen(value.element, stem))
        if value.is_view:
            self.shared.add(value.tensor)
            element = value.element.with_operands([*map(self.frozen, value.element.operands)])
            return replace(value, element=element, shape=tuple(map(self.frozen, value.shape)))
        if self.is_whole(value) and value.tensor in self.unnamed and bool(value.lists) == (value.tensor in self._lists):
            self.unnamed.remove(value.tensor)
            return replace(value, is_view=True)
        array = self.allocate(stem, value)
        if not (isinstance(value.element, Const) and repr(value.element.value) in ("0", "0.0", "False")):
            self.fill(array, replace(value, lists=0))
        return array

    def is_whole(self, value: Value) -> bool:
        """Whether it is all of a variable, in that one's own order."""
        if not isinstance(value.element, Read) or value.element.subscripts != axes(value.rank):
            return False
        return value.shape == self.shapes.get(value.tensor, value.tensor.shape)

    def allocate(self, stem: str, like: Value) -> Value:
        key = (self.calls, self.line, stem)
        kind = self._widened(key, like) if like.lists else like.kind
        name, shape = self.name(stem), tuple(map(self.frozen, like.shape))
        tensor = Tensor(name, kind.dtype, self.extents(name, like.rank))
        self.shapes[tensor] = shape if self.steps is self._outermost else tuple(map(self._room_for, shape))
        self.steps.append(Allocate(self.line, tensor, self.shapes[tensor]))
        if like.lists:
            self._lists[tensor] = key
        return replace(like.of_kind(kind), element=tensor(*axes(like.rank)), shape=shape, is_view=True)

    def extents(self, name: str, rank: int) -> tuple[Expr, ...]:
        return tuple(Var(self.name(f"{name}_{place}"), INDEX) for place in range(rank))

    def result(self, array: Value) -> Value:
        """An array that was allocated and filled to hold an expression's value."""
        self.unnamed.add(array.tensor)
        return replace(array, is_view=False)

    def fill(self, target: Value, value: Value) -> None:
        """`target[...] = value`, which is as if all of the value were computed first."""
        while value.rank > target.rank and value.shape[0] is ONE:
            value = replace(value, element=value.at([ZERO, *axes(value.rank - 1)]), shape=value.shape[1:])
        if value.rank > target.rank:
            as_array(target, value.rank)
        if target.tensor in self.sealed:
            raise Obstacle("a row is changed after it is put in a list")
        if target.tensor in self._lists:
            self._widened(self._lists[target.tensor], value)
        if target.rank:
            target = replace(target, element=target.element.with_operands([*map(self.frozen, target.element.operands)]))
            seen = {read for read in reads(stretched(value, target.rank)) if read.tensor is target.tensor}
            if not value.rank or seen - {target.element}:
                value = self.kept(replace(value, is_view=False), "value")
        element = Value(stretched(value, target.rank), target.shape)
        with self.nest([*map(self.frozen, target.shape)]) as subscripts:
            self.store(target.at(subscripts), element.at(subscripts))

    def assign(self, key: Hashable, stem: str, value: Value) -> Value:
        """Stores in the scalar that has that key."""
        self._widened((self.calls, key), value)
        variable = self.variable(key, stem)
        self.store(variable.element, value.element)
        return replace(variable, ranked_by=value.ranked_by)

    def variable(self, key: Hashable, stem: str) -> Value:
        if (key := (self.calls, key)) not in self.kinds:
            raise Obstacle(f"'{stem}' is read before it has a value")
        if key not in self._variables:
            self._variables[key] = self.name(stem)
        kind = self.kinds[key]
        return Value(Tensor(self._variables[key], kind.dtype, ())()).of_kind(kind)

    def _room_for(self, extent: Expr) -> Expr:
        """What holds a slice in a loop is large enough for any slice, so that it has one shape in all iterations."""
        if extent in self.limits:
            return self._room_for(self.limits[extent]) if extent.depends_on_data else extent
        if isinstance(extent, Call) and extent.op == "max":
            return most(*map(self._room_for, extent.args))
        return extent

    def _widened(self, key: Hashable, value: Value) -> Kind:
        self.kinds[key] = joined(self.kinds[key], value) if key in self.kinds else value.kind
        return self.kinds[key]
