"""From a loop program to a comprehension, by reasoning alone.

tracing -> writes -> flat, tiles and extents -> dataflow -> solving, with sketches and charts -> naming
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tc_onnx.lang.algebra import product, unravel
from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Expr, Read, Statement, Tensor, Var, const
from tc_onnx.lang.traverse import rewrite_reads, substitute
from tc_onnx.lifting.analysis.dataflow import Dataflow
from tc_onnx.lifting.analysis.extents import (
    at_least,
    conditions_against,
    conditions_on,
    counted_from_the_start,
    inferred,
)
from tc_onnx.lifting.analysis.flat import unflattened
from tc_onnx.lifting.analysis.naming import named
from tc_onnx.lifting.analysis.solving import Solver
from tc_onnx.lifting.analysis.tiles import untiled
from tc_onnx.lifting.analysis.tracing import sizes_among, trace
from tc_onnx.lifting.analysis.writes import Write
from tc_onnx.lifting.integers import Index, fresh_name
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.polyhedra import Points, limited_effort
from tc_onnx.lifting.program import Parameter, Program, Refusal
from tc_onnx.lifting.tidying import tidied


def analysed(program: Program, assumed: Sequence[Expr] = ()) -> Lifted:
    """`assumed` are conditions that the sizes are known to meet."""
    with limited_effort(program.line):
        integers = sizes_among(program)
        writes, local_extents, overflows = trace(program, integers)
        variables = [*(parameter.tensor for parameter in program.parameters), *program.returned]
        shaped = _Shaping(writes, variables)
        shaped.resize(local_extents)

        ends = [end for write in writes for level in write.levels for end in (level.start, level.stop)]
        stated = [*integers, *ends, *local_extents.values()]
        sizes = [*stated, *(extent for variable in shaped.now.values() for extent in variable.shape)]
        naturals = at_least(0, sizes) & Points.where(*assumed)
        shaped.writes, views = unflattened(shaped.writes, naturals)
        shaped.change(lambda tensor: views.get(tensor, tensor))
        shaped.writes = untiled(shaped.writes)
        if program.counts_from_the_end:
            shaped.writes = [counted_from_the_start(write, sizes, views.values()) for write in shaped.writes]
        arrays = [*dict.fromkeys([*(shaped.now[each.tensor] for each in program.parameters), *views.values()])]
        shaped.resize(inferred(shaped.writes, arrays, stated, naturals))

        sizes += [extent for variable in shaped.now.values() for extent in variable.shape]
        conditions = [*conditions_on(sizes, shaped.writes), *conditions_against(overflows, sizes)]
        valid = at_least(0, sizes) & Points.where(*assumed, *conditions)
        lifted = _solved(program, shaped, integers, valid.hull())  # which keeps the cases of empty loops out of guards
        statements = tuple(tidied(lifted.statements, lifted.outputs, valid))
        return named(replace(lifted, statements=statements, conditions=(*assumed, *conditions)))


class _Shaping:
    """The writes, and what has become of each of the source's variables as its shape is worked out."""

    def __init__(self, writes: Sequence[Write], variables: Sequence[Tensor]) -> None:
        self.writes, self.now = list(writes), {variable: variable for variable in variables}

    def change(self, new: Callable[[Tensor], Tensor]) -> None:
        def changed(expr: Expr) -> Expr:
            return rewrite_reads(expr, lambda read: Read(new(read.tensor), read.subscripts))

        self.writes = [write.mapped(changed) for write in self.writes]
        self.now = {variable: new(tensor) for variable, tensor in self.now.items()}

    def resize(self, extents: Mapping[Var, Expr]) -> None:
        self.change(lambda t: Tensor(t.name, t.dtype, tuple(substitute(extent, extents) for extent in t.shape)))


def _solved(program: Program, shaped: _Shaping, integers: Sequence[Var], valid: Points) -> Lifted:
    given = {shaped.now[parameter.tensor] for parameter in program.parameters}
    flow = Dataflow(shaped.writes, valid)
    solver = Solver(flow, valid, lambda read: read if read.tensor in given else const(0, read.dtype))

    def argument(parameter: Parameter) -> Argument:
        array, size = shaped.now[parameter.tensor], Var(parameter.name, INDEX)
        if parameter.is_value:
            return Argument(parameter, size if size in integers else array)
        is_updated = array in flow.written
        return Argument(parameter, array, solver.final(array, fresh_name(f"{array.name}_out")) if is_updated else None)

    def result(variable: Tensor) -> Tensor | Parameter:
        if own := next((each for each in program.parameters if each.tensor is variable and not each.is_value), None):
            return own
        value = solver.final(shaped.now[variable], fresh_name(variable.name))
        return value if len(value.shape) == len(variable.shape) else _flattened(value, solver.statements)

    arguments, returned = tuple(map(argument, program.parameters)), tuple(map(result, program.returned))
    lifted = Lifted(program.name, arguments, tuple(solver.statements), returned, ())
    if not lifted.outputs:
        raise Refusal(program.line, f"'{program.name}' neither changes an array nor returns a value of its own")
    return lifted


def _flattened(view: Tensor, statements: list[Statement]) -> Tensor:
    flat, position = Tensor(fresh_name(view.name), view.dtype, (product(view.shape),)), Index.named("i")
    statements.append(Statement(flat, (position,), view(*unravel(position, view.shape))))
    return flat
