"""What lifting gives: a comprehension, and how it stands to the source's arguments and results."""

from dataclasses import dataclass

from tc_onnx.lang.ir import Comprehension, Expr, Statement, Tensor, Var
from tc_onnx.lifting.program import Parameter


@dataclass(frozen=True)
class Argument:
    """An array's `value` is the corner of it that the loops use: in each dimension its first so many elements.

    Of a flat array it is the first so many elements in all, seen in a shape of any rank.
    """

    parameter: Parameter
    value: Tensor | Var | None  # an input with the parameter's name; a size; or None for a size that has been pinned
    updated: Tensor | None = None  # what that corner holds afterwards, if the loops change it


@dataclass(frozen=True)
class Lifted:
    """Each size is an integer argument, or a whole extent of some parameter's own tensor."""

    name: str
    arguments: tuple[Argument, ...]
    statements: tuple[Statement, ...]
    returned: tuple[Tensor | Parameter, ...]  # a parameter stands for the caller's own array
    conditions: tuple[Expr, ...]  # on the sizes, besides that none is negative and that each array has its corner

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The updated arrays in the order of the arguments, and then what else is returned. A statement writes each."""
        updated = [argument.updated for argument in self.arguments if argument.updated]
        return (*updated, *(result for result in self.returned if isinstance(result, Tensor)))

    @property
    def comprehension(self) -> Comprehension:
        inputs = tuple(argument.value for argument in self.arguments if isinstance(argument.value, Tensor))
        return Comprehension(self.name, inputs, self.outputs, self.statements)
