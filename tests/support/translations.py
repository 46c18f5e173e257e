"""Runs a model through its patterns, fusion and the reference evaluator, which needs no compiler."""

from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.patterns.translate import Translation
from tests.support.models import saved
from tests.support.plans import fused, run_plan


def translate(proto, folder):
    model = Model(saved(proto, folder))
    return Translation(analyse(model, pin(model, {}, {})))


def results(proto, feed, folder):
    """The model's outputs. All its nodes must translate."""
    translation = translate(proto, folder)
    graph, values = translation.graph, dict(feed)
    assert not translation.refusals
    values |= {name: graph.array(name) for name in graph.constants}
    [region] = partition(graph, translation.statements)
    comprehension = translation.comprehension(region)
    arrays = [values[translation.tensors.values[tensor.name]] for tensor in comprehension.inputs]
    values.update(zip(region.outputs, run_plan(fused(comprehension), comprehension, arrays), strict=True))
    return [values[name] for name in graph.model.outputs]
