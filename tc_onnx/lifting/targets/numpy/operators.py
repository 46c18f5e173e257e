"""Elementwise operators."""

from collections.abc import Sequence

from tc_onnx.lang.dtypes import BOOL
from tc_onnx.lang.ir import const
from tc_onnx.lang.operators import COMPARISONS, DIVISIONS
from tc_onnx.lifting.targets.arrays import Array, Band, Map, Reduce, Spread, constant_in
from tc_onnx.lifting.targets.formulas import expanded
from tc_onnx.lifting.targets.numpy.block import Block, is_shown
from tc_onnx.lifting.targets.numpy.code import Code, Level, called, infix
from tc_onnx.lifting.targets.numpy.folds import reduced
from tc_onnx.lifting.targets.numpy.promotion import converted, promoting, typed
from tc_onnx.lifting.targets.numpy.views import broadcasting

INFIX = {
    "add": ("+", Level.SUM), "sub": ("-", Level.SUM), "mul": ("*", Level.PRODUCT), "div": ("/", Level.PRODUCT),
    "floor_div": ("//", Level.PRODUCT), "mod": ("%", Level.PRODUCT), "pow": ("**", Level.POWER),
    "and": ("&", Level.BIT_AND), "or": ("|", Level.BIT_OR),
    "bit_and": ("&", Level.BIT_AND), "bit_or": ("|", Level.BIT_OR), "bit_xor": ("^", Level.BIT_XOR),
    "shift_left": ("<<", Level.SHIFT), "shift_right": (">>", Level.SHIFT),
    "lt": ("<", Level.COMPARISON), "le": ("<=", Level.COMPARISON), "gt": (">", Level.COMPARISON),
    "ge": (">=", Level.COMPARISON), "eq": ("==", Level.COMPARISON), "ne": ("!=", Level.COMPARISON),
}  # fmt: skip
_FUNCTIONS = {
    "min": "minimum", "max": "maximum", "div": "divide", "floor_div": "floor_divide", "pow": "power", "fabs": "abs",
    "trunc_mod": "fmod", "shift_left": "left_shift", "shift_right": "right_shift",
    "asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2",
    "asinh": "arcsinh", "acosh": "arccosh", "atanh": "arctanh",
}  # fmt: skip
_IN_SCIPY = {"lgamma": "gammaln", "tgamma": "gamma"} | {op: op for op in ("erf", "erfc", "j0", "j1", "y0", "y1")}
_LACKING = ("fma", "round", "logb", "remainder", "trunc_div")
_LONGEST_CHOICE = 64
_QUIET = ("add", "sub", "mul", "neg", "abs", "fabs", "min", "max", "select", "not", "and", "or", *COMPARISONS)


def operator_of(node: Map) -> str:
    return "floor_div" if node.op == "div" and not node.dtype.is_float else node.op


def elementwise(block: Block, node: Map) -> Code:
    op, args = operator_of(node), node.args
    if op in _LACKING and (simpler := expanded(node)):
        block.count_uses([simpler])
        block.count_uses(args, -1)
        return block.spelled(simpler)
    if op == "cast":
        return converted(block, broadcasting(block, args)[0], node)
    if op == "select":
        return _selected(block, node)
    if op in ("min", "max") and (seeded := _seeded(block, node)):
        return seeded
    if op == "mul" and (vectors := _crossed(block, args)):
        return called(f"{block.np}.outer", *block.operands(vectors))
    is_square = op == "mul" and args[0] is args[1] and block.uses[args[0]] == 2
    if is_square and node.shape and not (is_shown(args[0]) or args[0] in block.named):
        block.uses[args[0]] -= 1
        return infix(block.operands(args[:1])[0], "**", Code("2"), Level.POWER)
    return _applied(block, node, promoting(block, op, args))


def band(block: Block, node: Band) -> Code:
    rows, columns = node.shape
    offset = block.size(node.offset - 1 if node.relation == "ge" else node.offset).text
    sizes = [block.size(rows).text, *[block.size(columns).text] * (rows is not columns)]
    options = [*[f"k={offset}"] * (offset != "0"), f"dtype={block.type_name(BOOL)}"]
    code = called(f"{block.np}.{'eye' if node.relation == 'eq' else 'tri'}", *sizes, *options)
    return Code(f"~{code}", Level.SIGN) if node.relation == "ge" else code


