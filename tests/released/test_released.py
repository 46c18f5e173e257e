"""Files that version 0.1.0 wrote for `MODEL` still serve."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

from tc_onnx.kernels.cpu.target import AVX2
from tc_onnx.tune.archive import Archive
from tc_onnx.tune.cache import Cache
from tc_onnx.tune.cpu import CpuBackend
from tc_onnx.tune.keys import Key
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.kernels import workload_of
from tests.support.models import model_from_text, normal

HERE = Path(__file__).parent
RECORD = HERE / "cd5d478fe787427f5fc661a1e41ce0a4.json"
MODEL = model_from_text("g (float[4, 8] x) => (y) { p = MatMul(x, w)  y = Tanh(p) }", w=normal(8, 40))


def test_a_manifest_opens(tmp_path):
    bundle = optimised(MODEL, tmp_path)
    (bundle / manifest(bundle)["library"]).rename(bundle / manifest(HERE)["library"])
    shutil.copy(HERE / "manifest.json", bundle)
    assert_same_results(MODEL, bundle, {"x": normal(4, 8)})


def test_a_record_starts_a_search_and_is_written_as_it_was(toolchain, tmp_path):
    stored = json.loads(RECORD.read_text())
    host = replace(
        toolchain.host,
        instructions=AVX2,
        processor="AMD EPYC, cpu family 25, model 1",
        caches=(32 << 10, 512 << 10, 32 << 20),
    )
    backend = CpuBackend(replace(toolchain, host=host, version="12.2.0"), tmp_path, threads=2)
    (cache := Cache(tmp_path)).folder.mkdir()
    shutil.copy(RECORD, cache.folder)
    [record] = Archive(cache, 1).neighbours(Key.of(workload_of(stored["key"]["comprehension"], ["X1"]), backend))
    assert cache.get(RECORD.stem) == record
    assert not record.is_estimate
    assert json.loads(record.to_json()) == stored
