"""Gives a kernel size variables of its own, so that kernels that differ only in their sizes' names are equal."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Var
from tc_onnx.lang.linear import monomial, without
from tc_onnx.lang.transform import map_sizes, substitute_sizes, with_value
from tc_onnx.lang.traverse import fresh_names, rewrite, substitute, walk


def with_own_sizes(kernel: Comprehension) -> tuple[Comprehension, tuple[Expr, ...]]:
    """The kernel, and what each of its size variables stands for. Its tensors and indices are already renamed.

    Sizes that it uses only together, as in `B * S`, become one.
    """
    meanings: dict[Var, Expr] = {variable: variable for variable in kernel.size_variables}
    if not meanings:
        return kernel, ()
    for name in fresh_names("joint", [variable.name for variable in meanings]):
        joint = Var(name, INDEX)
        trials = ((part, map_sizes(kernel, partial(_named, part, joint))) for part in _compounds(kernel))
        found = next(((part, new) for part, new in trials if part.variables.isdisjoint(new.size_variables)), None)
        if found is None:
            break
        meanings[joint], kernel = substitute(found[0], meanings), found[1]

    used = [node for extent in kernel.extents for node in walk(extent) if isinstance(node, Var)]
    names = {old: Var(f"N{n}", INDEX) for n, old in enumerate(dict.fromkeys([*used, *kernel.size_variables]))}
    meanings = {new: Simplifier()(meanings[old]) for old, new in names.items()}
    kernel = substitute_sizes(kernel, names)
    kernel = replace(kernel, statements=tuple(with_value(s, s.value) for s in kernel.statements))
    return kernel, tuple(meanings[variable] for variable in kernel.size_variables)


def _compounds(kernel: Comprehension) -> Iterator[Expr]:
    """What might be a size of its own. A constant factor stays outside, where it tells that tiles fit evenly."""
    simplify = Simplifier()
    for extent in kernel.extents:
        total = simplify.linear(extent)
        is_sum = len(total.terms) + bool(total.constant) > 1
        for part in [extent] if is_sum else total.terms:
            if not isinstance(part, Var) and (is_sum or simplify.bounds(part)[0] >= 0):
                yield part


def _named(part: Expr, name: Var, expr: Expr) -> Expr:
    def rule(node: Expr) -> Expr:
        others = without(node, part)
        return node if others is None else monomial([*others, name])

    return rewrite(expr, rule)
