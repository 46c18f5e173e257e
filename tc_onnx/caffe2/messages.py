"""The part of Caffe2's protobuf messages that decides what a net computes."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {
    "bool": _Field.TYPE_BOOL,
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
    "DeviceOption": {},
}
# A text may have these too, and any other field is a misspelling. They have numbers that no binary net uses.
_WITHOUT_EFFECT = {
    "NetDef": "type string, num_workers int64, device_option DeviceOption, arg Argument*",
    "OperatorDef": "name string, device_option DeviceOption, engine string, control_input string*, "
    "is_gradient_op bool, debug_info bytes, domain string, op_version int64",
    "Argument": "n NetDef, nets NetDef*",
    "DeviceOption": "device_type Device, device_id int64, cuda_gpu_id int64, hip_gpu_id int64, random_seed int64, "
    "node_name string, numa_node_id int64, extra_info string*",
}
_FIRST_SPARE_NUMBER = 1000
_DEVICES = ("CPU", "CUDA", "MKLDNN", "OPENGL", "OPENCL", "IDEEP", "HIP", "FPGA")


def empty_net() -> Any:
    return _net_class()()


@cache
def _net_class() -> Any:
    """In a pool of its own, so that it cannot clash with a real Caffe2 in the same process."""
    file = descriptor_pb2.FileDescriptorProto(name="net.proto", syntax="proto2")
    file.enum_type.add(name="Device", value=[{"name": name, "number": n} for n, name in enumerate(_DEVICES)])
    for message_name, own in _MESSAGES.items():
        fields = own | dict(enumerate(_WITHOUT_EFFECT[message_name].split(", "), _FIRST_SPARE_NUMBER))
        file.message_type.add(name=message_name, field=[_field(number, text) for number, text in fields.items()])
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("NetDef"))


def _field(number: int, text: str) -> _Field:
    name, kind = text.removesuffix("*").split()
    label = _Field.LABEL_REPEATED if text.endswith("*") else _Field.LABEL_OPTIONAL
    if kind in _SCALARS:
        return _Field(name=name, number=number, label=label, type=_SCALARS[kind])
    return _Field(name=name, number=number, label=label, type_name=f".{kind}")
