"""The `def` that gives a layer's gradients: the user's own, or one that is derived."""

from functools import lru_cache

from tc_onnx.errors import InputError
from tc_onnx.lang import gradients
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.ir import const
from tc_onnx.lang.parser import comprehension_in
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.traverse import walk
from tc_onnx.layers.kernels import Kernels, kernels_of
from tc_onnx.layers.planning import specialised
from tc_onnx.layers.signature import DERIVED, Form, Specialisation


@lru_cache(256)
def derived(source: str, name: str, scalars: tuple[int, ...], wanted: tuple[int, ...]) -> Kernels:
    """It takes the inputs and the gradients of the float outputs, and gives those of the wanted inputs."""
    backward = gradients.backward(comprehension_in(source, name, scalars), wanted)
    return kernels_of(format_comprehension(backward), backward.name)


@lru_cache(256)
def has_zero_masks(backward: Kernels) -> bool:
    """A derived `def` may test for zero, to keep a NaN from spreading. Its own slopes are wrong there."""
    statements = comprehension_in(backward.signature.source, backward.signature.name, ()).statements
    tests = (node for statement in statements for node in walk(statement.value) if is_call(node, "eq", "ne"))
    return any(x.dtype.is_float and x is const(0, x.dtype) for test in tests for x in test.operands)


def backward_call(call: Specialisation, own: str) -> Specialisation:
    """What a backward pass after the call runs, if all float inputs need gradients. `own` names the user's `def`."""
    forward = specialised(call)
    slopes = [Form(tensor.dtype.numpy.name, tensor.sizes) for tensor in forward.outputs if tensor.dtype.is_float]
    if own != DERIVED:
        kernels = kernels_of(call.source, own)
    elif wanted := tuple(position for position, tensor in enumerate(forward.inputs) if tensor.dtype.is_float):
        kernels = derived(call.source, call.name, call.scalars, wanted)
    else:
        raise InputError(f"'{call.name}' has no float input, so it cannot be for training")
    signature = kernels.signature
    scalars = call.scalars if len(signature.tensors) < len(signature.parameters) else ()
    return Specialisation(signature.source, signature.name, scalars, (*call.inputs, *slopes)[: len(signature.tensors)])
