import subprocess
import sys

import pytest

import tc_onnx
from tc_onnx.bundle import destination
from tests.support.bundles import optimised, snapshot
from tests.support.models import model_from_text

FIRST, SECOND = (model_from_text(f"g (float[{n}, {n}] x) => (y) {{ y = Det(x) }}") for n in (3, 4))
KILLED_HALFWAY = """
import os, pathlib, sys
from tc_onnx.bundle.scratch import scratch_folder, set_aside
bundle = pathlib.Path(sys.argv[1])
with scratch_folder(bundle.parent) as folder:
    set_aside(bundle, folder)
    os._exit(9)
"""


@pytest.mark.parametrize("can_exchange", [True, False])
def test_an_earlier_bundle_is_replaced_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(destination, "_exchange", lambda *_: False)
    optimised(FIRST, tmp_path)
    bundle = optimised(SECOND, tmp_path)
    assert (bundle / "model.onnx").read_bytes() == SECOND.SerializeToString()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle.tc", "model.onnx"]


def test_a_kill_between_two_renames_loses_nothing(tmp_path):
    before = snapshot(bundle := optimised(FIRST, tmp_path))
    subprocess.run([sys.executable, "-c", KILLED_HALFWAY, bundle], check=False)
    assert not bundle.exists()
    with destination.staging(tmp_path / "other.tc"):
        assert snapshot(bundle) == before


def test_a_full_disk_leaves_the_earlier_bundle(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    before = snapshot(optimised(FIRST, tmp_path))
    monkeypatch.setattr(destination, "_flush", fail)
    with pytest.raises(tc_onnx.RunError, match="No space left"):
        optimised(SECOND, tmp_path)
    assert snapshot(tmp_path / "bundle.tc") == before
