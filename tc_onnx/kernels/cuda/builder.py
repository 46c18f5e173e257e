"""Builds one thread's loop IR, joining neighbouring accesses into wide ones and equal conditions into one branch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tc_onnx.errors import InternalError
from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cuda.conditions import CoarseSimplifier
from tc_onnx.kernels.cuda.spreads import Digit, Spread
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.loops import Assign, Declare, Fail, Fault, If, Intrinsic, Load, Local, Step, Store
from tc_onnx.lang.algebra import is_call, is_division
from tc_onnx.lang.conditions import TRUE, all_of
from tc_onnx.lang.dtypes import BOOL, INDEX
from tc_onnx.lang.ir import Call, Const, Expr, call, index
from tc_onnx.lang.traverse import walk


class Write(NamedTuple):
    destination: Load
    value: Expr
    guard: Expr = TRUE


def blend(condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
    return chosen if condition is TRUE else Call("blend", (condition, chosen, otherwise), chosen.dtype)


class ThreadBuilder(Builder):
    def __init__(self, threads: int) -> None:
        super().__init__()
        self.simplify = CoarseSimplifier()
        self.preamble: list[Step] = []
        self.thread = self.from_hardware("thread", index(threads))
        self._digits: dict[Digit, Expr] = {}

    def from_hardware(self, name: str, stop: Expr) -> Expr:
        variable = self.new_index(name, stop)
        self.preamble.append(Declare(variable, Call(f"{name}_index", (), INDEX)))
        return variable

    def let_index(self, stem: str, value: Expr, stop: Expr) -> Expr:
        if not is_division(value := self.simplify(value)):
            return super().let_index(stem, value, stop)
        self.values(value.operands)
        return self._index(stem, super()._compute(value), stop)

    def digit(self, digit: Digit) -> Expr:
        """This thread's value of a digit."""
        if digit not in self._digits:
            with self.scope(self.preamble):
                self._named = {}
                value = self.thread // digit.stride % digit.size if digit.size > 1 else index(0)
                self._digits[digit] = self.let_index("digit", value, index(digit.size))
        return self._digits[digit]

    def positions(self, spread: Spread) -> list[Expr]:
        """This thread's positions in a tile."""
        first = sum((self.digit(d) * weight for d, weight in spread.weighted() if d.stride), index(0))
        return [self.simplify(first + offset) for offset in spread.offsets]

    def leads(self, digits: Iterable[Digit]) -> Expr:
        """Whether this is the first of the threads that differ only in these digits."""
        return all_of(call("eq", self.digit(digit), 0) for digit in digits if digit.stride)

    def do(self, name: str, *arguments: Expr) -> None:
        self.steps.append(Intrinsic(name, arguments))

    def update(self, accumulator: Local, value: Expr) -> None:
        """Assigns a value whose operands are computed. Nothing may be named after an accumulator until it is done."""
        self.steps.append(Assign(accumulator, value))

    def place(self, element: Load, lanes: int = 1) -> Load:
        """An element, or several from there on, with its address computed but nothing loaded."""
        return Load(element.buffer, self.value(self.simplify(element.offset)), element.dtype.with_lanes(lanes))

    def address(self, element: Load, lanes: int = 1) -> Expr:
        return Call("address", (self.place(element, lanes),), INDEX)

    def write(self, writes: Sequence[Write]) -> None:
        """Stores values, or where the destination is a register, remembers them under it."""
        guarded: dict[Expr, dict[Load, Expr]] = defaultdict(dict)
        for (destination, _, guard), value in zip(writes, self.values([w.value for w in writes]), strict=True):
            if destination.buffer.scope == "registers":
                self._named[destination] = value
            elif (guard := self.simplify(guard)) is TRUE or not isinstance(guard, Const):
                guarded[guard][destination] = value
        for guard, values in guarded.items():
            with self.when(guard):
                for run in self.runs(values):
                    whole = self.place(run[0], len(run) * run[0].dtype.lanes)
                    parts = tuple(values[element] for element in run)
                    value = Call("vector", parts, whole.dtype) if len(run) > 1 else parts[0]
                    self.steps.append(Store(whole.buffer, whole.offset, value))

    def runs(self, elements: Iterable[Load]) -> Iterator[list[Load]]:
        """Cuts elements into the longest runs that are contiguous and provably aligned."""
        lines: dict[object, dict[int, Load]] = defaultdict(dict)
        for element in elements:
            offset = self.simplify.linear(element.offset)
            lines[element.buffer, frozenset(offset.terms.items())][offset.constant] = element
        for line in lines.values():
            for start in sorted(line):
                if (first := line.get(start)) is not None:
                    strides = self.simplify.linear(first.offset).terms.values()
                    length = math.gcd(WIDEST_ACCESS // first.dtype.itemsize, start, *strides)
                    while any(start + n not in line for n in range(length)):
                        length //= 2
                    yield [line.pop(start + n) for n in range(length)]

    def values(self, exprs: Sequence[Expr]) -> list[Expr]:
        """Starts all loads first, so that they are in flight together, and then computes one value after another."""
        pending = [
            node for node in walk(Call("all", tuple(exprs), BOOL), self._needed_first) if node not in self._named
        ]
        loads = [node for node in pending if isinstance(node, Load)]
        runs = {element: run for run in self.runs(loads) for element in run}
        choices: dict[Expr, list[Expr]] = defaultdict(list)
        for node in pending:
            if is_call(node, "select"):
                choices[node.operands[0]].append(node)
        for node in pending:
            if isinstance(node, Load) and node not in self._named:
                self._load(runs.get(node, [node]))
            elif is_call(node, "select") and node not in self._named:
                self._branch_once(choices[node.operands[0]])
        for node in pending[:-1]:
            if node not in self._named:
                name = self._compute(node)
                self._named[node] = name
        return [self._named[expr] for expr in exprs]

    def _plain(self, node: Expr) -> Expr:
        return node.with_operands([self._named[operand] for operand in node.operands])

    def _load(self, run: list[Load]) -> None:
        if run[0].buffer.scope == "registers":
            raise InternalError(f"a thread needs a value of '{run[0].buffer.name}' that another thread holds")
        whole = self._declare("v", self.place(run[0], len(run)))
        for lane, element in enumerate(run):
            self._named[element] = Call("lane", (whole, index(lane)), element.dtype) if len(run) > 1 else whole

    def _branch_once(self, choices: list[Expr]) -> None:
        """Computes choices that have one condition."""
        results = [self.declare_empty("v", choice.dtype) for choice in choices]
        branch = If(self.value(choices[0].operands[0]), [], [])
        for steps, arm in ((branch.body, 1), (branch.otherwise, 2)):
            with self.scope(steps):
                steps += map(Assign, results, self.values([choice.operands[arm] for choice in choices]))
        self.steps.append(branch)
        self._named.update(zip(choices, results, strict=True))

    def _compute(self, node: Expr) -> Expr:
        """A thread cannot leave its block's barriers, so it notes a fault and goes on with a harmless value."""
        match node:
            case Call("checked", (subscript, extent)):
                is_inside = call("and", subscript >= 0, subscript < extent)
                self._fail_if(call("not", is_inside), Fault.INDEX_OUT_OF_RANGE)
                return self._index("checked", self.value(blend(is_inside, subscript, index(0))), extent)
            case Call("out_of_range", (value,)):
                self.steps.append(Fail(Fault.INDEX_OUT_OF_RANGE))
                return self._named[value]
        name = super()._compute(node)
        if is_call(name, "trunc_div", "trunc_mod"):  # worth a name, unlike other arithmetic on indices
            highest = min(self.simplify.bounds(node)[1], INDEX.limits[1] - 1)
            return self._index("part", name, index(int(highest) + 1))
        return name

    def _index(self, stem: str, value: Expr, stop: Expr) -> Expr:
        variable = self.new_index(stem, self.simplify(call("max", stop, 1)))
        self.steps.append(Declare(variable, value))
        return variable
