"""The list of known instruction forms. Each has a decoder, which returns a step: a function that acts on a batch."""

import re
from functools import cache

from tests.gpu.ptx.errors import Unsupported

INTEGER = "[su](?:16|32|64)"
BITS = "b(?:16|32|64)"
FLOAT = "f32|f64"

_FORMS = []


def form(*patterns):
    """The decoder gets the operands, then the pattern's groups. A dot in a pattern is only a dot."""

    def register(decoder):
        _FORMS.extend((re.compile(pattern.replace(".", r"\.")), decoder) for pattern in patterns)
        return decoder

    return register


def decode(opcode, operands):
    decoder, groups = _find(opcode)
    return decoder(operands, *groups)


@cache
def _find(opcode):
    for pattern, decoder in _FORMS:
        if match := pattern.fullmatch(opcode):
            return decoder, match.groups()
    raise Unsupported("unknown instruction form")
