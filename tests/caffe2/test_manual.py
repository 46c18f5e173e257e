"""The commands in docs/caffe2.md, read off that page, on a net that is quick to compile."""

import re
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

import tc_onnx
from tc_onnx.caffe2.messages import empty_net
from tc_onnx.cli import app
from tests.caffe2.support import fill, op
from tests.support.models import normal

PAGE = (Path(__file__).parents[2] / "docs/caffe2.md").read_text()
PINNED, OPEN = re.findall(r"^tc-onnx (.*)", PAGE, re.M)
BATCHES = re.search(r"`(--dim .*?)`", PAGE)[1]


@pytest.mark.parametrize(("command", "shape"), [(PINNED, (1, 3, 224, 224)), (f"{OPEN} {BATCHES}", (5, 3))])
def test_the_commands_run(command, shape, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net, scales = op("Mul", "data scales", broadcast=1, axis=1) + op("Relu", "y"), normal(3)
    Path("predict_net.pbtxt").write_text(net)
    for name, text in (("predict_net.pb", net), ("init_net.pb", fill("scales", scales))):
        Path(name).write_bytes(text_format.Parse(text, empty_net()).SerializeToString())
    np.savez("batch.npz", data=normal(2, 3))
    app([*command.split(), "--budget", "0"], standalone_mode=False)
    [y] = tc_onnx.load("predict_net.tc").run(None, {"data": (data := normal(*shape))})
    np.testing.assert_array_equal(y, np.maximum(data.swapaxes(1, -1) * scales, 0).swapaxes(1, -1))
