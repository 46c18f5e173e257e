"""What a CUDA kernel's machine code holds, and what it asks of memory."""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tc_onnx.lang.ir import number
from tests.gpu import ptx


def opcodes(kernel):
    """From NVIDIA's disassembler, without their modifiers."""
    [tool] = (tool for folder in sys.path for tool in Path(folder).glob("nvidia/*/bin/nvdisasm"))
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(kernel.binary.cubin)
        listing = subprocess.check_output([tool, "--print-code", file.name], text=True)
    instructions = (line.split("*/")[1].split() for line in listing.splitlines() if line.lstrip().startswith("/*"))
    return Counter(words[words[0].startswith("@")].split(".")[0] for words in instructions if words)


def counts(kernel):
    """The interpreter's counts for the first, a middle and the last tile of the grid, on inputs that are all 0."""
    comprehension, launch, memory = kernel.workload.comprehension, kernel.launch, ptx.Memory()
    sizes = [tensor.nbytes for tensor in (*comprehension.inputs, *comprehension.outputs)]
    sizes += [number(launch.scratch), 4 * (1 + number(launch.counters))]
    addresses = [memory.allocate(size) for size in sizes]
    for address, size in zip(addresses, sizes, strict=True):
        memory.fill(address, 0, size)
    blocks = number(launch.blocks)
    tiles = number(launch.counters) or blocks
    chosen = [tile * blocks // tiles + n for tile in {0, tiles // 2, tiles - 1} for n in range(blocks // tiles)]
    function = ptx.Module(kernel.binary.cubin).functions[kernel.workload.name]
    return ptx.launch(function, memory, blocks, launch.threads, launch.shared, addresses, True, chosen)
