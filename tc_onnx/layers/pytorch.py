"""Layers as one `torch.library` op, which autograd and `torch.compile` know. It is imported only where PyTorch is."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tc_onnx.errors import InputError
from tc_onnx.layers.arguments import split
from tc_onnx.layers.kernels import Kernels, kernels_of
from tc_onnx.layers.pytorch_export import export_node, output_forms
from tc_onnx.layers.signature import Signature

Tensors = Sequence[Any]

_NO_BACKWARD = "-"  # in place of a def's name


def call(
    signature: Signature,
    backward: str,
    inputs: Tensors,
    scalars: tuple[int, ...],
    outputs: Tensors,
    options: tuple[str, str],
    reorder: Callable[[list[Any]], Tensors] | None,
) -> Tensors:
    source, name = signature.source, signature.name
    if outputs:
        if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in (*inputs, *outputs)):
            raise InputError("autograd cannot follow outputs=; leave it out, or call under torch.no_grad()")
        return _untraced(source, name, inputs, scalars, outputs, options[0])  # type: ignore[no-any-return]
    tensors = _as_tensors(signature, inputs)

    def forward(*tensors: Any) -> Tensors:
        return tuple(_layer(list(tensors), source, name, backward, list(scalars), *options))

    def reordered(*given: Any) -> Tensors:
        own, slopes = given[: len(tensors)], reorder(list(given[len(tensors) :])) if reorder else ()
        return _own_gradients(kernels_of(source, name), backward, own, scalars, slopes, options[1])

    if torch.onnx.is_in_onnx_export():
        return export_node(signature, tensors, scalars, forward)
    if reorder and not backward:
        raise InputError("reorder_function is for a backward def of your own; a derived one needs none")
    return joined(forward, reordered)(*tensors) if reorder else forward(*tensors)


def joined(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`backward` gets the inputs and then the outputs' gradients."""

    class Joined(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            context.save_for_backward(*inputs)
            return _tupled(forward(*inputs))

        @staticmethod
        def backward(context: Any, *slopes: Any) -> Any:
            return _tupled(backward(*context.saved_tensors, *slopes))

    return Joined.apply  # type: ignore[no-any-return]


def _tupled(results: Any) -> Any:
    return tuple(results) if isinstance(results, list) else results


def _as_tensors(signature: Signature, inputs: Tensors) -> list[Any]:
    device, tensors = next(x.device for x in inputs if isinstance(x, torch.Tensor)), []
    for parameter, given in zip(signature.tensors, inputs, strict=True):
        if isinstance(given, torch.Tensor):
            tensors.append(given)
        elif parameter.rank == 0 and isinstance(given, float | int if "float" in parameter.dtype else int):
            tensors.append(torch.full((), given, dtype=getattr(torch, parameter.dtype), device=device))
        else:
            raise InputError(f"'{parameter.name}' must be a PyTorch array as the others are, not {given!r:.40}")
    return tensors


def _run(source: str, name: str, inputs: Tensors, scalars: Sequence[int], outputs: Tensors, options: str) -> Tensors:
    return kernels_of(source, name).run(inputs, tuple(scalars), outputs, options)


def _untraced(*arguments: Any) -> Any:
    return torch.compiler.disable(_run)(*arguments)


def _apply(kernels: Kernels, inputs: Tensors, scalars: Sequence[int], options: str, backward: str = "") -> Tensors:
    source, name = kernels.signature.source, kernels.signature.name
    results: Tensors = _layer(list(inputs), source, name, backward, list(scalars), options, "")
    return results


def _own_gradients(
    forward: Kernels, backward: str, inputs: Tensors, scalars: Sequence[int], slopes: Tensors, options: str
) -> Tensors:
    """The user's `def` takes all the forward arguments, and gives a gradient for each input or each float one."""
    kernels, tensors, numbers = kernels_of(forward.signature.source, backward), iter(inputs), iter(scalars)
    arguments = [next(numbers if parameter.is_static else tensors) for parameter in forward.signature.parameters]
    own, static = split(kernels.signature, [*arguments, *slopes])
    results = _apply(kernels, _as_tensors(kernels.signature, own), static, options)
    if len(results) == len(inputs):
        return [slope if x.is_floating_point() else None for x, slope in zip(inputs, results, strict=True)]
    if len(results) != sum(x.is_floating_point() for x in inputs):
        raise InputError(f"'{backward}' must give a gradient for each input, and gives {len(results)}")
    remaining = iter(results)
    return [next(remaining) if x.is_floating_point() else None for x in inputs]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensors) -> None:
    tensors, *ctx.layer = inputs
    ctx.save_for_backward(*tensors)
    ctx.wanted = tuple(position for position, tensor in enumerate(tensors) if tensor.requires_grad)
    ctx.is_float = [result.is_floating_point() for result in output]


def _differentiate(context: Any, given: Tensors) -> tuple[Any, ...]:
    from tc_onnx.layers.backward import derived, tests_for_zero

    source, name, backward, scalars, _, options = context.layer
    inputs = context.saved_tensors
    slopes = [slope for slope, is_float in zip(given, context.is_float, strict=True) if is_float]
    if backward == _NO_BACKWARD:
        raise InputError(f"the gradients of '{name}' cannot be derived in turn; give the layer a backward def")
    if backward:
        gradients = list(_own_gradients(kernels_of(source, name), backward, inputs, scalars, slopes, options))
    else:
        kernels = derived(source, name, tuple(scalars), context.wanted)
        results = _apply(kernels, [*inputs, *slopes], (), options, _NO_BACKWARD if tests_for_zero(kernels) else "")
        found = dict(zip(context.wanted, results, strict=True))
        gradients = [found.get(position) for position in range(len(inputs))]
    return gradients, None, None, None, None if scalars else [], None, None


def _compute(inputs: Tensors, source: str, name: str, _: str, scalars: list[int], options: str, __: str) -> Tensors:
    return list(_run(source, name, inputs, scalars, (), options))


def _outline(inputs: Tensors, source: str, name: str, _: str, scalars: list[int], *__: str) -> Tensors:
    return [inputs[0].new_empty(shape, dtype=dtype) for dtype, shape in output_forms(source, name, inputs, scalars)]


_SCHEMA = (
    "(Tensor[] inputs, str source, str name, str backward, int[] scalars, str options, str backward_options)"
    " -> Tensor[]"
)
_layer = torch.library.custom_op("tc_onnx::layer", _compute, mutates_args=(), schema=_SCHEMA)
_layer.register_fake(_outline)
_layer.register_autograd(_differentiate, setup_context=_keep)
