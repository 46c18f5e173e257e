"""The PTX inside a cubin, and its top-level declarations."""

import re
import struct
from dataclasses import dataclass
from functools import cached_property

from tests.gpu.ptx.errors import Unsupported
from tests.gpu.ptx.flow import decode_program
from tests.gpu.ptx.syntax import TYPES, Listing, Routine, SharedArray, Table

_SECTION = b".nv_debug_ptx_txt"
_DECLARATION = re.compile(
    r"""\s*(?:
      \.version\ [\d.]+ | \.address_size\ 64 | \.file\s[^\n]* | \.section\s+\.debug_\w+\s*\{[^}]*\}
    | \.target\ sm_(?P<capability>\d+)[af]?
    | \.extern\ \.shared\ \.align\ \d+\ \.b8\ (?P<shared>[\w$]+)\[\];
    | (?:\.visible\ )?\.(?:global|const)\ \.align\ \d+\ \.b8\ (?P<table>[\w$]+)\[(?P<size>\d+)\]
      \ =\ \{(?P<bytes>[\d,\s]*)\};
    | (?:\.visible\ |\.weak\ )?\.(?P<kind>entry|func)\s+(?:\((?P<results>[^)]*)\)\s*)?(?P<name>[\w$]+)\s*
      \((?P<parameters>[^)]*)\)(?P<limits>(?:\s*\.(?:maxntid|minnctapersm|maxnreg)\ [\d, ]+)*)\s*[;{]
    )""",
    re.VERBOSE,
)
_KERNEL_PARAMETER = re.compile(r"\.param \.([usbf](?:8|16|32|64))(?: \.ptr(?: \.global)? \.align \d+)? [\w$]+")


@dataclass(eq=False)
class Function:
    name: str
    capability: int
    parameter_sizes: list[int]
    max_threads: int
    _names: dict  # everything declared at the top level

    @cached_property
    def program(self):
        return decode_program(Listing(self._names[self.name], self._names))


class Module:
    def __init__(self, cubin):
        self.text = _embedded_ptx(bytes(cubin))
        self.functions = {}
        self._names = {}
        text = re.sub(r"//[^\n]*", "", self.text).rstrip()
        position = 0
        while position < len(text):
            match = _DECLARATION.match(text, position)
            if not match:
                raise Unsupported(f"unknown declaration: {text[position:].strip().splitlines()[0][:200]}")
            position = match.end()
            if match["capability"]:
                self.capability = int(match["capability"])
            elif match["shared"]:
                self._names[match["shared"]] = SharedArray()
            elif match["table"]:
                contents = bytes(map(int, re.findall(r"\d+", match["bytes"])))
                self._names[match["table"]] = Table(contents.ljust(int(match["size"]), b"\0"))
            elif match["name"] and match[0].endswith("{"):
                position = _closing_brace(text, position)
                self._define(match, text[match.end() : position - 1])

    def _define(self, header, body):
        name = header["name"]
        parameters, results = (
            re.findall(r"\.param[^,]*[^,\s]", header[part] or "") for part in ("parameters", "results")
        )
        self._names[name] = Routine(_names(parameters), _names(results), body)
        if header["kind"] == "entry":
            limit = re.search(r"\.maxntid (\d+)", header["limits"])
            sizes = [_parameter_size(parameter) for parameter in parameters]
            self.functions[name] = Function(name, self.capability, sizes, int(limit[1]) if limit else 1024, self._names)


def _names(parameters):
    return [parameter.split()[-1].partition("[")[0] for parameter in parameters]


def _parameter_size(declaration):
    match = _KERNEL_PARAMETER.fullmatch(declaration)
    if not match:
        raise Unsupported(f"unknown kind of parameter: {declaration}")
    return TYPES[match[1]].itemsize


def _closing_brace(text, start):
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise Unsupported("a function's body does not end")


def _embedded_ptx(cubin):
    if not cubin.startswith(b"\x7fELF\x02"):
        raise Unsupported("this is not a cubin")
    [table] = struct.unpack_from("<Q", cubin, 0x28)
    stride, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", cubin, table + index * stride) for index in range(count)]
    names = sections[names_index][1]
    for name, start, size in sections:
        if cubin.startswith(_SECTION + b"\0", names + name):
            return cubin[start : start + size].replace(b"\0", b"\n").decode()
    raise Unsupported("this cubin holds no PTX; build it with line information")
