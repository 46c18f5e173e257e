"""The CUDA op, with kernels written by hand, inside ONNX Runtime."""

import gc
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest

from tc_onnx.bundle.contents import Contents, CustomOp
from tc_onnx.bundle.devices import c_file
from tc_onnx.bundle.library import build_library
from tc_onnx.bundle.models import rewritten_model
from tc_onnx.bundle.obstacle import obstacle
from tc_onnx.bundle.weights import Weights
from tc_onnx.fuse.plan import KernelCall, Plan
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.graph.regions import partition
from tc_onnx.graph.sessions import open_session, session_options
from tc_onnx.kernels.cuda.target import typical_gpu
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.transform import bind_sizes
from tc_onnx.tune.tuner import Tuned
from tests.gpu.bridge import open_bridged, take_gpu_seconds
from tests.gpu.standin.errors import Code
from tests.support.handwritten import ADD, THREADS, handwritten
from tests.support.kernels import workload_of
from tests.support.models import model_from_text, oracle, saved

W = np.arange(128, dtype=np.float32)
MODEL = model_from_text(
    """g (float[128] x, float[0] none) => (float[1] y, float[0] nothing) {
        t = Add(x, w)    s = ReduceSum(t)    nothing = Add(none, none)
        n = Sign(s)
        y = Add(n, s)
    }""",
    w=W,
)
# Each block sums its part through the far end of shared memory, and the last one to finish sums the parts.
TOTAL = """
    float *part = tile + SHARED / 4 - 32, sum = 0;
    part[threadIdx.x] = A[i];
    __syncthreads();
    if (threadIdx.x) return;
    for (int k = 0; k < 32; k++) sum += part[k];
    scratch[blockIdx.x] = sum;
    __threadfence();
    if (atomicAdd(&state[1], 1) != 3) return;
    __threadfence();
    Y[0] = __ldcg(scratch) + __ldcg(scratch + 1) + __ldcg(scratch + 2) + __ldcg(scratch + 3);
    state[1] = 0;"""


class Bundle(NamedTuple):
    model: Path
    library: Path


def contents_for(gpu, folder):
    """Two ops, with `Sign` between them left to ONNX Runtime. Only the first has counters."""
    model, tuned = Model(saved(MODEL, folder, "original.onnx")), {}
    graph = analyse(model, pin(model, {}, {}))

    def call(source, size, inputs, output, body, **needs):
        workload = Workload(bind_sizes(workload_of(source).comprehension, {"N": size}))
        tuned[workload] = Tuned(handwritten(workload, gpu, body, **needs), None)
        return KernelCall(workload, inputs, (output,), frozenset())

    def add(a, b, output, size):
        return call(ADD, size, (a, b), output, f"if (i < {size}) Y[i] = A[i] + B[i];", blocks=-(-size // THREADS))

    source, body = "def total(float(N) A) -> (Y) { Y +=! A(k) }", TOTAL.replace("SHARED", str(gpu.shared))
    total = call(source, 128, ("t",), "s", body, blocks=4, shared=gpu.shared, scratch=16, counters=1)
    first, sign, second = partition(graph, {node for node in graph.nodes if node.proto.op_type != "Sign"})
    parts = [
        CustomOp(
            "First", first, Plan((add("x", "w", "t", 128), total, add("none", "none", "nothing", 0)), {}, {}, False)
        ),
        sign,
        CustomOp("Second", second, Plan((add("n", "s", "y", 1),), {}, {}, False)),
    ]
    return Contents(graph, parts, {name: name for name in graph.types}, tuned, {})


@pytest.fixture(scope="module")
def bundle_for(toolchain, tmp_path_factory):
    @cache
    def build(gpu):
        contents = contents_for(gpu, folder := tmp_path_factory.mktemp("bundle"))
        library = build_library(contents, toolchain, folder)
        model = rewritten_model(contents, Weights(contents.graph, folder), library.domain)
        return Bundle(saved(model, folder), library.path)

    return build


@pytest.fixture
def bundle(bundle_for, gpu):
    yield bundle_for(gpu)
    gc.collect()  # a traceback may hold a session, which keeps the library's kernels loaded for the next test


def feed(value=1):
    return {"x": np.full(128, value, np.float32), "none": np.empty(0, np.float32)}


def assert_runs(session, value=1):
    y, nothing = session.run(None, feed(value))
    assert (y.tolist(), nothing.shape) == ([W.sum() + 128 * value + 1], (0,))


def unbridged(bundle):
    return open_session(bundle.model, session_options(library=bundle.library))


def test_the_ops_give_the_models_results(bundle):
    session = open_bridged(*bundle)
    assert session.run(None, feed())[0] == oracle(MODEL, feed())[0]
    assert_runs(session, 2)
    assert obstacle(bundle.library) is None


def test_a_later_run_only_queues_work_and_clears_counters_where_there_are_any(standin, bundle):
    session = open_bridged(*bundle)
    assert_runs(session)
    assert standin.unwritten == 0
    standin.calls.clear()
    assert_runs(session)
    # The bridge records an event on each side of an op.
    assert re.findall("cuEventRecord (.*?) cuEventRecord", " ".join(standin.calls)) == [
        "cuCtxGetCurrent cuMemsetD8Async cuLaunchKernel cuLaunchKernel",
        "cuCtxGetCurrent cuLaunchKernel",
    ]
    assert standin.calls.count("cuMemcpyHtoDAsync") == len(["x", "n", "s"])


def test_a_graph_captures_the_ops_and_replays_them(bundle):
    session = open_bridged(*bundle, capture=True)
    for value in range(4):
        assert_runs(session, value)
        assert take_gpu_seconds() > 0


def test_a_replay_does_not_enter_the_ops(standin, bundle):
    session = open_bridged(*bundle, capture=True)
    for value in range(4):
        assert_runs(session, value)
    assert (standin.calls.count("cuLaunchKernel"), len(standin.launches)) == (2 * 3, 4 * 3)


def test_runs_may_overlap_from_the_first(bundle):
    session = open_bridged(*bundle)
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda value: session.run(None, feed(value))[0].item(), range(12))
    assert list(results) == [W.sum() + 128 * value + 1 for value in range(12)]


def test_kernels_are_loaded_once_on_each_gpu_and_unloaded_with_the_last_session(standin, bundle):
    standin.install("sm_90", "sm_90")
    sessions = [open_bridged(*bundle, device=device) for device in (1, 0, 1)]
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(assert_runs, sessions))
    assert sorted(launch.device for launch in standin.launches) == [0] * 3 + [1] * 6
    assert standin.calls.count("cuModuleLoadData") == 2 * 4
    del sessions[1:]
    assert_runs(sessions[0])
    assert "cuModuleUnload" not in standin.calls
    sessions.clear()
    assert standin.calls.count("cuModuleUnload") == 2 * 4
    assert_runs(open_bridged(*bundle))


