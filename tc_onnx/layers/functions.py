"""The public functions for layers, with the original library's names and arguments."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from tc_onnx.errors import InputError
from tc_onnx.layers import option_files
from tc_onnx.layers.arguments import split
from tc_onnx.layers.examples import call_like
from tc_onnx.layers.kernels import kernels_of
from tc_onnx.layers.layer import Layer
from tc_onnx.layers.options import Options, texts_of
from tc_onnx.layers.settings import TunerConfig, settings_of


def define(
    lang: str,
    name: str | None = None,
    *,
    constants: Mapping[str, Any] | None = None,
    training: bool = False,
    backward: str | None = None,
    inject_kernel: str | None = None,
    cuda_code: str | None = None,
) -> Layer:
    """A layer from the `def` of that name. `constants` fill the source's `{placeholders}`, as `str.format` does."""
    if inject_kernel is not None or cuda_code is not None:
        raise InputError("inject_kernel and cuda_code have no meaning here: each kernel comes from its comprehension")
    return Layer(lang if constants is None else _filled(lang, constants), name, backward, training=training)


def compile(source: str, entry_point: str, options: Options | str, *inputs: Any) -> Callable[..., Any]:
    """Compiles a `def` for such inputs now. The result takes `outputs` too, and gives an array or a tuple."""
    layer, kernels = define(source, entry_point), kernels_of(source, entry_point)
    kernels.bind(*split(kernels.signature, inputs), (), texts_of(options)[0])

    def executor(*inputs: Any, outputs: Any = None, unchecked: bool = False) -> Any:
        """Shapes are checked whatever `unchecked` says, since that costs nothing."""
        results = layer(*inputs, outputs=outputs, options=options)
        return tuple(results) if isinstance(results, list) else results

    return executor


def autotune(
    source: str,
    entry_point: str,
    *inputs: Any,
    starting_options: Options | str | None = None,
    tuner_config: TunerConfig | None = None,
    cache_filename: str | PathLike[str] | None = None,
    load_from_cache: bool = False,
    store_to_cache: bool = False,
) -> Options:
    """Searches for the best options of a `def` at the shapes of these inputs."""
    from tc_onnx.layers.tuning import tune

    if (cache_filename is not None) != (load_from_cache or store_to_cache):
        raise InputError("cache_filename goes together with load_from_cache or store_to_cache")
    if load_from_cache and starting_options is not None:
        raise InputError("give either starting_options or load_from_cache")
    call, device = call_like(kernels_of(source, entry_point), inputs)
    stored = option_files.fetch(Path(cache_filename), call) if cache_filename else None
    start = (stored if load_from_cache else starting_options) or Options()
    best = tune(call, device, texts_of(start)[0], settings_of(tuner_config))
    if cache_filename and store_to_cache:
        option_files.store(Path(cache_filename), call, best)
    return best


def make_autograd(forward: Callable[..., Any], backward: Callable[..., Any]) -> Callable[..., Any]:
    """Joins two callables for PyTorch. `backward` gets the inputs, and then the gradients of the outputs."""
    if "torch" not in sys.modules:
        raise InputError("make_autograd is for PyTorch; import torch first")
    joined: Callable[..., Any] = import_module("tc_onnx.layers.pytorch").joined(forward, backward)
    return joined


def _filled(source: str, constants: Mapping[str, Any]) -> str:
    try:
        return source.format(**constants)
    except (KeyError, IndexError, ValueError, AttributeError, TypeError) as error:
        advice = "give each {placeholder} a constant, and double the braces around a def's body"
        raise InputError(f"the constants do not fit the source ({str(error)[:60]}); {advice}") from None
