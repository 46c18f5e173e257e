"""A lift as a Python module, whose one function stands in for the source's and has no loop."""

from collections.abc import Mapping

from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.ir import Tensor, const
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.program import Parameter
from tc_onnx.lifting.targets.arrays import Array, given
from tc_onnx.lifting.targets.lowering import lower, sizes_in
from tc_onnx.lifting.targets.numpy.arguments import take_arguments
from tc_onnx.lifting.targets.numpy.block import Block, is_shown
from tc_onnx.lifting.targets.numpy.code import INDENT, WIDTH, Code, Names, filled
from tc_onnx.lifting.targets.numpy.expressions import spell
from tc_onnx.lifting.targets.numpy.promotion import number
from tc_onnx.lifting.targets.numpy.stores import owned, settled, write


def render(lifted: Lifted) -> str:
    arrays = lower(lifted)
    names = Names([lifted.name, *(argument.parameter.name for argument in lifted.arguments)])
    hints = {arrays[statement.target]: statement.target.name for statement in reversed(lifted.statements)}
    block = Block(names, spell, hints)
    take_arguments(block, lifted)
    arguments = {code.text for code in block.named.values()}
    block.sizes = sizes_in(lifted)
    block.count_uses(arrays[output] for output in lifted.outputs)
    _update_arguments(block, lifted, arrays)
    if lifted.returned:
        block.add(f"return {', '.join(_results(block, lifted, arrays, arguments))}")
    heading = [f'@{names.np}.errstate(all="ignore")'] * block.ignores_faults + _signature(block, lifted)
    return "\n".join([*names.imports, "", "", *heading, *(block.lines or [INDENT + "pass"]), ""])


def _update_arguments(block: Block, lifted: Lifted, arrays: Mapping[Tensor, Array]) -> None:
    """Follows the statements' order, but overwrites an array only when nothing has yet to read its old contents."""
    olds = {a.updated: given(a.value) for a in lifted.arguments if a.updated and isinstance(a.value, Tensor)}
    places = {target: block.named[old] for target, old in olds.items()}
    returned = [arrays[result] for result in lifted.returned if isinstance(result, Tensor)]
    waiting: list[Tensor] = []

    def is_free(target: Tensor) -> bool:
        new, old = arrays[target], olds[target]
        others = [*(arrays[other] for other in olds if other is not target), *returned]
        return new is old or block.named[old] != places[target] or not block.needs(others, old, besides=new)

    def store_what_is_free() -> None:
        while target := next(filter(is_free, waiting), None):
            write(block, Code(places[target].text.removesuffix("[()]")), arrays[target], olds.pop(target))
            block.named.setdefault(arrays[target], places[target])
            waiting.remove(target)

    for statement in lifted.statements:
        array = arrays[statement.target]
        if statement.target in olds:
            waiting.append(statement.target)
        elif block.uses[array] > 1 and not is_shown(array):
            block(array)
        store_what_is_free()
    for array in (*returned, *(arrays[target] for target in waiting)):
        if any(block.needs([array], olds[target]) for target in waiting):
            if block.named.get(array) in places.values():  # it is an argument's old contents
                block.bind(array, owned(block, array))
            settled(block, array)
            store_what_is_free()
    assert not olds


def _results(block: Block, lifted: Lifted, arrays: Mapping[Tensor, Array], taken: set[str]) -> list[str]:
    """No two share memory with each other or with an argument, unless they are one variable of the source."""
    texts: dict[Tensor | Parameter, str] = {}
    for result in dict.fromkeys(lifted.returned):
        if isinstance(result, Parameter):
            texts[result] = block.names.own[result.name]
            continue
        if len(lifted.returned) > 1:
            settled(block, arrays[result])
        name = block.named.get(arrays[result])
        texts[result] = name.text if name and name.text not in taken else owned(block, arrays[result]).text
        taken.add(texts[result])
    return [texts[result] for result in lifted.returned]


def _signature(block: Block, lifted: Lifted) -> list[str]:
    words: list[str] = []
    for parameter in (argument.parameter for argument in lifted.arguments):
        name, default = block.names.own[parameter.name], parameter.default
        if default is None and any("=" in word for word in words) and "*" not in words:
            words.append("*")
        value = number(block, const(default, DOUBLE)) if isinstance(default, float) else default
        words.append(name if default is None else f"{name}={value}")
    line = f"def {block.names.own[lifted.name]}({', '.join(words)}):"
    if len(line) <= WIDTH:
        return [line]
    return [f"def {block.names.own[lifted.name]}(", *filled((f"{word}," for word in words), INDENT), "):"]
