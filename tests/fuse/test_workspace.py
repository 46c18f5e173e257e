from itertools import combinations

import pytest

from tc_onnx.fuse.plan import plan
from tc_onnx.fuse.policy import Appetite
from tc_onnx.fuse.workspace import plan_workspace
from tc_onnx.lang.algebra import product
from tc_onnx.lang.evaluate import sizes_of
from tc_onnx.lang.transform import value_of
from tests.support.comprehensions import random_case


@pytest.mark.parametrize("seed", range(30))
def test_tensors_that_are_alive_together_never_overlap(seed):
    comprehension, inputs = random_case(seed, most_statements=20, open_sizes=seed % 2)
    sizes = sizes_of(comprehension, inputs)
    typical = dict.fromkeys(sizes, 16)
    calls = plan(comprehension, (), Appetite.of_cache(0), [typical]).calls
    offsets, total = plan_workspace(calls, {tensor.name for tensor in comprehension.outputs}, typical)
    places, lives = {}, {}
    for step, call in enumerate(calls):
        for name, tensor in zip(call.outputs, call.workload.comprehension.outputs, strict=True):
            if name in offsets:
                start, count = value_of(offsets[name], sizes), value_of(call.at_its_sizes(product(tensor.shape)), sizes)
                places[name] = range(start, start + count * tensor.dtype.itemsize)
                lives[name] = range(step, 1 + max(n for n, reader in enumerate(calls) if name in reader.inputs))

    def overlap(a, b):
        return max(a.start, b.start) < min(a.stop, b.stop)

    assert not [
        pair for pair in combinations(places, 2) if overlap(*map(places.get, pair)) and overlap(*map(lives.get, pair))
    ]
    assert all(place.start % 64 == 0 and place.stop <= value_of(total, sizes) for place in places.values())
