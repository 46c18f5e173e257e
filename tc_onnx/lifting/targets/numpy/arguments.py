"""The start of the function: it finds the sizes, cuts out each array's corner, and checks them all."""

import re
from collections import defaultdict

from tc_onnx.errors import InternalError
from tc_onnx.lang.algebra import product
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Tensor, Var
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.program import Parameter
from tc_onnx.lifting.targets.arrays import Shape, applied, given
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import INDENT, WIDTH, Code, Level, brackets, called, filled, tuple_of

_OwnSizes = tuple[Var | None, ...]  # for each of an array's extents, the size that is read off it


def take_arguments(block: Block, lifted: Lifted) -> None:
    """Gives a name to each size and each input. The block must take nothing for granted about the sizes yet."""
    own_sizes = _find_sizes(block, lifted)
    corners, shaped = {}, defaultdict[Shape, list[str]](list)
    for argument, own in zip(lifted.arguments, own_sizes, strict=True):
        parameter, value, name = argument.parameter, argument.value, block.names.own[argument.parameter.name]
        if not isinstance(value, Tensor):
            continue
        if (corner := _corner(block, argument, value, own)) != name:
            name = block.names.fresh(f"{name}_part") if parameter in lifted.returned else name
            corners[name] = corner
        if value.shape and own != value.shape:
            shaped[value.shape].append(f"{name}.shape")
        text = name if value.shape or parameter.is_value else f"{name}[()]"
        block.named[given(value)] = Code(text, is_weak=parameter.is_value)
    _assign(block, corners)
    compared = {extent for shape in shaped for extent in shape}  # and so found out if they are negative
    sizes = [block.size(a.value) for a in lifted.arguments if isinstance(a.value, Var) and a.value not in compared]
    needs = [f"{called(block.names.outer('min'), *sizes) if sizes[1:] else sizes[0]} >= 0"] if sizes else []
    needs += [
        block.spelled(applied(condition)).at(Level.AND if sizes or shaped or lifted.conditions[1:] else 0)
        for condition in lifted.conditions
    ]
    needs += [" == ".join([*arrays, tuple_of(list(map(block.size, shape)))]) for shape, arrays in shaped.items()]
    _check(block, needs)


def _find_sizes(block: Block, lifted: Lifted) -> list[_OwnSizes]:
    wanted = {*lifted.comprehension.size_variables, *(size for each in lifted.conditions for size in each.variables)}
    for argument in lifted.arguments:
        if argument.parameter.is_value:
            size = argument.value if isinstance(argument.value, Var) else Var(argument.parameter.name, INDEX)
            block.named[applied(size)] = Code(block.names.own[argument.parameter.name], is_weak=True)
            wanted.discard(size)
    found = [_read_off(block, argument.parameter, wanted) for argument in lifted.arguments]
    if wanted:
        raise InternalError(f"no argument gives the size '{min(size.name for size in wanted)}'")
    return found


def _read_off(block: Block, parameter: Parameter, wanted: set[Var]) -> _OwnSizes:
    """Takes those of the wanted sizes that are extents of this array. Unpacking its shape also checks its rank."""
    array, own = block.names.own[parameter.name], list[Var | None]()
    for axis, extent in enumerate(parameter.tensor.shape):
        own.append(size := extent if isinstance(extent, Var) and extent in wanted else None)
        if size:
            wanted.remove(size)
            letters = [letter for letter in "nmkpqr" if size.name == f"{parameter.name}_{axis}"]
            block.named[applied(size)] = Code(block.names.fresh(size.name, *letters), is_weak=True)
    if any(own):
        names = [block.size(size).text if size else block.names.unused for size in own]
        unpacked = f"{', '.join(names) if names[1:] else tuple_of(names)} = {array}.shape"
        block.add(f"{names[0]} = {array}.size" if parameter.is_flat else unpacked)
    return tuple(own)


def _corner(block: Block, argument: Argument, value: Tensor, own: _OwnSizes) -> str:
    text, shape = block.names.own[argument.parameter.name], value.shape
    if argument.parameter.is_flat:
        # What is updated must be the caller's own memory, or else NumPy raises a ValueError.
        text += ".reshape(-1, copy=False)" if argument.updated else ".ravel()"
    if own == shape:
        return text
    if len(own) != len(shape):
        sizes = [block.size(extent) for extent in shape]
        return f"{text}[:{block.size(product(shape))}].reshape{tuple_of(sizes) if sizes else '(())'}"
    pairs = zip(own, shape, strict=True)
    return text + brackets([":" if size is extent else f":{block.size(extent)}" for size, extent in pairs])


def _assign(block: Block, values: dict[str, str]) -> None:
    """As many on a line as fit."""

    def line(names: list[str]) -> str:
        return f"{', '.join(names)} = {', '.join(map(values.__getitem__, names))}"

    groups: list[list[str]] = []
    for name in values:
        if groups and len(INDENT + line([*groups[-1], name])) <= WIDTH:
            groups[-1].append(name)
        else:
            groups.append([name])
    for group in groups:
        block.add(line(group))


def _check(block: Block, needs: list[str]) -> None:
    if not needs:
        return
    heading = f"if not ({' and '.join(needs)}):"
    if len(needs) == 1 and re.fullmatch(r"\w+\.shape == \([^=]*\)", needs[0]):
        heading = f"if {needs[0].replace('==', '!=')}:"
    elif len(INDENT + heading) > WIDTH:
        block.add("if not (")
        terms = [needs[0], *(f"and {need}" for need in needs[1:])]
        words = (word for term in terms for word in (re.split(" (?===)", term) if len(term) > WIDTH - 8 else [term]))
        block.lines += filled(words, INDENT * 2)
        heading = "):"
    with block.branch(heading):
        block.add(f'raise {block.names.outer("ValueError")}("the sizes and the arrays do not fit")')
