"""A real Dask cluster on 127.0.0.1, started with the commands that a user would type."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from distributed import Client

_PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return result


def kill(process):
    with suppress(ProcessLookupError):
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


class DaskCluster:
    def __init__(self, folder):
        self.folder, self.workers = Path(folder), {}
        contact = self.folder / "scheduler.json"
        self.scheduler = self._dask("scheduler", ["scheduler", "--port", "0", "--scheduler-file", str(contact)])
        try:
            self.address = eventually(lambda: self._address(contact))
            self.client = Client(self.address, set_as_default=False)
        except BaseException:
            kill(self.scheduler)
            raise

    def start_worker(self, name, *flags, core=None, environment=None):
        """It has one thread and no nanny unless `flags` say otherwise, and a folder of its own for all its files."""
        arguments = ["worker", self.address, "--name", name, *(flags or ["--nthreads", "1", "--no-nanny"])]
        self.workers[name] = self._dask(name, arguments, core, environment)

    def wait_for_workers(self):
        """Until the scheduler knows just those that are alive. Gives their addresses."""
        alive = {name for name, process in self.workers.items() if process.poll() is None}
        eventually(lambda: self._addresses().keys() == alive)
        return self._addresses()

    def stop_workers(self):
        while self.workers:
            kill(self.workers.popitem()[1])
        self.wait_for_workers()

    def close(self):
        self.client.close()
        for process in (*self.workers.values(), self.scheduler):
            kill(process)

    def _addresses(self):
        return {each["name"]: at for at, each in self.client.scheduler_info(n_workers=-1)["workers"].items()}

    def _dask(self, name, arguments, core=None, environment=None):
        (home := self.folder / name).mkdir(exist_ok=True)
        pinned = [] if core is None else ["taskset", "--cpu-list", str(core)]
        with (self.folder / f"{name}.log").open("w") as log:
            return subprocess.Popen(
                [*pinned, sys.executable, "-m", "dask", *arguments, *_PRIVATE],
                env=os.environ | {"TMPDIR": str(home)} | (environment or {}),
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def _address(self, contact):
        assert self.scheduler.poll() is None, (self.folder / "scheduler.log").read_text()
        with suppress(OSError, ValueError):
            return json.loads(contact.read_text())["address"]
        return None
