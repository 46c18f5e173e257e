"""The part of Caffe2's protobuf messages that decides what a net computes."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bytes": _Field.TYPE_BYTES,
    "float": _Field.TYPE_FLOAT,
    "int64": _Field.TYPE_INT64,
    "string": _Field.TYPE_STRING,
}
# By number, each field's name and type. A star marks a repeated one.
_MESSAGES = {
    "NetDef": {1: "name string", 2: "op OperatorDef*", 7: "external_input string*", 8: "external_output string*"},
    "OperatorDef": {1: "input string*", 2: "output string*", 4: "type string", 5: "arg Argument*"},
    "Argument": {
        1: "name string",
        2: "f float",
        3: "i int64",
        4: "s bytes",
        5: "floats float*",
        6: "ints int64*",
        7: "strings bytes*",
    },
}


def empty_net() -> Any:
    return _net_class()()


@cache
def _net_class() -> Any:
    """In a pool of its own, so that it cannot clash with a real Caffe2 in the same process."""
    file = descriptor_pb2.FileDescriptorProto(name="net.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        file.message_type.add(name=message_name, field=[_field(number, text) for number, text in fields.items()])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("NetDef"))


def _field(number: int, text: str) -> _Field:
    name, kind = text.removesuffix("*").split()
    label = _Field.LABEL_REPEATED if text.endswith("*") else _Field.LABEL_OPTIONAL
    if kind in _SCALARS:
        return _Field(name=name, number=number, label=label, type=_SCALARS[kind])
    return _Field(name=name, number=number, label=label, type=_Field.TYPE_MESSAGE, type_name=f".{kind}")
