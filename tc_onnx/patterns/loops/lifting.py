"""From the statements of one iteration to those of the whole loop."""

from collections.abc import Callable, Container
from dataclasses import replace

from tc_onnx.graph.loops import Carried, Stacked
from tc_onnx.lang.algebra import Simplifier
from tc_onnx.lang.conditions import all_of
from tc_onnx.lang.faults import may_stop
from tc_onnx.lang.ir import Expr, Read, Statement, Tensor, call, cast, const, index, select
from tc_onnx.lang.transform import needed_statements
from tc_onnx.lang.traverse import rewrite_reads, walk
from tc_onnx.patterns.loops.body import Body, reads_any, redirected
from tc_onnx.patterns.loops.folds import Fold, find_fold
from tc_onnx.patterns.loops.memory import bound_temporaries
from tc_onnx.patterns.loops.slots import Slots, find_slots, read_unchanged, slot_after
from tc_onnx.patterns.operator import Point, Refused, indices_of, replaced

Across = Callable[[Tensor, Expr, Point], Expr]  # an element of a tensor of the body, in some iteration
Result = Callable[[Across], list[Statement]]  # the statements that give an output of the loop


def lift(body: Body, needed: Container[str]) -> list[Statement]:
    """The statements for those of the loop's outputs that are needed."""
    loop, tensors = body.loop, body.tensors
    results = {each.whole: _stack(body, each) for each in loop.stacked}
    followings = {value: body.copy(value.following) for value in loop.carried}
    results |= {value.final: _solve(body, value, following) for value, following in followings.items()}
    results |= {name: _count(tensors[name], value) for name, value in loop.counters.items()}
    across = _add_index(body)
    wanted = {tensors[name]: result for name, result in results.items() if name in needed}
    for result in wanted.values():
        for statement in result(across):
            body.add(statement)
    body.statements = {each.target: each for each in needed_statements([*body.statements.values()], wanted)}
    for current in (tensors[value.current] for value in loop.carried):
        if any(reads_any(statement.value, [current]) for statement in body.statements.values()):
            if current.dtype.is_narrow:
                raise Refused("it carries a 16-bit float, which each iteration rounds")
            raise Refused("it is a recurrence: an iteration needs the result of an earlier one")
    bound_temporaries(body, wanted)
    return list(body.statements.values())


def may_fail(body: Body, statement: Statement) -> bool:
    """Whether it checks a subscript or a divisor. Patterns read in range otherwise."""
    simplify = body.simplifier(statement.extents)
    return any(may_stop(node, simplify) for node in walk(statement.value) if not isinstance(node, Read))


def _solve(body: Body, value: Carried, following: Tensor) -> Result:
    """Takes the value out of the body where its form allows. What still reads it afterwards is a recurrence."""
    initial, current, final = (body.tensors[name] for name in (value.initial, value.current, value.final))
    extents, trips, dependants = indices_of(current), body.loop.trips, body.dependants([current])
    simplify = body.simplifier(extents)
    element = body.inlined(following(*extents), dependants, simplify)
    is_unchanged = element is simplify(current(*extents)) or trips is index(0)
    if is_unchanged or trips is index(1):
        for statement in list(body.statements.values()):
            body.add(replace(statement, value=redirected(statement.value, current, initial)))
    if is_unchanged:
        return lambda _: [_define(final, lambda at: initial(*at))]
    if trips is not index(1) and reads_any(element, dependants):
        if slots := find_slots(body, current, element):
            slot = slot_after(body, slots, current, following)
            read_unchanged(body, slots, current, initial)
            return _assemble(slots, slot, initial, final, trips)
        if fold := find_fold(body, current, element, dependants):
            return _fold(body, fold, initial, final)
    # Its last value, which a recurrence cannot tell without the value before.
    last = following if trips is index(1) else body.temporary(extents, element)
    return lambda across: [_define(final, lambda at: select(trips >= 1, across(last, trips - 1, at), initial(*at)))]


def _assemble(slots: Slots, slot: Tensor, initial: Tensor, final: Tensor, trips: Expr) -> Result:
    def element(across: Across, at: Point) -> Expr:
        iteration, within = slots.owner(at[slots.axis])
        written = across(slot, iteration, replaced(at, [slots.axis], [within]))
        return select(slots.is_owned(at[slots.axis], trips), written, initial(*at))

    return lambda across: [_define(final, lambda at: element(across, at))]


def _fold(body: Body, fold: Fold, initial: Tensor, final: Tensor) -> Result:
    iteration, trips = body.loop.iteration, body.loop.trips
    extents = {variable: extent for variable, extent in indices_of(final).items() if variable not in fold.fixed}
    term = body.temporary(extents, fold.term)
    total = body.tensors.temporary(term.dtype, term.shape)

    def element(at: Point) -> Expr:
        folded = call(fold.reduction, initial(*at), total(*extents))
        conditions = [call("eq", variable, key) for variable, key in fold.fixed.items()]
        return select(all_of(conditions), folded, initial(*at)) if conditions else folded

    return lambda across: [
        Statement(total, (*extents,), across(term, iteration, [*extents]), fold.reduction, ((iteration, trips),)),
        _define(final, element),
    ]


def _stack(body: Body, stacked: Stacked) -> Result:
    piece, whole, trips = body.copy(stacked.piece), body.tensors[stacked.whole], body.loop.trips
    axis = stacked.axis % len(whole.shape)

    def element(across: Across, at: Point) -> Expr:
        if trips is index(0):
            return const(0, whole.dtype)
        return across(piece, trips - 1 - at[axis] if stacked.is_reversed else at[axis], [*at[:axis], *at[axis + 1 :]])

    return lambda across: [_define(whole, lambda at: element(across, at))]


def _count(final: Tensor, value: Expr) -> Result:
    return lambda _: [_define(final, lambda _: cast(value, final.dtype))]


def _add_index(body: Body) -> Across:
    """Each statement that depends on the iteration gets that as its first index. The others are computed once."""
    iteration, trips = body.loop.iteration, body.loop.trips
    varying = body.dependants([], lambda statement: iteration in statement.value.variables)
    wider = {t: body.tensors.temporary(t.dtype, (trips, *t.shape)) for t in body.statements if t in varying}

    def across(tensor: Tensor, number: Expr, at: Point) -> Expr:
        return wider[tensor](number, *at) if tensor in wider else tensor(*at)

    statements, body.statements = body.statements, {}
    for target, statement in statements.items():
        value = rewrite_reads(statement.value, lambda read: across(read.tensor, iteration, read.subscripts))
        if target in wider:
            statement = replace(statement, target=wider[target], indices=(iteration, *statement.indices))
        elif may_fail(body, statement):  # a loop that does not run cannot fail
            value = select(Simplifier()(trips >= 1), value, const(0, value.dtype))
        body.statements[statement.target] = replace(statement, value=value)
    # From here on the iteration is an index like any other, and its loop may be empty.
    body.iterations = {variable: extent for variable, extent in body.iterations.items() if variable is not iteration}
    return across


def _define(target: Tensor, value: Callable[[Point], Expr]) -> Statement:
    indices = tuple(indices_of(target))
    return Statement(target, indices, value(indices))
