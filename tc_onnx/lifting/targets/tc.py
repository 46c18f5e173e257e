"""A lift as a Tensor Comprehension."""

import re

from tc_onnx.lang.dtypes import BY_NAME, INDEX
from tc_onnx.lang.ir import Comprehension, Expr, Tensor, Var
from tc_onnx.lang.operators import BUILTINS
from tc_onnx.lang.printer import format_comprehension, format_expression
from tc_onnx.lang.transform import map_tensors, substitute_sizes
from tc_onnx.lang.traverse import fresh_names
from tc_onnx.lifting.lifted import Lifted
from tc_onnx.lifting.pinning import with_whole_arrays

_WORDS = {"def", "where", "in", "exists", "inf", "nan", "argmin", "argmax", *BY_NAME, *BUILTINS}


def render(lifted: Lifted) -> str:
    lifted = with_any_extents(lifted)
    notes = [f"{each.updated.name} is the new {each.parameter.name}." for each in lifted.arguments if each.updated]
    notes += [f"The sizes must meet {format_expression(condition)}." for condition in lifted.conditions]
    return "".join(f"# {note}\n" for note in notes) + format_comprehension(spelled(lifted))


def with_any_extents(lifted: Lifted) -> Lifted:
    """Loops that stop short of a size, as a stencil's do, say little of how far an array goes. So that stays open."""
    shapes: dict[str, tuple[Expr, ...]] = {}
    for argument in lifted.arguments:
        corner, declared = argument.value, argument.parameter.tensor.shape
        if isinstance(corner, Tensor) and len(corner.shape) == len(declared):
            pairs = zip(corner.shape, declared, strict=True)
            shapes[corner.name] = tuple(whole if used.operands else used for used, whole in pairs)
    return with_whole_arrays(lifted, shapes)


def spelled(lifted: Lifted) -> Comprehension:
    """With no name that the language lacks the letters for, or means something else by."""
    taken = set(lifted.names)
    names = {}
    for name in dict.fromkeys([lifted.name, *lifted.names]):
        plain = re.sub("[^A-Za-z0-9_]", "_", name)
        names[name] = name if plain == name and name not in _WORDS else next(fresh_names(f"{plain}_", taken))
        taken.add(names[name])
    comprehension = map_tensors(lifted.comprehension, lambda t: Tensor(names[t.name], t.dtype, t.shape))
    comprehension = substitute_sizes(comprehension, {size: Var(names[size.name], INDEX) for size in lifted.sizes})
    return Comprehension(names[lifted.name], comprehension.inputs, comprehension.outputs, comprehension.statements)
