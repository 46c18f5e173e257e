"""Sends a tile of results through shared memory, where a tensor core's layout would store parts of sectors."""

import math

from tc_onnx.kernels.cuda.block import Block, Cell
from tc_onnx.kernels.cuda.builder import Write
from tc_onnx.kernels.cuda.tiling import Lines, Nest
from tc_onnx.kernels.loops import Load
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.ir import Expr


class Relay:
    def __init__(self, block: Block, nest: Nest, lines: Lines) -> None:
        self.block, self.nest, self.lines = block, nest, lines
        [(self.stored, _)] = nest.roles.stage.stores
        self.buffer = block.allocate_last("results", self.stored.dtype, lines.size(block.tiling.rows.size))

    def element(self, row: Expr, column: Expr) -> Load:
        return Load(self.buffer, self.block.builder.simplify(self.lines.offset(row, column)), self.buffer.dtype)

    def store(self, batch: Cell, column_tile: Expr) -> None:
        """Neighbouring threads take neighbouring runs of a row."""
        block, roles, height, width = self.block, self.nest.roles, self.block.tiling.rows.size, self.nest.columns.size
        output, writes = block.tensors[self.stored.tensor].element(self.stored.subscripts), []
        run = math.gcd(block.frame.column_run, width, height * width // block.tiling.threads)
        block.builder.do("barrier")
        for first in range(0, height * width, block.tiling.threads * run):
            for position in (block.builder.thread * run + first + n for n in range(run)):
                row = block.cell(roles.rows, block.row_tile * height, position // width, wraps=False)
                column = block.cell(roles.columns, column_tile * width, position % width, wraps=False)
                value, guard = self.element(row.position, column.position), all_of([row.is_inside, column.is_inside])
                writes.append(Write(block.element_at(output, batch, row, column), value, guard))
        block.builder.write(writes)
