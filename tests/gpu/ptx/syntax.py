"""A kernel's body as a flat list of instructions, with calls inlined and guards turned into branches."""

import re
from collections import ChainMap
from dataclasses import dataclass

import numpy as np

from tests.gpu.ptx.errors import Unsupported
from tests.gpu.ptx.lanes import padded

TYPES = {
    **{f"{kind}{bits}": np.dtype(f"u{bits // 8}") for kind in "bu" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
    "pred": np.dtype(bool),
}

# Names that no program can declare.
CARRY = "carry flag"
_STACK_TOP = "stack top"

_STATEMENT = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)|(?P<statement>[^;]+);)")
_INSTRUCTION = re.compile(r"(?:@(!?[%\w$]+) )?([a-z][\w.:]*) ?(.*)")
_LOCAL_ARRAY = re.compile(r"\.(?:local|param) (?:\.align (?:1|2|4|8|16) )?\.(b(?:8|16|32|64)) ([\w$]+)(?:\[(\d+)\])?")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


@dataclass(frozen=True)
class Routine:
    parameters: list[str]
    results: list[str]
    body: str


@dataclass(eq=False)
class Table:
    """Constants in global memory."""

    contents: bytes


class SharedArray:
    """Every dynamic array starts where shared memory does."""


@dataclass(frozen=True)
class LocalArray:
    """A call's parameters are local arrays too."""

    offset: int


@dataclass(frozen=True)
class KernelParameter:
    position: int


@dataclass(frozen=True)
class Register:
    slot: int
    size: int


class Label:
    pass


@dataclass
class Instruction:
    opcode: str
    operands: list[str]
    scope: ChainMap
    text: str
    guard: str | None = None  # only a branch has one
    is_implied: bool = False  # made from another instruction's guard


class Listing:
    def __init__(self, kernel, names):
        self.items = []  # instructions and labels
        self.register_sizes = []
        self.local_bytes = 0
        self.tables = [value for value in names.values() if isinstance(value, Table)]
        self._names = ChainMap({CARRY: self._new_register(1), _STACK_TOP: 0}, names)
        self._add_body(kernel, {name: KernelParameter(n) for n, name in enumerate(kernel.parameters)}, ())

    def _new_register(self, size):
        self.register_sizes.append(size)
        return Register(len(self.register_sizes) - 1, size)

    def _add_body(self, routine, parameters, callers):
        if routine in callers:
            raise Unsupported("recursion")
        end = Label()
        scope = self._names.new_child(parameters | {"return": end})
        for match in _STATEMENT.finditer(routine.body):
            if match["brace"]:
                scope = scope.new_child() if match["brace"] == "{" else scope.parents
            elif match["label"]:
                scope[match["label"]] = Label()
                self.items.append(scope[match["label"]])
            elif (text := " ".join(match["statement"].split())).startswith("."):
                self._declare(text, scope)
            elif text:
                self._add_instruction(text, scope, (*callers, routine))
        self.items.append(end)

    def _declare(self, text, scope):
        if match := re.fullmatch(rf"\.reg ?\.({'|'.join(TYPES)}) (.+)", text):
            for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", match[2]):
                for suffix in range(int(count)) if count else [""]:
                    scope[f"{name}{suffix}"] = self._new_register(TYPES[match[1]].itemsize)
        elif match := _LOCAL_ARRAY.fullmatch(text):
            start = padded(scope[_STACK_TOP])
            scope[match[2]] = LocalArray(start)
            scope[_STACK_TOP] = start + TYPES[match[1]].itemsize * int(match[3] or 1)
            self.local_bytes = max(self.local_bytes, scope[_STACK_TOP])
        elif not text.startswith(".pragma "):
            raise Unsupported(f"unknown declaration: {text}")

    def _add_instruction(self, text, scope, callers):
        match = _INSTRUCTION.fullmatch(text)
        if not match:
            raise Unsupported(f"unknown statement: {text}")
        guard, opcode, operands = match[1], match[2], [part.strip() for part in _OPERAND.findall(match[3])]
        if opcode in ("bra", "bra.uni", "ret"):
            self.items.append(Instruction(opcode, operands or ["return"], scope, text, guard))
            return
        if guard:
            unless = guard[1:] if guard.startswith("!") else f"!{guard}"
            skip = Label()
            self.items.append(Instruction("bra", ["skip"], scope.new_child({"skip": skip}), text, unless, True))
        if opcode in ("call", "call.uni"):
            self._inline(operands, scope, callers)
        else:
            self.items.append(Instruction(opcode, operands, scope, text))
        if guard:
            self.items.append(skip)

    def _inline(self, operands, scope, callers):
        name = next(operand for operand in operands if not operand.startswith("("))
        callee = scope.get(name)
        if not isinstance(callee, Routine):
            raise Unsupported(f"a call to {name}, which has no body")
        actuals = re.findall(r"[\w$]+", " ".join(operand for operand in operands if operand != name))
        formals = callee.results + callee.parameters
        parameters = {formal: scope[actual] for formal, actual in zip(formals, actuals, strict=True)}
        self._add_body(callee, parameters | {_STACK_TOP: scope[_STACK_TOP]}, callers)
