"""Types, and the literals that have them. MLIR's integers have no sign of their own, and are kept as signed ones."""

import re
from dataclasses import dataclass

import numpy as np

from tc_onnx.lang.dtypes import BFLOAT16, BOOL, BY_NAME, DOUBLE, FLOAT, HALF, INDEX, DType
from tc_onnx.lang.ir import Const, const
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.mlir.tokens import Cursor, Token

SCALARS = {
    "i1": BOOL,
    **{f"i{bits}": BY_NAME[f"int{bits}"] for bits in (8, 16, 32, 64)},
    "index": INDEX,
    "f16": HALF,
    "bf16": BFLOAT16,
    "f32": FLOAT,
    "f64": DOUBLE,
}


@dataclass(frozen=True)
class Memref:
    dtype: DType
    extents: tuple[int | None, ...]  # None for a `?`


Type = DType | Memref


def read_type(cursor: Cursor) -> Type:
    token = cursor.next("a type", r"!?[A-Za-z_].*")
    return _memref(token) if token.text == "memref" else _scalar(token.text, token.line)


def read_scalar_type(cursor: Cursor) -> DType:
    found = read_type(cursor)
    if isinstance(found, Memref):
        raise cursor.error("expected the type of a number, but found a memref")
    return found


def read_memref_type(cursor: Cursor) -> Memref:
    return _memref(cursor.next("a memref type", "memref"))


def read_types(cursor: Cursor) -> list[Type]:
    """One type, or any number of them in round brackets."""
    return cursor.bracketed("(", read_type) if cursor.ahead == "(" else [read_type(cursor)]


def read_literal(cursor: Cursor) -> Const:
    """With its type, as in `-1.5e+00 : f32`. A float in hexadecimal gives its bits."""
    if cursor.ahead in ("true", "false"):
        return const(cursor.next("a truth value").text == "true", BOOL)
    if cursor.ahead in ("dense", "sparse", "dense_resource"):
        raise Refusal(cursor.line, "a constant tensor or vector is not supported")
    text = "-" * cursor.accept("-") + cursor.next("a number", r"\d{1,20}|\d+\..*|0x[0-9a-fA-F]{1,16}").text
    cursor.expect(":")
    dtype = read_scalar_type(cursor)
    if dtype.is_float and "x" not in text:
        return const(float(text), dtype)
    lowest = 0 if dtype.is_float else -(1 << dtype.bits - 1)
    if "." in text or not lowest <= (number := int(text, 16 if "x" in text else 10)) < 1 << dtype.bits:
        raise cursor.error(f"{text} is no value of type {spelling(dtype)}")
    return const(float(np.array(number, f"u{dtype.itemsize}").view(dtype.numpy)) if dtype.is_float else number, dtype)


def spelling(kind: Type) -> str:
    if isinstance(kind, Memref):
        return f"a memref of rank {len(kind.extents)} that holds {spelling(kind.dtype)}"
    return "i64 or index" if kind == INDEX else next(name for name, dtype in SCALARS.items() if dtype == kind)


def _scalar(name: str, line: int) -> DType:
    if name not in SCALARS:
        raise Refusal(line, f"the type '{name}' is not supported, only memrefs and {', '.join(SCALARS)}")
    return SCALARS[name]


def _memref(token: Token) -> Memref:
    cursor, text = Cursor(token), ""
    while cursor.ahead not in ("", ","):
        text += cursor.next("a shape").text
    if text.startswith("*"):
        raise Refusal(token.line, "a memref of unknown rank is not supported")
    while cursor.accept(","):
        if not _keeps_rows_dense(cursor.next("a layout or a memory space")):
            raise Refusal(token.line, "a memref with a layout other than the identity is not supported")
    cursor.finish()
    *extents, element = re.split(r"(?<=[\d?])x", text)
    if not all(re.fullmatch(r"\d{1,18}|\?", extent, re.ASCII) for extent in extents):
        raise cursor.error("a memref's extents must be whole numbers or '?'")
    return Memref(_scalar(element, token.line), tuple(None if extent == "?" else int(extent) for extent in extents))


def _keeps_rows_dense(attribute: Token) -> bool:
    """Whether it is the identity layout, or a memory space."""
    match attribute:
        case Token("affine_map", _, [dimensions, Token("->"), results]):
            return [token.text for token in dimensions.inside] == [token.text for token in results.inside]
    return attribute.text.isdigit() or attribute.text.startswith(('"', "#gpu.address_space"))
