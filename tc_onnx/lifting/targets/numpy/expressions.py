"""Code for any array."""

from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.ir import Const, const
from tc_onnx.lifting.targets import arrays
from tc_onnx.lifting.targets.arrays import Array, Gather, Spread, When, applied, constant_in
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import Code, Level, called
from tc_onnx.lifting.targets.numpy.folds import contracted, reduced
from tc_onnx.lifting.targets.numpy.operators import band, elementwise
from tc_onnx.lifting.targets.numpy.places import places_of
from tc_onnx.lifting.targets.numpy.promotion import number, typed
from tc_onnx.lifting.targets.numpy.stores import built, has_steps, owned, settled
from tc_onnx.lifting.targets.numpy.views import view

_LONGEST_CHOICE = 80


def spell(block: Block, node: Array) -> Code:
    match node:
        case When() if arm := block.taken_arm(node):
            return owned(block, arm)
        case arrays.Blank():
            dtype = [block.type_name(node.dtype)] * (node.dtype != DOUBLE)
            return called(f"{block.np}.empty", block.shape(node.shape), *dtype)
        case _ if has_steps(block, node):
            return built(block, node)
        case arrays.Scalar(value=Const() as constant):
            return number(block, constant)
        case arrays.Iota(shape=(extent,)):
            return called(f"{block.np}.arange", block.size(arrays.unclamped(extent)))
        case arrays.Band():
            return band(block, node)
        case Spread(axes=()):
            return _filled(block, node)
        case arrays.View():
            return view(block, node)
        case arrays.Map():
            return elementwise(block, node)
        case arrays.Reduce():
            return reduced(block, node)
        case arrays.Contract():
            return contracted(block, node)
        case Gather():
            return _gathered(block, node)
    assert isinstance(node, When)
    return _chosen(block, node)


def _chosen(block: Block, node: When) -> Code:
    """One expression if that is short and its arms need no lines, and otherwise an `if`."""
    condition, arms, ends = block(node.condition), [], []
    start = len(block.lines)
    for heading, arm, holds in ((f"if {condition}:", node.chosen, True), ("else:", node.otherwise, False)):
        with block.branch(heading, node.condition, holds):
            arms.append(typed(block, owned(block, arm), node.dtype))
            ends.append(len(block.lines))
            block.add("")
    text = f"{arms[0].at(Level.OR)} if {condition.at(Level.OR)} else {arms[1]}"
    is_weak = any(arm.is_weak for arm in arms)
    if ends == [start + 1, start + 3] and len(text) <= _LONGEST_CHOICE:
        del block.lines[start:]
        return Code(text, Level.CHOICE, is_weak)
    block.named[node] = name = Code(block.name_for(node), is_weak=is_weak)
    for end, code in zip(ends, arms, strict=True):
        block.lines[end] += f"{name} = {code}"
    return name


def _filled(block: Block, node: Spread) -> Code:
    constant, shape = constant_in(node), block.shape(node.shape)
    dtype = [block.type_name(node.dtype)] * (node.dtype != DOUBLE or not constant)
    if constant in (const(0, node.dtype), const(1, node.dtype)):
        return called(f"{block.np}.{'ones' if constant and constant.value else 'zeros'}", shape, *dtype)
    return called(f"{block.np}.full", shape, block(node.array), *dtype)


def _gathered(block: Block, node: Gather) -> Code:
    if node.mask is None:
        places = [*":" * node.axis, *map(str, places_of(block, node.places))]
        return block(node.array).then(f"[{', '.join(places)}]")
    zeros = applied(const(0, node.dtype), node.shape)
    if not node.shape:
        plain = Gather(node.dtype, (), node.array, 0, node.places, None)
        return _chosen(block, When(node.dtype, (), node.mask, plain, zeros))
    assert isinstance(zeros, Spread)
    mask = settled(block, node.mask)
    picked = block(node.array).then(f"[{', '.join(map(str, places_of(block, node.places, mask)))}]")
    name = block.bind(node, _filled(block, zeros))
    block.add(f"{name}[{mask}] = {picked}")
    return name
