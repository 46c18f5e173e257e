"""The C spelling of a program: one self-contained file that exports one `tc_kernel`."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import Template

from tc_onnx.kernels.builder import Builder
from tc_onnx.kernels.cpu.spelling import SUFFIXES, CSpeller
from tc_onnx.kernels.cpu.vector_types import VECTOR_TYPES, lanes_of
from tc_onnx.kernels.loops import Program
from tc_onnx.kernels.spelling import commented, indented
from tc_onnx.lang.algebra import ceil_div
from tc_onnx.lang.dtypes import DOUBLE, FLOAT, DType
from tc_onnx.lang.ir import Const, index

_ALIGNMENT = 64
_MOST_SCRATCH_ON_STACK = 64 << 10  # callers' threads may have small stacks
_KERNEL_PARAMETERS = "void *const *tensors, const int64_t *sizes, const tc_runtime *runtime"
# What `vectors.h` leaves open: types, and the endings of C's, x86's and NEON's names.
_BLANKS = {
    FLOAT: {"int": "int", "integer": "int32_t", "f": "f", "packed": "ps", "arrangement": "4s", "element": "s"},
    DOUBLE: {"int": "long", "integer": "long long", "f": "", "packed": "pd", "arrangement": "2d", "element": "d"},
}


@cache
def c_file(name: str, package: str = __package__) -> str:
    return files(package).joinpath(name).read_text()


def render(
    programs: Sequence[Program],
    points: Mapping[tuple[int, ...], int],
    lanes: int,
    dtypes: Collection[DType],
    description: str,
) -> str:
    """The programs compute the same. Each call runs the one whose number `points` gives for the nearest sizes.

    A vector holds `lanes` floats. `dtypes` are the types that the programs compute in.
    """
    name = programs[0].name
    lines = [*commented(description), "", f"#define TC_LANES {lanes}", c_file("runtime.h"), c_file("scalars.h")]
    lines += [_vectors(dtype, lanes_of(dtype, lanes)) for dtype in VECTOR_TYPES if dtype in dtypes]
    if len(programs) == 1:
        return "\n".join([*lines, *_functions(programs[0], name)])
    names = [f"{name}_{number}" for number in range(len(programs))]
    for program, own in zip(programs, names, strict=True):
        lines += _functions(program, own, linkage="static ")
    table = ", ".join(str(size) for point in points for size in point)
    choice = [
        f"static const int64_t points[] = {{{table}}};",
        f"static tc_kernel *const kernels[] = {{{', '.join(names[number] for number in points.values())}}};",
        f"return kernels[tc_nearest(sizes, {len(programs[0].sizes)}, points, {len(points)})](tensors, sizes, runtime);",
    ]
    return "\n".join([*lines, c_file("nearest.h"), *_function(f"int {name}({_KERNEL_PARAMETERS})", choice)])


def _vectors(dtype: DType, lanes: int) -> str:
    return Template(c_file("vectors.h")).substitute(_BLANKS[dtype], real=dtype, lanes=lanes, s=SUFFIXES[dtype])


def _functions(program: Program, name: str, linkage: str = "") -> list[str]:
    """A task's work, the two functions that bring it its arguments, and the `tc_kernel` that starts all tasks."""
    buffers, spell = (*program.tensors, *program.scratch), CSpeller()
    parameters = [f"int64_t {spell(variable)}" for variable in (program.task, *program.sizes)]
    parameters += [f"{'const ' * (b.scope == 'input')}{spell.type(b.dtype)} *restrict {spell.name(b)}" for b in buffers]
    body = [*spell.steps(program.body), "return TC_OK;"]
    report = [
        f"int status = {name}_call(data, task);",
        "if (status) __atomic_store_n(&((tc_call *)data)->status, status, __ATOMIC_RELAXED);",
    ]
    return [
        *_function(f"static __attribute__((noinline)) int {name}_body({', '.join(parameters)})", body),
        *_function(f"static int {name}_call(const tc_call *call, size_t task)", _call(program, name, spell)),
        *_function(f"static void {name}_task(void *data, size_t task)", report),
        *_function(f"{linkage}int {name}({_KERNEL_PARAMETERS})", _start(program, name, spell)),
    ]


def _function(heading: str, body: list[str]) -> list[str]:
    return [f"{heading} {{", *indented(body), "}", ""]


def _start(program: Program, name: str, spell: CSpeller) -> list[str]:
    builder = Builder()
    tasks = spell(builder.value(program.tasks))
    return [
        *(f"int64_t {spell(size)} = sizes[{n}];" for n, size in enumerate(program.sizes)),
        *spell.steps(builder.steps),
        f"size_t tasks = {tasks};",
        "tc_call call = {tensors, sizes, runtime, TC_OK};",
        f"if (tasks == 1) return {name}_call(&call, 0);",
        f"runtime->parallel_for(runtime, {name}_task, tasks, &call);",
        "return call.status;",
    ]


def _call(program: Program, name: str, spell: CSpeller) -> list[str]:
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
    compute = f"{name}_body({', '.join(arguments)})"

    lines = [f"int64_t {spell(size)} = call->sizes[{n}];" for n, size in enumerate(program.sizes)]
    lines += spell.steps(builder.steps)
    if isinstance(total, Const) and total.value <= _MOST_SCRATCH_ON_STACK:
        lines += [f"_Alignas({_ALIGNMENT}) char scratch[{max(total.value, 1)}];"] if starts else []
        return [*lines, f"return {compute};"]
    if not isinstance(total, Const):
        lines += [
            f"if ({spell(total < _MOST_SCRATCH_ON_STACK)}) {{",
            f"    _Alignas({_ALIGNMENT}) char scratch[{_MOST_SCRATCH_ON_STACK}];",
            f"    return {compute};",
            "}",
        ]
    return [
        *lines,
        f"char *scratch = call->runtime->allocate(call->runtime, {spell(total)});",
        "if (!scratch) return TC_OUT_OF_MEMORY;",
        f"int status = {compute};",
        "call->runtime->release(call->runtime, scratch);",
        "return status;",
    ]
