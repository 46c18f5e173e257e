"""Weights in files of their own."""

import os

import onnx
import pytest

import tc_onnx
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.models import model_from_text, normal, saved

TEXT = """g (float[4, 64] x) => (y, z) {
    p = MatMul(x, w)  y = Tanh(p)  n = RandomNormalLike<scale = 1e-12>(x)  a = Add(n, x)  z = MatMul(a, w)
}"""
WEIGHTS = normal(64, 200) / 8


@pytest.fixture
def model(tmp_path):
    (folder := tmp_path / "snapshot").mkdir()
    return saved(model_from_text(TEXT, w=WEIGHTS), folder, save_as_external_data=True, location="weights")


def linked(path, folder):
    folder.mkdir(exist_ok=True)
    path.symlink_to(os.path.relpath(path.rename(folder / f"blob{len(path.name)}"), path.parent))


def set_entry(model, key, value):
    proto = onnx.load(model, load_external_data=False)
    next(entry for entry in proto.graph.initializer[0].external_data if entry.key == key).value = str(value)
    model.write_bytes(proto.SerializeToString())


def test_links_as_in_the_hugging_face_cache(tmp_path, model):
    for path in (model, model.with_name("weights")):
        linked(path, tmp_path / "blobs")
    bundle = optimised(model, tmp_path)
    assert manifest(bundle)["library"]
    assert not any(path.is_symlink() for path in bundle.rglob("*"))
    assert_same_results(model_from_text(TEXT, w=WEIGHTS), bundle, {"x": normal(4, 64)})


DAMAGE = {
    "missing": (lambda _, data: data.unlink(), "'weights', which cannot be read: No such file"),
    "truncated": (lambda _, data: os.truncate(data, 1000), "truncated: it has 1000 bytes of 51200"),
    "pointer": (lambda _, data: data.write_text("version https://git-lfs.github.com/spec/v1"), "Git LFS pointer"),
    "above": (lambda model, _: set_entry(model, "location", "../weights"), "outside the model's folder"),
    "absolute": (lambda model, data: set_entry(model, "location", data), "outside the model's folder"),
    "stray link": (lambda _, data: linked(data, data.parents[1] / "elsewhere"), "outside the model's folder"),
    "offset": (lambda model, _: set_entry(model, "offset", "x"), "offset or length makes no sense"),
    "inline and huge": (lambda model, _: os.truncate(model, 1 << 31), "limit of 2 GiB"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_bad_data_is_named(tmp_path, model, name):
    damage, message = DAMAGE[name]
    damage(model, model.with_name("weights"))
    with pytest.raises(tc_onnx.InputError, match=message):
        optimised(model, tmp_path)
    assert not (tmp_path / "bundle.tc").exists()
