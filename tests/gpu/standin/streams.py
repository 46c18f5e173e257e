"""Entry points for streams, events and graphs."""

from collections import deque
from ctypes import POINTER, c_float, c_int, c_uint
from dataclasses import dataclass
from typing import Any

from tests.gpu.standin.arguments import Word, WordOut, handle, objects
from tests.gpu.standin.errors import Code, require
from tests.gpu.standin.machine import Stream, finish, machine

_INVENTED_MILLISECONDS = 10.0  # for a launch: so long that the tuner asks for few
_NON_BLOCKING = 1


@dataclass
class Event:
    queue: Any = ()
    launches: int | None = None  # that had run when it happened


@dataclass
class Graph:
    work: list


def cuStreamCreate(stream: WordOut, flags: c_uint):
    context = machine.context
    context.streams.append(Stream(context, deque() if flags & _NON_BLOCKING else context.queue))
    stream[0] = handle(context.streams[-1])


def cuStreamSynchronize(stream: Stream):
    machine.forbid_capture()
    machine.require_current(stream.context)
    finish(stream.queue)


def cuStreamDestroy_v2(stream: Stream):
    finish(stream.queue)
    stream.context.streams.remove(objects.pop(stream.handle))


def cuEventCreate(event: WordOut, flags: c_uint):
    event[0] = handle(Event())


def cuEventRecord(event: Event, stream: Stream):
    event.queue, event.launches = stream.queue, None
    stream.add(lambda: setattr(event, "launches", len(machine.launches)))


def cuEventSynchronize(event: Event):
    machine.forbid_capture()
    finish(event.queue)


def cuEventElapsedTime_v2(milliseconds: POINTER(c_float), start: Event, end: Event):
    """This time is invented. It must never be shown or recorded as a measurement."""
    require(start.launches is not None and end.launches is not None, Code.NOT_READY)
    milliseconds[0] = _INVENTED_MILLISECONDS * (end.launches - start.launches)


def cuEventDestroy_v2(event: Event):
    del objects[event.handle]


def cuStreamBeginCapture_v2(stream: Stream, mode: c_int):
    require(stream in stream.context.streams, Code.STREAM_CAPTURE_UNSUPPORTED, "this is the default stream")
    require(stream.captured is None, Code.ILLEGAL_STATE)
    stream.captured = []
    machine.capturing.append(stream)


def cuStreamEndCapture(stream: Stream, graph: WordOut):
    require(stream in machine.capturing, Code.ILLEGAL_STATE)
    machine.capturing.remove(stream)
    work, is_spoilt = stream.captured, stream.is_spoilt
    stream.captured, stream.is_spoilt = None, False
    require(not is_spoilt, Code.STREAM_CAPTURE_INVALIDATED)
    graph[0] = handle(Graph(work))


def cuGraphInstantiateWithFlags(executable: WordOut, graph: Graph, flags: Word):
    executable[0] = handle(Graph(graph.work))


def cuGraphLaunch(executable: Graph, stream: Stream):
    for work in executable.work:
        stream.add(work)


def cuGraphDestroy(graph: Graph):
    del objects[graph.handle]


cuGraphExecDestroy = cuGraphDestroy
