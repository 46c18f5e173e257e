"""What crosses between C and Python. An entry point's annotations name a C type, or the class behind a handle."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_uint, c_uint8, c_uint64
from itertools import count

from tests.gpu.standin.errors import Code, require
from tests.gpu.standin.machine import Stream, machine

Word = c_uint64
IntOut, WordOut, TextOut = POINTER(c_int), POINTER(Word), POINTER(c_char_p)

objects = {}  # by handle
_handles = count(0x1000, 16)


def read(kind, word):
    if kind in (c_int, c_uint, c_uint8, c_char_p, Word):
        return kind(word).value
    if issubclass(kind, ctypes._Pointer):
        return ctypes.cast(word, kind)
    if kind is Stream and not word:
        return machine.default_stream
    require(isinstance(objects.get(word), kind), Code.INVALID_HANDLE)
    return objects[word]


def handle(thing):
    if not hasattr(thing, "handle"):
        thing.handle = next(_handles)
    objects[thing.handle] = thing
    return thing.handle
