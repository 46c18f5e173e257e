"""Generated inputs are valid, and use all the room that they have."""

import numpy as np
import pytest

from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.feeds import generated_feeds
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tests.support.models import model_from_text, normal, oracle, saved

CONSTANTS = {"table": normal(10, 6), "two": np.int64(2), "axis": np.array([1]), "counter": np.arange(7)}


def accepted_feeds(folder, inputs, nodes):
    proto = model_from_text(f"g ({inputs}) => (y) {{ {nodes} }}", **CONSTANTS)
    model = Model(saved(proto, folder))
    feeds = generated_feeds(analyse(model, pin(model, {}, {})), {"N0": 32})
    for feed in feeds:
        oracle(proto, feed)
    return feeds


@pytest.mark.parametrize(
    ("declared", "nodes", "low", "high"),
    [
        ("int64[99]", "j = Add(i, two)  y = Gather(table, j)", -2, 7),
        ("int64[99]", "j = Sub(i, two)  y = Gather(table, j)", 2, 11),
        ("int64[99]", "j = Sub(two, i)  y = Gather<axis = 1>(table, j)", -3, 2),
        ("int64[99]", "j = Mul(two, i)  k = Add(j, two)  y = Gather(table, k)", 0, 3),
        ("int64[99]", "j = Div(i, two)  y = Gather(table, j)", 0, 19),
        ("int64[99]", "j = Add(i, i)  y = Gather(table, j)", 0, 4),
        ("int64[99]", "j = Concat<axis = 0>(axis, i)  y = Gather(table, j)", 0, 9),
        ("float[99]", "j = Cast<to = 7>(i)  y = Gather(table, j)", 0, 9),
        ("int32[10, 9]", "y = GatherElements<axis = -1>(table, i)", 0, 5),
        ("int64[99, 1]", "y = GatherND(table, i)", 0, 9),
        ("int64[99, 2]", "y = GatherND(table, i)", 0, 5),
        ("int64[10, 6]", "y = ScatterElements(table, i, table)", 0, 9),
        ("int64[99]", "y = Mod(two, i)", 1, 9),
        ("int64[99]", "j = Sub(i, two)  y = Div(two, j)", 3, 11),
        ("int64[99]", "j = Unsqueeze(i, axis)  y = Less(counter, j)", 1, 7),
        ("uint8[9999]", "y = Cast<to = 1>(i)", 0, 255),
        ("int64[2, 9]", "y = Cast<to = 1>(i)", 0, 1),
        ("bool", "y = Not(i)", 0, 1),
    ],
)
def test_whole_numbers_span_what_is_valid(tmp_path, declared, nodes, low, high):
    values = np.array([feed["i"] for feed in accepted_feeds(tmp_path, f"{declared} i", nodes)])
    assert (values.min(), values.max()) == (low, high)


def test_a_length_is_that_of_the_open_sequence_or_less(tmp_path):
    nodes = """s = Shape(x)  one = Squeeze(axis)  n = Gather(s, one)  zero = Sub(one, one)  r = Range(zero, n, one)
        column = Unsqueeze(lengths, axis)  y = Less(r, column)"""
    plain, padded, _ = accepted_feeds(tmp_path, "float[4, n] x, int64[4] lengths", nodes)
    assert (plain["lengths"] == plain["x"].shape[1]).all()
    assert 1 <= padded["lengths"].min() < plain["x"].shape[1]


def test_a_float_mask_holds_zeros_and_ones(tmp_path):
    feeds = accepted_feeds(tmp_path, "float[2, 9] attention_mask", "y = Neg(attention_mask)")
    assert np.unique([feed["attention_mask"] for feed in feeds]).tolist() == [0, 1]


def test_strings_sequences_and_optionals_are_fed(tmp_path):
    nodes = """a = Cast<to = 1>(words)  b = ConcatFromSequence<axis = 0>(items)  c = OptionalGetElement(maybe)
        y = Concat<axis = 0>(a, b, c)"""
    feed, *_ = accepted_feeds(tmp_path, "string[3] words, seq(float[2]) items, optional(float[4]) maybe", nodes)
    assert (feed["words"].dtype, type(feed["items"]), feed["maybe"].shape) == (object, list, (4,))
