"""From a comprehension to operations on whole arrays."""

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Tensor
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.targets.arrays import Array, given
from tc_onnx.lifting.targets.lowering.folds import computed
from tc_onnx.lifting.targets.lowering.grid import Grid
from tc_onnx.lifting.targets.lowering.values import Values


def lower(lifted: Lifted) -> dict[Tensor, Array]:
    """An array for each input, and then for each statement's target."""
    arrays: dict[Tensor, Array] = {tensor: given(tensor) for tensor in lifted.comprehension.inputs}
    sizes = sizes_in(lifted)
    for statement in lifted.statements:
        arrays[statement.target] = computed(statement, Values(Grid(arrays, sizes, statement.extents)))
    return arrays


def sizes_in(lifted: Lifted) -> Simplifier:
    """What is known of the sizes, once they have been checked."""
    sizes = Simplifier.knowing(lifted.comprehension.extents)
    for condition in lifted.conditions:
        sizes = sizes.assuming(condition, True)
    return sizes
