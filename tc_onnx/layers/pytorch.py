"""Layers as one `torch.library` op, which autograd and `torch.compile` know. It is imported only where PyTorch is."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from tc_onnx.errors import InputError
from tc_onnx.layers.arguments import checked_number, split
from tc_onnx.layers.kernels import Kernels, kernels_of
from tc_onnx.layers.pytorch_export import export_node
from tc_onnx.layers.pytorch_shapes import output_forms
from tc_onnx.layers.signature import DERIVED, UNDERIVABLE, Signature

Tensors = Sequence[Any]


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
    tensors = _as_tensors(signature, inputs)
    if not torch.compiler.is_compiling():
        _refuse_transforms(tensors)

    def forward(*tensors: Any) -> Tensors:
        return tuple(_layer(list(tensors), source, name, backward, list(scalars), *options))

    def reordered(*given: Any) -> Tensors:
        assert reorder
        own, slopes = given[: len(tensors)], [slope for slope in given[len(tensors) :] if _is_float(slope)]
        return _own_gradients(kernels_of(source, name), backward, own, scalars, reorder(slopes), options[1])

    if reorder and backward == DERIVED:
        raise InputError("reorder_function is for a backward def of your own; a derived one needs none")
    if torch.onnx.is_in_onnx_export():
        results = export_node(signature, tensors, scalars, forward)
    else:
        results = joined(forward, reordered)(*tensors) if reorder else forward(*tensors)
    return _copied(signature, results, outputs) if outputs else results


def _refuse_transforms(tensors: Tensors) -> None:
    if torch._C._are_functorch_transforms_active():
        raise InputError("a layer does not work under vmap, or the other transforms of torch.func")
    if any(torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise InputError("a layer has no forward-mode derivative")


def _copied(signature: Signature, results: Tensors, outputs: Tensors) -> Tensors:
    """The op writes nothing in place, but PyTorch can follow a copy."""
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in (*results, *outputs)):
        raise InputError("autograd cannot follow outputs=; leave it out, or call under torch.no_grad()")
    if signature.accumulators:
        raise InputError(f"'{signature.name}' cannot fold into outputs= while PyTorch traces it")
    forms = [[(y.dtype, y.shape) for y in ys if isinstance(y, torch.Tensor)] for ys in (results, outputs)]
    if forms[0] != forms[1]:
        raise InputError(f"the outputs of '{signature.name}' must be {forms[0]}, not {forms[1]}")
    return [output.copy_(result) for output, result in zip(outputs, results, strict=True)]


def _is_float(tensor: Any) -> bool:
    return tensor is not None and tensor.is_floating_point()


def joined(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """`backward` gets the inputs and then the outputs' gradients."""

    class Joined(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            context.save_for_backward(*(x if isinstance(x, torch.Tensor) else None for x in inputs))
            context.numbers = [None if isinstance(x, torch.Tensor) else x for x in inputs]
            return _tupled(forward(*inputs))

        @staticmethod
        def backward(context: Any, *slopes: Any) -> Any:
            pairs = zip(context.saved_tensors, context.numbers, strict=True)
            inputs = [number if tensor is None else tensor for tensor, number in pairs]
            gradients = backward(*inputs, *slopes)
            gradients = list(gradients) if isinstance(gradients, list | tuple) else [gradients]
            if len(gradients) < len(inputs):  # those of numbers were left out
                remaining = iter(gradients)
                gradients = [next(remaining, None) if number is None else None for number in context.numbers]
            return tuple(g if number is None else None for g, number in zip(gradients, context.numbers, strict=False))

    return Joined.apply  # type: ignore[no-any-return]


def _tupled(results: Any) -> Any:
    return tuple(results) if isinstance(results, list) else results


def _as_tensors(signature: Signature, inputs: Tensors) -> list[Any]:
    device, tensors = next((x.device for x in inputs if isinstance(x, torch.Tensor)), None), []
    for parameter, given in zip(signature.tensors, inputs, strict=True):
        if isinstance(given, torch.Tensor):
            tensors.append(given)
        elif parameter.rank:
            raise InputError(f"'{parameter.name}' must be a PyTorch array as the others are, not {given!r:.40}")
        else:
            number = given if isinstance(given, torch.SymInt | torch.SymFloat) else checked_number(parameter, given)
            tensors.append(torch.full((), number, dtype=getattr(torch, parameter.dtype), device=device))
    return tensors


def _apply(kernels: Kernels, inputs: Tensors, scalars: Sequence[int], options: str, backward: str = DERIVED) -> Tensors:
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
    from tc_onnx.layers.backward import derived, has_zero_masks

    source, name, backward, scalars, _, options = context.layer
    inputs = context.saved_tensors
    slopes = [slope for slope, is_float in zip(given, context.is_float, strict=True) if is_float]
    if backward == UNDERIVABLE:
        raise InputError(f"the gradients of '{name}' cannot be derived in turn; give the layer a backward def")
    if backward != DERIVED:
        gradients = list(_own_gradients(kernels_of(source, name), backward, inputs, scalars, slopes, options))
    else:
        kernels = derived(source, name, tuple(scalars), context.wanted)
        results = _apply(kernels, [*inputs, *slopes], (), options, UNDERIVABLE if has_zero_masks(kernels) else DERIVED)
        found = dict(zip(context.wanted, results, strict=True))
        gradients = [found.get(position) for position in range(len(inputs))]
    return gradients, None, None, None, None if scalars else [], None, None


def _compute(inputs: Tensors, source: str, name: str, _: str, scalars: list[int], options: str, __: str) -> Tensors:
    return list(kernels_of(source, name).run(inputs, tuple(scalars), (), options))


def _outline(inputs: Tensors, source: str, name: str, _: str, scalars: list[int], *__: str) -> Tensors:
    return [inputs[0].new_empty(shape, dtype=dtype) for dtype, shape in output_forms(source, name, inputs, scalars)]


_SCHEMA = (
    "(Tensor[] inputs, str source, str name, str backward, int[] scalars, str options, str backward_options)"
    " -> Tensor[]"
)
_layer = torch.library.custom_op("tc_onnx::layer", _compute, mutates_args=(), schema=_SCHEMA)
_layer.register_fake(_outline)
_layer.register_autograd(_differentiate, setup_context=_keep)
