"""What lifting gives: a comprehension, and how it stands to the source's arguments and results."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.ir import Comprehension, Expr, Statement, Tensor, Var
from tc_onnx.lang.transform import map_tensors, substitute_sizes
from tc_onnx.lang.traverse import substitute
from tc_onnx.lifting.program import Parameter


@dataclass(frozen=True)
class Argument:
    """An array's `value` is the corner of it that the loops use: in each dimension its first so many elements.

    Of an array of rank 1, flat or not, it is the first so many elements in all, seen in a shape of any rank.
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

    @property
    def sizes(self) -> tuple[Var, ...]:
        """The integer arguments, and then the extents that anything depends on."""
        used = {*self.comprehension.size_variables, *(size for each in self.conditions for size in each.variables)}
        integers = [argument.value for argument in self.arguments if isinstance(argument.value, Var)]
        return (*integers, *sorted(used.difference(integers), key=lambda size: size.name))

    @property
    def names(self) -> list[str]:
        """Those of its parameters, sizes, tensors and indices."""
        parameters = [argument.parameter.tensor for argument in self.arguments]
        tensors = [*parameters, *(statement.target for statement in self.statements)]
        indices = [index for statement in self.statements for index in statement.extents]
        extents = [size for tensor in parameters for extent in tensor.shape for size in extent.variables]
        return [*(each.name for each in tensors), *(each.name for each in (*extents, *self.sizes, *indices))]

    def with_tensors(self, new: Callable[[Tensor], Tensor]) -> Lifted:
        def argument(old: Argument) -> Argument:
            value = new(old.value) if isinstance(old.value, Tensor) else old.value
            return Argument(old.parameter, value, old.updated and new(old.updated))

        returned = tuple(new(result) if isinstance(result, Tensor) else result for result in self.returned)
        statements = map_tensors(self.comprehension, new).statements
        return Lifted(self.name, tuple(map(argument, self.arguments)), statements, returned, self.conditions)

    def with_sizes(self, values: Mapping[Var, Expr]) -> Lifted:
        """An integer argument that gets a value here has none of its own any more."""

        def resized(tensor: Tensor) -> Tensor:
            return Tensor(tensor.name, tensor.dtype, tuple(Simplifier()(substitute(e, values)) for e in tensor.shape))

        def declared(parameter: Parameter) -> Parameter:
            return replace(parameter, tensor=resized(parameter.tensor))

        outline = self.with_tensors(resized)
        arguments = (
            Argument(declared(each.parameter), None if each.value in values else each.value, each.updated)
            for each in outline.arguments
        )
        returned = (declared(each) if isinstance(each, Parameter) else each for each in outline.returned)
        statements = substitute_sizes(self.comprehension, values).statements
        conditions = (substitute(condition, values) for condition in self.conditions)
        return Lifted(self.name, tuple(arguments), statements, tuple(returned), tuple(conditions))
