"""What each instruction does. Importing a module lists its forms."""

from tests.gpu.ptx.instructions import collectives, conversions, floats, integers, transfers
from tests.gpu.ptx.instructions.forms import decode

__all__ = ["collectives", "conversions", "decode", "floats", "integers", "transfers"]
