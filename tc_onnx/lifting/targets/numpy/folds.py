"""Reductions and contractions."""

from tc_onnx.lang.dtypes import BOOL, INT64
from tc_onnx.lang.ir import const, identity
from tc_onnx.lifting.targets.arrays import Array, Contract, Map, Reduce, Transpose, applied, constant_in
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import Code, Level, called, infix, one_or_tuple
from tc_onnx.lifting.targets.numpy.views import transposed

_METHODS = {"add": "sum", "mul": "prod", "min": "min", "max": "max"}
_ON_BOOLS = {"add": "any", "mul": "all", "min": "all", "max": "any"}


def reduced(block: Block, node: Reduce, initial: Code | None = None) -> Code:
    terms, dtype, is_extreme = node.array, node.dtype, node.reduction in ("min", "max")
    options = [f"axis={one_or_tuple(node.axes)}"] * bool(node.shape)
    may_be_empty = any(block.sizes.bounds(terms.shape[axis])[0] < 1 for axis in node.axes)
    if is_extreme and dtype != BOOL and (initial or may_be_empty):
        options.append(f"initial={initial or block(applied(identity(node.reduction, dtype)))}")
    # NumPy folds signed integers and bools in 64 bits, or else in the type that it is told.
    if not is_extreme and dtype.kind in "iu" and dtype.bits < INT64.bits:
        options.append(f"dtype={block.type_name(dtype)}")
    is_cast = isinstance(terms, Map) and terms.op == "cast" and block.is_open(terms)
    if is_cast and not is_extreme and dtype.kind == "i" and terms.operands[0].dtype.kind in "bi":
        terms = terms.operands[0]
    if isinstance(terms, Map) and terms.op == "select" and block.is_open(terms) and node.reduction == "add":
        is_count = dtype.kind == "i" and list(map(constant_in, terms.args[1:])) == [const(1, dtype), const(0, dtype)]
        terms = terms.args[0] if is_count else terms
    method = (_ON_BOOLS if dtype == BOOL else _METHODS)[node.reduction]
    return block.operands([terms])[0].then(f".{method}({', '.join(options)})")


def contracted(block: Block, node: Contract) -> Code:
    left, ours = _untransposed(block, node.left, node.letters[0])
    right, theirs = _untransposed(block, node.right, node.letters[1])
    codes, result = block.operands([left, right]), node.letters[2]
    for (a, b), (first, second) in ((codes, (ours, theirs)), (codes[::-1], (theirs, ours))):
        if orders := _as_matrices(first, second, result):
            a = a if a.level > Level.PRODUCT or " * " not in a.text else a.then("")  # for the reader's sake
            return infix(transposed(a, orders[0]), "@", transposed(b, orders[1]), Level.PRODUCT)
    return called(f"{block.np}.einsum", f'"{ours},{theirs}->{result}"', *codes, "optimize=True")


def _untransposed(block: Block, array: Array, letters: str) -> tuple[Array, str]:
    if isinstance(array, Transpose) and block.is_open(array):
        return array.array, "".join(letters[array.order.index(axis)] for axis in range(len(letters)))
    return array, letters


def _as_matrices(left: str, right: str, result: str) -> tuple[list[int], list[int]] | None:
    """How to order the axes of each side so that `@` gives the result."""
    depth = [letter for letter in left if letter not in result]
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([x for x in result if x in side and x not in batch] for side in (left, right))
    fits = len(rows) == len(columns) == 1 if batch else len(columns) <= 1
    if len(depth) != 1 or not fits or [*batch, *rows, *columns] != list(result):
        return None
    return [left.index(x) for x in (*batch, *rows, *depth)], [right.index(x) for x in (*batch, *depth, *columns)]
