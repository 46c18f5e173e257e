"""The three ways in which a call can fail. Each message names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """Base class of everything that tc-onnx raises on purpose."""


class InputError(Error):
    """The model, program or arguments are at fault."""


class RunError(Error):
    """The input is fine, but the work could not be done on this machine or with this data."""


class InternalError(Error):
    """A bug in tc-onnx, caught before it could do harm."""


@contextmanager
def system_failures() -> Iterator[None]:
    """Reports a full disk, a folder that cannot be written or a lack of memory as a `RunError`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{error.strerror or error}" + (f": '{error.filename}'" if error.filename else "")) from error
    except MemoryError as error:
        raise RunError(f"there is not enough memory. {error}".strip()) from error
