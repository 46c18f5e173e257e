"""ONNX Runtime sessions, set up in one place."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from typing import Any

import onnx.parser
import onnxruntime

from tc_onnx.errors import Error
from tc_onnx.kernels.cuda.survey import has_gpu

Feed = Mapping[str, Any]  # arrays, and lists of them for sequences
Session = Any  # onnxruntime has no type annotations
Provider = tuple[str, Mapping[str, str]]  # its name and its options

CPU: Provider = ("CPUExecutionProvider", {})
NO_CUDA_PROVIDER = "ONNX Runtime falls back to the CPU here; its CUDA provider needs onnxruntime-gpu, CUDA and cuDNN"

_CUDA = "CUDAExecutionProvider"
_PROBE = '<ir_version: 8, opset_import: ["" : 17]> probe (float[1] x) => (float[1] y) { y = Neg(x) }'
_SPIN_MICROSECONDS = 3000
_ONLY_FATAL = 4  # other messages come back as exceptions, which are reported once


def session_options(
    *, threads: int | None = None, optimised: bool = True, timed: bool = False, library: Path | None = None
) -> Any:
    """A session that is neither optimised nor timed spares memory: it copies no weight and keeps no spare buffer."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if not optimised and not timed:
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    if library:
        options.register_custom_ops_library(str(library.resolve()))
    return options


def open_session(model: Path | bytes, options: Any, provider: Provider = CPU, *, as_deployed: bool = False) -> Session:
    """Unless it is to be just as a user would have it, a session is quiet and soon leaves the cores to the next."""
    if not as_deployed:
        options.log_severity_level = _ONLY_FATAL
        options.add_session_config_entry("session.intra_op.spin_duration_us", str(_SPIN_MICROSECONDS))
    source = model if isinstance(model, bytes) else str(model)
    providers = [(name, dict(settings)) for name, settings in dict([provider, CPU]).items()]
    return onnxruntime.InferenceSession(source, options, providers=providers)


def cuda_provider(*, tf32: bool) -> Provider:
    return _CUDA, {"use_tf32": str(int(tf32))}


def has_cuda_provider() -> bool:
    """Whether a session that asks for CUDA gets it. Without cuDNN, say, ONNX Runtime silently uses the CPU."""
    return _CUDA in onnxruntime.get_available_providers() and has_gpu() and _cuda_provider_starts()


@cache
def _cuda_provider_starts() -> bool:
    """If not, ONNX Runtime logs which library it lacks."""
    with suppress(Exception), redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()  # it finds NVIDIA's libraries where they are installed as wheels
        return _CUDA in open_probe((_CUDA, {})).get_providers()
    return False


def open_probe(provider: Provider = CPU) -> Session:
    """A session with one node, which shows whether ONNX Runtime works at all."""
    return open_session(onnx.parser.parse_model(_PROBE).SerializeToString(), session_options(threads=1), provider)


def runtime_version() -> str:
    return str(onnxruntime.__version__)


@contextmanager
def explained(kind: type[Error], context: str) -> Iterator[None]:
    """Turns ONNX Runtime's exceptions, which have no base class of their own, into ours."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise kind(f"{context}: {' '.join(str(error).split())}") from None
