"""The CUDA C++ spelling of a program: one self-contained file with one kernel."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from tc_onnx.kernels.cuda.lower import Program
from tc_onnx.kernels.cuda.target import WIDEST_ACCESS
from tc_onnx.kernels.loops import Buffer, Fail, For, Intrinsic, Load, Step, Store
from tc_onnx.kernels.spelling import ATOM, Spelled, Speller, commented, indented
from tc_onnx.lang.dtypes import DType
from tc_onnx.lang.ir import Call, Const, Expr
from tc_onnx.lang.operators import OPERATORS

_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long long"}
_TEMPLATES = ("min", "max", "trunc_div", "trunc_mod")  # operators of the language that the prelude defines


def render(program: Program, description: str, *, may_run_alone: bool) -> str:
    spell = _CudaSpeller()
    parameters = [
        f"{'const ' * (buffer.scope == 'input')}{spell.type(buffer.dtype)} *__restrict__ {spell.name(buffer)}"
        for buffer in program.tensors
    ]
    parameters += ["char *scratch", "unsigned *__restrict__ state", *(f"long long {spell(n)}" for n in program.sizes)]
    shares = any(buffer.scope == "shared" for buffer in program.starts)  # even an empty buffer has an address
    places = ["extern __shared__ __align__(16) char shared[];"] * shares
    for buffer, start in program.starts.items():
        pointer = f"{spell.type(buffer.dtype)} *"
        places.append(f"{pointer}const {spell.name(buffer)} = ({pointer})({buffer.scope} + {spell(start, 9)});")
    bounds = f"{program.launch.threads}{', 1' * may_run_alone}"
    lines = [
        *commented(description),
        "",
        _prelude(),
        f'extern "C" __global__ void __launch_bounds__({bounds}) {program.name}(',
        *indented([", ".join(parameters)]),
        ") {",
        *indented([*places, *spell.steps(program.body)]),
        "}",
    ]
    return "\n".join(lines) + "\n"


@cache
def _prelude() -> str:
    return files(__package__).joinpath("prelude.cuh").read_text()


def _is_widest(dtype: DType) -> bool:
    return dtype.lanes * dtype.itemsize == WIDEST_ACCESS


class _CudaSpeller(Speller):
    def type(self, dtype: DType) -> str:
        if dtype.lanes > 1 and dtype.is_narrow:  # in pairs, or the compiler would take its accesses apart
            return f"tc_vector<unsigned, {dtype.lanes // 2}>"
        if dtype.lanes > 1:
            return f"tc_vector<{self.type(dtype.with_lanes(1))}, {dtype.lanes}>"
        if dtype.kind in "iu":
            return f"{'unsigned ' if dtype.kind == 'u' else 'signed ' * (dtype.bits == 8)}{_INTEGERS[dtype.bits]}"
        return "tc_bits" if dtype.is_narrow else dtype.name

    def non_finite(self, name: str, dtype: DType) -> str:
        return f"({dtype}){'TC_NAN' if name == 'nan' else 'TC_INFINITY'}"

    def spell(self, expr: Expr) -> Spelled:
        match expr:
            case Load(buffer, offset) if expr.dtype.lanes > 1:
                return f"tc_at<{self.type(expr.dtype)}>(&{self.element(buffer, offset)})", ATOM
            case Call("vector", args) if expr.dtype.is_narrow:
                pairs = (f"tc_pack({self.arguments(args[n : n + 2])})" for n in range(0, len(args), 2))
                return f"{{{{{', '.join(pairs)}}}}}", ATOM
            case Call("lane", (vector, Const(lane))) if expr.dtype.is_narrow:
                return f"tc_unpack({self(vector, ATOM)}.lane[{lane // 2}], {lane % 2})", ATOM
            case Call("vector", args):
                return f"{{{{{self.arguments(args)}}}}}", ATOM
            case Call("lane", (vector, lane)):
                return f"{self(vector, ATOM)}.lane[{self(lane)}]", ATOM
            case Call("address", (element,)):
                return f"&{self(element)}", ATOM
            case Call(op, args) if op in _TEMPLATES or op.startswith("wrapping_"):
                return f"tc_{op}<{self.type(expr.dtype)}>({self.arguments(args)})", ATOM
            case Call(op, args) if op not in (*OPERATORS, "cast", "blend"):
                return f"tc_{op}({self.arguments(args)})", ATOM
        return super().spell(expr)

    def step(self, step: Step) -> Iterator[str]:
        match step:
            case Intrinsic(name, arguments):
                yield f"tc_{name}({self.arguments(arguments)});"
            case Store(Buffer(scope="shared") as buffer, offset, value) if _is_widest(value.dtype):
                yield f"tc_store_shared<{self.type(value.dtype)}>(&{self.element(buffer, offset)}, {self(value)});"
            case Fail(fault):
                yield f"tc_fail({fault.value}); // {fault.name.lower().replace('_', ' ')}"
            case For(is_unrolled=is_unrolled):
                yield "#pragma unroll" if is_unrolled else "#pragma unroll 1"
                yield from super().step(step)
            case _:
                yield from super().step(step)
