"""The benchmark's kernels at full size, under the schedules that the cost model picks."""

import math
from functools import cache
from itertools import cycle, product

import pytest

from benchmarks.gpu_cases import FULL
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.kernels.cuda.target import Target, typical_gpu
from tc_onnx.patterns.translate import Translation
from tc_onnx.tune.cuda import CudaBackend
from tests.support.machine_code import counts, opcodes
from tests.support.models import saved
from tests.support.plans import fused

SLACK = 1.25
PRECISIONS = {"half": ("float16", True), "tf32": ("float32", True), "float": ("float32", False)}
SETTINGS = [setting for setting in product(("sm_75", "sm_80", "sm_90"), PRECISIONS) if setting != ("sm_75", "tf32")]
QUICK = dict(zip(FULL, cycle([("sm_90", "tf32"), ("sm_80", "half"), ("sm_75", "half")])))
CASES = [
    pytest.param(name, *setting, marks=[pytest.mark.slow] * (setting != QUICK[name]))
    for name, setting in product(FULL, SETTINGS)
]


@pytest.fixture(scope="module")
def workloads(tmp_path_factory):
    @cache
    def of_case(name, dtype):
        model = Model(saved(FULL[name].model(dtype), tmp_path_factory.mktemp("case")))
        translation = Translation(analyse(model, pin(model, {}, {})))
        model.path.unlink()
        assert not translation.refusals
        [region] = partition(translation.graph, translation.statements)
        return [call.workload for call in fused(translation.comprehension(region), appetite=GPU_APPETITE).calls]

    return of_case


def belongs_on_tensor_cores(roles, size):
    """Fewer than 16 rows leave most of a tile empty, and a few million multiply-adds take less time than a launch."""
    multiply_adds = math.prod(map(size, (roles.batch, roles.rows, roles.columns, roles.depth)))
    return roles.factors and size(roles.rows) >= 16 and multiply_adds >= 1 << 22


@pytest.mark.parametrize(("name", "architecture", "precision"), CASES)
def test_default_schedules(workloads, name, architecture, precision):
    dtype, tf32 = PRECISIONS[precision]
    backend = CudaBackend(None, None, 1, Target(typical_gpu(architecture), tf32), is_here=False)
    assert len(workloads(name, dtype)) == (7 if name == "MiniLM layer" else 1)
    for workload in dict.fromkeys(workloads(name, dtype)):
        search, schedules = backend.search(workload), backend.schedules(workload)
        kernel = backend.build(workload, search.schedule(search.first_choice))
        assert (kernel.binary.spilled, kernel.binary.stack) == (0, 0)

        if precision == "float":
            assert not opcodes(kernel)["HMMA"]
        elif any(belongs_on_tensor_cores(roles, schedules.size) for roles in schedules.frame.roles):
            assert opcodes(kernel)["HMMA"]

        n = counts(kernel)
        assert n.shared_passes <= SLACK * n.ideal_shared_passes
        # Between a block and the second cache: each sector that it loads, once, and those of each store.
        assert n.block_sectors + n.store_sectors <= SLACK * (n.ideal_block_sectors + n.ideal_store_sectors)
        # For each request alone. A convolution's windows start anywhere, so their requests must straddle sectors.
        if "convolution" not in name:
            assert n.load_sectors + n.store_sectors <= SLACK * (n.ideal_load_sectors + n.ideal_store_sectors)
