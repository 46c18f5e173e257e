"""A predict net and its init net as one list of steps, with its real inputs and outputs."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from tc_onnx.caffe2.nets import Net, Step
from tc_onnx.errors import InputError

# Their second output is only there for the gradient.
_WITH_BY_PRODUCT = ("Concat", "DepthConcat", "Dropout", "LRN", "Reshape")


@dataclass(frozen=True)
class Program:
    steps: list[Step]
    inputs: list[str]
    outputs: list[str]
    filled: set[str]  # by the init net, even where no step is kept for it


def program_of(predict: Net, init: Net | None, fed: Collection[str]) -> Program:
    """A blob that the user feeds is an input even if the init net fills it, as exporters do with a dummy."""
    _require_roles(predict, init)
    outputs = list(dict.fromkeys(predict.external_outputs)) or _left_over(predict.steps)
    needed = _read_first(predict.steps, outputs)
    external = list(dict.fromkeys([*predict.external_inputs, *needed]))
    filled = {name for step in init.steps for name in step.outputs} if init else set()
    for name in fed:
        if name not in external:
            unfilled = _listed(each for each in needed if each not in filled) or _listed(needed[:1])
            raise InputError(f"the net has no input named '{name}'; it has {unfilled}")
    for name in set(needed).difference(predict.external_inputs, filled, _read_first(predict.steps)):
        raise InputError(f"no operator of '{predict.path}' writes its output '{name}'")
    inputs = [name for name in external if name in fed or (name in needed and name not in filled)]
    if not inputs:
        raise InputError(
            f"the init net fills every blob that '{predict.path}' reads, so name the real inputs, such as "
            f"'{needed[0]}', with --input-shapes or --load-inputs"
        )
    preparation = _steps_for(init.steps, set(needed).difference(inputs)) if init else []
    _refuse_shared_writes(steps := [*preparation, *predict.steps], outputs)
    return Program(steps, inputs, outputs, filled)


def _refuse_shared_writes(steps: Sequence[Step], outputs: Sequence[str]) -> None:
    """The two blobs of an Alias share their memory, so a write to one changes the other, or not, as their sizes go."""
    for start, alias in enumerate(steps, 1):
        shared = {*alias.inputs, *alias.outputs} if alias.kind == "Alias" else set()
        for after, step in enumerate(steps[start:] if shared else (), start + 1):
            if shared.intersection(step.outputs) and step.kind != "Alias":
                for name in shared.difference(step.outputs).intersection(_read_first(steps[after:], outputs)):
                    raise InputError(f"{step.label} may also overwrite '{name}', through {alias.label}; use Copy there")


def _require_roles(predict: Net, init: Net | None) -> None:
    if not predict.steps:
        raise InputError(f"'{predict.path}' has no operators, or it is truncated")
    if not _read_first(predict.steps):
        raise InputError(
            f"'{predict.path}' reads no input, so it is an init net; give the predict net first, and this one "
            "with --init-net"
        )
    if init and (unfilled := _read_first(init.steps)):
        raise InputError(f"'{init.path}' is not an init net: it reads '{unfilled[0]}', which it does not fill")


def _read_first(steps: Sequence[Step], outputs: Sequence[str] = ()) -> list[str]:
    """The blobs that must exist before the steps run."""
    found, written = list[str](), set[str]()
    for step in steps:
        found += [name for name in step.inputs if name not in written]
        written.update(step.outputs)
    return list(dict.fromkeys([*found, *(name for name in outputs if name not in written)]))


def _left_over(steps: Sequence[Step]) -> list[str]:
    """The results that nothing reads."""
    unread = list[str]()
    for step in steps:
        unread = [name for name in unread if name not in step.inputs + step.outputs]
        unread += step.outputs[:1] if step.kind in _WITH_BY_PRODUCT else step.outputs
    return unread


def _steps_for(steps: Sequence[Step], blobs: set[str]) -> list[Step]:
    """Those that the blobs' last values depend on. An init net may also hold a trainer's state."""
    kept = []
    for step in reversed(steps):
        if not blobs.isdisjoint(step.outputs):
            blobs = blobs.difference(step.outputs).union(step.inputs)
            kept.append(step)
    return kept[::-1]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
