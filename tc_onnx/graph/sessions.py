"""ONNX Runtime sessions, set up in one place."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime
from numpy.typing import NDArray

from tc_onnx.errors import Error

Feed = Mapping[str, NDArray[Any]]
Session = Any  # onnxruntime has no type annotations

_SPIN_MICROSECONDS = 3000
_ONLY_FATAL = 4  # other messages come back as exceptions, which are reported once


def session_options(*, threads: int | None = None, optimised: bool = True, library: Path | None = None) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if library:
        options.register_custom_ops_library(str(library.resolve()))
    return options


def open_session(model: Path | bytes, options: Any, *, as_deployed: bool = False) -> Session:
    """Unless it is to be just as a user would have it, a session is quiet and soon leaves the cores to the next."""
    if not as_deployed:
        options.log_severity_level = _ONLY_FATAL
        options.add_session_config_entry("session.intra_op.spin_duration_us", str(_SPIN_MICROSECONDS))
    source = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


@contextmanager
def explained(kind: type[Error], context: str) -> Iterator[None]:
    """Turns ONNX Runtime's exceptions, which have no base class of their own, into ours."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise kind(f"{context}: {' '.join(str(error).split())}") from None
