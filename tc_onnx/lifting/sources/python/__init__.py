"""Python functions over NumPy arrays.

`reading` guesses the parameters' ranks and types, and has a `statements.Frame` run over the function's syntax. That
holds a `values.Value` for each name, and has a `writer.Writer` write the steps.
"""

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Program, Refusal
from tc_onnx.lifting.sources.choice import choose
from tc_onnx.lifting.sources.python.files import File, parse
from tc_onnx.lifting.sources.python.reading import Given, Unsettled, read_function


def read(text: str, hints: Hints) -> Program:
    try:
        file = File(parse(text))
        function = file.function(choose(file.candidates, hints.function))
    except RecursionError:
        raise InputError("line 1: the file is nested too deeply") from None
    ranks = dict.fromkeys(hints.sizes, 0) | {name: len(shape) for name, shape in hints.shapes.items()}
    types = dict.fromkeys(hints.sizes, INDEX) | dict(hints.types)
    given = {name: Given(ranks.get(name), types.get(name)) for name in (*ranks, *types)}
    try:
        return read_function(function, given, {}).program
    except Unsettled as refusal:
        if hints.shapes:
            raise
        raise Refusal(refusal.line, f"{refusal.reason}; --input-shapes gives ranks, where the guess is wrong") from None
