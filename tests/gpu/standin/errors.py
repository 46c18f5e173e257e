"""The driver's error codes."""

from enum import IntEnum


class Code(IntEnum):
    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_CONTEXT = 201
    NO_BINARY_FOR_GPU = 209
    INVALID_HANDLE = 400
    ILLEGAL_STATE = 401
    NOT_FOUND = 500
    NOT_READY = 600
    LAUNCH_OUT_OF_RESOURCES = 701
    LAUNCH_FAILED = 719
    NOT_SUPPORTED = 801
    STREAM_CAPTURE_UNSUPPORTED = 900
    STREAM_CAPTURE_INVALIDATED = 901
    STREAM_CAPTURE_IMPLICIT = 906


class Refusal(Exception):
    """Ends a call with a code. The detail shows in the driver's text for that code."""

    def __init__(self, code, detail=""):
        self.code, self.detail = code, detail


def require(condition, code, detail=""):
    if not condition:
        raise Refusal(code, detail)
