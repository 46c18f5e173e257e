"""The loop of an online softmax, which `softmax.py` describes."""

import math
from collections.abc import Sequence

from tc_onnx.kernels.cuda.block import Block, tiles
from tc_onnx.kernels.cuda.builder import Write, blend
from tc_onnx.kernels.cuda.folds import Accumulators
from tc_onnx.kernels.cuda.softmax import Softmax
from tc_onnx.kernels.cuda.stage_loops import StageLoops
from tc_onnx.kernels.cuda.staging import Pipeline, Run
from tc_onnx.lang.algebra import is_call
from tc_onnx.lang.dtypes import FLOAT
from tc_onnx.lang.ir import Call, Expr, call, cast, const, index

_FIRST = index(0)


class OnlineSoftmax:
    def __init__(self, block: Block, softmax: Softmax, stages: Sequence[StageLoops]) -> None:
        self.block, self.builder = block, block.builder
        self.scores, self.sums = [stages[n] for n in softmax.scores], [stages[n] for n in softmax.sums]
        self.maximum, self.powers = stages[softmax.maximum], stages[softmax.powers]
        self.powers.stores = [(element, _with_quick_exp(value)) for element, value in self.powers.stores]
        self.keys = self.powers.roles.columns
        copies = next(stage.nest.tiles[-1].copies for stage in self.sums if stage.staged)
        self.pipeline = Pipeline(block, tiles(self.keys, self.powers.nest.columns), copies, self._copies)

    def start(self) -> None:
        """The queries are staged once, and the keys and values tile by tile."""
        queries = [(stage, factor) for stage in self.scores for factor in stage.staged[:-1]]
        self.pipeline.start([run for stage, factor in queries for run in stage.copies(factor, _FIRST, _FIRST, _FIRST)])

    def run(self) -> None:
        builder = self.builder
        largest, totals = self.maximum.accumulators(), [stage.accumulators() for stage in self.sums]
        with self.pipeline.loop("keys") as tile:
            for stage in self.scores:
                self._score(stage, tile)
            self._raise_maximum(largest, totals, tile)
            self._score(self.powers, tile)
            for stage, accumulators in zip(self.sums, totals, strict=True):
                stage.announce()
                stage.accumulate(accumulators, _FIRST, tile, tile)
        self.maximum.finish(_FIRST, largest)
        # Where the maximum is not finite, `exp(S - M)` has a NaN, and so has each sum.
        has_keys = builder.simplify(self.keys.extent >= 1)
        nans = [blend(has_keys, top - top, const(0, FLOAT)) for [top] in largest]
        for stage, accumulators in zip(self.sums, totals, strict=True):
            rows = zip(stage.fold(accumulators), nans, strict=True)
            stage.finish(_FIRST, [builder.values([total + nan for total in row]) for row, nan in rows])
            stage.publish()

    def _copies(self, tile: Expr) -> list[Run]:
        keys = [run for s in self.scores if s.staged for run in s.copies(s.staged[-1], tile, tile, _FIRST)]
        return keys + [run for s in self.sums if s.staged for run in s.copies(s.staged[-1], tile, _FIRST, tile)]

    def _score(self, stage: StageLoops, tile: Expr) -> None:
        stage.announce()
        if stage.staged:
            stage.accumulate(accumulators := stage.accumulators(), tile, _FIRST, tile)
            stage.finish(tile, accumulators)
        else:
            stage.run_tile(tile)
        stage.publish()

    def _raise_maximum(self, largest: Accumulators, totals: Sequence[Accumulators], tile: Expr) -> None:
        block, builder, stage = self.block, self.builder, self.maximum
        stage.announce()
        stage.accumulate(partials := stage.accumulators(), _FIRST, tile, tile)
        element = block.temporaries[stage.root.target].element(stage.root.indices)
        for number, (row, [top], [top_of_tile]) in enumerate(
            zip(stage.rows, largest, stage.fold(partials), strict=True)
        ):
            old = builder.declare("old", top)
            builder.update(top, new := builder.value(call("max", old, top_of_tile)))
            # While all scores so far are masked with -inf, their powers must be 0 and not NaN.
            shift = blend(call("eq", new, -math.inf), const(0, FLOAT), new)
            builder.write([Write(block.element_at(element, row), shift)])
            factor = builder.value(_with_quick_exp(call("exp", old - shift)))
            for total in (total for accumulators in totals for total in accumulators[number]):
                builder.update(total, total * factor)


def _with_quick_exp(power: Expr) -> Expr:
    """The hardware's own exponential is off by less than 2^-22 below 0, and each sum here has a term of 1."""
    if is_call(power, "cast"):
        return cast(_with_quick_exp(power.operands[0]), power.dtype)
    return Call("quick_exp", power.operands, power.dtype)
