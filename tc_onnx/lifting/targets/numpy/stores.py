"""Writing into an array, in place and piece by piece."""

from tc_onnx.lang.conditions import conjuncts
from tc_onnx.lang.ir import identity
from tc_onnx.lifting.targets.arrays import (
    Array,
    Blank,
    Map,
    Scatter,
    Spread,
    Update,
    When,
    applied,
    constant_in,
    on_sizes,
    sliced,
)
from tc_onnx.lifting.targets.numpy.block import Block, is_shown
from tc_onnx.lifting.targets.numpy.code import Code, Level, called, one_or_tuple
from tc_onnx.lifting.targets.numpy.operators import INFIX, operator_of
from tc_onnx.lifting.targets.numpy.places import places_of
from tc_onnx.lifting.targets.numpy.promotion import number, promoting
from tc_onnx.lifting.targets.numpy.views import broadcasting, subscripts

_UFUNCS = {"add": "add", "mul": "multiply", "min": "minimum", "max": "maximum"}
_AUGMENTED = ("add", "sub", "mul", "div", "floor_div", "mod", "bit_and", "bit_or", "bit_xor")


def has_steps(block: Block, node: Array) -> bool:
    """Whether it is written step by step, and is no mere expression."""
    if node in block.named or not node.shape:
        return False
    if isinstance(node, When):
        return has_steps(block, node.chosen) or has_steps(block, node.otherwise)
    return isinstance(node, Update | Scatter)


def built(block: Block, node: Array) -> Code:
    """A new array that is written step by step. It has room for floats even if the caller gave integers."""
    base = _base(block, node)
    is_copy = base.dtype.is_float and block.unspread(base) is base and not isinstance(base, Blank)
    start = block(base).then(f".astype({block.type_name(base.dtype)})") if is_copy else owned(block, base)
    name = Code(block.name_for(node))
    block.add(f"{name} = {start}")
    write(block, name, node, base)
    block.named[node] = name
    return name


def owned(block: Block, node: Array) -> Code:
    """Code for an array that shares its memory with no other."""
    is_filler = isinstance(node, Blank) or block.unspread(node) is not node
    if is_filler or (block.is_open(node) and not is_shown(node)):
        return block.spelled(node)
    return block(node).then(".copy()") if node.shape else block(node)


def settled(block: Block, node: Array) -> Code:
    """Computes an array here and now, into memory of its own."""
    if node in block.named:
        return block.named[node]
    code = owned(block, node) if is_shown(node) else block.spelled(node)
    return block.named.get(node) or block.bind(node, code)


def write(block: Block, place: Code, node: Array, held: Array) -> None:
    """Makes an array that holds `held` hold `node`."""
    match node:
        case _ if node is held or isinstance(node, Blank):
            return None
        case _ if node in block.named:
            pass
        case Update(array=before, box=box, piece=piece):
            if (before is not held and block.needs([piece], held)) or not block.is_open(piece):
                settled(block, piece)
            _write_step(block, place, before, held)
            part = place.then(subscripts(block, box, node.shape))
            return _assign(block, part, part, piece, sliced(before, box))
        case When() if arm := block.taken_arm(node):
            return _write_step(block, place, arm, held)
        case When() if node.shape:
            return _write_either(block, place, node, held)
        case Scatter() if not block.needs([node], held) or held is _base(block, node):
            write(block, place, _base(block, node), held)
            return _scatter(block, place, node)
        case Map(op=op, args=(old, Scatter() as terms) | (Scatter() as terms, old)) if old is held:
            if op == terms.reduction and block.is_open(terms) and not block.needs([terms], held):
                return _scatter(block, place, terms)
    return _assign(block, place, place.then("[:]" if node.shape else "[...]"), node, held)


def _write_step(block: Block, place: Code, node: Array, held: Array) -> None:
    """Likewise, for what later readers will not find in that place."""
    if node is not held and not block.is_open(node) and not isinstance(node, Blank):
        block(node)
    write(block, place, node, held)


def _assign(block: Block, place: Code, target: Code, node: Array, held: Array) -> None:
    if isinstance(node, Map) and node.op == "cast" and node not in block.named and node.shape:
        (value,) = broadcasting(block, node.args)  # storing converts
    elif isinstance(node, Map) and (args := _augmenting(block, node, held)):
        op = operator_of(node)
        return block.add(f"{place} {INFIX[op][0]}= {promoting(block, op, args)[1]}")
    elif constant := constant_in(node):
        value = number(block, constant, may_be_whole=True)
    else:
        value = broadcasting(block, [node], fills=False)[0] if isinstance(node, Spread) else block.spelled(node)
    return block.add(f"{target} = {value}")


def _augmenting(block: Block, node: Map, held: Array) -> tuple[Array, ...]:
    """The operands, if `held` can be the first and take the result."""
    args = node.args[::-1] if node.op in ("add", "mul") and node.args[0] is not held else node.args
    fits = node.shape and node not in block.named and operator_of(node) in _AUGMENTED
    return args if fits and args[0] is held and not isinstance(held, Spread) else ()


def _write_either(block: Block, place: Code, node: When, held: Array) -> None:
    chosen, otherwise = node.chosen, node.otherwise
    is_shared = isinstance(chosen, Update) and chosen.array is otherwise and otherwise is not held
    if is_shared and block.is_open(chosen) and not block.needs([node.condition, chosen], held, besides=otherwise):
        block.uses[otherwise] -= 1
        _write_step(block, place, otherwise, held)
        held = otherwise
    condition = block(node.condition)
    arms = {holds: arm for holds, arm in ((True, chosen), (False, otherwise)) if arm is not held}
    if _is_empty_otherwise(block, node):
        arms.pop(False, None)
    arms = {holds: arm for holds, arm in arms.items() if not isinstance(arm, Blank)}
    headings = {True: f"if {condition}:", False: "else:" if True in arms else f"if not {condition.at(Level.NOT)}:"}
    for holds, arm in arms.items():
        with block.branch(headings[holds], node.condition, holds):
            count = len(block.lines)
            _write_step(block, place, arm, held)
            if len(block.lines) == count:
                block.add("pass")


def _is_empty_otherwise(block: Block, node: When) -> bool:
    if not (fact := on_sizes(node.condition)):
        return False
    failures = (block.sizes.assuming(part, False) for part in conjuncts(fact))
    return all(any(sizes.bounds(extent)[1] <= 0 for extent in node.shape) for sizes in failures)


def _base(block: Block, node: Array) -> Array:
    """What a new array holds before the steps that make it `node`."""
    match node:
        case When(chosen=Update(array=before)) if before is node.otherwise:
            return _base(block, before) if has_steps(block, before) else before
        case Update(array=before):
            return _base(block, before) if has_steps(block, before) else before
    return applied(identity(node.reduction if isinstance(node, Scatter) else "add", node.dtype), node.shape)


def _scatter(block: Block, place: Code, node: Scatter) -> None:
    mask = settled(block, node.mask) if node.mask else None
    places = places_of(block, node.places, mask)
    if constant := constant_in(node.terms):
        terms = number(block, constant, may_be_whole=True)
    else:
        terms = block(node.terms).then(f"[{mask}]") if mask else broadcasting(block, [node.terms], fills=False)[0]
    block.add(called(f"{block.np}.{_UFUNCS[node.reduction]}.at", place, one_or_tuple(places), terms).text)
