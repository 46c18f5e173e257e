"""Looks inside a real run of the original model."""

from collections.abc import Sequence

import onnx

from tc_onnx.graph.model import Array, Model
from tc_onnx.graph.sessions import Feed, open_session, session_options


def observe_values(model: Model, names: Sequence[str], feed: Feed) -> dict[str, Array]:
    return dict(zip(names, _run_with(model, [], names, feed), strict=True))


def observe_shapes(model: Model, names: Sequence[str], feed: Feed) -> dict[str, tuple[int, ...]]:
    probes = [onnx.helper.make_node("Shape", [name], [f"{model.unused_prefix}{n}"]) for n, name in enumerate(names)]
    shapes = _run_with(model, probes, [probe.output[0] for probe in probes], feed)
    return {name: tuple(shape.tolist()) for name, shape in zip(names, shapes, strict=True)}


def _run_with(model: Model, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], feed: Feed) -> list[Array]:
    if not outputs:
        return []
    added = [onnx.ValueInfoProto(name=name) for name in outputs if name not in model.outputs]
    # A message that follows another adds to its lists, so the model need not be serialised again.
    addition = onnx.ModelProto(graph=onnx.GraphProto(node=nodes, output=added)).SerializeToString()
    options = session_options(optimised=False)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(model.path.parent))
    return list(open_session(model.path.read_bytes() + addition, options).run(list(outputs), feed))
