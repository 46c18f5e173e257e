"""The front door: whatever the user gave, as a model that ONNX Runtime can run. No file of theirs is changed."""

from tc_onnx import caffe2
from tc_onnx.graph.model import Model
from tc_onnx.nodes.bodies import has_layers, with_bodies
from tc_onnx.options import PlanOptions


def read_model(options: PlanOptions) -> Model:
    path = options.model
    if options.init_net or caffe2.is_net(path):
        return Model(path, with_bodies(caffe2.convert(path, options.init_net, options.input_shapes, options.inputs)))
    model = Model(path)
    return Model(path, with_bodies(model.proto)) if has_layers(model.proto) else model
