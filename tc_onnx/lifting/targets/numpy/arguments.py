"""The start of the function: it finds the sizes, cuts out each array's corner, and checks them all."""

from collections.abc import Iterator, Sequence

from tc_onnx.errors import InternalError
from tc_onnx.lang.algebra import product
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Tensor, Var
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.targets.arrays import applied, given
from tc_onnx.lifting.targets.lowering.conditions import negated
from tc_onnx.lifting.targets.numpy.block import Block
from tc_onnx.lifting.targets.numpy.code import INDENT, WIDTH, Code, Level, brackets, filled, tuple_of

_OwnSizes = tuple[Var | None, ...]  # for each of an array's extents, the size that is read off it


def take_arguments(block: Block, lifted: Lifted) -> None:
    """Gives a name to each size and each input. The block must take nothing for granted about the sizes yet."""
    own_sizes = _find_sizes(block, lifted)
    misfits, corners, compared = [], {}, set[Expr]()
    for argument, own in zip(lifted.arguments, own_sizes, strict=True):
        parameter, value, name = argument.parameter, argument.value, block.names.own[argument.parameter.name]
        if not isinstance(value, Tensor):
            continue
        if (corner := _corner(block, argument, value, own)) != name:
            name = block.names.fresh(f"{name}_part") if parameter in lifted.returned else name
            corners[name] = corner
        if value.shape and own != value.shape:
            misfits.append(f"{name}.shape != {tuple_of([block.size(extent) for extent in value.shape])}")
            compared.update(value.shape)
        text = name if value.shape or parameter.is_value else f"{name}[()]"
        block.named[given(value)] = Code(text, is_weak=parameter.is_value)
    _assign(block, corners)
    sizes = [block.size(a.value) for a in lifted.arguments if isinstance(a.value, Var) and a.value not in compared]
    broken = [block.spelled(applied(negated(condition))).at(Level.OR) for condition in lifted.conditions]
    _check(block, [*(f"{size} < 0" for size in sizes), *broken, *misfits])


def _find_sizes(block: Block, lifted: Lifted) -> list[_OwnSizes]:
    wanted = {*lifted.comprehension.size_variables, *(size for each in lifted.conditions for size in each.variables)}
    for argument in lifted.arguments:
        if argument.parameter.is_value:
            size = argument.value if isinstance(argument.value, Var) else Var(argument.parameter.name, INDEX)
            block.named[applied(size)] = Code(block.names.own[argument.parameter.name], is_weak=True)
            wanted.discard(size)
    found = []
    for parameter in (argument.parameter for argument in lifted.arguments):
        own: list[Var | None] = []
        for extent in parameter.tensor.shape:
            own.append(extent if isinstance(extent, Var) and extent in wanted else None)
            if isinstance(extent, Var) and extent in wanted:
                wanted.remove(extent)
                block.named[applied(extent)] = Code(block.names.fresh(extent.name), is_weak=True)
        names = [block.size(size).text if size else "" for size in own]
        for line in _reading(block, block.names.own[parameter.name], names, is_flat=parameter.is_flat):
            block.add(line)
        found.append(tuple(own))
    if wanted:
        raise InternalError(f"no argument gives the size '{min(size.name for size in wanted)}'")
    return found


def _reading(block: Block, array: str, sizes: Sequence[str], *, is_flat: bool) -> Iterator[str]:
    if len(sizes) > 1 and all(sizes):
        yield f"{', '.join(sizes)} = {array}.shape"
        return
    for axis, size in enumerate(sizes):
        if size and is_flat:
            yield f"{size} = {array}.size"
        elif size:
            yield f"{size} = {array}.shape[{axis}]" if axis else f"{size} = {block.names.outer('len')}({array})"


def _corner(block: Block, argument: Argument, value: Tensor, own: _OwnSizes) -> str:
    name, shape = block.names.own[argument.parameter.name], value.shape
    if not argument.parameter.is_flat:
        parts = [":" if size is extent else f":{block.size(extent)}" for size, extent in zip(own, shape, strict=True)]
        return name if own == shape else name + brackets(parts)
    # What is updated must be the caller's own memory, or else NumPy raises a ValueError.
    flat = f"{name}.reshape(-1, copy=False)" if argument.updated else f"{name}.ravel()"
    flat += f"[:{block.size(product(shape))}]" * (own != shape)
    return flat if len(shape) == 1 else f"{flat}.reshape{tuple_of([block.size(e) for e in shape]) if shape else '(())'}"


def _assign(block: Block, values: dict[str, str]) -> None:
    together = f"{', '.join(values)} = {', '.join(values.values())}"
    fits = values and len(INDENT + together) <= WIDTH
    for line in [together] if fits else [f"{name} = {value}" for name, value in values.items()]:
        block.add(line)


def _check(block: Block, faults: list[str]) -> None:
    if not faults:
        return
    heading = f"if {' or '.join(faults)}:"
    if len(INDENT + heading) > WIDTH:
        block.add("if (")
        block.lines += filled([faults[0], *(f"or {fault}" for fault in faults[1:])], INDENT * 2)
        heading = "):"
    with block.branch(heading):
        block.add(f'raise {block.names.outer("ValueError")}("the sizes and the arrays do not fit")')
