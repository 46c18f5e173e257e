"""The C compiler in the `ziglang` package, which brings its own assembler, linker and headers."""

import importlib.util
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

# zig would otherwise link a debugging build of its runtime, whose tables hold this machine's paths.
LINK_FLAGS = ("-O2", "-s")

_NAME = "zig"
_OLDEST_GLIBC = "2.27"


def command(machine: str) -> tuple[str, ...] | None:
    """None where the package is absent. With a named target, zig reads nothing of the system's."""
    if not (package := importlib.util.find_spec("ziglang")) or not package.origin:
        return None
    program = Path(package.origin).with_name(_NAME)
    return str(program), "cc", "-mcpu=baseline", f"--target={machine}-linux-gnu.{_OLDEST_GLIBC}"


def is_run_by(command: Sequence[str]) -> bool:
    return Path(command[0]).name == _NAME


def caches(private: Path, shared: Path) -> dict[str, str]:
    """zig keeps a copy of every object, which goes with `private`. Its runtime takes seconds to build, so that stays.

    It stays in `shared` for a user who has no home to write to, as in many containers.
    """
    lasting = shared / _NAME
    with suppress(OSError, RuntimeError):
        usual = Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or user_cache_path(_NAME))
        usual.mkdir(parents=True, exist_ok=True)
        lasting = usual if os.access(usual, os.W_OK) else lasting
    return {"ZIG_LOCAL_CACHE_DIR": str(private.resolve()), "ZIG_GLOBAL_CACHE_DIR": str(lasting.resolve())}
