"""MLIR functions over memrefs, as Polygeist and mlir-opt print them. Attributes are read past, and never trusted."""

from tc_onnx.lang.ir import Tensor, index
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.program import Parameter, Program
from tc_onnx.lifting.sources.choice import choose
from tc_onnx.lifting.sources.mlir.control import CONTROL, read_parameters
from tc_onnx.lifting.sources.mlir.functions import candidates, defined_functions
from tc_onnx.lifting.sources.mlir.loops import LOOPS
from tc_onnx.lifting.sources.mlir.memory import MEMORY
from tc_onnx.lifting.sources.mlir.names import identifier
from tc_onnx.lifting.sources.mlir.parallel import PARALLEL
from tc_onnx.lifting.sources.mlir.scalars import SCALARS
from tc_onnx.lifting.sources.mlir.translation import Translation, Value
from tc_onnx.lifting.sources.mlir.types import Memref, Type


def read(text: str, hints: Hints) -> Program:
    functions = defined_functions(text)
    function = functions[choose(candidates(functions), hints.function)]
    translation = Translation(functions, SCALARS | MEMORY | LOOPS | PARALLEL | CONTROL)
    line = translation.line = function.parameters.line

    types = read_parameters(function)
    # Those that need no new spelling are named first, and so keep theirs.
    names = {name: translation.names.fresh(name) for name in sorted(types, key=lambda x: identifier(x) != x[1:])}
    parameters = {name: _parameter(translation, names[name], kind) for name, kind in types.items()}
    arguments: dict[str, Value] = {name: p.tensor() if p.is_value else p.tensor for name, p in parameters.items()}

    with translation.block() as body:
        results = translation.region(function.body, arguments, "return")
        returned = tuple(x if isinstance(x, Tensor) else translation.holding("result", x) for x in results)
    return Program(identifier(function.name), line, tuple(parameters.values()), tuple(body), returned)


def _parameter(translation: Translation, name: str, kind: Type) -> Parameter:
    if not isinstance(kind, Memref):
        return Parameter(Tensor(name, kind, ()), is_value=True)
    shape = (translation.open_extent(name, axis) if n is None else index(n) for axis, n in enumerate(kind.extents))
    return Parameter(Tensor(name, kind.dtype, tuple(shape)))
