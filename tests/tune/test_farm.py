"""Tuning on a real Dask cluster."""

import json
import re
import shlex
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import psutil
import pytest
from distributed import Status

import tc_onnx
from tc_onnx.accuracy import relative_error, tolerance
from tc_onnx.kernels.cpu.toolchain import Toolchain
from tc_onnx.kernels.cuda import nvrtc
from tc_onnx.tune.bench import Bench
from tc_onnx.tune.contest import Contest
from tc_onnx.tune.farm import cluster as clusters
from tc_onnx.tune.farm import machines
from tc_onnx.tune.farm.kinds import Wish, open_farm
from tc_onnx.tune.records import Record
from tc_onnx.tune.turns import Turns
from tests.gpu.bridge import open_bridged
from tests.support.bundles import assert_same_results, manifest, optimised
from tests.support.cluster import DaskCluster, eventually, kill
from tests.support.kernels import MATMUL, first_choice, workload_of
from tests.support.models import model_from_text, normal, oracle

MODEL = model_from_text("g (float[16, 32] x) => (y) { p = MatMul(x, w)  y = Relu(p) }", w=normal(32, 48) / 4)
FEED = {"x": normal(16, 32)}
WORKLOAD = workload_of(MATMUL, "WB")

pytestmark = pytest.mark.filterwarnings("error:.*candidates for .* were lost")


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    with closing(DaskCluster(tmp_path_factory.mktemp("cluster"))) as cluster:
        yield cluster


@pytest.fixture
def cluster(scheduler):
    """It has no workers yet."""
    yield scheduler
    scheduler.stop_workers()


class Compiler:
    """The system's, which notes each kernel that it compiles and can be made to hang."""

    def __init__(self, toolchain, folder):
        folder.mkdir()
        self.log, self.trap, self.hung, path = (folder / name for name in ("log", "trap", "hung", "cc"))
        self.log.touch()
        path.write_text(f"""#!/bin/sh
if grep -qs ' schedule' unit.c; then
    if [ -e {self.trap} ]; then echo $$ > {self.hung}.new; mv {self.hung}.new {self.hung}; exec sleep 600; fi
    echo >> {self.log}
fi
exec {shlex.join(toolchain.command)} "$@"
""")
        path.chmod(0o755)
        self.environment = {"CC": str(path)}

    @property
    def count(self):
        return len(self.log.read_text())

    def when_hung(self, action):
        self.trap.touch()
        threading.Thread(target=lambda: (eventually(self.hung.exists), action()), daemon=True).start()

    def has_ended(self):
        try:
            return psutil.Process(int(self.hung.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True


@pytest.fixture
def hire(cluster, toolchain, tmp_path):
    """Starts a worker, and gives its compiler."""

    def start(name, *flags):
        compiler = Compiler(toolchain, tmp_path / name)
        cluster.start_worker(name, *flags, environment=compiler.environment)
        return compiler

    return start


def tuned(cluster, folder, **options):
    defaults = {"scheduler": cluster.address, "budget": 0.01, "cache_dir": folder / "cache", "threads": 1}
    return optimised(MODEL, folder, **defaults | options)


def at_first_generation(action):
    actions = [action]
    return lambda text, _: text.startswith("Tuning") and actions and actions.pop()()


def kernel_records(folder):
    records = [Record.from_json(path.read_text()) for path in (folder / "cache/records").glob("*.json")]
    return [record for record in records if record.key.kind == "kernel"]


def leftovers(cluster, *names):
    found = [path for name in names for path in (cluster.folder / name).rglob("tc-onnx-*")]
    processes = [child for name in names for child in psutil.Process(cluster.workers[name].pid).children(True)]
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * ("tc_onnx.tune.worker" in process.cmdline())
    return found


def test_a_cluster_compiles_and_times_and_its_records_serve_here(cluster, hire, toolchain, tmp_path, monkeypatch):
    compilers = [hire("daemonic", "--nthreads", "2"), hire("plain")]
    cluster.wait_for_workers()
    monkeypatch.setenv("CC", (own := Compiler(toolchain, tmp_path / "own")).environment["CC"])
    bundle = tuned(cluster, tmp_path)
    assert_same_results(MODEL, bundle, FEED)
    [record], written = kernel_records(tmp_path), manifest(bundle)
    assert written["timing"]
    assert not written["caveat"]
    assert not record.is_estimate
    assert own.count == 0 < min(compiler.count for compiler in compilers)
    assert sum(compiler.count for compiler in compilers) == record.candidates
    assert not leftovers(cluster, "daemonic", "plain")
    eventually(lambda: not cluster.client.who_has())

    started = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers.values())]
    sockets = [s for top in started for each in (top, *top.children(True)) for s in each.net_connections()]
    assert {s.laddr.ip for s in sockets} == {"127.0.0.1"}

    library = (bundle / written["library"]).read_bytes()
    assert (tuned(cluster, tmp_path, scheduler=None, tune=False) / written["library"]).read_bytes() == library


