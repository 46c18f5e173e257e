"""The three sides, checked and then timed in turns in one process."""

import math
from collections.abc import Mapping
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from onnx import numpy_helper

import tc_onnx
from benchmarks.zoo.openvino_side import OpenVino
from benchmarks.zoo.results import OPENVINO, ORT, OURS, Heat
from tc_onnx.accuracy import TOLERANCE, relative_error
from tc_onnx.graph.sessions import Feed, Session, open_session, session_options
from tc_onnx.graph.timing import burst

_BURST_SECONDS, _MOST_RUNS = 0.02, 50
_TRIAL_ROUNDS = 7


def heat(model: Path, bundle: Path, feed: Feed, threads: int, rounds: int, floor: float) -> Heat:
    expected = open_session(model, session_options(optimised=False)).run(None, feed)
    openvino, notes = _fastest_openvino(model, feed, threads)
    sides = {ORT: open_session(model, session_options(threads=threads), as_deployed=True)}
    sides |= {OPENVINO: openvino} if openvino else {}
    sides[OURS] = tc_onnx.load(bundle, threads=threads)
    errors = {name: relative_error(side.run(None, feed), expected) for name, side in sides.items()}
    noise = 0.0
    if max(errors.values()) > TOLERANCE:
        noise = relative_error(_with_weights_nudged(model).run(None, feed), expected)
        notes.append(f"one rounding of each weight moves the original's output by {noise:.0e}")
    return Heat(threads, alternate(sides, feed, rounds), errors, floor, notes, noise)


def alternate(sides: Mapping[str, Session], feed: Feed, rounds: int) -> dict[str, list[float]]:
    """Each side's seconds in each round. A burst waits for the other sides' threads, and begins with a warm-up."""
    slowest = max(burst(side, feed, 1) for side in sides.values())
    runs, order = min(_MOST_RUNS, math.ceil(_BURST_SECONDS / slowest)), list(sides)
    times: dict[str, list[float]] = {name: [] for name in order}
    for _ in range(rounds):
        for name in order:
            times[name].append(burst(sides[name], feed, runs))
        order[:2] = order[1::-1]  # so that each side follows each other one equally often
    return times


def _with_weights_nudged(model: Path) -> Session:
    proto, random = onnx.load(model), np.random.default_rng(0)
    for tensor in proto.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            weights = numpy_helper.to_array(tensor)
            nudged = np.nextafter(weights, weights * random.choice(np.array([0, 2], np.float32), weights.shape))
            tensor.CopyFrom(numpy_helper.from_array(nudged, tensor.name))
    return open_session(proto.SerializeToString(), session_options(optimised=False))


def _fastest_openvino(model: Path, feed: Feed, threads: int) -> tuple[OpenVino | None, list[str]]:
    """With the file's open shapes or with pinned ones, and what went wrong with either."""
    forms, notes = {}, []
    for name, pinned_to in (("the file's shapes", None), ("pinned shapes", feed)):
        try:
            form = OpenVino(model, threads, pinned_to)
            form.run(None, feed)
        except RuntimeError as error:
            notes.append(f"{OPENVINO} fails with {name}: {' '.join(str(error).split())[-200:]}")
            continue
        forms[name] = form
        if form.is_static:
            break
    if len(forms) < 2:
        return next(iter(forms.values()), None), notes
    times = alternate(forms, feed, _TRIAL_ROUNDS)
    return forms[min(times, key=lambda name: median(times[name]))], notes
