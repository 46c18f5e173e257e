"""Where each temporary lives: in registers if every reader already has it, or else in shared or global memory."""

from tc_onnx.kernels.cuda.frame import Frame
from tc_onnx.kernels.cuda.target import SECTOR, WIDEST_ACCESS
from tc_onnx.kernels.cuda.tiling import Home, Lines, Nest, Tiling
from tc_onnx.lang.ir import Const, Read, index


def find_homes(frame: Frame, tiling: Tiling, most_shared: int) -> tuple[Home, ...]:
    homes, room = [], most_shared - tiling.shared
    is_tensor = any(nest.family.is_tensor for nest in tiling.nests)
    for tensor, (writer, element) in frame.temporaries.items():
        nest, extent = tiling.nests[writer], tiling.nests[writer].roles.columns.extent
        is_by_position = tiling.softmax is not None and tiling.softmax.has_keys_as_columns(writer)
        is_one_tile = (
            is_by_position
            or not frame.has_own_columns
            or (isinstance(extent, Const) and 0 < extent.value <= nest.columns.size)
        )
        uses = [(reader, read) for reader in tiling.nests for read in reader.roles.reads if read.tensor is tensor]
        if not nest.roles.columns or (is_one_tile and all(_is_at_hand(element, nest, *use) for use in uses)):
            homes.append(Home(tensor, "registers", Lines(index(nest.columns.size)), nest.columns.size, True))
            continue
        width = index(nest.columns.size) if is_by_position else extent
        home = Home(tensor, "scratch", Lines(width), tiling.rows.size, is_by_position)
        if isinstance(width, Const):
            itemsize = tensor.dtype.itemsize
            unit = SECTOR * itemsize // 4 if is_tensor else WIDEST_ACCESS
            if frame.rows_are_fast:
                near = Home(tensor, "shared", Lines(index(tiling.rows.size)), width.value, is_by_position, True)
            else:
                lines = Lines.skewed(width.value, itemsize, unit, tiling.rows.run)
                near = Home(tensor, "shared", lines, tiling.rows.size, is_by_position)
            if near.shared <= room:
                home, room = near, room - near.shared
        homes.append(home)
    return tuple(homes)


def _is_at_hand(element: Read, writer: Nest, reader: Nest, read: Read) -> bool:
    """Whether each thread reads just the columns that it wrote."""
    columns = writer.roles.columns
    subscripts = tuple(read.subscripts[element.subscripts.index(variable)] for variable in columns.variables)
    return any(
        subscripts == dimension.variables and dimension.extents == columns.extents and spread == writer.columns
        for dimension, spread in ((reader.roles.columns, reader.columns), (reader.roles.depth, reader.depth))
    )
