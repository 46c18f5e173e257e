"""The C spelling of a program: one self-contained file that exports one `tc_kernel`."""

from functools import cache
from importlib.resources import files

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.spelling import CSpeller
from tc_onnx.kernels.loops import Program
from tc_onnx.kernels.spelling import commented, indented
from tc_onnx.lang.algebra import ceil_div
from tc_onnx.lang.ir import Const, index

_ALIGNMENT = 64
_MOST_SCRATCH_ON_STACK = 64 << 10  # callers' threads may have small stacks


@cache
def c_file(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def render(program: Program, lanes: int, description: str) -> str:
    buffers, spell = (*program.tensors, *program.scratch), CSpeller()
    parameters = [f"int64_t {spell(variable)}" for variable in (program.task, *program.sizes)]
    parameters += [f"{'const ' * (b.scope == 'input')}{spell.type(b.dtype)} *restrict {spell.name(b)}" for b in buffers]
    lines = [
        *commented(description),
        "",
        f"#define TC_LANES {lanes}",
        c_file("runtime.h"),
        c_file("vectors.h"),
        f"static __attribute__((noinline)) int {program.name}_body({', '.join(parameters)}) {{",
        *indented([*spell.steps(program.body), "return TC_OK;"]),
        "}",
        "",
        "static void run_task(void *data, size_t task) {",
        *indented(_task(program, spell)),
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


def _task(program: Program, spell: CSpeller) -> list[str]:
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
    lines += spell.steps(builder.steps)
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
