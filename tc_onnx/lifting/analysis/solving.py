"""Solves for a program's results. Each read in an equation is a hole, and filling it leads to a simpler equation.

An assignment becomes a statement over its iterations, and the updates of its epochs become a reduction.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

from tc_onnx.lang.algebra import is_call, ravel, unravel
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Read, Reduction, Statement, Tensor, Var, call, identity, index, select
from tc_onnx.lang.traverse import reads, substitute
from tc_onnx.lifting.analysis.charts import Chart, chart
from tc_onnx.lifting.analysis.dataflow import END, Dataflow, Epochs, Equation, Source, stand_ins
from tc_onnx.lifting.analysis.sketches import Fold, Overwrite
from tc_onnx.lifting.guards import by_cases, rewritten
from tc_onnx.lifting.integers import FALSE, TRUE, Index, fresh_name, simplified, stem
from tc_onnx.lifting.polyhedra import Points
from tc_onnx.lifting.program import Refusal

_MOST_STAGES = 3  # in which an equation may read what it wrote itself


@dataclass(frozen=True)
class _Solution:
    """Has a value for each of these points, in terms of the counters."""

    counters: tuple[Var, ...]
    points: Points
    value: Callable[[Expr], Expr]  # given, for an update, the value before it

    def at(self, iteration: Sequence[Expr], before: Expr) -> Expr:
        hole = Var(fresh_name("before"), before.dtype)
        return substitute(self.value(hole), {**dict(zip(self.counters, iteration, strict=True)), hole: before})


class Solver:
    def __init__(self, flow: Dataflow, sizes: Points, initial: Callable[[Read], Expr]) -> None:
        self._flow, self._sizes, self._initial = flow, sizes, initial
        self.statements: list[Statement] = []
        self._solutions: dict[Equation | Epochs, list[_Solution]] = {}
        self._failures: dict[Equation, Refusal] = {}
        self._open: list[Equation] = []

    def final(self, variable: Tensor, name: str) -> Tensor:
        """A tensor of that name with what the variable holds when the program ends."""
        element = variable(*(Index.named("i") for _ in variable.shape))
        extents = {at: n for at, n in zip(element.subscripts, variable.shape, strict=True) if isinstance(at, Var)}
        points = self._sizes & Points.within(extents)
        value = self._filled(element, points, END) if points else identity("add", variable.dtype)
        self.statements.append(Statement(Tensor(name, variable.dtype, variable.shape), tuple(extents), value))
        return self.statements[-1].target

    def _filled(self, value: Expr, points: Points, time: Sequence[Expr]) -> Expr:
        def fill(node: Expr, here: Points) -> Expr:
            if not isinstance(node, Read):
                return node
            if node.tensor not in self._flow.written:
                return self._initial(node)
            read, meanings, inside = stand_ins(node)
            sources = self._flow.sources(read, here & inside, time)
            cases = [(source.points, self._seen(read, source, time)) for source in sources]
            return substitute(by_cases(cases, here & inside), meanings) if cases else identity("add", node.dtype)

        return rewritten([value], points, fill)[0]

    def _seen(self, read: Read, source: Source, time: Sequence[Expr]) -> Expr:
        value = self._initial(read)
        if source.assignment:
            needed = source.points.image(dict(zip(source.assignment.counters, source.iteration, strict=True)))
            value = self._assigned(source.assignment, needed).at(source.iteration, value)
        applied = []
        for epochs in self._flow.epochs(read.tensor).get(source.assignment, ()):
            iterations, names = epochs.of(source.iteration)
            iterations &= source.points
            past = Points.before([substitute(part, names) for part in epochs.update.time], time)
            own = [name for name in names.values() if isinstance(name, Var)]
            seen, unseen = (iterations & past).without(own), (iterations - past).without(own)
            if seen & unseen:
                what = f"'{stem(read.tensor.name)}' is read while it is still being accumulated here"
                raise Refusal(epochs.update.line, f"{what}, which is a true recurrence")
            if seen:
                solution = self._updated(epochs)
                covered = solution.points.at(dict(zip(solution.counters, source.iteration, strict=True)))
                counts = (seen if unseen else covered).condition(source.points)
                value = select(counts, solution.at(source.iteration, value), value)
                applied.append(epochs)
        for first, second in combinations(applied, 2):
            _require_order(first, second)
        return value

    def _assigned(self, equation: Equation, needed: Points) -> _Solution:
        """Solves all its iterations at once if it can, and else those that are needed, which may depend on fewer."""
        known = self._solutions.setdefault(equation, [])
        if found := next((solution for solution in known if needed <= solution.points), None):
            return found
        if equation not in self._failures and equation not in self._open:
            try:
                known.append(self._solve_assignment(equation, equation.points))
                return known[-1]
            except Refusal as refusal:
                self._failures[equation] = refusal
        if self._open.count(equation) >= _MOST_STAGES or equation.points <= needed:
            raise self._failures.get(equation) or self._recurrence(equation)
        known.append(self._solve_assignment(equation, needed))
        return known[-1]

    def _solve_assignment(self, equation: Equation, points: Points) -> _Solution:
        value = self._within(equation, equation.value, points)
        box = chart(points, equation.counters, (), self._sizes, _uses(equation))
        element = self._add(equation, box, points, value, None)
        return _Solution(equation.counters, points, lambda _: element)

    def _updated(self, epochs: Epochs) -> _Solution:
        if epochs not in self._solutions:
            update, sketch = epochs.update, epochs.sketch
            if update in self._open:
                raise self._recurrence(update)
            box = chart(epochs.points, epochs.keys, update.counters, self._sizes, _uses(update))
            image = [substitute(box.counters[key], dict(zip(box.kept, box.place, strict=True))) for key in epochs.keys]
            inside = (test for at, n in zip(box.place, box.kept.values(), strict=True) for test in (at >= 0, at < n))
            covered = Points.where(*inside) & Points.equal(epochs.keys, image)
            value = self._fold(epochs, sketch, box) if isinstance(sketch, Fold) else self._last(epochs, sketch, box)
            self._solutions[epochs] = [_Solution(epochs.keys, covered, value)]
        return self._solutions[epochs][0]

    def _fold(self, epochs: Epochs, fold: Fold, box: Chart) -> Callable[[Expr], Expr]:
        term = self._within(epochs.update, fold.term, epochs.points.without(epochs.keys))
        total = self._add(epochs.update, box, epochs.points, term, fold.reduction)
        return lambda before: fold.applied(before, total)

    def _last(self, epochs: Epochs, overwrite: Overwrite, box: Chart) -> Callable[[Expr], Expr]:
        """Finds the last iteration that stores anything, and then what it stores."""
        update, iterations = epochs.update, epochs.points.without(epochs.keys)
        order = _in_order_of_time(epochs, box)
        position = _where(overwrite.condition, ravel(order, [*box.reduced.values()]))
        last = self._add(update, box, epochs.points, self._within(update, position, iterations), "max")
        value = self._within(update, overwrite.value, iterations & Points.where(overwrite.condition))
        digits = unravel(last, [*box.reduced.values()])
        found = {k: substitute(at, {k: digit}) for k, at, digit in zip(box.reduced, order, digits, strict=True)}
        value = substitute(substitute(value, box.counters), found | dict(zip(box.kept, box.place, strict=True)))
        return lambda before: select(last >= 0, value, before)

    def _within(self, equation: Equation, value: Expr, points: Points) -> Expr:
        self._open.append(equation)
        try:
            return self._filled(value, points, equation.time)
        finally:
            self._open.pop()

    def _add(self, equation: Equation, box: Chart, points: Points, value: Expr, reduction: Reduction | None) -> Read:
        """Writes a statement over the box, which has the value at those points."""
        value = simplified(substitute(value, box.counters))
        if (inside := points.at(box.counters).condition(self._sizes & Points.within(box.extents))) is not TRUE:
            value = select(inside, value, identity(reduction or "add", value.dtype))
        target = Tensor(fresh_name(equation.target.tensor.name), value.dtype, tuple(box.kept.values()))
        reduced, origins = tuple(box.reduced.items()), frozenset([equation.line])
        self.statements.append(
            Statement(target, tuple(box.kept), value, reduction if reduced else None, reduced, origins)
        )
        return target(*box.place)

    def _recurrence(self, equation: Equation) -> Refusal:
        what = f"'{stem(equation.target.tensor.name)}' depends on what earlier iterations stored in it"
        return Refusal(equation.line, f"{what}, which is a true recurrence and no sum, product, minimum or maximum")


def _uses(equation: Equation) -> list[Read]:
    return [equation.target, *reads(equation.value)]


def _where(condition: Expr, position: Expr) -> Expr:
    """Keeps the condition's own nesting, in which a scatter is known by its form."""
    if is_call(condition, "select"):
        return select(condition.operands[0], *(_where(arm, position) for arm in condition.operands[1:]))
    nowhere = identity("max", INDEX)
    return position if condition is TRUE else nowhere if condition is FALSE else select(condition, position, nowhere)


