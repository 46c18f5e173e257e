"""The other sides, at the precision of ours."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import onnxruntime

from benchmarks.gpu_check.jobs import Job
from benchmarks.gpu_check.timing import Side
from benchmarks.gpu_check.turns import Turns
from tc_onnx.graph.sessions import Feed, cuda_provider, has_cuda_provider, session_options

_DEFAULT_STREAM = "1"  # CUDA's other handle for it, since ONNX Runtime takes 0 for no stream
_WARM_UPS = 3


def rivals(job: Job, model: Path, feed: Feed, turns: Turns) -> Iterator[tuple[str, Callable[[], Side]]]:
    """Those that are installed and see a GPU, each with the way to make it ready."""
    if find_spec("torch"):
        import torch

        from benchmarks.gpu_check.pytorch import FUNCTIONS, values_of

        if torch.cuda.is_available():
            torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = job.tf32
            torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False  # we too sum in float32
            torch.backends.cudnn.benchmark = True
            function, values = FUNCTIONS[job.name], values_of(job.case, job.dtype, feed, "cuda")
            # On their first run, cuDNN and ONNX Runtime choose kernels by timing them.
            yield "eager", partial(turns.turn()(_captured), function, values)
            yield "compile", lambda: _captured(torch.compile(function, fullgraph=True, dynamic=False), values)
    if has_cuda_provider():
        yield "onnxruntime", partial(turns.turn()(_bound), model, feed, job.tf32)


def _captured(function: Callable[[Any], Any], values: Any) -> Side:
    """A CUDA graph of one call, as ours is."""
    import torch

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.no_grad():
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UPS):
                function(values)
        torch.cuda.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            output = function(values)
    graph.replay()
    return Side(output.cpu().numpy(), graph.replay, (values, output))


def _bound(model: Path, feed: Feed, tf32: bool) -> Side:
    """Its tensors stay on the GPU. It launches kernel by kernel, since it may wait after replaying a graph."""
    name, settings = cuda_provider(tf32=tf32)
    options = session_options(threads=1)
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")  # such a node would wait for copies
    providers = [(name, {**settings, "user_compute_stream": _DEFAULT_STREAM})]
    session = onnxruntime.InferenceSession(str(model), options, providers=providers, enable_fallback=False)
    binding, no_waiting = session.io_binding(), onnxruntime.RunOptions()
    inputs = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array, "cuda") for name, array in feed.items()}
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    binding.bind_output("y", "cuda")
    for _ in range(_WARM_UPS):
        session.run_with_iobinding(binding)
    [output] = binding.copy_outputs_to_cpu()
    no_waiting.add_run_config_entry("disable_synchronize_execution_providers", "1")
    return Side(output, lambda: session.run_with_iobinding(binding, no_waiting), inputs)
