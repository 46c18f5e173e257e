"""What the stand-in keeps track of, and the controls that tests have over it."""

import os
import threading
from collections import deque
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from tc_onnx.kernels.cuda.target import Gpu
from tests.gpu import ptx
from tests.gpu.standin.errors import Code, Refusal, require

_GPUS = "TC_STANDIN_GPUS"  # in the environment, so that child processes see the same GPUs
_VERSION = 13000


@dataclass(frozen=True)
class Launch:
    """A kernel that has run."""

    name: str
    device: int
    blocks: int
    threads: int
    shared: int
    arguments: list[int]
    counts: Any


@dataclass(eq=False)
class Context:
    device: int  # the handle
    ordinal: int
    gpu: Gpu
    memory: ptx.Memory = field(default_factory=ptx.Memory)
    queue: deque = field(default_factory=deque)  # the default stream's, and that of all streams that wait for it
    streams: list["Stream"] = field(default_factory=list)

    def finish(self):
        for queue in (self.queue, *(stream.queue for stream in self.streams)):
            finish(queue)


@dataclass(eq=False)
class Stream:
    """Its work waits until somebody waits for it, so that a missing wait gives a wrong result."""

    context: Context
    queue: deque
    captured: list | None = None
    is_spoilt: bool = False  # whether something forbidden was tried during the capture

    def add(self, work):
        require(not self.is_spoilt, Code.STREAM_CAPTURE_INVALIDATED)
        (self.queue if self.captured is None else self.captured).append(work)


def finish(queue):
    try:
        while queue:
            queue.popleft()()
    except (ptx.Violation, ptx.Unsupported) as error:
        queue.clear()
        machine.crash = Refusal(Code.LAUNCH_FAILED, f"{type(error).__name__}: {error}")
        raise machine.crash from None


class _Thread(threading.local):
    def __init__(self):
        self.contexts = []


class Machine:
    def __init__(self):
        self.thread = _Thread()
        self.capturing = []
        self.reset()

    def reset(self):
        self.version = _VERSION
        self.launch_options = {}  # for `ptx.launch`, such as count=True
        self.launches = []
        self.calls = []  # the name of each call, without its version
        self.unwritten = 0  # bytes that were copied to the host although nothing had written them
        self.crash = None  # fails every later call that needs a context, as a real illegal access does
        self.injected = {}
        self.details = {}  # of the last refusal with each code

    @property
    def architectures(self):
        return [] if os.environ.get("CUDA_VISIBLE_DEVICES") == "" else os.environ.get(_GPUS, "").split()

    def install(self, *architectures):
        """Replaces the visible GPUs, here and in processes started later. Open drivers keep theirs."""
        os.environ[_GPUS] = " ".join(architectures)

    @contextmanager
    def installed(self, *architectures):
        before = self.architectures
        self.install(*architectures)
        try:
            yield
        finally:
            self.install(*before)

    @contextmanager
    def failing(self, name, code):
        """Meanwhile each call of this name, given without its version, fails."""
        self.injected[name] = code
        try:
            yield
        finally:
            del self.injected[name]

    @property
    def context(self):
        require(self.thread.contexts, Code.INVALID_CONTEXT)
        if self.crash:
            raise Refusal(self.crash.code, self.crash.detail)
        return self.thread.contexts[-1]

    @property
    def default_stream(self):
        self.forbid_capture(Code.STREAM_CAPTURE_IMPLICIT)
        return Stream(self.context, self.context.queue)

    def require_current(self, context):
        require(context is self.context, Code.INVALID_HANDLE, "it belongs to another context")

    def forbid_capture(self, code=Code.STREAM_CAPTURE_UNSUPPORTED):
        for stream in self.capturing:
            stream.is_spoilt = True
        require(not self.capturing, code)


machine = Machine()
