import pytest

import tc_onnx
from tc_onnx.bundle import destination
from tests.support.bundles import optimised, snapshot
from tests.support.models import model_from_text

FIRST, SECOND = (model_from_text(f"g (float[{n}] x) => (y) {{ y = Hardmax(x) }}") for n in (3, 4))


@pytest.mark.parametrize("can_exchange", [True, False])
def test_an_earlier_bundle_is_replaced_whole(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(destination, "_exchange", lambda *_: False)
    optimised(FIRST, tmp_path)
    bundle = optimised(SECOND, tmp_path)
    assert (bundle / "model.onnx").read_bytes() == SECOND.SerializeToString()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bundle.tc", "model.onnx"]


def test_a_full_disk_leaves_the_earlier_bundle(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    before = snapshot(optimised(FIRST, tmp_path))
    monkeypatch.setattr(destination, "_flush", fail)
    with pytest.raises(tc_onnx.RunError, match="No space left"):
        optimised(SECOND, tmp_path)
    assert snapshot(tmp_path / "bundle.tc") == before
