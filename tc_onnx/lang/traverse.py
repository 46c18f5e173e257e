"""Walking and rewriting expressions. Shared subexpressions are visited once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count

from tc_onnx.lang.ir import Expr, Read, Var


def walk(root: Expr, children: Callable[[Expr], Iterable[Expr]] = lambda node: node.operands) -> list[Expr]:
    """The distinct subexpressions of `root`, each after its operands."""
    visited: dict[Expr, None] = {}

    def visit(node: Expr) -> None:
        if node not in visited:
            for child in children(node):
                visit(child)
            visited[node] = None

    visit(root)
    return list(visited)


def reads(root: Expr) -> list[Read]:
    return [node for node in walk(root) if isinstance(node, Read)]


def rewrite(root: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every node, bottom up. What it returns is not rewritten again."""
    rewritten: dict[Expr, Expr] = {}
    for node in walk(root):
        rewritten[node] = rule(node.with_operands([rewritten[operand] for operand in node.operands]))
    return rewritten[root]


def rewrite_reads(root: Expr, rule: Callable[[Read], Expr]) -> Expr:
    return rewrite(root, lambda node: rule(node) if isinstance(node, Read) else node)


def substitute(root: Expr, values: Mapping[Var, Expr]) -> Expr:
    """Replaces variables, all at once."""
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node.variables.isdisjoint(values):
            return node
        if node not in done:
            done[node] = values[node] if isinstance(node, Var) else node.with_operands([*map(visit, node.operands)])
        return done[node]

    return visit(root)


def fresh_names(stem: str, taken: Iterable[str]) -> Iterator[str]:
    """`stem` followed by 0, 1, 2 and so on, less the names that are taken."""
    used = set(taken)
    return (name for serial in count() if (name := f"{stem}{serial}") not in used)
