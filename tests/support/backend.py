"""ONNX's own operator tests. `python -m tests.support.backend [PART_OF_A_NAME...]` runs them through whole bundles."""

import sys
import tempfile
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.runner import Runner

import tc_onnx
from tests.support.models import saved
from tests.support.series import in_series

LEAST_SHARE = 0.6  # of the cases, that must run through our kernels


@cache
def cases():
    """Those that stock ONNX Runtime passes."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if _passes_in_stock_runtime(case)]


def data_of(case):
    """The feed and the expected outputs."""
    [(inputs, outputs)] = case.data_sets
    names = [value.name for value in case.model.graph.input]
    return dict(zip(names, map(_plain, inputs), strict=True)), list(map(_plain, outputs))


def check(case, outputs):
    """At the case's own tolerance."""
    Runner.assert_similar_outputs(data_of(case)[1], outputs, case.rtol, case.atol)


def through_a_bundle(case, folder):
    """Checks the case's bundle, and tells whether it has a kernel."""
    feed, _ = data_of(case)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some cases are all NaN on purpose
        options = {"target": "cpu", "keep_all": True, "budget": 0, "threads": 1, "cache_dir": folder / "cache"}
        inputs = _saved_feed(case, feed, folder / "inputs.npz")
        result = tc_onnx.optimize(saved(case.model, folder), folder / "bundle", load_inputs=inputs, **options)
    check(case, tc_onnx.load(result.path, threads=1).run(None, feed))
    return result.library is not None


def main(filters):
    chosen = [case for case in cases() if not filters or any(part in case.name for part in filters)]
    passed = compiled = 0
    with tempfile.TemporaryDirectory() as objects, in_series(Path(objects)):
        for case in chosen:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    compiled += through_a_bundle(case, Path(folder))
                    passed += 1
                except Exception as error:
                    print(f"{case.name}: {type(error).__name__}: {' '.join(str(error).split())}", flush=True)
    print(f"{passed} of the {len(chosen)} cases that ONNX Runtime passes are right.")
    print(f"{compiled} ({compiled / len(chosen):.1%}) run through our kernels.")
    return passed == len(chosen) and compiled >= LEAST_SHARE * len(chosen)


def _saved_feed(case, feed, path):
    """A .npz file cannot hold sequences or optionals, so such a case is optimised on generated inputs."""
    if not all(value.type.HasField("tensor_type") for value in case.model.graph.input):
        return None
    np.savez(path, **{name: array.astype(str) if array.dtype == object else array for name, array in feed.items()})
    return path


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _passes_in_stock_runtime(case):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options, ["CPUExecutionProvider"])
        check(case, session.run(None, data_of(case)[0]))
    except Exception:  # its exceptions have no base class of their own
        return False
    return True


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
