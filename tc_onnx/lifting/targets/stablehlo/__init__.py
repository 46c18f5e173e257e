"""A lift as a StableHLO module, for sizes that are all numbers."""

from collections.abc import Iterable

from tc_onnx.errors import InputError
from tc_onnx.lang.ir import Tensor
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.targets.arrays import Array, given
from tc_onnx.lifting.targets.lowering import lower
from tc_onnx.lifting.targets.stablehlo.body import Body, sizes_of
from tc_onnx.lifting.targets.stablehlo.writer import Value, names


def render(lifted: Lifted) -> str:
    """`@main` takes the arguments that are no sizes, and returns the lift's outputs."""
    comprehension = lifted.comprehension
    if sizes := comprehension.size_variables:
        unknown = ", ".join(f"'{size.name}'" for size in sizes)
        raise InputError(f"StableHLO needs a number for each size, and has none for {unknown}; use --input-shapes")
    inputs: dict[Array, Value] = {
        given(tensor): Value(f"%arg{number}", tensor.dtype, sizes_of(tensor.shape))
        for number, tensor in enumerate(comprehension.inputs)
    }
    arrays, body = lower(lifted), Body(inputs)
    results = [body(arrays[output]) for output in lifted.outputs]
    parameters = ", ".join(f"{value.name}: {value.type}" for value in inputs.values())
    types = ", ".join(result.type for result in results)
    lines = [*body.writer.lines, f"return {names(results)} : {types}" if results else "return"]
    return "\n".join(
        [
            f"// {lifted.name}({_listed(comprehension.inputs)}) -> ({_listed(lifted.outputs)})",
            "module {",
            f"  func.func public @main({parameters}) -> ({types}) {{",
            *(f"    {line}" for line in lines),
            "  }",
            "}\n",
        ]
    )


def _listed(tensors: Iterable[Tensor]) -> str:
    return ", ".join(tensor.name for tensor in tensors)
