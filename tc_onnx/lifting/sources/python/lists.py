"""Lists that get one item in each iteration of a loop, from a comprehension or by `append`."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tc_onnx.lang.ir import Expr
from tc_onnx.lang.traverse import reads
from tc_onnx.lifting.program import Allocate, Step, Store, steps_in
from tc_onnx.lifting.sources.python.indices import ZERO
from tc_onnx.lifting.sources.python.iteration import as_run
from tc_onnx.lifting.sources.python.subscripts import subscripted
from tc_onnx.lifting.sources.python.values import Obstacle, Value, as_value, whole
from tc_onnx.lifting.sources.python.writer import Writer


class Collector:
    """A list that starts empty. Its array is allocated ahead of the loop, once an item has shown its shape."""

    noun = "list that grows"

    def __init__(self, writer: Writer) -> None:
        self.writer, self.block = writer, writer.steps
        self.name: str | None = None
        self.array: Value | None = None
        self.allocation: list[Step] = []
        self.loop: tuple[Expr, Expr, list[Step]] | None = None  # while that is open: its counter, count and body

    def append(self, item: object) -> None:
        if self.loop is None:
            raise Obstacle("a list must get exactly one item in each iteration of one loop, and not be read there")
        writer, value, (place, count, body) = self.writer, as_value(item), self.loop
        if value.rank:
            self._check_row(value, place, body)
        if self.array is None:
            like = replace(value, shape=(writer.clamped(count), *value.shape), lists=value.lists + 1, ranked_by=None)
            with writer.aside() as self.allocation:
                self.array = writer.allocate(self.name or "items", like)
        writer.fill(as_value(subscripted(writer, self.array, whole(place))), replace(value, lists=0))

    def _check_row(self, row: Value, place: Expr, body: list[Step]) -> None:
        """The list gets a copy, so nothing may change the row afterwards."""
        writer = self.writer
        changing = {step.target for step in steps_in(body) if isinstance(step, Store)} | {place}
        sizes = [read for extent in row.shape for read in reads(extent)]
        if writer.steps is not body or not changing.isdisjoint(sizes) or not all(map(writer.is_steady, sizes)):
            raise Obstacle("the rows of a list may differ in length")
        if row.is_view:
            if not any(isinstance(step, Allocate) and step.array is row.tensor for step in body):
                raise Obstacle("a list holds rows that are part of something else")
            writer.sealed.add(row.tensor)


@contextmanager
def collecting(writer: Writer, collectors: Sequence[Collector], items: object, stem: str) -> Iterator[object]:
    """A loop that gives each of the items."""
    run = as_run(writer, items)
    position = len(writer.steps)
    with writer.loop(stem, ZERO, run.count) as place:
        for collector in collectors:
            collector.loop = place, run.count, writer.steps
        yield run.at(place)
    for collector in collectors:
        writer.steps[position:position], collector.loop = collector.allocation, None


def collected(writer: Writer, items: object) -> Value:
    collector = Collector(writer)
    with collecting(writer, [collector], items, "i") as item:
        collector.append(item)
    return writer.result(as_value(collector.array))


def appended_once(body: Sequence[ast.stmt]) -> list[ast.Name]:
    """The names that every path through a loop's body appends to exactly once, and uses in no other way."""
    uses = [node for statement in body for node in ast.walk(statement) if isinstance(node, ast.Name)]
    found = filter(None, map(_appended, body))
    return [names[0] for names in found if set(names) == {use for use in uses if use.id == names[0].id}]


def _appended(statement: ast.stmt) -> list[ast.Name]:
    """The name in an `append`, or those in the `append` that ends each arm of a branch."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append"))):
            return [name]
        case ast.If(_, [*_, then], [*_, otherwise]) if (first := _appended(then)) and (second := _appended(otherwise)):
            return first + second
    return []
