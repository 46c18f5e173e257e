"""The three ways in which a call can fail. Each message names the cause."""


class Error(Exception):
    """Base class of everything that tc-onnx raises on purpose."""


class InputError(Error):
    """The model, program or arguments are at fault."""


class RunError(Error):
    """The input is fine, but the work could not be done on this machine or with this data."""


class InternalError(Error):
    """A bug in tc-onnx, caught before it could do harm."""
