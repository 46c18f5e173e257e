"""What a user gets with no GPU, with a GPU alone, and with a GPU that ONNX Runtime can use."""

import json
import math
import re
import signal
import subprocess
import sys
from dataclasses import replace

import onnxruntime
import pytest

import tc_onnx
from tc_onnx import cli, selection
from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.graph import sessions
from tc_onnx.graph.timing import Race, Spread
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.patterns import elementwise
from tc_onnx.patterns.translate import PATTERNS
from tc_onnx.tune.cuda import CudaBackend
from tc_onnx.tune.tuner import Tuner
from tests.gpu.bridge import open_bridged
from tests.support.bundles import manifest, optimised
from tests.support.models import model_from_text, normal, oracle, saved

CUDA = "CUDAExecutionProvider"
MODEL = model_from_text(
    "g (float[16, 32] x) => (y) { p = MatMul(x, w)  t = Erf(p)  y = Softmax(t) }",
    w=normal(32, 32) / 4,
)
FEED = {"x": normal(16, 32)}


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs the command line beside the model. Gives its status, its output and its errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["tc-onnx", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return ended.value.code, *capfd.readouterr()

    saved(MODEL, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return run


@pytest.fixture
def no_gpu(standin):
    standin.install()


@pytest.fixture
def no_provider(gpu, monkeypatch):
    monkeypatch.setattr(sessions, "_cuda_provider_starts", lambda: False)


@pytest.fixture
def provider(gpu, monkeypatch):
    """Puts the bridge in the CUDA provider's place. Lists each session's `use_tf32`, and whether it has a library."""
    real, register = onnxruntime.InferenceSession, onnxruntime.SessionOptions.register_custom_ops_library
    libraries, opened = {}, []

    def remember(options, library):
        libraries[options] = library
        register(options, library)

    def open_session(model, options, providers):
        name, settings = providers[0] if isinstance(providers[0], tuple) else (providers[0], {})
        if name == CUDA:
            opened.append((settings["use_tf32"], options in libraries))
            if options in libraries:
                return open_bridged(model, libraries[options])
        return real(model, options, providers=["CPUExecutionProvider"])

    monkeypatch.setattr(onnxruntime, "InferenceSession", open_session)
    monkeypatch.setattr(onnxruntime.SessionOptions, "register_custom_ops_library", remember)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(sessions, "_cuda_provider_starts", lambda: True)
    return opened


@pytest.fixture(scope="module")
def bundle(gpu, tmp_path_factory):
    """Built on the GPU, without a provider."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sessions, "_cuda_provider_starts", lambda: False)
        return optimised(MODEL, tmp_path_factory.mktemp("bundle"), target="cuda")


def error_of(session):
    return relative_error(session.run(None, FEED), oracle(MODEL, FEED))


def records(bundle):
    return [json.loads(path.read_text()) for path in bundle.glob("kernels/*.json")]


def session_from_snippet(output):
    scope = {"onnxruntime": onnxruntime}
    exec("\n".join(line.strip() for line in output.partition("ONNX Runtime alone:")[2].splitlines()), scope)
    return scope["session"]


def test_with_no_gpu_nothing_looks_measured(no_gpu, command, tmp_path):
    status, output, _ = command("optimize", "model.onnx", "--cuda-arch", "sm_80", "--budget", "0.01")
    written = manifest(tmp_path / "model.tc")
    assert status == 0
    for text in (" ".join(output.split()), written["caveat"]):
        assert "These kernels are estimated and were not run" in text
    assert not re.search(r"Time|Speed|\d [mu]s\b", output)
    assert written["target"] == {"device": "cuda", "architecture": "sm_80", "gpu": "A100", "tf32": True}
    assert written["timing"] is None
    [kernel], [record] = written["kernels"], records(tmp_path / "model.tc")
    assert (kernel["seconds"], record["seconds"], record["first_choice_seconds"]) == (None, None, None)
    assert kernel["estimated_seconds"] == record["estimated_seconds"] > 0
    assert error_of(session_from_snippet(output)) < 1e-5


def test_for_another_gpu_large_products_are_left_unless_all_is_kept(standin, tmp_path):
    text = "g (float[256, 512] x) => (y) { p = MatMul(x, w)  a = Add(p, b)  y = Softmax(a) }"
    model = saved(model_from_text(text, w=normal(512, 512) / 16, b=normal(512)), tmp_path)
    for keep_all, left in ((False, ["MatMul"]), (True, [])):
        result = tc_onnx.optimize(model, tmp_path / "bundle.tc", cuda_arch="sm_75", budget=0, keep_all=keep_all)
        assert [refusal["operator"] for refusal in manifest(result.path)["refusals"]] == left
        assert "estimated" in manifest(result.path)["caveat"]
        assert math.isnan(result.speedup)
    assert not standin.launches


def test_with_no_gpu_a_wrong_pattern_is_still_caught(no_gpu, tmp_path, monkeypatch):
    monkeypatch.setitem(PATTERNS, "Erf", elementwise.PATTERNS["Tanh"])
    with pytest.raises(tc_onnx.InternalError, match=r"first kernel that differs is chain_\w+ \('MatMul"):
        optimised(MODEL, tmp_path, cuda_arch="sm_90")
    assert not (tmp_path / "bundle.tc").exists()


def test_without_a_provider_kernels_are_timed_and_the_bundle_is_not(bundle, gpu):
    written, [record] = manifest(bundle), records(bundle)
    assert "checked and timed one by one, but the bundle was not run" in written["caveat"]
    assert (written["timing"], written["target"]["gpu"]) == (None, gpu.name)
    assert record["seconds"] is not None
    assert "estimated" not in json.dumps([written, record])
    assert error_of(open_bridged(bundle / "model.onnx", bundle / written["library"])) < tolerance(11)


@pytest.mark.parametrize("situation", ["no_provider", "provider"])
def test_on_a_gpu_a_wrong_kernel_is_named(gpu, request, situation, tmp_path, monkeypatch):
    def sabotaged(self, uses):
        [(workload, tuned)] = tune(self, uses).items()
        source = tuned.kernel.source.rstrip().removesuffix("}") + "__syncthreads(); *(float *)Y0_ = 9; }"
        kernel = replace(tuned.kernel, binary=nvrtc.compile_cubin(source, gpu.architecture))
        return {workload: replace(tuned, kernel=kernel)}

    request.getfixturevalue(situation)
    tune = Tuner.tune
    monkeypatch.setattr(Tuner, "tune", sabotaged)
    with pytest.raises(tc_onnx.InternalError, match="first kernel that differs is map_"):
        optimised(model_from_text("g (float[4] x) => (y) { y = Tanh(x) }"), tmp_path, target="cuda")


@pytest.fixture
def script(monkeypatch):
    """Races end as told, since the stand-in would lose them all."""

    def install(*speedups):
        remaining = list(speedups)

        def race(before, after, feed, rounds=None):
            assert relative_error(after.run(None, feed), before.run(None, feed)) < tolerance(11)
            ratio = Spread(*[remaining.pop(0)] * 3)
            return Race(ratio, Spread(1, 1, 1), ratio, 9, ratio.median > 1.01)

        monkeypatch.setattr(selection, "race", race)

    return install


def test_auto_takes_a_gpu_with_a_provider_and_tf32_can_be_off_everywhere(provider, command, script, tmp_path):
    script(2)
    status, output, _ = command("optimize", "model.onnx", "--no-tf32", "--budget", "0")
    written, [record] = manifest(bundle := tmp_path / "model.tc"), records(bundle)
    assert status == 0
    assert re.search(r"TF32 off.*Speed-up +2.00x.*rounds on the GPU", output, re.S)
    assert (written["caveat"], written["target"]["device"], written["target"]["tf32"]) == (None, "cuda", False)
    assert "TF32" not in record["key"]["target"]
    assert set(provider) == {("0", True), ("0", False)}

    provider.clear()
    assert max(written["error"], error_of(tc_onnx.load(bundle)), error_of(session_from_snippet(output))) < 1e-5
    assert provider == [("0", True)] * 2


@pytest.mark.parametrize(("speedups", "left"), [((1.2, 2), ["MatMul"]), ((1.2, 0.9), ["MatMul", "Erf", "Softmax"])])
def test_with_a_provider_races_decide_what_is_kept(provider, script, tmp_path, monkeypatch, speedups, left):
    script(*speedups)
    monkeypatch.setattr(CudaBackend, "is_for_a_library", lambda _, workload: bool(workload.constants))
    bundle = optimised(MODEL, tmp_path, keep_all=False)
    assert [refusal["operator"] for refusal in manifest(bundle)["refusals"]] == left
    assert manifest(bundle)["caveat"] is None
    assert error_of(tc_onnx.load(bundle)) < tolerance(11)


def test_bench_races_on_the_gpu(bundle, provider, command):
    status, output, _ = command("bench", str(bundle), "--rounds", "3")
    assert (status, provider) == (0, [("1", True), ("1", True), ("1", False)])
    assert re.search("3 alternating rounds on the GPU.*is like the one tuned for", output, re.S)


def test_verify_allows_for_tf32_on_a_bundle_that_was_built_without_its_gpu(standin, provider, command):
    standin.install()
    assert command("optimize", "model.onnx", "--cuda-arch", "sm_90", "--budget", "0", "--keep-all")[0] == 0
    standin.install("sm_90")
    status, output, _ = command("verify", "model.tc", "--json")
    assert status == 0
    assert 0 < json.loads(output)["largest_error"] < json.loads(output)["tolerance"]["of_largest"] == tolerance(11)


def test_doctor_finds_the_gpu_and_says_how_to_get_a_provider(no_provider, gpu, command):
    status, output, _ = command("doctor", "--json")
    checks = {check["name"]: check for check in json.loads(output)["checks"]}
    assert (status, checks["NVIDIA driver"]["status"], checks["CUDA provider"]["status"]) == (0, "ok", "warning")
    assert f"{gpu.name} ({gpu.architecture})" in checks["GPU"]["detail"]
    assert "cudnn" in checks["CUDA provider"]["mend"]


def test_auto_says_why_it_passes_over_a_gpu(no_provider, tmp_path):
    with pytest.warns(UserWarning, match="there is a GPU, but the bundle will be for the CPU: .*cuDNN"):
        assert manifest(optimised(MODEL, tmp_path))["target"]["device"] == "cpu"


def test_with_no_gpu_auto_quietly_builds_for_the_cpu_and_loads_nothing_of_cuda(no_gpu, tmp_path):
    code = """import sys, tc_onnx
tc_onnx.optimize("model.onnx", budget=0, keep_all=True)
print([name for name in ("cuda.bindings", "tc_onnx.kernels.cuda.space") if name in sys.modules])"""
    saved(MODEL, tmp_path)
    child = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert (child.stdout, child.stderr) == ("[]\n", "")
    assert manifest(tmp_path / "model.tc")["target"]["device"] == "cpu"


@pytest.mark.parametrize(
    ("installed", "why"),
    [
        ([], "no device"),
        (["sm_80"], "the kernels are for sm_90, and GPU 0 is sm_80"),
        (["sm_90"], "ONNX Runtime falls back to the CPU here"),
    ],
)
def test_where_kernels_cannot_run_load_bench_and_verify_say_why(bundle, standin, no_provider, command, installed, why):
    standin.install(*installed)
    with pytest.warns(UserWarning, match=f"runs its original nodes, since .*{why}") as caught:
        assert error_of(tc_onnx.load(bundle)) < 1e-5
    assert caught[0].filename == __file__
    for name in ("bench", "verify"):
        status, output, errors = command(name, str(bundle))
        assert (status, output) == (1, "")
        assert re.fullmatch(f"error: the bundle's kernels cannot run here, since .*{why}.*\n", errors)
        assert ("differs in its GPU" in errors) == (installed != ["sm_90"])


def test_on_the_wrong_gpu_the_original_nodes_still_get_the_provider(bundle, standin, provider):
    standin.install("sm_80")
    with pytest.warns(UserWarning, match="runs its original nodes"):
        tc_onnx.load(bundle)
    assert provider == [("1", False)]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--cuda-arch", "90"], "'90' is not a CUDA architecture"),
        (["--cuda-arch", "sm_70"], "from sm_75 on"),
        (["--cuda-arch", "sm_99"], "NVRTC cannot build for sm_99; it knows sm_75"),
        (["--cuda-arch", "sm_90", "--target", "cpu"], "makes no sense with the target 'cpu'"),
        (["--target", "cuda"], "no GPU works here: none was found.*--cuda-arch sm_90"),
    ],
)
def test_a_bad_target_gets_one_message(no_gpu, command, tmp_path, flags, message):
    status, _, errors = command("optimize", "model.onnx", *flags)
    assert (status, list(tmp_path.iterdir())) == (2, [tmp_path / "model.onnx"])
    assert re.fullmatch(f"error: .*{message}.*\n", errors)


def test_an_old_driver_is_named(standin, command):
    standin.version = 12080
    assert (
        "no GPU works here: NVIDIA's driver is for CUDA 12" in command("optimize", "model.onnx", "--target", "cuda")[2]
    )


@pytest.mark.parametrize("choice", [{"target": "cuda"}, {"cuda_arch": "sm_90"}], ids=str)
def test_without_nvrtc_the_extra_is_named(tmp_path, monkeypatch, choice):
    monkeypatch.setitem(sys.modules, "cuda.bindings", None)
    monkeypatch.setattr(nvrtc, "_library", nvrtc._library.__wrapped__)
    with pytest.raises(tc_onnx.RunError, match="needs NVRTC; install tc-onnx with its extra 'cuda'"):
        optimised(MODEL, tmp_path, **choice)
