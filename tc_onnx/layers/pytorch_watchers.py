"""Whether PyTorch is watching a call. Asking does not import it."""

from collections.abc import Sequence
from typing import Any

from numpy import ndarray


def is_traced(torch: Any) -> bool:
    """Whether anything but plain autograd watches what is done to tensors."""
    core = torch._C
    return bool(
        torch.compiler.is_compiling()
        or core._is_tracing()
        or core._len_torch_dispatch_stack()
        or core._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_recorded(torch: Any, arrays: Sequence[Any]) -> bool:
    """Whether the call must go through PyTorch's dispatcher."""
    tensor, has_tensors = torch.Tensor, False
    for x in arrays:
        if type(x) is ndarray:  # of which `isinstance` is slow to deny that it is a tensor
            continue
        if type(x) is tensor or type(x) is torch.nn.Parameter:
            if x.requires_grad and torch.is_grad_enabled():
                return True
            has_tensors = True
        elif isinstance(x, tensor):
            return True
    return has_tensors and is_traced(torch)
