"""Reads a function again and again, until no statement contradicts the guesses of ranks and types."""

import ast
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BOOL, DOUBLE, INDEX, DType
from tc_onnx.lang.ir import Const, Expr, Read, Tensor, Var, call
from tc_onnx.lang.traverse import rewrite_reads, walk
from tc_onnx.lifting.program import Parameter, Program, Refusal, expressions_of, steps_in
from tc_onnx.lifting.sources.python.annotations import annotated
from tc_onnx.lifting.sources.python.statements import Findings, Frame
from tc_onnx.lifting.sources.python.values import Function, Kind, Misfit, Obstacle, Value, axes, described
from tc_onnx.lifting.sources.python.writer import Writer

_HIGHEST_RANK = 8  # that is guessed


class Unsettled(Refusal):
    """Arguments of other ranks or types might not be refused."""


@dataclass(frozen=True)
class Given:
    """What is known of an argument. Anything else is guessed."""

    rank: int | None = None
    dtype: DType | None = None
    is_weak: bool | None = None  # known only of an argument that is at hand


@dataclass(frozen=True)
class Reading:
    program: Program
    results: tuple[Value, ...]  # which tell Python's numbers and lists from NumPy's
    checks: tuple[Expr, ...]  # what the function asserts of its sizes


@dataclass(frozen=True)
class _Guess:
    rank: int
    dtype: DType | None  # None while nothing speaks against a double
    is_weak: bool | None  # None for that which Python's own numbers have
    is_rank_known: bool
    default: bool | int | float | None
    lists: int


def read_function(function: Function, given: Mapping[str, Given], fixed: Mapping[str, object]) -> Reading:
    """The parameters that are `fixed` stand for those things, and are none of the program's."""
    line = function.node.lineno
    try:
        return _settle(function, given, fixed)
    except Obstacle as obstacle:
        raise Refusal(line, str(obstacle)) from None
    except RecursionError:
        raise InputError(f"line {line}: '{function.name}' is nested too deeply") from None


def _settle(function: Function, given: Mapping[str, Given], fixed: Mapping[str, object]) -> Reading:
    open_parameters = [parameter for parameter in function.parameters if parameter.arg not in fixed]
    guesses = {p.arg: _first_guess(function, p, given.get(p.arg, Given())) for p in open_parameters}
    kinds: dict[Hashable, Kind] = {}
    findings = Findings({})
    while True:
        findings, before = Findings(findings.webs), dict(kinds)
        writer = Writer(function.node.lineno, list(guesses), kinds)
        values = {name: _argument(writer, name, guess) for name, guess in guesses.items()}
        results: tuple[Value, ...] = ()
        try:
            results = _results(writer, Frame(writer, findings, function).run({**fixed, **values}))
        except Obstacle as obstacle:
            findings.obstacles.append((writer.line, obstacle))
        if (better := _revised(guesses, findings, writer)) != guesses:
            guesses, kinds = better, {}
        elif kinds == before:
            break
    if findings.obstacles:
        line, first = findings.obstacles[0]
        raise (Unsettled if isinstance(first, Misfit) else Refusal)(line, str(first))
    parameters = tuple(Parameter(v.tensor, not v.rank, default=guesses[name].default) for name, v in values.items())
    returned = tuple(result.tensor for result in results)
    program = Program(function.name, function.node.lineno, parameters, tuple(writer.steps), returned, True)
    checks = (rewrite_reads(check, _as_size) for check in findings.checks)
    return Reading(program, results, tuple(check for check in checks if not check.depends_on_data))


def _as_size(read: Read) -> Expr:
    return Var(read.tensor.name, INDEX) if read.dtype == INDEX and not read.subscripts else read


def _first_guess(function: Function, parameter: ast.arg, given: Given) -> _Guess:
    """A whole number as a default makes no integer, since `alpha=1` is also given 0.5."""
    stated, default = annotated(parameter.annotation), None
    if parameter.arg in function.optional and None in (given.rank, given.dtype):
        match function.default(parameter.arg):
            case Value(Const(literal), ()):
                default = literal
            case other if other is not None:
                raise Obstacle(f"the default of '{parameter.arg}' is {described(other)}, and no literal number")
    dtype = given.dtype or stated.dtype or (BOOL if isinstance(default, bool) else None)
    rank = stated.least_rank if given.rank is None else given.rank
    is_weak = given.is_weak if given.dtype or not stated.dtype else stated.is_python
    return _Guess(rank, dtype, is_weak, given.rank is not None, default, stated.lists if given.is_weak is None else 0)


def _argument(writer: Writer, name: str, guess: _Guess) -> Value:
    tensor = Tensor(name, guess.dtype or DOUBLE, writer.extents(name, guess.rank))
    if not guess.rank:
        writer.steady.add(tensor)
        if tensor.dtype.kind in "iu":
            writer.naturals.add(tensor)
    is_weak = tensor.dtype in (BOOL, INDEX, DOUBLE) if guess.is_weak is None else guess.is_weak
    return Value(
        tensor(*axes(guess.rank)),
        tensor.shape,
        is_weak=is_weak and not guess.rank,
        typed_by=frozenset([] if guess.dtype else [name]),
        ranked_by=None if guess.is_rank_known else name,
        is_view=guess.rank > 0,
        lists=min(guess.lists, guess.rank),
    )


def _results(writer: Writer, returned: object) -> tuple[Value, ...]:
    """Each is a whole variable."""
    if returned is None:
        return ()
    if isinstance(returned, tuple) and len(returned) < 2:
        raise Obstacle("a tuple of fewer than two things is returned")
    results = []
    for thing in returned if isinstance(returned, tuple) else (returned,):
        if not isinstance(thing, Value):
            raise Obstacle(f"{described(thing)} is returned where only a number or an array can be")
        if not thing.rank:
            writer.store(result := writer.scalar("result", thing.dtype), thing.element)
            results.append(replace(thing, element=result))
        else:
            results.append(writer.kept(replace(thing, is_view=thing.is_view and writer.is_whole(thing)), "result"))
    return tuple(results)


def _revised(guesses: Mapping[str, _Guess], findings: Findings, writer: Writer) -> dict[str, _Guess]:
    better = dict(guesses)
    for _, obstacle in findings.obstacles:
        if isinstance(obstacle, Misfit):
            name, lacking = obstacle.deeper
            if name and better[name].rank < guesses[name].rank + lacking <= _HIGHEST_RANK:
                better[name] = replace(better[name], rank=guesses[name].rank + lacking)
            better |= {name: replace(better[name], dtype=INDEX) for name in obstacle.whole}
    if not findings.obstacles:
        masks = _masks(writer)
        better |= {name: replace(g, dtype=BOOL) for name, g in guesses.items() if name in masks and not g.dtype}
    return better


def _masks(writer: Writer) -> set[str]:
    """The variables that are used as conditions, and in no other way."""
    tests = {call("ne", value, 0) for value in writer.tested if isinstance(value, Read)}
    roots = [root for step in steps_in(writer.steps) for root in expressions_of(step)]
    nodes = [node for root in roots for node in walk(root, lambda x: (x.operands[0] if x in tests else x).operands)]
    others = {node.tensor.name for node in nodes if isinstance(node, Read)}
    return {value.tensor.name for value in writer.tested if isinstance(value, Read)} - others