def test_a_worker_that_is_killed_costs_no_candidate_and_a_late_one_is_used(cluster, hire, tmp_path):
    doomed, late = hire("doomed"), []
    cluster.wait_for_workers()

    def replace_worker():
        late.append(hire("late"))
        eventually(lambda: len(cluster.client.nthreads()) == 2)
        kill(cluster.workers["doomed"])

    with pytest.warns(UserWarning, match="tuning goes on without the worker tcp://127.0.0.1"):
        bundle = tuned(cluster, tmp_path, progress=at_first_generation(lambda: doomed.when_hung(replace_worker)))
    assert_same_results(MODEL, bundle, FEED)
    [record] = kernel_records(tmp_path)
    assert (doomed.count, late[0].count) == (1, record.candidates - 1)
    assert record.candidates > 1
    eventually(doomed.has_ended)


@pytest.mark.parametrize(
    ("ending", "why"), [(signal.SIGKILL, "has left the cluster"), (signal.SIGSTOP, "has stopped answering")]
)
def test_losing_all_workers_is_an_error_that_keeps_what_was_found(cluster, hire, tmp_path, monkeypatch, ending, why):
    hire("only")
    cluster.wait_for_workers()

    def lose_it():
        for name in ("_VACANT_SECONDS", "_SILENT_SECONDS", "_LEAVE_SECONDS"):
            monkeypatch.setattr(clusters, name, 1)
        cluster.workers["only"].send_signal(ending)

    with pytest.warns(UserWarning, match=why), pytest.raises(tc_onnx.RunError, match="has no worker left that builds"):
        tuned(cluster, tmp_path, progress=at_first_generation(lose_it))
    assert len(kernel_records(tmp_path)) == 1
    assert not (tmp_path / "bundle.tc").exists()


def test_a_worker_that_is_paused_holds_up_no_job_and_is_used_again_once_it_is_back(
    cluster, hire, tmp_path, monkeypatch
):
    hire("tired", "--nthreads", "1", "--no-nanny", "--memory-limit", "0")  # so that Dask leaves its status alone
    cluster.wait_for_workers()

    def become(status):
        cluster.client.run(lambda dask_worker: setattr(dask_worker, "status", status))

    with closing(open_farm(cluster.address, Wish("cpu", threads=1), tmp_path)) as farm:
        monkeypatch.setattr(clusters, "_VACANT_SECONDS", 0.5)
        become(Status.paused)
        with pytest.warns(UserWarning, match="paused it"), pytest.raises(tc_onnx.RunError, match="paused it"):
            farm.timer.call(Bench.release, timeout=120)
        become(Status.running)
        eventually(farm.seats)
        assert farm.timer.call(Bench.release, timeout=120) is None


