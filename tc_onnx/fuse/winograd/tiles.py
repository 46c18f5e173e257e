"""A convolution's results in whole tiles, and the pointwise statements that finish them there."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tc_onnx.fuse.convolutions import Convolution, Window
from tc_onnx.fuse.program import Program, new_indices, reshaped
from tc_onnx.kernels.structure import GuardedRead
from tc_onnx.lang.algebra import ceil_div, is_division, product
from tc_onnx.lang.dtypes import BOOL, FLOAT, INDEX
from tc_onnx.lang.ir import Const, Expr, Read, Statement, Tensor, Var, const, index, number
from tc_onnx.lang.transform import with_value
from tc_onnx.lang.traverse import reads, rewrite_reads, substitute, walk


@dataclass(frozen=True)
class Tiling:
    """A window's places as tiles of `count` steps. A dilation interleaves that many tiles, each in its `phase`."""

    window: Window
    count: int
    point: Var  # among a tile's products
    tile: Var
    step: Var
    phase: Var

    def place(self, step: Expr | int) -> Expr:
        return (self.tile * self.count + step) * self.window.dilation + self._phase

    def digits(self, place: Expr) -> dict[Var, Expr]:
        dilation = self.window.dilation
        digits = {self.tile: place // (self.count * dilation), self.step: place // dilation % self.count}
        return digits | ({self.phase: place % dilation} if dilation > 1 else {})

    def extents(self, places: Expr) -> dict[Var, Expr]:
        dilation = self.window.dilation
        extents = {self.tile: ceil_div(places, self.count * dilation), self.step: index(self.count)}
        return extents | ({self.phase: index(dilation)} if dilation > 1 else {})

    @property
    def _phase(self) -> Expr:
        return self.phase if self.window.dilation > 1 else index(0)


class Tiles:
    def __init__(self, program: Program, convolution: Convolution, size: int) -> None:
        self.program, self.statement = program, convolution.weighting.statement
        statement, windows = self.statement, convolution.windows
        fresh = iter(new_indices(statement, 4 * len(windows), avoiding=convolution.signal.value.variables))
        self.tilings = {
            w.place: Tiling(w, size - number(statement.extents[w.tap]) + 1, *itertools.islice(fresh, 4))
            for w in windows
        }
        self.extents: dict[Var, Expr] = {}  # of the results
        for variable, extent in zip(statement.indices, statement.target.shape, strict=True):
            self.extents |= self.tilings[variable].extents(extent) if variable in self.tilings else {variable: extent}

    def view(self, statement: Statement, tiled: Tensor, shape: Sequence[Expr]) -> Statement:
        pairs = zip(self.statement.indices, statement.indices, strict=True)
        digits = [x for v, own in pairs for x in (self.tilings[v].digits(own).values() if v in self.tilings else [own])]
        view = reshaped(statement, dict(zip(statement.indices, shape, strict=True)), tiled(*digits))
        return with_value(replace(view, reduction=None, reduced=()), view.value)

    def finish(self, results: Tensor, order: Mapping[str, int]) -> None:
        """Gives the pointwise statements that follow whole tiles too, so that they run on the transform's results.

        All become aliases with some places to spare, which nothing reads.
        """
        program, name = self.program, self.statement.target.name
        tiled, pending = {name: results}, [name]
        while pending:
            for reader in program.readers(pending.pop()):
                sources = {read.tensor.name for read in reads(reader.value)} - tiled.keys()
                is_due = reader.target.name not in tiled and all(order.get(x, 0) <= order[name] for x in sources)
                if is_due and (value := self._in_tiles(reader, tiled)):
                    extents = dict(zip(new_indices(reader, len(self.extents)), self.extents.values(), strict=True))
                    tiled[reader.target.name] = program.add(extents, value, reader.origins).tensor
                    pending.append(reader.target.name)
        padded = [
            product(list(self.tilings[v].extents(extent).values())) if v in self.tilings else extent
            for v, extent in zip(self.statement.indices, self.statement.target.shape, strict=True)
        ]
        for name in [name for name in tiled if self._may_grow(name)]:
            assert tiled[name].dtype == program.tensor(name).dtype == FLOAT  # or it would be stored in another type
            program.move(self.view(program.statements[name], tiled[name], padded), list)
            program.aliases.add(name)

    def _may_grow(self, name: str) -> bool:
        """An index that comes from data is checked against its tensor's shape."""
        subscripts = (subscript for _, read in self.program.uses(name) for subscript in read.subscripts)
        return name not in self.program.outputs and not any(subscript.depends_on_data for subscript in subscripts)

    def _in_tiles(self, statement: Statement, tiled: Mapping[str, Tensor]) -> Expr | None:
        """A statement's value in the indices of the results, if it can finish them."""
        own = reads(statement.value)
        if (
            statement.reduction
            or not self._may_grow(statement.target.name)
            or statement.target.shape != self.statement.target.shape
            or any(dtype not in (FLOAT, INDEX, BOOL) for dtype in statement.value.dtypes)
            or any(is_division(node) and not isinstance(node.operands[1], Const) for node in walk(statement.value))
            or any(subscript.depends_on_data for read in own for subscript in read.subscripts)
            or any(read.subscripts != statement.indices for read in own if read.tensor.name in tiled)
        ):
            return None
        names = dict(zip(self.extents, new_indices(statement, len(self.extents)), strict=True))
        places = {
            new: substitute(self.tilings[old].place(self.tilings[old].step) if old in self.tilings else old, names)
            for new, old in zip(statement.indices, self.statement.indices, strict=True)
        }

        def relocated(read: Read) -> Expr:
            if read.tensor.name in tiled:
                return tiled[read.tensor.name](*names.values())
            inside = tuple(v < statement.extents[v] for v in statement.indices if v in read.variables)
            return GuardedRead(inside, read, const(0, read.dtype)).value

        return substitute(rewrite_reads(statement.value, relocated), places)
