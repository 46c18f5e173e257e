"""What a parameter's annotation says of its rank and type. One that is not understood says nothing."""

import ast
from typing import NamedTuple

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, INDEX, DType

_TYPES = BY_NAME | {"float": DOUBLE, "int": INDEX, "bool_": BOOL, "boolean": BOOL, "intp": INDEX, "int_": INDEX}
_PYTHON = ("int", "float", "bool")
_LISTS = ("list", "List", "Sequence", "MutableSequence")
_ARRAYS = ("ndarray", "NDArray", "array")


class Annotated(NamedTuple):
    dtype: DType | None = None
    least_rank: int = 0
    is_python: bool = False  # whether the type is `int`, `float` or `bool`
    lists: int = 0  # how many of the first dimensions are lists


def annotated(node: ast.expr | None) -> Annotated:
    match node:
        case ast.Constant(str(text)):
            try:
                return annotated(ast.parse(text, mode="eval").body)
            except (SyntaxError, ValueError):
                return Annotated()
        case ast.Name(name) | ast.Attribute(_, name):
            is_list = name in _LISTS
            return Annotated(_TYPES.get(name), int(is_list or name in _ARRAYS), name in _PYTHON, int(is_list))
        case ast.BinOp(given, ast.BitOr(), ast.Constant(None)):
            return annotated(given)
        case ast.Subscript(ast.Name(name) | ast.Attribute(_, name), inner):
            items = inner.elts if isinstance(inner, ast.Tuple) and inner.elts else [inner]
            last = annotated(items[-1])
            if name in _TYPES:  # as in float32[:, :]
                return Annotated(_TYPES[name], len(items))
            if name in _LISTS:
                return Annotated(last.dtype, last.least_rank + 1, lists=last.lists + 1)
            if name in _ARRAYS:
                return Annotated(last.dtype, last.least_rank + 1)
            if name in ("Optional", "dtype"):
                return last
    return Annotated()
