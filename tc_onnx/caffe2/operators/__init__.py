"""Each Caffe2 operator as a few ONNX nodes, a file for each family."""

from tc_onnx.caffe2.operator import Converter
from tc_onnx.caffe2.operators import comprehensions, elementwise, fills, lookups, norms, products, views, windows

CONVERTERS: dict[str, Converter] = {
    name: converter
    for family in (comprehensions, elementwise, fills, lookups, norms, products, views, windows)
    for name, converter in family.CONVERTERS.items()
}
