"""Small Caffe2 nets in text format, and what their conversions give in unoptimised ONNX Runtime."""

import numpy as np
import onnx

from tc_onnx.accuracy import relative_error
from tc_onnx.caffe2 import convert
from tc_onnx.graph.pinning import shape_of
from tc_onnx.nodes.bodies import with_bodies
from tests.support.models import oracle

FILLS = {"float32": "", "float64": "Double", "int16": "Int16", "int32": "Int", "int64": "Int64", "bool": "Bool"}
LISTS = {"i": "ints", "f": "floats", "s": "strings"}


def op(kind, inputs="x", outputs="y", **arguments):
    fields = [f'input: "{name}"' for name in inputs.split()] + [f'output: "{name}"' for name in outputs.split()]
    fields += [f'arg {{ name: "{name}" {_value(value)} }}' for name, value in arguments.items()]
    return f'op {{ type: "{kind}" {" ".join(fields)} }}\n'


def _value(value):
    if isinstance(value, list):
        return " ".join(LISTS[text[0]] + text[1:] for text in map(_value, value))
    if isinstance(value, str | bytes):
        content = value.encode() if isinstance(value, str) else value
        return 's: "' + "".join(f"\\{byte:03o}" for byte in content) + '"'
    return f"f: {value!r}" if isinstance(value, float) else f"i: {int(value)}"


def fill(name, array):
    if array.dtype == np.uint8:
        return op("GivenTensorByteStringToUInt8Fill", "", name, shape=[*array.shape], values=[array.tobytes()])
    return op(
        f"GivenTensor{FILLS[array.dtype.name]}Fill", "", name, shape=[*array.shape], values=array.ravel().tolist()
    )


def returns(names):
    return "".join(f'external_output: "{name}"\n' for name in names.split())


def dimensions(values):
    return {value.name: shape_of(value.type) for value in values}


class Folder:
    """Where a test writes its nets."""

    def __init__(self, path):
        self.path = path
        self.predict, self.init, self.inputs = (path / name for name in ("predict.pbtxt", "init.pbtxt", "inputs.npz"))

    def convert(self, net, feed, weights=None, *, pinned=False):
        """`weights` are arrays by name, or the text of an init net."""
        self.predict.write_text(net)
        if weights:
            self.init.write_text(weights if isinstance(weights, str) else "".join(map(fill, weights, weights.values())))
        np.savez(self.inputs, **feed)
        shapes = {name: array.shape for name, array in feed.items()} if pinned else {}
        return convert(self.predict, self.init if weights else None, shapes, self.inputs)

    def check(self, net, feed, expected, weights=None):
        """With sizes open and pinned. Floats are held against float64, and integers must have the expected type."""
        expected = expected if isinstance(expected, list) else [expected]
        for pinned in (False, True):
            model = self.convert(net, feed, weights, pinned=pinned)
            actual = run(model, feed)
            assert relative_error(actual, expected) < 1e-5
            for ours, theirs, declared in zip(actual, expected, model.graph.output, strict=True):
                assert ours.dtype == theirs.dtype or ours.dtype.kind == theirs.dtype.kind == "f"
                sizes = zip(shape_of(declared.type), ours.shape, strict=True)
                assert all(claimed == size for claimed, size in sizes if isinstance(claimed, int))


def run(model, feed):
    if any(node.domain for node in model.graph.node):
        return oracle(with_bodies(model), feed)
    onnx.checker.check_model(model, full_check=True)
    return oracle(model, feed)