def _applied(block: Block, node: Map, codes: list[Code]) -> Code:
    op, is_weak = operator_of(node), all(code.is_weak for code in codes)
    if op in ("and", "or") and not node.shape:
        return infix(codes[0], op, codes[1], Level[op.upper()])
    if op == "not" and not node.shape:
        return Code(f"not {codes[0].at(Level.NOT)}", Level.NOT, True)
    if op in ("neg", "not", "bit_not"):
        return Code(("-" if op == "neg" else "~") + codes[0].at(Level.POWER), Level.SIGN, is_weak)
    if op == "checked":
        return called(f"{block.np}.ravel_multi_index", f"[{codes[0]}]", f"[{codes[1]}]")
    if op in ("min", "max", "abs") and is_weak and not node.dtype.is_float:
        return called(block.names.outer(op), *codes)._replace(is_weak=True)
    if op in INFIX and not (is_weak and (_may_divide_by_zero(node) or op in ("pow", "shift_left", "shift_right"))):
        return infix(codes[0], INFIX[op][0], codes[1], INFIX[op][1])
    if is_weak:
        block.ignores_faults |= _may_divide_by_zero(node)  # loops that never run would never divide
        codes[0] = typed(block, codes[0], node.dtype)
    module = block.names.outer("special") if op in _IN_SCIPY else block.np
    return called(f"{module}.{(_FUNCTIONS | _IN_SCIPY).get(op, op)}", *codes)


def _selected(block: Block, node: Map) -> Code:
    condition, *arms = node.args
    if isinstance(condition, Band) and condition.relation != "eq":
        is_lower, offset, zero = condition.relation == "le", condition.offset, const(0, node.dtype)
        if constant_in(arms[0]) is zero:
            arms, is_lower, offset = arms[::-1], not is_lower, offset + (1 if is_lower else -1)
        if constant_in(arms[1]) is zero:
            block.ignores_faults |= _may_warn(block, arms)
            diagonal = [text for text in [block.size(offset).text] if text != "0"]
            return called(f"{block.np}.{'tril' if is_lower else 'triu'}", *block.operands(arms[:1]), *diagonal)
        if not is_lower:
            arms, condition = arms[::-1], block.instead(condition, Band(BOOL, node.shape, "le", offset - 1))
    (holds,) = broadcasting(block, [condition], fills=not _span(node.args))
    block.ignores_faults |= _may_warn(block, arms)
    first, second = promoting(block, "select", arms, fills=False)
    if len(holds.text) + len(first.text) + len(second.text) > _LONGEST_CHOICE and block.is_open(condition):
        holds = holds if is_shown(condition) else block.bind(condition, holds)
    return called(f"{block.np}.where", holds, typed(block, first, node.dtype) if second.is_weak else first, second)


def _span(operands: Sequence[Array]) -> bool:
    """Whether their own dimensions make up their shape."""
    axes = (each.axes if isinstance(each, Spread) else range(len(each.shape)) for each in operands)
    return len(set[int]().union(*axes)) == len(operands[0].shape)


def _crossed(block: Block, factors: Sequence[Array]) -> list[Array]:
    """The column and the row, if the factors are one of each."""
    vectors = {x.axes: x.array for x in factors if isinstance(x, Spread) and len(x.shape) == 2 and block.is_open(x)}
    return [vectors[0,], vectors[1,]] if vectors.keys() == {(0,), (1,)} else []


def _seeded(block: Block, node: Map) -> Code | None:
    """An extreme of a scalar and a reduction, as one call."""
    for seed, fold in (node.args, node.args[::-1]):
        is_seed = not block.unspread(seed).shape and node.dtype != BOOL
        if is_seed and isinstance(fold, Reduce) and fold.reduction == node.op and block.is_open(fold):
            return reduced(block, fold, block(block.unspread(seed)))
    return None


def _may_warn(block: Block, arms: Sequence[Array]) -> bool:
    pending, seen = list(arms), set()
    while pending:
        if (array := pending.pop()) not in seen and array not in block.named:
            seen.add(array)
            pending += array.operands
            match array:
                case Map(op="cast", args=(inner,)) if array.dtype.is_float or not inner.dtype.is_float:
                    pass
                case Map(op=op) if op not in _QUIET and (op not in DIVISIONS or _may_divide_by_zero(array)):
                    return True
    return False


def _may_divide_by_zero(node: Map) -> bool:
    return node.op in DIVISIONS and not ((divisor := constant_in(node.args[1])) and divisor.value)
