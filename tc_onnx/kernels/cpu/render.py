"""The C spelling of a program: one self-contained file that exports one `tc_kernel`."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.spelling import Speller, c_type
from tc_onnx.kernels.loops import Assign, Buffer, Comment, Declare, Fail, For, If, Prefetch, Program, Step, Store
from tc_onnx.lang.algebra import ceil_div
from tc_onnx.lang.ir import Const, Var, index

_ALIGNMENT = 64
_MOST_SCRATCH_ON_STACK = 64 << 10  # callers' threads may have small stacks


@cache
def c_file(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def render(program: Program, lanes: int, description: str) -> str:
    # Generated names end in a digit, so an underscore keeps the user's apart from them and from C's own.
    buffers = (*program.tensors, *program.scratch)
    names: dict[Buffer | Var, str] = {named: f"{named.name}_" for named in buffers}
    spell = Speller(names | {size: f"{size.name}_" for size in program.sizes})
    parameters = [f"int64_t {spell(variable)}" for variable in (program.task, *program.sizes)]
    parameters += [f"{'const ' * (b.scope == 'input')}{c_type(b.dtype)} *restrict {names[b]}" for b in buffers]
    lines = [
        *(f"// {line}" for line in description.splitlines()),
        "",
        f"#define TC_LANES {lanes}",
        c_file("runtime.h"),
        c_file("vectors.h"),
        f"static __attribute__((noinline)) int {program.name}_body({', '.join(parameters)}) {{",
        *_indented([*_steps(program.body, spell), "return TC_OK;"]),
        "}",
        "",
        "static void run_task(void *data, size_t task) {",
        *_indented(_task(program, spell)),
        "}",
        "",
        f"int {program.name}(void *const *tensors, const int64_t *sizes, const tc_runtime *runtime) {{",
        "    tc_call call = {tensors, sizes, runtime, TC_OK};",
        "    run_task(&call, 0);"
        if program.tasks == 1
        else f"    runtime->parallel_for(runtime, run_task, {program.tasks}, &call);",
        "    return call.status;",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _task(program: Program, spell: Speller) -> list[str]:
    """Finds scratch for one task, and unpacks the call into the body's arguments."""
    builder = Builder()
    offsets = [index(0)]
    for buffer in program.scratch:
        offsets.append(
            builder.simplify(offsets[-1] + ceil_div(buffer.size * buffer.dtype.itemsize, _ALIGNMENT) * _ALIGNMENT)
        )
    *starts, total = builder.values(offsets)
    arguments = ["task", *map(spell, program.sizes)]
    arguments += [f"call->tensors[{n}]" for n in range(len(program.tensors))]
    arguments += [f"(void *)(scratch + {spell(start)})" for start in starts]
    compute = f"{program.name}_body({', '.join(arguments)})"

    lines = ["tc_call *call = data;"]
    lines += [f"int64_t {spell(size)} = call->sizes[{n}];" for n, size in enumerate(program.sizes)]
    lines += _steps(builder.steps, spell)
    if isinstance(total, Const) and total.value <= _MOST_SCRATCH_ON_STACK:
        lines += [f"_Alignas({_ALIGNMENT}) char scratch[{max(total.value, 1)}];"] if starts else []
        lines += [f"int status = {compute};"]
    else:
        lines += [
            f"char *scratch = call->runtime->allocate(call->runtime, {spell(total)});",
            f"int status = scratch ? {compute} : TC_OUT_OF_MEMORY;",
            "if (scratch) call->runtime->release(call->runtime, scratch);",
        ]
    return [*lines, "if (status) __atomic_store_n(&call->status, status, __ATOMIC_RELAXED);"]


def _steps(steps: Sequence[Step], spell: Speller) -> Iterator[str]:
    for step in steps:
        match step:
            case Declare(variable, value):
                yield f"{c_type(variable.dtype)} {spell(variable)}{f' = {spell(value)}' if value else ''};"
            case Assign(variable, value):
                yield f"{spell(variable)} = {spell(value)};"
            case Store(buffer, offset, value) if value.dtype.lanes > 1:
                yield f"tc_store(&{spell.element(buffer, offset)}, {spell(value)});"
            case Store(buffer, offset, value):
                yield f"{spell.element(buffer, offset)} = {spell(value)};"
            case Prefetch(buffer, offset):
                yield f"tc_prefetch({spell.names[buffer]}, {spell(offset)});"
            case For(variable, start, stop, body):
                name = spell(variable)
                yield f"for (int64_t {name} = {spell(start)}; {spell(variable < stop)}; {name}++) {{"
                yield from _indented(_steps(body, spell))
                yield "}"
            case If(condition, body, otherwise):
                yield f"if ({spell(condition)}) {{"
                yield from _indented(_steps(body, spell))
                if otherwise:
                    yield "} else {"
                    yield from _indented(_steps(otherwise, spell))
                yield "}"
            case Fail(fault):
                yield f"return TC_{fault.name};"
            case Comment(text):
                yield f"// {text}"


def _indented(lines: Iterator[str] | list[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines)
