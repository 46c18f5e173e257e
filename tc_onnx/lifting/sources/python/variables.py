"""What the names of one call of a function stand for."""

import ast
from abc import ABC
from collections.abc import Callable
from dataclasses import replace

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import Tensor, const
from tc_onnx.lifting.sources.python.arithmetic import either
from tc_onnx.lifting.sources.python.expressions import Evaluator
from tc_onnx.lifting.sources.python.iteration import Run, Stream
from tc_onnx.lifting.sources.python.lists import Collector
from tc_onnx.lifting.sources.python.subscripts import stacked, subscripted
from tc_onnx.lifting.sources.python.values import (
    Function,
    Misfit,
    Named,
    Obstacle,
    Shape,
    Value,
    as_array,
    as_number,
    as_value,
    defaults_of,
    described,
    whole,
)
from tc_onnx.lifting.sources.python.webs import Web, Webs
from tc_onnx.lifting.sources.python.writer import Writer


class Scope(Evaluator, ABC):
    """A name simply stands for what it was given, unless control flow decides what that is."""

    def __init__(self, writer: Writer, webs: Webs, lookup: Callable[[str], object]) -> None:
        super().__init__(writer)
        self.webs, self.lookup = webs, lookup
        self.bindings: dict[Web, object] = {}
        self.depth = 0  # how many loops and branches are open whose ends the next statement does not see alone
        self._refilled: set[Tensor] = set()

    def read(self, name: ast.Name) -> object:
        web = self.webs.of(name)
        return self._value_of(web) if web else self.lookup(name.id)

    def define(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        def lookup(name: str) -> object:
            if (web := self.webs.captured(name)) is None:
                return self.lookup(name)
            if web not in self.bindings:
                raise Obstacle(f"'{name}' is read before it has a value")
            return self.bindings[web]

        if isinstance(node, ast.FunctionDef) and node.decorator_list:
            raise Obstacle("an inner function has a decorator")
        defaults = {name: self.kept(self.evaluate(default)) for name, default in defaults_of(node).items()}
        return Function(node, lookup, defaults.__getitem__, frozenset(defaults))

    def may_store(self, node: ast.AST) -> bool:
        """Whether it calls what may be one of the file's functions, or a library's that fills an array."""
        for each in ast.walk(node):
            match each:
                case ast.Call(ast.Name() as name) if not isinstance(self._peek(name), Named):
                    return True
                case ast.Call(ast.Lambda() | ast.Subscript() | ast.IfExp() | ast.Call()) | ast.keyword("out"):
                    return True
        return False

    def assign(self, target: ast.expr, thing: object) -> None:
        match target:
            case ast.Name():
                self.bind(target, thing)
            case ast.Tuple(targets) | ast.List(targets):
                items = self._unpacked(thing, len(targets))
                items = [
                    self.kept(item, getattr(each, "id", "held")) for each, item in zip(targets, items, strict=True)
                ]
                for each, item in zip(targets, items, strict=True):
                    self.assign(each, item)
            case ast.Subscript(owner, key):
                thing = self.ahead_of([owner, key], thing)
                array, place = self.evaluate_all([owner, key])
                self.update(array, place, lambda _: thing)
            case _:
                raise Obstacle(f"an assignment to '{ast.unparse(target)[:40]}' is not understood")

    def update(self, owner: object, key: object, change: Callable[[Value], object]) -> None:
        """`owner[key] = change(owner[key])`."""
        array = as_array(owner)
        if isinstance(key, Value) and key.rank and key.dtype == BOOL:
            target = as_array(array, key.rank)
            if key.rank != target.rank:
                raise Misfit("a mask has fewer dimensions than its array")
            value = either(key, self._for_each(change, target), target)
        else:
            target = as_value(subscripted(self.writer, array, key))
            value = stacked(given) if isinstance(given := change(target), tuple) else as_value(given)
        if array.lists and (target.rank or value.rank):
            raise Obstacle("a row or a slice of a list is replaced")
        if not target.is_view:
            raise Obstacle(
                "the store is not to a part of an argument or of a local array, picked by numbers and slices"
            )
        self.writer.fill(target, replace(value, lists=0))

    def bind(self, node: ast.AST, thing: object) -> None:
        web = self.webs.of(node)
        assert web
        if isinstance(thing, Stream) or (isinstance(thing, Run) and thing.item is not whole):
            raise Obstacle(f"an iterator is kept in '{web.name}'")
        if isinstance(thing, Collector):
            if thing.name:
                raise Obstacle("a list that grows has a second name")
            thing.name = web.name
        is_number, old = isinstance(thing, Value) and not thing.rank, self.bindings.get(web)
        is_decided_later = web.is_merged and self.depth > 0
        if is_number and (web.is_merged or web.is_updated):
            if self.depth and web in self.bindings and not (isinstance(old, Value) and not old.rank) and web.is_merged:
                raise Misfit(f"'{web.name}' holds now {described(old)} and now a number")
            self.bindings[web] = self.writer.assign(web, web.name, as_number(thing))
        elif is_decided_later:
            self._refill(web.name, old, thing)
        else:
            self.bindings[web] = self.kept(thing, web.name)
        if not self._refilled.isdisjoint(self.writer.shared):
            raise Obstacle("an array has two names, and one of them is given another array in a loop or a branch")

    def _refill(self, name: str, old: object, new: object) -> None:
        """As in `total = total + row`. The new array can take the old one's memory if nothing else sees that."""
        if not (isinstance(old, Value) and isinstance(new, Value) and old.rank and old.rank == new.rank):
            raise Misfit(f"only a loop or a branch decides whether '{name}' is {described(new)}")
        is_alike = (old.shape, old.dtype, old.lists) == (new.shape, new.dtype, new.lists)
        if new.is_view or not is_alike or old.tensor not in self.writer.shapes:
            raise Obstacle(
                f"a loop or a branch decides which array '{name}' is; store into it, as in '{name}[:] = ...'"
            )
        self._refilled.add(old.tensor)
        self.writer.fill(old, replace(new, lists=0))

    def _for_each(self, change: Callable[[Value], object], target: Value) -> Value:
        """Under a mask, a value must be the same function of each element."""
        with self.writer.aside():
            as_number(change(Value(const(0, target.dtype))))
        return as_value(change(target))

    def _value_of(self, web: Web) -> object:
        return self.bindings[web] if web in self.bindings else self.writer.variable(web, web.name)

    def _peek(self, name: ast.Name) -> object:
        try:
            return self.read(name)
        except Obstacle:
            return None

    def _unpacked(self, thing: object, count: int) -> list[object]:
        if isinstance(thing, Shape):
            as_array(thing.owner, count)
        if isinstance(thing, tuple):
            if len(thing) != count:
                raise Misfit(f"a tuple of {len(thing)} is unpacked into {count} names")
            return list(thing)
        array = as_array(thing)
        array = array if array.is_view else self.writer.kept(array)
        return [subscripted(self.writer, array, whole(place)) for place in range(count)]
