"""A cluster's workers, as the tuner sees them."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tc_onnx.errors import RunError
from tc_onnx.tune.backend import Backend
from tc_onnx.tune.farm.cluster import Cluster, WorkerLost
from tc_onnx.tune.farm.machines import Kind
from tc_onnx.tune.farm.station import Job
from tc_onnx.tune.workers import Failure

T = TypeVar("T")

Seat = tuple[str, int]  # a worker's address, and which of its child processes
Calls = Sequence[tuple[Any, ...]]

_MOST_LOSSES = 4  # of workers under one job
_BROODS_FOR_A_TIMER = 4  # with more, those who build would mostly wait for it


class _Crew:
    """Seats that take jobs. Each job goes to the first that is free, and to another if its worker is lost."""

    lack: str

    def __init__(self, cluster: Cluster, kind: Kind, backend: Backend) -> None:
        self.cluster, self.kind, self.backend = cluster, kind, backend
        self._taken: set[Seat] = set()

    def seats(self) -> list[Seat]:
        raise NotImplementedError

    def _share_out(self, method: Callable[..., T], batches: Iterable[Calls], timeout: float) -> list[T | Failure]:
        jobs = self.cluster.wait(_all([self._do(method, calls, timeout) for calls in batches]))
        return [result for results in jobs for result in results]

    async def _do(self, method: Callable[..., T], calls: Calls, timeout: float) -> list[T | Failure]:
        for _ in range(_MOST_LOSSES):
            seat = await self._take_seat()
            try:
                return await self.cluster.run(seat[0], self._job(seat, method, calls, timeout))
            except WorkerLost:
                continue
            finally:
                self._taken.remove(seat)
                self.cluster.announce_change()
        raise RunError(f"the cluster at {self.cluster.address} lost {_MOST_LOSSES} workers in a row under one job")

    async def _take_seat(self) -> Seat:
        while True:
            for seat in await self.cluster.find(self.seats, f"no worker left that {self.lack} {self.kind}"):
                if seat not in self._taken:
                    self._taken.add(seat)
                    return seat
            await self.cluster.change()

    def _job(self, seat: Seat, method: Callable[..., Any], calls: Calls, timeout: float) -> Job:
        machine, backend = self.cluster.machines[seat[0]], self.backend
        if machine.toolchain:  # the same compiler may lie elsewhere there
            backend = replace(backend, toolchain=replace(machine.toolchain, host=backend.toolchain.host))
        return Job(self.cluster.name, seat[1], backend, machine.device(self.kind)[1], method, calls, timeout)


class _Timers(_Crew):
    """One worker for each CPU or GPU of the kind."""

    lack = "has"

    def __init__(self, cluster: Cluster, kind: Kind, backend: Backend, cores: int) -> None:
        super().__init__(cluster, kind, backend)
        self.cores = cores

    def seats(self) -> list[Seat]:
        devices: dict[object, Seat] = {}
        for address, machine in self.cluster.machines.items():
            if self.kind in machine.kinds and machine.cores >= self.cores:
                devices.setdefault(machine.device(self.kind), (address, 0))
        return list(devices.values())

    @property
    def width(self) -> int:
        return max(1, len(self.seats()))

    def call(self, method: Callable[..., T], *arguments: Any, timeout: float) -> T | Failure:
        return self.map(method, [arguments], timeout)[0]

    def map(self, method: Callable[..., T], calls: Calls, timeout: float) -> list[T | Failure]:
        """A check takes less time than its way to a worker, so each gets its whole share at once."""
        share = max(1, -(-len(calls) // self.width))
        return self._share_out(method, (calls[at : at + share] for at in range(0, len(calls), share)), timeout)


class Farm(_Crew):
    """All workers with the kind's compiler build. Those with its hardware, and with `cores` cores, also time."""

    lack = "builds for"

    def __init__(self, cluster: Cluster, kind: Kind, backend: Backend, cores: int) -> None:
        super().__init__(cluster, kind, backend)
        self.timer = _Timers(cluster, kind, backend, cores)

    def seats(self) -> list[Seat]:
        seats = [
            (address, number)
            for address, machine in self.cluster.machines.items()
            if machine.builds(self.kind)
            for number in range(min(machine.cores, self.cluster.threads(address)))
        ]
        return sorted(seats, key=lambda seat: seat[1])

    @property
    def broods(self) -> int:
        return max(1, min(len(self.seats()), _BROODS_FOR_A_TIMER * self.timer.width))

    def map(self, method: Callable[..., T], calls: Calls, timeout: float) -> list[T | Failure]:
        return self._share_out(method, ([arguments] for arguments in calls), timeout)

    def close(self) -> None:
        self.cluster.close()


async def _all(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The first error ends the others."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
