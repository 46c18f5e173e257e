"""Real architectures, with no flags and no search."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tc_onnx
from models import minilm, piper
from models.exported import can_export, exported
from models.feeds import decoder_step, sentences
from tc_onnx.accuracy import TOLERANCE, relative_error
from tests.support.bundles import manifest
from tests.support.models import normal, oracle, saved

pytestmark = pytest.mark.slow

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
NETWORKS = (
    "bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet", "vgg19",
    "zfnet512",
)  # fmt: skip
# With no flags, a bundle may hold no kernel at all.
FLAGS = pytest.mark.parametrize("keep_all", [False, True], ids=["no flags", "all kernels"])


def with_random_weights(model):
    """The models fill their weights with one number, which would hide a wrong layout."""
    graph = model.graph
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for seed, node in enumerate([node for node in graph.node if node.op_type == "ConstantOfShape"]):
        shape = shapes[node.input[0]].tolist()
        values, fan_in = normal(*shape, seed=seed), np.prod(shape[1:]) if shape[0] > 1 else shape[-1]
        if len(shape) > 1 and fan_in > 1:
            values *= fan_in**-0.5
        else:  # a bias, a scale or a variance
            values = 0.5 + np.abs(values) / 4
        graph.initializer.append(numpy_helper.from_array(values, node.output[0]))
        graph.input.append(onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, shape))
        graph.node.remove(node)
    return model


@FLAGS
@pytest.mark.parametrize("name", NETWORKS)
def test_a_light_model(tmp_path, name, keep_all):
    model = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    [image] = (value for value in model.graph.input if value.name not in {t.name for t in model.graph.initializer})
    feed = {image.name: normal(*(d.dim_value for d in image.type.tensor_type.shape.dim))}
    path = saved(model, tmp_path)
    bundle = tc_onnx.optimize(path, tmp_path / "bundle.tc", budget=0, keep_all=keep_all).path
    expected = oracle(path, feed)
    assert len(np.unique(expected)) > 100, "an output that is flat or NaN shows nothing"
    assert relative_error(tc_onnx.load(bundle).run(None, feed), expected) < TOLERANCE
    assert manifest(bundle)["library"] or not keep_all


@FLAGS
def test_piper(tmp_path, keep_all):
    bundle = tc_onnx.optimize(piper.fetch(), tmp_path / "bundle.tc", budget=0, keep_all=keep_all).path
    assert "output" in manifest(bundle)["unsteady_outputs"]
    assert manifest(bundle)["library"] or not keep_all
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 3, 0, 35, 0, 120, 0, 62, 0, 17, 0, 2]])
    without_noise = np.float32([0, 1, 0])
    feed = {"input": phonemes, "input_lengths": np.array([phonemes.size]), "scales": without_noise}
    assert relative_error(tc_onnx.load(bundle).run(None, feed), oracle(piper.fetch(), feed)) < TOLERANCE


def check_open_bundle(path, folder, keep_all, feeds):
    bundle = tc_onnx.optimize(path, folder / "bundle.tc", budget=0, keep_all=keep_all).path
    assert manifest(bundle)["library"] or not keep_all
    session = tc_onnx.load(bundle)
    errors = {name: relative_error(session.run(None, feed), oracle(path, feed)) for name, feed in feeds.items()}
    assert max(errors.values()) < TOLERANCE, errors


@FLAGS
def test_minilm(tmp_path, keep_all):
    sizes = ((1, 1), (1, 16), (1, 128), (1, 301), (2, 37))
    feeds = {f"{batch}x{length}": sentences(length, batch, segments=True) for batch, length in sizes}
    feeds["2x37"]["attention_mask"][1, 20:] = 0
    check_open_bundle(minilm.fetch(), tmp_path, keep_all, feeds)


@FLAGS
@pytest.mark.skipif(not can_export(), reason="exporting it needs `make setup-bench`")
def test_a_decoder_with_a_cache(tmp_path, keep_all):
    feeds = {
        "a prompt": decoder_step(64, past=0),
        "a prompt of one token": decoder_step(1, past=0),
        "the next token": decoder_step(1, past=128),
        "two prompts": decoder_step(13, past=0, batch=2),
        "two padded continuations": decoder_step(5, past=37, batch=2),
    }
    feeds["two padded continuations"]["attention_mask"][1, :9] = 0
    check_open_bundle(exported("smollm"), tmp_path, keep_all, feeds)