@pytest.mark.parametrize(
    "call", ["cuCtxGetCurrent", "cuModuleLoadData", "cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel"]
)
def test_a_driver_error_becomes_a_status_and_passes(standin, bundle, call):
    session, message = open_bridged(*bundle), rf"{call} failed: out of memory \(CUDA_ERROR_OUT_OF_MEMORY\) in \w+"
    with standin.failing(call, Code.OUT_OF_MEMORY), pytest.raises(Exception, match=message):
        session.run(None, feed())
    assert_runs(session)


def test_a_misaligned_tensor_is_refused(bundle):
    assert_runs(open_bridged(*bundle, skew=16))
    with pytest.raises(Exception, match="must start at a multiple of 16 bytes"):
        open_bridged(*bundle, skew=4).run(None, feed())


def test_the_ops_are_for_the_cuda_provider_alone(bundle):
    with pytest.raises(Exception, match="NOT_IMPLEMENTED"):
        unbridged(bundle)


@pytest.mark.parametrize(
    ("built", "installed", "why"),
    [
        ("sm_90", [], "cuInit failed: no device (CUDA_ERROR_NO_DEVICE)"),
        ("sm_90", ["sm_90", "sm_80"], "the kernels are for sm_90, and GPU 1 is sm_80"),
        ("sm_90", ["sm_100"], "the kernels are for sm_90, and GPU 0 is sm_100"),
        ("sm_86", ["sm_80"], "the kernels are for sm_86, and GPU 0 is sm_80"),
        ("sm_80", ["sm_86"], "a kernel needs 166912 bytes of shared memory, and GPU 0 has 101376"),
    ],
)
def test_with_gpus_that_will_not_do_the_original_nodes_run(standin, bundle_for, built, installed, why):
    bundle = bundle_for(typical_gpu(built))
    standin.install(*installed)
    assert obstacle(bundle.library) == why
    assert_runs(unbridged(bundle))


def test_kernels_run_on_a_later_gpu_of_their_major_version(standin, bundle_for):
    standin.install("sm_89")
    assert_runs(open_bridged(*bundle_for(typical_gpu("sm_86"))))


def test_with_an_old_driver_the_original_nodes_run(standin, bundle):
    standin.version = 12080
    assert obstacle(bundle.library) == "NVIDIA's driver is for CUDA 12, and the kernels need 13"
    assert_runs(unbridged(bundle))


def test_with_no_gpu_stock_onnx_runtime_quietly_runs_the_original_nodes(bundle_for):
    """The child has the machine's own driver, if there is one."""
    bundle = bundle_for(typical_gpu("sm_90"))
    code = f"""
import numpy as np, onnxruntime
options = onnxruntime.SessionOptions()
options.register_custom_ops_library({str(bundle.library)!r})
session = onnxruntime.InferenceSession({str(bundle.model)!r}, options, providers=["CPUExecutionProvider"])
print(*session.run(["y"], {{"x": np.zeros(128, "f"), "none": np.zeros(0, "f")}}))"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    child = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    assert child.stdout.strip() == "[8129.]"
    assert "tc_onnx" not in child.stderr
    onnx.checker.check_model(bundle.model, full_check=True)


def test_our_declarations_agree_with_nvidias_header(toolchain, tmp_path):
    if not (header := Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include", "cuda.h")).exists():
        pytest.skip("there is no CUDA toolkit")
    constants = {
        "CUDA_INVALID_CONTEXT": "CUDA_ERROR_INVALID_CONTEXT",
        "CUDA_MAJOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR",
        "CUDA_MINOR": "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR",
        "CUDA_MOST_SHARED": "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
        "CUDA_DYNAMIC_SHARED": "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES",
    }
    checks = [f'_Static_assert((int){ours} == (int){theirs}, "{ours}");' for ours, theirs in constants.items()]
    toolchain.compile("\n".join([f'#include "{header}"', c_file("cuda_driver.h"), *checks]), tmp_path)

    def widths(parameters):
        wide = r"\*|64|size_t|CU(context|module|function|stream|deviceptr)\b"
        return [64 if re.search(wide, parameter) else 32 for parameter in parameters.split(",")]

    theirs = subprocess.check_output([*toolchain.command, "-E", header], text=True)
    declared = re.findall(r"X\((cu\w+), ([^)]*)\)", c_file("cuda_driver.h"))
    assert declared
    for name, parameters in declared:
        assert widths(re.search(rf"CUresult\s+{name}\(([^)]*)\)", theirs)[1]) == widths(parameters), name
