"""The whole way, on a small encoder in half and on a small residual network in float and half."""

import numpy as np
import pytest

import tc_onnx
from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.lang.dtypes import FLOAT, HALF
from tests.support.bundles import manifest, optimised
from tests.support.models import convnet, normal, oracle, transformer


def assert_one_node_gives_the_same(model, bundle, feed, dtype):
    assert (manifest(bundle)["nodes"]["after"], manifest(bundle)["refusals"]) == (1, [])
    [actual], [expected] = tc_onnx.load(bundle).run(None, feed), oracle(model, feed)
    assert actual.dtype == dtype.numpy
    assert relative_error(actual, expected) < tolerance(dtype.significant_bits)


def test_a_transformer_in_half(tmp_path):
    model = transformer(dtype=np.float16)
    feed = {"ids": np.arange(38).reshape(2, 19), "mask": (np.arange(19) < np.array([[19], [5]])).astype(np.int64)}
    assert_one_node_gives_the_same(model, optimised(model, tmp_path, input_shapes={"ids": (2, 19)}), feed, HALF)


@pytest.mark.parametrize("dtype", [FLOAT, HALF], ids=str)
def test_a_residual_network(tmp_path, dtype):
    model, feed = convnet(dtype.numpy), {"image": normal(2, 3, 16, 16).astype(dtype.numpy)}
    assert_one_node_gives_the_same(model, optimised(model, tmp_path), feed, dtype)
