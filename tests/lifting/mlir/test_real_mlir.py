"""Holds the reader, and what the other tests expect of it, against MLIR's own tools of release 19 or later."""

import shutil
import subprocess

import numpy as np
import pytest

from tests.lifting.mlir import corpus, samples
from tests.lifting.mlir.tables import TABLES


def _find(*names):
    spellings = [name + suffix for suffix in ("", *(f"-{release}" for release in range(30, 18, -1))) for name in names]
    return next(filter(None, map(shutil.which, spellings)), None)


OPT, RUNNER = _find("mlir-opt"), _find("mlir-runner", "mlir-cpu-runner")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not (OPT and RUNNER), reason="needs mlir-opt and its runner")]

_TO_LLVM = (
    "-lower-affine -convert-scf-to-cf -arith-expand -convert-math-to-llvm -convert-math-to-libm "
    "-finalize-memref-to-llvm -convert-arith-to-llvm -convert-cf-to-llvm -convert-func-to-llvm "
    "-reconcile-unrealized-casts"
)


def _printed(text, flags):
    return subprocess.run([OPT, *flags.split()], input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_corpus_is_valid():
    assert _printed(corpus.TEXT, "").count("func.func") == len(corpus.SIZES) == 15


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "-canonicalize -cse",
        "-affine-scalrep",
        "-lower-affine",
        "-lower-affine -canonicalize",
        "-mlir-print-debuginfo",
        "-mlir-print-debuginfo -mlir-print-local-scope",
        "-affine-loop-tile=tile-size=2",
        "-affine-loop-normalize",
        "-affine-parallelize=parallel-reductions",
        "-affine-parallelize -lower-affine",
    ],
)
def test_what_it_prints_means_the_same(flags):
    text = _printed(corpus.SMALL_TEXT, flags)
    for name in corpus.SIZES:
        corpus.check_kernel(text, name)
    text = _printed(samples.TEXT, flags)
    for name, sample in samples.SAMPLES.items():
        samples.check(text, name, *sample)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_compiled_arithmetic_is_what_we_expect(table, tmp_path):
    """The program reads its arguments from a file, and prints the bytes of the last one."""
    arguments, lines = table.arguments(), []
    types = [
        f"memref<{'x'.join(map(str, array.shape))}x{element}>"
        for array, element in zip(arguments, (table.source, table.source, table.target), strict=True)
    ]
    for n, (array, kind) in enumerate(zip(arguments, types, strict=True)):
        lines.append(f"""
            %array{n} = memref.alloc() : {kind}
            %address{n} = memref.extract_aligned_pointer_as_index %array{n} : {kind} -> index
            %size{n} = arith.constant {array.nbytes} : index
            call @read(%in, %address{n}, %size{n}) : (i32, index, index) -> index""")
    main = f"""
        func.func private @read(i32, index, index) -> index
        func.func private @write(i32, index, index) -> index
        func.func @main() {{
            %in = arith.constant 0 : i32
            %out = arith.constant 1 : i32
            {"".join(lines)}
            call @table(%array0, %array1, %array2) : ({", ".join(types)}) -> ()
            call @write(%out, %address2, %size2) : (i32, index, index) -> index
            return
        }}"""
    (tmp_path / "program.mlir").write_text(_printed(table.text + main, _TO_LLVM))
    (tmp_path / "arguments").write_bytes(b"".join(array.tobytes() for array in arguments))
    with (tmp_path / "arguments").open("rb") as stream:
        output = subprocess.check_output([RUNNER, "-entry-point-result=void", tmp_path / "program.mlir"], stdin=stream)
    table.check(np.frombuffer(output, arguments[-1].dtype).reshape(arguments[-1].shape))
