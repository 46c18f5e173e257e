"""Reading a net, in protobuf's binary or text format."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from tc_onnx.caffe2.messages import empty_net
from tc_onnx.errors import InputError
from tc_onnx.graph.model import Array, read_file

Argument = int | float | bytes | Array  # a list of strings is an array of objects

_HEAD = 1 << 16  # bytes that tell the formats apart
_OPERATOR_TAG = b"\x12"  # precedes each operator of a binary net, and is no character of a text
# A name and then operators, or at once an operator. An ONNX model starts with its version, a number.
_BINARY_START = re.compile(rb"\n.*\x12|\x12[\x80-\xff]*[\0-\x7f][\n\x12\x1a\x22]", re.DOTALL)
_TEXT_START = re.compile(r"(\s|#.*+)*+(name|op|type|num_workers|device_option|arg|external_(in|out)put)\s*[:{<]")


@dataclass(frozen=True)
class Step:
    """One operator of a net, as it is written."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    arguments: dict[str, Argument]
    label: str  # for errors


@dataclass(frozen=True)
class Net:
    path: Path
    steps: tuple[Step, ...]
    external_inputs: tuple[str, ...]
    external_outputs: tuple[str, ...]


def is_net(path: Path) -> bool:
    """Tells a Caffe2 net from an ONNX model by how the file starts."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD)
    except OSError:
        return False
    return bool(_BINARY_START.match(head)) or _is_text(head)


def read_net(path: Path) -> Net:
    message = _parse(path)
    names = [*message.external_input, *message.external_output]
    names += [name for op in message.op for name in (op.type, *op.input, *op.output)]
    # Other protobuf files may parse too, and a name that is not UTF-8 comes as bytes.
    if not (message.op or message.name) or not all(name and isinstance(name, str) for name in names):
        raise InputError(f"'{path}' is not a Caffe2 net, or it is truncated: operators or their names are missing")
    steps = tuple(_step(op, f"{op.type} (operator {number} of '{path}')") for number, op in enumerate(message.op, 1))
    return Net(path, steps, tuple(message.external_input), tuple(message.external_output))


def _is_text(head: bytes) -> bool:
    return _OPERATOR_TAG not in head and bool(_TEXT_START.match(_decoded(head)))


def _decoded(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")


def _parse(path: Path) -> Any:
    content = read_file(path, "net")
    try:
        if _is_text(content[:_HEAD]):
            return text_format.Parse(_decoded(content), empty_net())
        return empty_net().FromString(content)
    except text_format.ParseError as error:
        raise InputError(f"'{path}' is not a valid net in text format, or it is truncated: {error!s:.200}") from None
    except (DecodeError, RecursionError):
        raise InputError(f"'{path}' is not a Caffe2 net, or it is truncated") from None


def _step(op: Any, label: str) -> Step:
    arguments = {argument.name: argument for argument in op.arg}
    for argument in op.arg:
        if argument != arguments[argument.name]:
            raise InputError(f"{label} has two different arguments named '{argument.name}'")
    values = {name: _value(argument) for name, argument in arguments.items()}
    return Step(op.type, tuple(op.input), tuple(op.output), values, label)


def _value(argument: Any) -> Argument:
    for field in ("f", "i", "s"):
        if argument.HasField(field):
            single: Argument = getattr(argument, field)
            return single
    if argument.floats:
        return np.fromiter(argument.floats, np.float32, len(argument.floats))
    if argument.strings:
        return np.fromiter(argument.strings, object, len(argument.strings))
    return np.fromiter(argument.ints, np.int64, len(argument.ints))
