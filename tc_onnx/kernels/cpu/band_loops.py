"""The steps of a product's sum that one register tile takes, where only a band of the product counts."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tc_onnx.kernels.bands import operand_limits, result_limits
from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.spans import Block
from tc_onnx.kernels.structure import Contraction
from tc_onnx.lang.ir import Comprehension, Expr, Statement, Var, call, index

Corners = Mapping[Var, tuple[Expr, Expr]]  # each index's first and last value in a register tile


@dataclass(frozen=True)
class Band:
    """The limits of a product. Its left operand is read in place, and tested only near its edges."""

    left: tuple[Expr, ...] = ()
    right: tuple[Expr, ...] = ()
    result: tuple[Expr, ...] = ()

    @classmethod
    def of(cls, product: Statement, contraction: Contraction, comprehension: Comprehension) -> "Band":
        left, right = (operand_limits(operand, product) for operand in (contraction.left, contraction.right))
        is_as_written = product in comprehension.statements
        return cls(left, right, result_limits(product, comprehension) if is_as_written else ())

    @contextmanager
    def if_needed(self, builder: Builder, corners: Corners) -> Iterator[None]:
        """Passes over a tile none of whose results is used."""
        with ExitStack() as guards:
            for limit in self.result:
                guards.enter_context(builder.when(_extreme(builder, limit, corners, is_highest=True) >= 0))
            yield

    def steps(
        self, builder: Builder, corners: Corners, variable: Var, depth: Expr, unroll: int
    ) -> Iterator[tuple[Block, bool]]:
        """Opens loops over the steps that count. Each block comes with whether all rows are within their limits."""

        def narrowed(limits: tuple[Expr, ...], start: Expr, stop: Expr, *, for_any: bool) -> tuple[Expr, Expr]:
            """To the steps that count for any point of the tile, or else for all."""
            first, last = start, stop
            for limit in limits:
                rest = _extreme(builder, limit, {**corners, variable: (index(0), index(0))}, is_highest=for_any)
                if builder.simplify.linear(limit).stride(variable) == 1:
                    first = call("min", call("max", first, call("neg", rest)), stop)
                else:
                    last = call("min", last, rest + 1)
            first = builder.let_index("first", first, depth + 1)
            return first, builder.let_index("last", call("max", last, first), depth + 1)

        def singly(start: Expr, stop: Expr) -> Iterator[tuple[Block, bool]]:
            if builder.simplify(stop - start) is not index(0):
                with builder.loop(variable.name, stop, start) as step:
                    yield Block(step, 1), False

        start, stop = narrowed((*self.left, *self.right), index(0), depth, for_any=True)
        first, last = narrowed(self.left, start, stop, for_any=False)
        yield from singly(start, first)
        blocks = builder.let_index("blocks", (last - first) // unroll, depth + 1)
        with builder.loop(variable.name, blocks) as block:
            yield Block(first + block * unroll, unroll), True
        yield from singly(first + blocks * unroll, stop)


def _extreme(builder: Builder, limit: Expr, corners: Corners, *, is_highest: bool) -> Expr:
    total = builder.simplify.linear(limit)
    terms = (
        k * (corners[atom][(k > 0) == is_highest] if isinstance(atom, Var) and atom in corners else atom)
        for atom, k in total.terms.items()
    )
    return builder.simplify(sum(terms, index(total.constant)))
