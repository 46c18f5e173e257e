"""Runs a model through its patterns, fusion and the reference evaluator, which needs no compiler."""

from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.patterns.translate import Translation
from tests.support.models import saved
from tests.support.plans import CPU_APPETITE, fused, run_plan


def translate(proto, folder):
    model = Model(saved(proto, folder))
    return Translation(analyse(model, pin(model, {}, {})))


def constants_of(translation, comprehension):
    values = translation.tensors.values
    return [tensor.name for tensor in comprehension.inputs if values[tensor.name] in translation.graph.constants]


def results(proto, feed, folder, **options):
    """The model's outputs. All its nodes must translate."""
    return run_translation(translate(proto, folder), feed, **options)


def run_translation(translation, feed, appetite=CPU_APPETITE, **options):
    """The other options are those of `run_plan`."""
    graph = translation.graph
    assert not translation.refusals, set(translation.refusals.values())
    values = feed | {name: graph.array(name) for name in graph.constants}
    [region] = partition(graph, translation.statements)
    comprehension = translation.comprehension(region)
    arrays = [values[translation.tensors.values[tensor.name]] for tensor in comprehension.inputs]
    sizes = {variable.name: values[name].shape[axis] for variable, (name, axis) in region.sizes.items()}
    fusion = fused(comprehension, constants_of(translation, comprehension), appetite)
    outputs = run_plan(fusion, comprehension, arrays, sizes=sizes, **options)
    values.update(zip(region.outputs, outputs, strict=True))
    return [values[name] for name in graph.model.outputs]
