"""`tc-onnx lift`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tc_onnx.cli import flags
from tc_onnx.cli.output import Output, command
from tc_onnx.errors import InputError


class Target(StrEnum):
    tc = "tc"
    numpy = "numpy"
    hlo = "hlo"
    onnx = "onnx"


_BY_SUFFIX = {".tc": Target.tc, ".mlir": Target.hlo, ".hlo": Target.hlo, ".onnx": Target.onnx}


@command
def lift(
    out: Output,
    source: Annotated[Path | None, Argument(metavar="PROGRAM", help="A .py, .c or .mlir file. It is not run.")] = None,
    program: Annotated[Path | None, Option(metavar="FILE", help="Another way to give PROGRAM.")] = None,
    target: Annotated[Target | None, Option(help="Default: what the output's name says, or else numpy.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", "--synth_out", metavar="FILE", help="Default: stdout.")
    ] = None,
    function: Annotated[str | None, Option(metavar="NAME", help="Which one, where the file has several.")] = None,
    input_shapes: Annotated[list[str] | None, Option(metavar="NAME:64x32 ...", help="The arrays' shapes.")] = None,
    input_types: Annotated[list[str] | None, Option(metavar="NAME:float32", help="A Python parameter's type.")] = None,
    dim: Annotated[list[str] | None, Option(metavar="NAME=N", help="The value of a size or a macro.")] = None,
) -> None:
    """Lift a function's loops to a checked tensor program."""
    if (path := source or program) is None or (source and program):
        raise InputError("give one program, as in 'tc-onnx lift kernel.c'")
    target = target or _BY_SUFFIX.get(output.suffix.lower() if output else "", Target.numpy)
    output = output or (Path(f"{path.stem}.onnx") if target is Target.onnx else None)
    if output and output.exists() and path.exists() and output.samefile(path):
        raise InputError(f"'{output}' is the program itself; choose another output")
    from tc_onnx.lifting.hints import checked_hints

    hints = checked_hints(function, flags.shapes_of(input_shapes), input_types or [], flags.dims_of(dim))
    from tc_onnx.lifter import lift_file

    translation = lift_file(path, target, hints)
    content, lifted = translation.content, translation.lifted
    if output:
        output.write_bytes(content if isinstance(content, bytes) else content.encode())
    document = {
        "function": lifted.name,
        "target": target,
        "output": output,
        "text": content if isinstance(content, str) else None,
        "sizes": translation.sizes,
        "conditions": translation.conditions,
        "updates": {each.parameter.name: each.updated.name for each in lifted.arguments if each.updated},
        "comprehension": translation.comprehension,
    }
    if not (output or out.as_json):
        print(content, end="")  # even under -q, since it is the result

    def show() -> None:
        if output:
            sizes = ", ".join(f"{name} = {size}" for name, size in translation.sizes.items())
            print(f"Lifted '{lifted.name}' to '{output}'{sizes and f' for {sizes}'}, and checked it.")
            if translation.conditions and target is not Target.numpy:  # which tests them itself
                print(f"It holds only where {' and '.join(f'({each})' for each in translation.conditions)}.")
        if out.verbose and target is not Target.tc:
            print(translation.comprehension, end="", file=sys.stdout if output else sys.stderr)

    out.answer(document, show)
