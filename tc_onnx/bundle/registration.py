"""Proof that ONNX Runtime runs a bundle's kernels. Without them it would run the original nodes, and say nothing."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import helper

from tc_onnx.bundle.loading import provider_of
from tc_onnx.bundle.manifest import MODEL, Manifest
from tc_onnx.errors import RunError
from tc_onnx.graph.model import Model
from tc_onnx.graph.sessions import explained, open_session, session_options

_IR_VERSION = 8


def require_its_kernels(folder: Path, manifest: Manifest, model: Model, original: Model) -> None:
    """The model's custom ops must load with no function to fall back on."""
    theirs = {opset.domain for opset in original.proto.opset_import}
    domains = [opset for opset in model.proto.opset_import if opset.domain not in theirs]
    ops = [node.proto for node in model.nodes if any(node.proto.domain == opset.domain for opset in domains)]
    if not (manifest.library or manifest.kernels or ops):
        return
    refusal = "the bundle's kernels would not run, since"
    if not manifest.library:
        raise RunError(f"{refusal} its manifest names no library")
    if not ops:
        raise RunError(f"{refusal} its {MODEL} calls none")
    with tempfile.TemporaryDirectory() as private:
        (probe := Path(private, MODEL)).write_bytes(_probe(ops, domains).SerializeToString())
        with explained(RunError, f"{refusal} its library does not give ONNX Runtime the ops that {MODEL} calls"):
            open_session(probe, session_options(threads=1, library=folder / manifest.library), provider_of(manifest))


def _probe(ops: Sequence[onnx.NodeProto], domains: Sequence[onnx.OperatorSetIdProto]) -> onnx.ModelProto:
    """It is only loaded, and at that point an op takes any tensors."""
    source, *results = (
        helper.make_tensor_value_info(f"v{n}", onnx.TensorProto.FLOAT, [1]) for n in range(len(ops) + 1)
    )
    nodes = [
        helper.make_node(op.op_type, [source.name], [result.name], domain=op.domain)
        for op, result in zip(ops, results, strict=True)
    ]
    graph = helper.make_graph(nodes, "probe", [source], results)
    return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=domains)
