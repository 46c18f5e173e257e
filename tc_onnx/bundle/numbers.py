"""The numbers in an op's tables that depend on its inputs' shapes, and the C that works them out for each run."""

import math
from collections.abc import Iterable, Sequence

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.spelling import CSpeller
from tc_onnx.kernels.cuda.intervals import LARGEST_SIZE
from tc_onnx.kernels.spelling import indented
from tc_onnx.lang.dtypes import DOUBLE
from tc_onnx.lang.ir import Const, Expr, Var, call, cast, const


class Numbers:
    def __init__(self, given: Sequence[Var]) -> None:
        self.given = given
        self._places: dict[Expr, int] = {variable: place for place, variable in enumerate(given)}

    def __len__(self) -> int:
        return len(self._places)

    def __call__(self, expr: Expr) -> str:
        """As a `tc_number`."""
        if isinstance(expr, Const):
            return str(expr.value)
        return f"~{self._places.setdefault(expr, len(self._places))}"

    def function(
        self, name: str, shapes: Iterable[Sequence[Expr]], conditions: Iterable[Expr], most_elements: int
    ) -> list[str]:
        """It first makes sure that tensors of these shapes can exist, so that nothing overflows afterwards."""
        spell, builder = CSpeller(), Builder()
        lines = [f"int64_t {spell(variable)} = numbers[{place}];" for place, variable in enumerate(self.given)]

        def spelled(expr: Expr) -> str:
            value = builder.value(expr)
            lines.extend(spell.steps(builder.steps))
            builder.steps.clear()
            return spell(value)

        def refuse(condition: Expr, cause: str) -> None:
            test = spelled(condition)
            lines.append(f"if ({test}) return TC_SIZES_{cause};")

        shapes = list(dict.fromkeys(tuple(shape) for shape in shapes if any(extent.variables for extent in shape)))
        for extent in dict.fromkeys([*self.given, *(e for shape in shapes for e in shape if e.variables)]):
            refuse(extent < 0, "TOO_SMALL")
            refuse(call("gt", extent, most_elements if extent not in self.given else LARGEST_SIZE), "TOO_LARGE")
        for shape in shapes:
            refuse(
                call("gt", math.prod((cast(e, DOUBLE) for e in shape), start=const(1, DOUBLE)), most_elements),
                "TOO_LARGE",
            )
        for condition in conditions:
            refuse(call("not", condition), "DISAGREE")
        for expr, place in list(self._places.items())[len(self.given) :]:
            value = spelled(expr)
            lines.append(f"numbers[{place}] = {value};")
        return [f"static int {name}(int64_t *numbers) {{", *indented([*lines, "return TC_SIZES_FIT;"]), "}"]