def test_ctrl_c_ends_the_work_on_the_cluster(cluster, hire, tmp_path):
    compiler = hire("busy")
    cluster.wait_for_workers()
    interrupt = partial(signal.pthread_kill, threading.main_thread().ident, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        tuned(cluster, tmp_path, progress=at_first_generation(lambda: compiler.when_hung(interrupt)))
    eventually(compiler.has_ended)
    assert not leftovers(cluster, "busy")
    assert len(kernel_records(tmp_path)) == 1
    eventually(lambda: not any(cluster.client.processing().values()))


def test_a_candidate_that_crashes_runs_once_and_costs_only_itself(cluster, hire, tmp_path):
    hire("sturdy")
    before = cluster.wait_for_workers()
    with closing(open_farm(cluster.address, Wish("cpu", threads=1), tmp_path)) as farm:
        good, runs = first_choice(WORKLOAD, farm.backend.toolchain.host), tmp_path / "runs"
        crash = f'int system(const char *); system("echo >> {runs}"); *(volatile int *)0 = 0;'
        bad = replace(good, source=good.source.replace("return TC_OK;", f"{crash} return TC_OK;"))
        contest = Contest(WORKLOAD, farm.backend, farm, weight_bytes=0)
        contest.admit([(0,), (1,)], [bad, good], rounds=1)
    assert list(contest.times) == [(1,)]
    assert "crashed: Segmentation fault" in contest.failures[0].reason
    assert (runs.read_text(), cluster.wait_for_workers()) == ("\n", before)


def test_a_worker_clears_up_after_a_client_that_falls_silent(cluster, hire, tmp_path):
    hire("tidy")
    cluster.wait_for_workers()
    cluster.client.run(exec, "from tc_onnx.tune.farm import station; station._IDLE_SECONDS = 0.3", {})
    with closing(open_farm(cluster.address, Wish("cpu", threads=1), tmp_path)) as farm:
        for _ in range(2):
            assert farm.timer.call(Bench.prepare, WORKLOAD, timeout=120) is None
            eventually(lambda: not leftovers(cluster, "tidy"))


def test_a_host_either_times_or_compiles_whoever_asks_and_waiting_is_off_the_clock(cluster, hire, tmp_path):
    hire("shared")
    cluster.wait_for_workers()
    with closing(open_farm(cluster.address, Wish("cpu", threads=1), tmp_path)) as farm, ThreadPoolExecutor() as pool:
        schedule = first_choice(WORKLOAD, farm.backend.toolchain.host).schedule
        [kernel] = farm.map(Bench.build, [(WORKLOAD, schedule)], 120)
        race = partial(farm.timer.call, Bench.race, [kernel], 1, 0, timeout=1.5)
        assert farm.timer.call(Bench.check, kernel, timeout=120) is None
        for another_clients, ask, seconds in (
            (Turns().working, race, 2),
            (Turns().timing, race, 0.5),
            (Turns().timing, lambda: farm.map(Bench.build, [(WORKLOAD, schedule)], 120), 0.5),
        ):
            with another_clients():
                assert wait([answer := pool.submit(ask)], seconds).not_done
            assert isinstance(answer.result(), list)


def test_for_unlike_workers_their_hardware_is_the_target_and_nothing_is_timed_here(
    cluster, hire, toolchain, tmp_path, monkeypatch
):
    hire("server")
    cluster.wait_for_workers()
    laptop = replace(toolchain, version="the laptop's", host=replace(toolchain.host, processor="laptop"))
    monkeypatch.setattr(Toolchain, "find", lambda: laptop)
    bundle = tuned(cluster, tmp_path, budget=0)
    written, [record] = manifest(bundle), [json.loads(path.read_text()) for path in bundle.glob("kernels/*.json")]
    assert (written["target"]["processor"], written["timing"]) == (toolchain.host.processor, None)
    assert "timed one by one on the cluster. The bundle was not run" in written["caveat"]
    assert toolchain.host.processor in record["key"]["target"]
    assert toolchain.version in record["key"]["compiler"]
    assert record["seconds"] > 0
    assert_same_results(MODEL, bundle, FEED)

    with pytest.raises(tc_onnx.RunError, match=f"has a working GPU; they have {toolchain.host.instructions.name}"):
        tuned(cluster, tmp_path, target="cuda")

    monkeypatch.setattr(machines, "GENERATOR_VERSION", 999)
    monkeypatch.setattr(clusters, "_VACANT_SECONDS", 2)
    refusal = r"it has tc-onnx \S+ with generator \d+, and this is tc-onnx \S+ with generator 999"
    with pytest.warns(UserWarning, match=refusal), pytest.raises(tc_onnx.RunError, match=f"no workers.*{refusal}"):
        tuned(cluster, tmp_path)


def test_a_laptop_with_nothing_of_cuda_tunes_for_two_gpus(cluster, standin, gpu, tmp_path, monkeypatch):
    for number in "01":
        cluster.start_worker(f"gpu{number}", environment={"CUDA_VISIBLE_DEVICES": number})
    cluster.wait_for_workers()
    heats, time = [], Contest._time
    with monkeypatch.context() as laptop, standin.installed():
        laptop.setitem(sys.modules, "cuda.bindings", None)
        laptop.setattr(nvrtc, "_library", nvrtc._library.__wrapped__)
        laptop.setattr(Contest, "_time", lambda self, each, rounds: heats.append(each) or time(self, each, 1))
        bundle = tuned(cluster, tmp_path)
    [record], written = kernel_records(tmp_path), manifest(bundle)
    assert (written["target"]["gpu"], record.is_estimate) == (gpu.name, False)
    assert re.fullmatch(rf"{gpu.architecture}; {gpu.name};.*", record.key.target)
    assert "on the cluster" in written["caveat"]
    [(first, second)] = [each for each in heats if len(each) > 1]
    assert first[0] is second[0]
    session = open_bridged(bundle / "model.onnx", bundle / written["library"])
    assert relative_error(session.run(None, FEED), oracle(MODEL, FEED)) < tolerance(11)


def test_a_cluster_with_no_workers_is_an_error(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_VACANT_SECONDS", 0.5)
    with pytest.raises(tc_onnx.RunError, match=f"the cluster at {cluster.address} has no workers"):
        tuned(cluster, tmp_path)


def test_a_scheduler_that_is_lost_or_does_not_listen_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "_ANSWER_SECONDS", 2)
    with closing(DaskCluster(tmp_path)) as doomed, closing(clusters.Cluster(doomed.address)) as connection:
        doomed.client.close()
        kill(doomed.scheduler)
        with pytest.raises(tc_onnx.RunError, match=f"scheduler at {doomed.address} has stopped answering"):
            connection.wait(connection.roll_call())
    monkeypatch.setattr(clusters, "_ANSWER_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(tc_onnx.RunError, match=f"no Dask scheduler answers at {address}"):
            optimised(MODEL, tmp_path, scheduler=address)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:1", "tcp://127.0.0.1:65536", 8786])
def test_a_bad_address_is_refused(tmp_path, address):
    with pytest.raises(tc_onnx.InputError, match="is not a scheduler's address; write tcp://HOST:PORT"):
        optimised(MODEL, tmp_path, scheduler=address)


def test_without_dask_the_extra_is_named(scheduler, tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("tc_onnx.tune.farm.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(tc_onnx.RunError, match="needs distributed; install tc-onnx with its extra 'dask'"):
        tuned(scheduler, tmp_path)
