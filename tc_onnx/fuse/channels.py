"""Chooses layouts across the whole program, so that vectors run along the filters of each product with weights.

Its weights can then be packed, and its data is read one value at a time, wherever that lies. Every dimension that
stands for the same channels follows, so a convolutional network stays channels-last from end to end.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import replace
from functools import partial

from tc_onnx.fuse.program import Program
from tc_onnx.fuse.reindex import keep_dimensions
from tc_onnx.fuse.weighting import Weighting, as_weighting
from tc_onnx.kernels.structure import as_contraction, stride
from tc_onnx.lang.ir import Expr, Read, Statement, Tensor, Var
from tc_onnx.lang.traverse import reads, rewrite_reads

Dimension = tuple[str, int]  # of a tensor

_FEWEST_FILTERS = 8  # fewer would leave most of a vector idle


def put_channels_last(program: Program) -> None:
    """`Y(n, y, x) +=! X(c, y + r, x + s) * W(n, c, r, s)` becomes `Y(y, x, n)`, and likewise all that reads it."""
    channels = _channels(program)
    for name in list(program.statements):
        statement = program.statements[name]  # as it is now that its sources have moved
        rank = len(statement.indices)
        order = sorted(range(rank), key=lambda dimension: (name, dimension) in channels)
        if order == list(range(rank)):
            continue
        if name not in program.outputs:
            keep_dimensions(program, name, order)
        elif statement.reduction:
            keep_dimensions(program, _detached(program, statement), order)
    program.sort()


def follow_memory(program: Program) -> None:
    """Makes each product with weights walk its data in order, and gives it weights to match."""
    for statement in list(program.statements.values()):
        if (weighting := as_weighting(program, statement)) is None:
            continue
        for data in reads(weighting.data)[-1:]:
            loops = sorted(statement.reduced, key=partial(_turn, weighting, data))
            statement = replace(statement, reduced=tuple(loops))
        program.set(_with_weights_in_order(program, replace(weighting, statement=statement)))


def _turn(weighting: Weighting, data: Read, loop: tuple[Var, Expr]) -> float:
    """Short steps come last. But that loop is unrolled, and taps that overlap its rows would crowd the registers."""
    (variable, _), statement = loop, weighting.statement
    last = data.subscripts[-1].variables if data.subscripts else frozenset()
    if variable in last and last.intersection(statement.indices) - weighting.weights.variables:
        return -math.inf
    return -abs(stride(data, variable, statement) or math.inf)  # a step that depends on an open size is long


def _channels(program: Program) -> set[Dimension]:
    if not program.constants:  # so no weights, as in a layer, whose first call is spared the import
        return set()
    from networkx.utils import UnionFind

    classes: UnionFind[Dimension] = UnionFind()
    wishes: dict[Dimension, Weighting] = {}
    for name, statement in program.statements.items():
        weighting = as_weighting(program, statement)
        # A product takes its rows in any layout, and only a stencil's or a group's channels pass through it.
        passing = weighting.weights.variables if weighting else () if as_contraction(statement) else statement.indices
        for pair in _links(program, statement, passing):
            classes.union(*pair)
        if weighting and weighting.filters:
            widths = {variable: program.scale.value(statement.extents[variable]) for variable in weighting.filters}
            widest, last = max(widths, key=widths.__getitem__), statement.indices[-1]
            if widest is not last and widths[widest] >= _FEWEST_FILTERS >= widths.get(last, 0):
                wishes[name, statement.indices.index(widest)] = weighting
    # A lone plain product runs as well along its places, and then nothing has to be transposed.
    granted: dict[Dimension, bool] = defaultdict(bool)
    for dimension, weighting in wishes.items():
        granted[classes[dimension]] |= len(wishes) > 1 or len(weighting.statement.reduced) > 1
    return {dimension for dimension in classes if granted[classes[dimension]]}


def _links(program: Program, statement: Statement, passing: Container[Var]) -> Iterator[tuple[Dimension, Dimension]]:
    """Each dimension that the statement reads, with its own dimensions that run along it."""
    for read in reads(statement.value):
        for dimension, subscript in enumerate(read.subscripts if read.tensor.name in program.statements else ()):
            own = [
                n
                for n, variable in enumerate(statement.indices)
                if variable in subscript.variables and variable in passing
            ]
            # Neighbours are the digits of one index. Where channels are spread over space, only the first is one.
            are_neighbours = not own or own[-1] - own[0] < len(own)
            for position in own if are_neighbours else own[:1]:
                yield (statement.target.name, position), (read.tensor.name, dimension)


def _detached(program: Program, output: Statement) -> str:
    """Computes an output into a temporary, whose layout is free, and gives that one's name."""
    temporary = Tensor(program.new_name(), output.target.dtype, output.target.shape)
    program.set(replace(output, target=temporary))
    program.set(Statement(output.target, output.indices, temporary(*output.indices), origins=output.origins))
    return temporary.name


def _with_weights_in_order(program: Program, weighting: Weighting) -> Statement:
    """Packing rearranges the weights of filters, if their subscripts are just indices. Any others are copied."""
    statement, weights = weighting.statement, weighting.weights
    used = [variable for variable in statement.extents if variable in weights.variables]
    shape = [statement.extents[variable] for variable in used]
    if not used or len(used) < len(weights.variables) or any(extent.variables for extent in shape):
        return statement
    lane = statement.indices[-1] if statement.indices[-1] in used else used[-1]
    is_in_order = weighting.digits is not None if weighting.filters else stride(weights, lane, statement) == 1
    outgrows = program.scale.size(shape) > program.scale.size(weights.tensor.shape)
    if is_in_order or outgrows or any(subscript.depends_on_data for subscript in weights.subscripts):
        return statement
    used.sort(key=lambda variable: variable is lane)
    copy = Tensor(program.new_name(), weights.dtype, tuple(statement.extents[variable] for variable in used))
    program.prepare(Statement(copy, tuple(used), weights))
    return replace(statement, value=rewrite_reads(statement.value, lambda x: copy(*used) if x is weights else x))
