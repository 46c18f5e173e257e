"""What a layer takes and gives, as plain data that needs no parser to read."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

from tc_onnx.errors import InputError, system_failures
from tc_onnx.layers.disk import remembered

# What stands for the name of a backward `def` where there is none. It is text because a PyTorch op carries it.
DERIVED, UNDERIVABLE = "", "-"


class Parameter(NamedTuple):
    name: str
    dtype: str  # as NumPy names it
    rank: int
    is_static: bool  # a scalar whose value decides shapes, and is compiled in


class Form(NamedTuple):
    dtype: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Signature:
    source: str
    name: str
    parameters: tuple[Parameter, ...]
    outputs: tuple[str, ...]
    accumulators: tuple[int, ...]  # the outputs that fold into a buffer of the caller's
    has_scalars: bool

    @classmethod
    def of(cls, source: str, name: str | None) -> "Signature":
        """Checks the whole source. It needs no name if it has one `def`."""
        if not isinstance(source, str) or not isinstance(name, str | None):
            raise InputError("a layer takes its source and its defs' names as text, and no options factory")
        with system_failures():
            found = remembered(["signature", source, name], lambda: asdict(cls._parsed(source, name)))
        parameters = tuple(Parameter(*each) for each in found["parameters"])
        outputs, accumulators = tuple(found["outputs"]), tuple(found["accumulators"])
        return cls(source, found["name"], parameters, outputs, accumulators, found["has_scalars"])

    @classmethod
    def _parsed(cls, source: str, name: str | None) -> "Signature":
        from tc_onnx.lang.parser import definition_in

        chosen = definition_in(source, name)
        parameters = (
            Parameter(p.name, p.dtype.numpy.name, p.rank, p.name in chosen.static_scalars) for p in chosen.parameters
        )
        has_scalars = any(parameter.rank == 0 for parameter in chosen.parameters)
        accumulators = tuple(map(chosen.outputs.index, chosen.accumulators))
        return cls(source, chosen.name, tuple(parameters), chosen.outputs, accumulators, has_scalars)

    @property
    def tensors(self) -> list[Parameter]:
        """The parameters that kernels read."""
        return [parameter for parameter in self.parameters if not parameter.is_static]


class Specialisation(NamedTuple):
    """A layer for one kind of call."""

    source: str
    name: str
    scalars: tuple[int, ...]  # the static ones
    inputs: tuple[Form, ...]  # all others
    accumulates: bool = False  # whether the accumulators' old contents follow the inputs
