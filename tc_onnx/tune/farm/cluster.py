"""The connection to a Dask scheduler, and the workers that come and go behind it.

All coroutines run in the Dask client's own thread, and `wait` is the way there.
"""

import asyncio
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from distributed import Client, KilledWorker

from tc_onnx.errors import Error, RunError
from tc_onnx.tune.farm import machines, station
from tc_onnx.tune.farm.machines import Machine

T = TypeVar("T")

_ANSWER_SECONDS = 10  # for the scheduler
_SILENT_SECONDS = 30  # without a heartbeat, after which a worker is lost; Dask itself waits for minutes
_VACANT_SECONDS = 20  # for a worker to join, or to be restarted, while there is none
_LEAVE_SECONDS = 5
_WATCH_SECONDS = 0.5


class WorkerLost(Exception):
    """Another worker has to do the job."""


@dataclass
class _Member:
    threads: int
    heartbeat: float  # the last, by the scheduler's clock
    heard: float  # when that came, by ours
    report: "asyncio.Task[None]"
    machine: Machine | None = None
    refusal: str | None = None  # for good
    absence: str | None = None  # for as long as it lasts

    @property
    def excuse(self) -> str | None:
        return self.refusal or self.absence


class Cluster:
    def __init__(self, address: str) -> None:
        self.address, self.name = address, f"tc-onnx-{uuid.uuid4().hex}"
        self._members: dict[str, _Member] = {}
        self._notices: deque[str] = deque()
        self._changed = asyncio.Event()
        self._is_cut_off = False
        try:
            self._client = Client(address, timeout=_ANSWER_SECONDS, set_as_default=False, name="tc-onnx")
        except Exception as error:  # whatever answers there may be no scheduler
            raise RunError(f"no Dask scheduler answers at {address}: {error.__cause__ or error}") from None
        self._loop = self._client.loop.asyncio_loop
        self._watcher = asyncio.run_coroutine_threadsafe(self._watch(), self._loop)

    @property
    def machines(self) -> dict[str, Machine]:
        """The workers that are of use, by address, in the order in which they came."""
        members = list(self._members.items())
        return {address: member.machine for address, member in members if member.machine and not member.excuse}

    def threads(self, address: str) -> int:
        return member.threads if (member := self._members.get(address)) else 0

    def wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        result = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        try:
            return result.result()
        finally:
            result.cancel()  # after Ctrl-C
            while self._notices:
                warnings.warn(self._notices.popleft(), stacklevel=1)

    async def find(self, search: Callable[[], T], lack: str) -> T:
        """What `search` gives once it finds something among the workers. `lack` is what to say if it never does."""
        deadline = time.monotonic() + _VACANT_SECONDS
        while not (found := search()):
            if time.monotonic() > deadline:
                excuses = [f". Of no use is {at}: {m.excuse}" for at, m in self._members.items() if m.excuse]
                raise RunError(f"the cluster at {self.address} has {lack}" + "".join(excuses[:3]))
            await self.change()
        return found

    async def roll_call(self) -> list[Machine]:
        """Waits for a first worker, and then for the reports that are under way."""
        present = partial(self.find, lambda: list(self.machines.values()), "no workers to use")
        await present()
        await asyncio.wait([member.report for member in self._members.values()], timeout=_VACANT_SECONDS)
        return await present()

    async def change(self) -> None:
        """Waits until something may have changed."""
        if not self._is_cut_off:
            await self._changed.wait()
        if self._is_cut_off:
            raise RunError(f"the Dask scheduler at {self.address} has stopped answering")

    def announce_change(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def run(self, address: str, job: station.Job) -> list[Any]:
        """The job is tied to its worker, so that Dask does not take it round the cluster."""
        result = asyncio.ensure_future(self._submit(address, job))
        result.add_done_callback(lambda _: self.announce_change())
        try:
            while not result.done():
                if address not in self.machines:
                    raise WorkerLost
                await self.change()
            return result.result()
        finally:
            result.cancel()

    def close(self) -> None:
        try:
            with suppress(OSError):  # the workers notice by themselves, a little later
                self.wait(self._leave())
        finally:
            self._watcher.cancel()
            with suppress(OSError):
                self._client.close(timeout=_LEAVE_SECONDS)

    async def _submit(self, address: str, job: station.Job) -> list[Any]:
        future = None
        try:
            key = f"tc-onnx-{job.method.__name__}-{uuid.uuid4().hex}"
            future = self._client.submit(station.work, pickle.dumps(job), key=key, workers=[address])
            return list(pickle.loads(await future))
        except Exception as error:  # a candidate's own failure is among the results
            if not isinstance(error, KilledWorker | CancelledError) and self._client.status == "running":
                self._refuse(address, error)
            await self.change()
            raise WorkerLost from None
        finally:
            if future:
                future.release()

    async def _watch(self) -> None:
        try:
            while True:
                async with asyncio.timeout(_SILENT_SECONDS):
                    self._update((await self._client.scheduler.identity(n_workers=-1))["workers"])
                self.announce_change()
                await asyncio.sleep(_WATCH_SECONDS)
        finally:
            self._is_cut_off = True
            self.announce_change()

    def _update(self, listed: dict[str, Any]) -> None:
        now = time.monotonic()
        for address in self._members.keys() - listed.keys():
            self._tell(address, "it has left the cluster")
            self._members.pop(address).report.cancel()
        for address, facts in listed.items():
            if address not in self._members:
                report = asyncio.create_task(self._ask_for_report(address))
                self._members[address] = _Member(facts["nthreads"], facts["last_seen"], now, report)
            if (member := self._members[address]).heartbeat != facts["last_seen"]:
                member.heartbeat, member.heard = facts["last_seen"], now
            if absence := _absence(facts["status"], now - member.heard):
                self._tell(address, absence)
            member.absence = absence

    async def _ask_for_report(self, address: str) -> None:
        """Not as a task, which would queue behind others, and which a worker without tc-onnx could not even read."""
        try:
            reports = await self._client.run(machines.report, machines.version(), workers=[address])
            self._members[address].machine = reports[address]
        except Exception as error:
            self._refuse(address, error)
        self.announce_change()

    def _refuse(self, address: str, error: Exception) -> None:
        if (member := self._members.get(address)) and not member.refusal:
            why = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            self._tell(address, why)
            member.refusal = why

    def _tell(self, address: str, why: str) -> None:
        if not self._members[address].excuse:
            self._notices.append(f"tuning goes on without the worker {address}: {why}")

    async def _leave(self) -> None:
        if not self._is_cut_off and (used := [address for address, member in self._members.items() if member.machine]):
            async with asyncio.timeout(_LEAVE_SECONDS):
                await self._client.run(station.leave, self.name, workers=used, on_error="ignore")


def _absence(status: str, silent_seconds: float) -> str | None:
    """A job that is tied to such a worker would wait without end."""
    if silent_seconds > _SILENT_SECONDS:
        return "it has stopped answering"
    return "Dask has paused it, as it does near a worker's --memory-limit" if status == "paused" else None
