"""Names of variables and of operations."""

import re
from collections import Counter

# Releases have moved operations between these dialects, and the oldest print no dialect at all.
_DIALECTS = re.compile(r"^(arith|math|memref|func|std)\.")

_RENAMED = {
    "abs": "absf", "ceilf": "ceil", "floorf": "floor", "fmaf": "fma", "pow": "powf",
    "maxf": "maximumf", "minf": "minimumf",
    "and": "andi", "or": "ori", "xor": "xori",
    "divi_signed": "divsi", "divi_unsigned": "divui", "remi_signed": "remsi", "remi_unsigned": "remui",
    "ceildivi_signed": "ceildivsi", "floordivi_signed": "floordivsi",
    "shift_left": "shli", "shift_right_signed": "shrsi", "shift_right_unsigned": "shrui",
    "sexti": "extsi", "zexti": "extui", "fpext": "extf", "fptrunc": "truncf", "memref_cast": "cast",
    "llvm.call": "call", "llvm.mlir.poison": "llvm.mlir.undef", "ub.poison": "llvm.mlir.undef",
}  # fmt: skip


def plain_operation(name: str) -> str:
    """One name for an operation, however a release spells it."""
    name = _DIALECTS.sub("", name)
    return _RENAMED.get(name, name)


def identifier(name: str) -> str:
    """`%arg0` is `arg0`, `%7` is `v7`, and `%x.addr` is `x_addr`."""
    plain = re.sub(r"\W", "_", name.removeprefix("%"), flags=re.ASCII)
    return plain if plain.isidentifier() else f"v{plain}"


class Names:
    """Hands out identifiers, each only once."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        while self._uses[name]:
            name = f"{stem}_{self._uses[stem]}"
            self._uses[stem] += 1
        self._uses[name] += 1
        return name
