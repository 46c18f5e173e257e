"""Which uses of a name are one variable. Assignments belong together only if some read may see either of them."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tc_onnx.lifting.sources.python.values import defaults_of, parameters_of

_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


@dataclass(eq=False)
class Web:
    name: str
    is_merged: bool = False  # whether a read may find it unassigned, or cannot tell which assignment it follows
    is_updated: bool = False  # as by `+=`


class Webs:
    """Gives the web of each node that reads or binds one of a function's own names."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        self._webs: dict[ast.AST, Web] = {}
        self._parents: dict[Web, Web] = {}
        self._inner: list[ast.FunctionDef | ast.Lambda] = []
        body = body_of(function)
        bindings = [*((p.arg, p) for p in parameters_of(function)), *_bindings(body)]
        self._reaching: dict[str, frozenset[Web | None]] = {name: frozenset([None]) for name, _ in bindings}
        for parameter in parameters_of(function):
            self._bind(parameter.arg, parameter)
        self._visit_all(body)
        # An inner function may be called after any assignment.
        self._add(bindings)
        captured = {node.id for inner in self._inner for node in ast.walk(inner) if isinstance(node, ast.Name)}
        captured -= {parameter.arg for inner in self._inner for parameter in parameters_of(inner)}
        self._captured = {name: self._read(name) for name in captured & self._reaching.keys()}

    def of(self, node: ast.AST) -> Web | None:
        return self._root(self._webs[node]) if node in self._webs else None

    def captured(self, name: str) -> Web | None:
        """The web that inner functions mean by a name."""
        if name in self._reaching and name not in self._captured:
            return Web(name)  # which is never assigned
        return self._root(self._captured[name]) if name in self._captured else None

    def _visit_all(self, nodes: Sequence[ast.AST | None]) -> None:
        for node in filter(None, nodes):
            self._visit(node)

    def _visit(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, ast.Load()) if name in self._reaching:
                self._webs[node] = self._read(name)
            case ast.Name(name, ast.Store()) if name in self._reaching:
                self._bind(name, node)
            case ast.alias():
                self._bind(imported_name(node), node)
            case ast.AugAssign(ast.Name(name) as target, _, value):
                self._webs[target] = web = self._read(name)
                web.is_updated = True
                self._visit(value)
            case ast.Assign(targets, value):
                self._visit_all([value, *targets])
            case ast.AnnAssign(target, _, value):
                self._visit_all([value, target] if value else [])
            case ast.If(test, then, otherwise):
                self._visit(test)
                self._visit_arms(then, otherwise)
            case ast.For(target, items, body):
                self._visit(items)
                self._visit_loop([target, *body])
            case ast.While(test, body):
                self._visit_loop([test, *body])
            case ast.FunctionDef() | ast.Lambda():
                self._inner.append(node)
                self._visit_all([*defaults_of(node).values()])
                if isinstance(node, ast.FunctionDef):
                    self._bind(node.name, node)
            case ast.GeneratorExp(element, clauses) | ast.ListComp(element, clauses):
                outside = dict(self._reaching)
                for clause in clauses:
                    self._visit(clause.iter)
                    for binding in _bindings([clause.target]):
                        self._bind(*binding)
                    self._visit_all(clause.ifs)
                self._visit(element)
                self._reaching = outside
            case _:
                self._visit_all([*ast.iter_child_nodes(node)])

    def _visit_arms(self, *arms: Sequence[ast.stmt]) -> None:
        before, ends = self._reaching, []
        for arm in arms:
            self._reaching = dict(before)
            self._visit_all(arm)
            if not (arm and isinstance(arm[-1], ast.Return | ast.Raise | ast.Continue)):
                ends.append(self._reaching)
        self._reaching = {name: frozenset().union(*(end[name] for end in ends or [before])) for name in before}

    def _visit_loop(self, nodes: Sequence[ast.AST]) -> None:
        """Any assignment in a loop may reach its top, and what follows it."""
        self._add([*_bindings(nodes)])
        top = dict(self._reaching)
        self._visit_all(nodes)
        self._reaching = top

    def _add(self, bindings: Sequence[tuple[str, ast.AST]]) -> None:
        for name, node in bindings:
            if not isinstance(node, ast.AugAssign):
                self._reaching[name] |= {self._webs.setdefault(node, Web(name))}

    def _bind(self, name: str, node: ast.AST) -> None:
        self._reaching[name] = frozenset([self._webs.setdefault(node, Web(name))])

    def _read(self, name: str) -> Web:
        reaching = self._reaching[name]
        first, *others = {self._root(web) for web in reaching if web} or [Web(name)]
        first.is_merged |= len(reaching) > 1
        for other in others:
            self._parents[other] = first
            first.is_updated |= other.is_updated
        return first

    def _root(self, web: Web) -> Web:
        while web in self._parents:
            web = self._parents[web]
        return web


def body_of(function: ast.FunctionDef | ast.Lambda) -> list[ast.stmt]:
    """It ends with a `return`."""
    if isinstance(function, ast.Lambda):
        return [ast.Return(function.body, lineno=function.lineno)]
    return [*function.body, ast.Return(None, lineno=function.end_lineno or function.lineno)]


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def bound_names(nodes: Sequence[ast.AST]) -> list[str]:
    """Once for each statement that binds or updates it."""
    return [name for name, _ in _bindings(nodes)]


def _bindings(nodes: Sequence[ast.AST]) -> Iterator[tuple[str, ast.AST]]:
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) | ast.FunctionDef(name) | ast.ClassDef(name):
                yield name, node
            case ast.AugAssign(ast.Name(name)):
                yield name, node
            case ast.alias():
                yield imported_name(node), node
            case ast.AnnAssign(value=None) | ast.Lambda():
                pass
            case _ if not isinstance(node, _COMPREHENSIONS):
                yield from _bindings([*ast.iter_child_nodes(node)])
