"""Nets as users have them, and files that are no nets."""

import codecs

import numpy as np
import pytest

from tc_onnx import InputError
from tc_onnx.caffe2 import convert, is_net
from tc_onnx.caffe2.messages import empty_net
from tests.caffe2.support import op, run
from tests.caffe2.test_recorded_nets import DATA, converted
from tests.support.models import convnet, normal, saved

RESIDUAL = DATA / "residual"
PREDICT, TEXT, INIT = (RESIDUAL / name for name in ("predict_net.pb", "predict_net.pbtxt", "init_net.pb"))
INPUTS = RESIDUAL / "inputs.npz"


def written(tmp_path, content, name="net.pb"):
    (tmp_path / name).write_bytes(content)
    return tmp_path / name


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n# café\n\n" + text.replace("  ", "\t")).encode("latin-1"),
        lambda text: text.replace(
            "op {", "op { device_option { device_type: CUDA cuda_gpu_id: 1 } engine: 'A'"
        ).encode(),
        lambda text: ("device_option { device_type: 1 }\ntype: 'dag' num_workers: 4 arg { name: 'a' }" + text).encode(),
    ],
    ids=["bom and crlf", "utf-16", "comments and tabs", "operators' devices", "net's settings"],
)
def test_text_may_be_saved_in_many_ways(saved_as, tmp_path):
    path = written(tmp_path, saved_as(TEXT.read_text()))
    assert is_net(path)
    assert convert(path, INIT, {}, INPUTS) == converted("residual")


def test_a_binary_net_may_lack_a_name_and_have_other_fields(tmp_path):
    net = empty_net().FromString(PREDICT.read_bytes())
    net.ClearField("name")
    path = written(tmp_path, net.SerializeToString() + b"\x2a\x02\x08\x01")  # device_option { device_type: 1 }
    assert is_net(path)
    assert convert(path, INIT, {}, INPUTS) == converted("residual")


def test_nets_are_told_from_other_files(tmp_path):
    assert all(map(is_net, DATA.glob("*/*_net.pb*")))
    model = convnet()
    others = [saved(model, tmp_path), tmp_path / "absent", tmp_path, INPUTS]
    others += [written(tmp_path, content, str(n)) for n, content in enumerate([b"", b"\nhello", b"ir_version: 8"])]
    model.ClearField("ir_version")
    model.producer_name = "an exporter"
    assert not any(map(is_net, [*others, saved(model, tmp_path, "unversioned.onnx")]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (PREDICT.read_bytes()[:100], "not a Caffe2 net, or it is truncated"),
        (TEXT.read_bytes()[:300], "not a valid net in text format, or it is truncated"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"Dear reader", "not a Caffe2 net"),
        (convnet().SerializeToString(), "not a Caffe2 net"),
        (op("Elu", alpha=0.5).replace("arg", "args").encode(), 'no field named "args"'),
        (op("Transpose", axes=[0, 1]).replace("ints", "int").encode(), 'no field named "int"'),
        (b'op { input: "x" output: "y" }', "operators or their names are missing"),
    ],
    ids=["empty", "truncated", "truncated text", "pointer", "prose", "onnx", "args", "int", "no type"],
)
def test_a_broken_file_is_named(content, message, tmp_path):
    path = written(tmp_path, content)
    for predict, init in ((path, INIT), (PREDICT, path)):
        with pytest.raises(InputError, match=f"net.pb' .*{message}"):
            convert(predict, init, {}, INPUTS)


def test_a_net_cut_anywhere_converts_or_is_refused(tmp_path):
    content, refusals = PREDICT.read_bytes(), 0
    for length in (lengths := range(1, len(content), 7)):
        try:
            convert(written(tmp_path, content[:length]), INIT, {}, INPUTS)
        except InputError:
            refusals += 1
    assert refusals > 0.9 * len(lengths)


@pytest.mark.parametrize(
    ("predict", "init", "message"),
    [
        (INIT, PREDICT, "init_net.pb' reads no input, so it is an init net"),
        (PREDICT, PREDICT, "predict_net.pb' is not an init net: it reads 'data'"),
        (PREDICT, None, "'conv1_w'.*--init-net"),
        (PREDICT, DATA / "tc_op/init_net.pb", "'conv1_w'.*--init-net"),
        (PREDICT, RESIDUAL / "absent.pb", "cannot read '.*absent.pb'"),
    ],
)
def test_files_in_the_wrong_place(predict, init, message):
    with pytest.raises(InputError, match=message):
        convert(predict, init, {}, INPUTS)


@pytest.mark.parametrize(
    ("shapes", "inputs", "message"),
    [
        ({}, None, "the input 'data'.*--input-shapes or --load-inputs"),
        ({"image": (1, 3, 8, 8)}, None, "no input named 'image'; it has 'data'$"),
        ({"data": (1, 4, 8, 8)}, None, r"Conv \(operator 1 .*'data' \(float32 1x4x8x8\).*4 channels where it needs 3"),
        ({"data": (3, 8)}, None, "must have rank 3 or 4 or 5"),
        ({}, PREDICT, "not a .npz file"),
        ({}, RESIDUAL / "absent.npz", "cannot read"),
    ],
)
def test_inputs_that_are_missing_or_do_not_fit(shapes, inputs, message):
    with pytest.raises(InputError, match=message):
        convert(PREDICT, INIT, shapes, inputs)


def test_indices_need_their_type_from_examples():
    shapes = {name: array.shape for name, array in np.load(DATA / "recommender/inputs.npz").items()}
    with pytest.raises(InputError, match=r"'lengths_a' \(float32.*int32 or int64.*--load-inputs"):
        convert(DATA / "recommender/predict_net.pb", DATA / "recommender/init_net.pb", shapes, None)


def test_examples_of_the_wrong_type(folder):
    with pytest.raises(InputError, match=r"'x' \(float64 .*'w' \(float32 .*types or shapes do not fit"):
        folder.convert(op("Add", "x w"), {"x": np.ones(2)}, {"w": normal(2)})
    with pytest.raises(InputError, match="'x' is <U1, but must hold plain numbers"):
        folder.convert(op("Relu"), {"x": np.array(["a"])})


def test_text_has_short_lists_and_angle_brackets(folder):
    model = folder.convert(
        "op < type: 'Transpose', input: ['x'], output: 'y' arg { name: 'axes' ints: [1, 0] } >",
        feed := {"x": normal(2, 3)},
    )
    assert np.array_equal(run(model, feed)[0], feed["x"].T)
