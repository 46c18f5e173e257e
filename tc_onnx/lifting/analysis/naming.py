"""Gives temporaries and indices short names, near to those that they had in the source."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from tc_onnx.lang.dtypes import INDEX
from tc_onnx.lang.ir import Statement, Tensor, Var
from tc_onnx.lang.transform import rename_indices
from tc_onnx.lang.traverse import fresh_names
from tc_onnx.lifting.integers import stem
from tc_onnx.lifting.lifted import Lifted

_KEPT, _REDUCED = "ijlpqrst", "kuvwxyz"


def named(lifted: Lifted) -> Lifted:
    taken, names = set(lifted.names), {}
    for tensor in dict.fromkeys([*lifted.outputs, *(statement.target for statement in lifted.statements)]):
        own, other = stem(tensor.name), f"{stem(tensor.name)}_tmp"
        names[tensor] = Tensor(_free([own, other], other, taken), tensor.dtype, tensor.shape)
    lifted = lifted.with_tensors(lambda tensor: names.get(tensor, tensor))
    return replace(lifted, statements=tuple(_with_plain_indices(each, set(taken)) for each in lifted.statements))


def _with_plain_indices(statement: Statement, taken: set[str]) -> Statement:
    def plain(indices: Iterable[Var], letters: str) -> dict[Var, Var]:
        return {index: Var(_free(letters, letters[0], taken), INDEX) for index in indices}

    return rename_indices(statement, plain(statement.indices, _KEPT) | plain(dict(statement.reduced), _REDUCED))


def _free(wishes: Sequence[str], prefix: str, taken: set[str]) -> str:
    name = next(name for name in chain(wishes, fresh_names(prefix, ())) if name not in taken)
    taken.add(name)
    return name
