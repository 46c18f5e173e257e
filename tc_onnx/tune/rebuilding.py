"""From records to kernels, with nothing timed."""

from collections.abc import Mapping

from tc_onnx.kernels.workload import Schedule, Variants, Workload, nearest
from tc_onnx.tune.backend import Backend, Kernel
from tc_onnx.tune.contest import Contest, combine
from tc_onnx.tune.records import Record
from tc_onnx.tune.workers import Failure, Workers


def rebuild(records: Mapping[Workload, Record], backend: Backend, workers: Workers) -> dict[Workload, Kernel | Failure]:
    """Each kernel is checked at all the sizes that have a schedule."""
    results: dict[Workload, Kernel | Failure] = dict.fromkeys(records, Failure("it holds no schedule of this kernel"))
    calls = [(w, *found) for w, record in records.items() if (found := _schedules(w, record, backend))]
    for (workload, schedule, variants), kernel in zip(calls, combine(workers, calls), strict=True):
        results[workload] = kernel
        if not isinstance(kernel, Failure) and not backend.estimator:
            places = [workload, *(w for w in backend.variants(workload, schedule) if w.typical_sizes in variants)]
            failures = (Contest(place, backend, workers, 0).check(kernel) for place in places)
            results[workload] = next(filter(None, failures), kernel)
    return results


def _schedules(workload: Workload, record: Record, backend: Backend) -> tuple[Schedule, Variants] | None:
    """The record's schedules, if all are in their spaces. They are spelled as the spaces have them, in their order."""
    schedule = nearest(backend.schedules(workload).space, record.schedule)
    variants = {
        other.typical_sizes: nearest(backend.schedules(other).space, record.variants[other.typical_sizes])
        for other in backend.variants(workload, schedule)
        if other.typical_sizes in record.variants
    }
    return (schedule, variants) if (schedule, variants) == (record.schedule, record.variants) else None