def _in_order_of_time(epochs: Epochs, box: Chart) -> list[Expr]:
    """The reduced indices, each as it is or from its other end, so that later iterations come later."""
    twins: dict[Var, Expr] = {k: Index.named(k.name) for k in box.reduced}
    points, time = epochs.points.at(box.counters), [substitute(part, box.counters) for part in epochs.update.time]
    pairs = points & points.at(twins) & Points.before(time, [substitute(part, twins) for part in time])
    order = []
    for k, extent in box.reduced.items():
        rises, falls = (bool(pairs & Points.where(call(op, k, twins[k]))) for op in ("lt", "gt"))
        if rises and falls:
            raise Refusal(epochs.update.line, "which of the stores to one element comes last cannot be worked out")
        order.append(extent - 1 - k if falls else k + index(0))
        pairs &= Points.equal([k], [twins[k]])
    return order


def _require_order(first: Epochs, second: Epochs) -> None:
    """Updates of different kinds may follow one another, but not take turns."""
    if isinstance(first.sketch, Fold) and isinstance(second.sketch, Fold) and first.sketch.op == second.sketch.op:
        return
    iterations, names = second.of(first.keys)
    overtakes = Points.before([substitute(part, names) for part in second.update.time], first.update.time)
    if first.points & iterations & overtakes:
        what = f"this and line {first.update.line} take turns to update '{stem(second.update.target.tensor.name)}'"
        raise Refusal(second.update.line, f"{what} in different ways, which is a true recurrence")
