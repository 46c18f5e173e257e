"""The lines of the function so far, and which arrays they have given a name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import BFLOAT16, BOOL, DOUBLE, INT64, DType
from tc_onnx.lang.ir import Const, Expr, const
from tc_onnx.lifting.targets.arrays import Array, Input, Iota, Scalar, Shape, Spread, View, When, applied, on_sizes
from tc_onnx.lifting.targets.numpy.code import INDENT, Code, Names, one_or_tuple

PYTHON_TYPES = {BOOL: "bool", INT64: "int", DOUBLE: "float"}

_LONGEST_REPEATED = 24  # arithmetic on sizes, which is spelled out at each use
_LONGEST_INLINED = 40  # a statement of the comprehension that one other reads
_LONGEST_OPERANDS = 68


class Block:
    def __init__(self, names: Names, spell: Callable[[Block, Array], Code], hints: Mapping[Array, str]) -> None:
        self.names, self.np, self._spell, self._hints = names, names.np, spell, hints
        self.sizes = Simplifier()
        self.lines: list[str] = []
        self.named: dict[Array, Code] = {}
        self.uses: Counter[Array] = Counter()
        self.ignores_faults = False  # whether it computes something that does not count, and that may warn
        self._indent = INDENT

    def count_uses(self, roots: Iterable[Array], change: int = 1) -> None:
        """A view is spelled at each use, so each is a use of what it shows."""
        pending = list(roots)
        while pending:
            self.uses[array := pending.pop()] += change
            if self.uses[array] == (change > 0) or isinstance(array, View):
                pending += array.operands

    def instead(self, array: Array, other: Array) -> Array:
        """Moves a use of an array to another with the same values."""
        self.count_uses([other])
        self.count_uses([array], -1)
        return other

    def __call__(self, array: Array) -> Code:
        """An expression for the array, after any lines that it needs."""
        code = self.spelled(array)
        if array in self.named or isinstance(array, View | Scalar):
            return code
        is_long = array in self._hints and len(code.text) > _LONGEST_INLINED
        is_shared = self.uses[array] > 1 and not (code.is_weak and len(code.text) <= _LONGEST_REPEATED)
        return self.bind(array, code) if is_long or is_shared else code

    def spelled(self, array: Array) -> Code:
        """For the right-hand side of an assignment, which needs no name of its own."""
        return self.named.get(array) or self._spell(self, array)

    def operands(self, arrays: Sequence[Array]) -> list[Code]:
        """Names the longest until all fit on a line."""
        codes = {array: self(array) for array in arrays}
        for array in sorted(codes, key=lambda array: -len(codes[array].text)):
            is_too_long = sum(len(codes[each].text) for each in arrays) > _LONGEST_OPERANDS
            if is_too_long and not (is_shown(array) or array in self.named or isinstance(array, Scalar)):
                codes[array] = self.bind(array, codes[array])
        return [codes[array] for array in arrays]

    def bind(self, array: Array, code: Code) -> Code:
        """Gives a name to code that makes a new array."""
        self.named[array] = name = Code(self.name_for(array), is_weak=code.is_weak)
        self.add(f"{name} = {code}")
        return name

    def name_for(self, array: Array) -> str:
        return self.names.fresh(
            self._hints.get(array, "i" if isinstance(array, Iota) else "mask" if array.dtype == BOOL else "t")
        )

    def add(self, line: str) -> None:
        self.lines.append(self._indent + line)

    @contextmanager
    def branch(self, heading: str, condition: Array | None = None, holds: bool = True) -> Iterator[None]:
        """What gets a name inside has none afterwards."""
        self.add(heading)
        before = dict(self.named), self._indent, self.sizes
        self._indent += INDENT
        if condition and (fact := on_sizes(condition)):
            self.sizes = self.sizes.assuming(fact, holds)
        yield
        self.named, self._indent, self.sizes = before

    def taken_arm(self, node: Array) -> Array | None:
        """That of a choice which the branches around it have already made."""
        if isinstance(node, When) and (fact := on_sizes(node.condition)) and isinstance(self.sizes(fact), Const):
            return node.chosen if self.sizes(fact) is const(True, BOOL) else node.otherwise
        return None

    def is_open(self, array: Array) -> bool:
        """Whether a reader may spell it in a way of its own, with no work done twice."""
        return array not in self.named and (isinstance(array, View | Scalar) or self.uses[array] <= 1)

    def unspread(self, array: Array) -> Array:
        """The scalar, if the array only repeats one."""
        return array.array if isinstance(array, Spread) and not array.axes and self.is_open(array) else array

    def needs(self, roots: Iterable[Array], wanted: Array, besides: Array | None = None) -> bool:
        """Whether the roots have yet to read an array, other than by way of `besides`."""
        pending, seen = list(roots), {besides}
        while pending:
            if (array := pending.pop()) is wanted:
                return True
            if array not in seen and array not in self.named:
                seen.add(array)
                pending += array.operands
        return False

    def size(self, extent: Expr) -> Code:
        return self.spelled(applied(self.sizes(extent)))

    def shape(self, shape: Shape) -> str:
        return one_or_tuple([self.size(extent) for extent in shape])

    def type_name(self, dtype: DType) -> str:
        if dtype in PYTHON_TYPES or dtype == BFLOAT16:
            return self.names.outer(PYTHON_TYPES.get(dtype, dtype.name))
        return f"{self.np}.{dtype.numpy.name}"


def is_shown(array: Array) -> bool:
    """Whether its code may show another array's memory. Such code never gets a name, since that array may change."""
    return isinstance(array, View | Input)
