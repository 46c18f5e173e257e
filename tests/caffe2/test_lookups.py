"""Gathers and the sums over segments, against loops."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from tc_onnx import InputError
from tests.caffe2.support import op, run
from tests.support.models import normal

LENGTHS = [[2, 0, 4, 1], [0, 3, 0], [0, 0], []]


def reduced(rows, lengths, reducer, weights):
    result, start = np.zeros((len(lengths), *rows.shape[1:])), 0
    for segment, length in enumerate(lengths):
        for step in range(length):
            factors = {"Sum": 1, "Mean": 1 / length, "WeightedSum": weights[start + step]}
            result[segment] += factors.get(reducer, weights[step]) * np.float64(rows[start + step])
        start += length
    return result


def feed_for(lengths, reducer, index_type=np.int64):
    ids = np.random.default_rng(0).integers(0, 9, sum(lengths)).astype(index_type)
    weights = normal(len(ids))
    return ({"w": weights} if "Weighted" in reducer else {}) | {"ids": ids, "lengths": np.int32(lengths)}, weights


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize("reducer", ["Sum", "Mean", "WeightedSum", "PositionalWeightedSum"])
@pytest.mark.parametrize("row", [(), (3, 2)], ids=str)
def test_sparse_lengths(row, reducer, lengths, folder):
    table, (feed, weights) = normal(9, *row), feed_for(lengths, reducer, np.int32 if row else np.int64)
    net = op(f"SparseLengths{reducer}", " ".join(["table", *feed]))
    folder.check(net, feed, reduced(table[feed["ids"]], lengths, reducer, weights), {"table": table})


@pytest.mark.parametrize("lengths", LENGTHS, ids=str)
@pytest.mark.parametrize("reducer", ["Sum", "Mean", "WeightedSum"])
def test_lengths(reducer, lengths, folder):
    feed, weights = feed_for(lengths, reducer)
    feed = {"rows": normal(len(feed.pop("ids")), 3), **feed}
    folder.check(op(f"Lengths{reducer}", " ".join(feed)), feed, reduced(feed["rows"], lengths, reducer, weights))


@pytest.mark.parametrize("reducer", ["Sum", "Mean", "WeightedSum"])
def test_tables_of_bytes_and_of_halves(reducer, folder):
    feed, weights = feed_for(LENGTHS[0], reducer)
    levels, floats = np.random.default_rng(1).integers(0, 256, (9, 5), np.uint8), normal(9, 2)
    table = levels * np.float64(floats[:, :1]) + floats[:, 1:]
    net = op(f"SparseLengths{reducer}Fused8BitRowwise", " ".join(["table", *feed]))
    fused = np.hstack([levels, floats.view(np.uint8)])
    folder.check(net, feed, reduced(table[feed["ids"]], LENGTHS[0], reducer, weights), {"table": fused})

    halves = table.astype(np.float16)
    net = op(f"SparseLengths{reducer}", " ".join(["table", *feed]))
    folder.check(net, {"table": halves, **feed}, reduced(halves[feed["ids"]], LENGTHS[0], reducer, weights))


def test_an_infinity_stays_in_its_segment(folder):
    feed = {"rows": np.float32([np.inf, 1, 2, 3]), "lengths": np.int32([1, 0, 3])}
    folder.check(op("LengthsSum", "rows lengths"), feed, np.float32([np.inf, 0, 6]))


@pytest.mark.parametrize(("ids", "lengths"), [([1, 9], [1, 1]), ([1, 2], [1, 2])])
def test_a_lookup_out_of_range_stops_the_run(ids, lengths, folder):
    feed = {"ids": np.int64(ids), "lengths": np.int32(lengths)}
    model = folder.convert(op("SparseLengthsSum", "table ids lengths"), feed, {"table": normal(9, 2)})
    with pytest.raises(InvalidArgument, match="out of data bounds"):
        run(model, feed)


@pytest.mark.parametrize(
    ("kind", "arguments", "axis"), [("Gather", {}, 0), ("Gather", {"axis": -1}, 2), ("BatchGather", {}, 1)]
)
def test_gathers(kind, arguments, axis, folder):
    x, ids = normal(3, 4, 5), np.int32([[2, 0], [1, 1]])
    folder.check(op(kind, "x ids", **arguments), {"x": x, "ids": ids}, x.take(ids, axis))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (op("Gather", "x ids", match_outer=1), "'match_outer' is not supported"),
        (op("Gather", "x x") + op("Copy", "ids", "z"), "indices must be int32 or int64"),
        (op("SparseLengthsWeightedSum", "x ids ids"), "has 3 inputs, but takes 4"),
        (op("SparseLengthsSum", "x x ids"), "must have rank 1"),
        (op("SparseLengthsSumFused8BitRowwise", "x ids ids"), "constant matrix of bytes"),
    ],
)
def test_refusals(net, message, folder):
    with pytest.raises(InputError, match=message):
        folder.convert(net, {"x": normal(3, 4), "ids": np.int32([0, 1])})
