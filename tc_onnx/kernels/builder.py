"""Builds loop IR step by step, naming each value once and keeping track of index ranges."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, zip_longest

from tc_onnx.kernels.loops import Assign, Counter, Declare, Fail, Fault, For, If, Load, Local, Prefetch, Step, Store
from tc_onnx.lang.algebra import Range, Simplifier, is_call
from tc_onnx.lang.dtypes import BOOL, INDEX, DType
from tc_onnx.lang.faults import always_evaluated
from tc_onnx.lang.ir import Call, Const, Expr, Var, call, cast, index
from tc_onnx.lang.operators import DIVISIONS
from tc_onnx.lang.traverse import walk


class Builder:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.simplify = Simplifier()
        self._named: dict[Expr, Expr] = {}
        self._serials = count()

    def new_index(self, stem: str, stop: Expr) -> Var:
        """A variable that the caller keeps in `0:stop`."""
        variable = Counter(f"{stem}_{next(self._serials)}", INDEX)
        self.simplify.declare(variable, Range(index(0), stop))
        return variable

    def let_index(self, stem: str, value: Expr, stop: Expr) -> Expr:
        """Names an index that lies in `0:stop`, hiding how it was worked out from the simplifier."""
        value = self.simplify(value)
        if isinstance(value, Const | Var):
            return value
        variable = self.new_index(stem, stop)
        self.steps.append(Declare(variable, self.value(value)))
        return variable

    def let_size(self, stem: str, value: Expr) -> Var:
        """Names a value of which the simplifier is to know only that it is not negative."""
        variable = Counter(f"{stem}_{next(self._serials)}", INDEX)
        self.steps.append(Declare(variable, self.value(value)))
        return variable

    @contextmanager
    def loop(self, stem: str, stop: Expr, start: Expr | int = 0, *, is_unrolled: bool = False) -> Iterator[Expr]:
        start, stop = self.simplify(index(start)), self.simplify(stop)
        if self.simplify(stop - start) is index(1):
            yield start
            return
        variable = self.new_index(stem, stop)
        loop = For(variable, self.value(start), self.value(stop), [], is_unrolled)
        with self.scope(loop.body):
            yield variable
        self.steps.append(loop)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        condition = self.value(self.simplify(condition))
        if isinstance(condition, Const) and condition.value:
            yield
            return
        guard = If(condition, [], [])
        with self.scope(guard.body):
            yield
        self.steps.append(guard)

    @contextmanager
    def scope(self, steps: list[Step]) -> Iterator[None]:
        """Sends steps to another list. Values that are named meanwhile are forgotten afterwards."""
        outer = self.steps, self._named
        self.steps, self._named = steps, dict(self._named)
        yield
        self.steps, self._named = outer

    def declare(self, stem: str, value: Expr) -> Local:
        return self._declare(stem, self.value(value))

    def declare_empty(self, stem: str, dtype: DType) -> Local:
        variable = Local(f"{stem}_{next(self._serials)}", dtype)
        self.steps.append(Declare(variable, None))
        return variable

    def assign(self, variable: Local, value: Expr) -> None:
        is_direct = value.dtype.is_float and not is_call(value, "select") and value not in self._named
        self.steps.append(Assign(variable, self._plain(value) if is_direct else self.value(value)))
        self._named = {expr: name for expr, name in self._named.items() if variable not in expr.variables}

    def store(self, destination: Load, value: Expr) -> None:
        offset, value, *lanes = self.values([destination.offset, value, *destination.operands[1:]])
        self.steps.append(Store(destination.buffer, offset, value, *lanes))

    def prefetch(self, element: Load, *, is_urgent: bool = False) -> None:
        self.steps.append(Prefetch(element.buffer, self.value(self.simplify(element.offset)), is_urgent))

    def value(self, expr: Expr) -> Expr:
        return self.values([expr])[0]

    def values(self, exprs: Sequence[Expr]) -> list[Expr]:
        """Computes expressions in lockstep, so that the processor can overlap their chains of dependence."""
        for step in zip_longest(*(walk(expr, self._needed_first) for expr in exprs)):
            for node in step:
                if node is not None and node not in self._named:
                    name = self._compute(node)
                    self._named[node] = name
        return [self._named[expr] for expr in exprs]

    def _needed_first(self, node: Expr) -> tuple[Expr, ...]:
        return () if node in self._named else always_evaluated(node)

    def _compute(self, node: Expr) -> Expr:
        match node:
            case Const() | Var():
                return node
            case Call("select", (condition, chosen, otherwise)):
                return self._branch(condition, chosen, otherwise)
            case Call("checked", (subscript, extent)):
                self._fail_if(call("or", subscript < 0, subscript >= extent), Fault.INDEX_OUT_OF_RANGE)
                return self._named[subscript]
            case Call(op, (dividend, divisor)) if op in DIVISIONS and not node.dtype.is_float:
                return self._divide(op, dividend, divisor)
            case Call("shift_left" | "shift_right" as op, (value, distance)) if node.dtype.lanes == 1:
                return self._shift(op, value, distance)
        spelled = self._plain(node)
        is_index_arithmetic = not node.depends_on_data and all(x.dtype in (INDEX, BOOL) for x in (node, *node.operands))
        return spelled if is_index_arithmetic or is_call(node, "splat", "lane") else self._declare("v", spelled)

    def _plain(self, node: Expr) -> Expr:
        """The node's own operation, on operands that have been computed."""
        return node.with_operands(self.values(node.operands))

    def _declare(self, stem: str, value: Expr) -> Local:
        variable = Local(f"{stem}_{next(self._serials)}", value.dtype)
        self.steps.append(Declare(variable, value))
        return variable

    def _branch(self, condition: Expr, chosen: Expr, otherwise: Expr) -> Expr:
        result = self.declare_empty("v", chosen.dtype)
        branch = If(self._named[condition], [], [])
        for steps, arm in ((branch.body, chosen), (branch.otherwise, otherwise)):
            with self.scope(steps):
                self.assign(result, arm)
        self.steps.append(branch)
        return result

    def _fail_if(self, condition: Expr, fault: Fault) -> None:
        self.steps.append(If(self.value(condition), [Fail(fault)], []))

    def _divide(self, op: str, dividend: Expr, divisor: Expr) -> Expr:
        """Integer division from the hardware's, which rounds towards zero and traps on 0 and on MIN / -1."""
        is_quotient = op.endswith("div")
        operands = (self._named[dividend], self._named[divisor])
        hardware = Call("trunc_div" if is_quotient else "trunc_mod", operands, dividend.dtype)
        if self._lowest(divisor) <= 0:
            self._fail_if(call("eq", divisor, 0), Fault.DIVISION_BY_ZERO)
        if self._lowest(divisor) < 0:
            result = self._declare("v", self.value(call("neg", dividend) if is_quotient else dividend * 0))
            with self.when(call("ne", divisor, -1)):
                self.steps.append(Assign(result, hardware))
        elif self._lowest(dividend) >= 0 and dividend.dtype == INDEX:
            return hardware
        else:
            result = self._declare("v", hardware)
        if op.startswith("trunc") or dividend.dtype.kind == "u":
            return result
        remainder = dividend - result * divisor if is_quotient else result
        rounded_up = call("and", call("ne", remainder, 0), call("ne", remainder < 0, divisor < 0))
        correction = cast(rounded_up, result.dtype)
        return self.value(result - correction if is_quotient else result + correction * divisor)

    def _shift(self, op: str, value: Expr, distance: Expr) -> Expr:
        """A shift by the type's width or more leaves only the sign, where the hardware's would be undefined."""
        is_near = call("and", distance >= 0, distance < value.dtype.bits)
        keeps_sign = op == "shift_right" and value.dtype.kind == "i"
        result = self._declare("v", self.value(call("neg", cast(value < 0, value.dtype)) if keeps_sign else value * 0))
        with self.when(is_near):
            self.steps.append(Assign(result, Call(op, (self._named[value], self._named[distance]), value.dtype)))
        return result

    def _lowest(self, value: Expr) -> float:
        if value.dtype == INDEX:
            return self.simplify.bounds(value)[0]
        return float(value.value) if isinstance(value, Const) else value.dtype.limits[0]
