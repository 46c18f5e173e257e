"""Each of our declarations of ONNX Runtime's interface becomes a static assertion against its real header."""

import re
import subprocess
from pathlib import Path

from onnx import TensorProto

from tc_onnx.bundle.devices import c_file

BRIDGE = Path(__file__).parents[1] / "gpu/bridge"

CONSTANTS = {
    "ORT_FAIL": "ORT_FAIL",
    "ORT_INVALID_ARGUMENT": "ORT_INVALID_ARGUMENT",
    "ORT_ARENA_ALLOCATOR": "OrtArenaAllocator",
    "ORT_DEFAULT_MEMORY": "OrtMemTypeDefault",
    "ORT_ANY_TYPE": "ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED",
    "ORT_VARIADIC": "INPUT_OUTPUT_VARIADIC",
    "ADD_OP": "SLOT(CustomOpDomain_Add)",
    "GET_DATA": "SLOT(GetTensorMutableData)",
    "GET_OUTPUT": "SLOT(KernelContext_GetOutput)",
    "GET_STREAM": "SLOT(KernelContext_GetGPUComputeStream)",
    "SLOT_COUNT": "SLOT(KernelContext_ParallelFor) + 1",
}
# The first function and the first field of an op that the version after ours has.
BEYOND = {17: ("SessionOptionsAppendExecutionProvider_VitisAI", "GetMayInplace")}
BASE_FIELDS = {"get_api": "GetApi", "get_version": "GetVersionString"}
OP_FIELDS = {
    "version": "version",
    "create_v1": "CreateKernel",
    "name": "GetName",
    "provider": "GetExecutionProviderType",
    "input_type": "GetInputType",
    "input_count": "GetInputTypeCount",
    "output_type": "GetOutputType",
    "output_count": "GetOutputTypeCount",
    "compute_v1": "KernelCompute",
    "destroy": "KernelDestroy",
    "input_characteristic": "GetInputCharacteristic",
    "output_characteristic": "GetOutputCharacteristic",
    "input_memory": "GetInputMemoryType",
    "fewest_inputs": "GetVariadicInputMinArity",
    "inputs_are_homogeneous": "GetVariadicInputHomogeneity",
    "fewest_outputs": "GetVariadicOutputMinArity",
    "outputs_are_homogeneous": "GetVariadicOutputHomogeneity",
    "create": "CreateKernelV2",
    "compute": "KernelComputeV2",
    "optional": "InferOutputShapeFn",
}
ALWAYS_NULL = ("create_v1", "compute_v1", "optional")


def declarations():
    """Those of a bundle's library, and of the bridge that stands in for the CUDA provider."""
    [entry] = re.findall(r"^.*RegisterCustomOps\(.*\)", c_file("custom_ops.c"), re.M)
    macros = re.findall(r"^#define ORT_.*", (BRIDGE / "interfaces.h").read_text(), re.M)
    slots = re.findall(r"^enum .*", (BRIDGE / "bridge.c").read_text(), re.M)
    return "\n".join([c_file("ort.h"), f"{entry};", *macros, *slots])


def claims(text):
    """Pairs of what is claimed and its condition. A declaration that the tables above lack is an error."""
    constants = dict(re.findall(r"\b([A-Z_]+) = (\d+)", text))
    newer_function, newer_field = BEYOND[int(constants.pop("ORT_API_VERSION"))]
    for name in constants:
        yield f"value of {name}", f"int(ours::{name}) == int({CONSTANTS[name]})"
    for name in re.findall(r"^#define ORT_(?!FUNCTION)(\w+)", text, re.M):
        ours = f"decltype(ORT_{name})"
        yield f"slot of {name}", f"{ours}::slot == SLOT({name})"
        yield f"signature of {name}", f"alike<{ours}::pointer, decltype(OrtApi::{name})>"
        yield f"version of {name}", f"SLOT({name}) < SLOT({newer_function})"
    base, op = re.findall(r"struct (?:ort_op )?\{(.*?)\}", text, re.S)
    yield from field_claims(base, "ours::ort_base", "OrtApiBase", BASE_FIELDS)
    yield from field_claims(op, "ours::ort_op", "OrtCustomOp", OP_FIELDS)
    yield "size of ort_op", f"sizeof(ours::ort_op) >= offsetof(OrtCustomOp, {newer_field})"
    yield "signature of RegisterCustomOps", "alike<decltype(&ours::RegisterCustomOps), RegisterCustomOpsFn>"
    for number in range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1):  # a library's tables have ONNX's numbers
        name = TensorProto.DataType.Name(number)
        yield f"number of {name}", f"ONNX_TENSOR_ELEMENT_DATA_TYPE_{name} == {number}"


def field_claims(body, ours, theirs, their_names):
    for line in body.strip().splitlines():
        name = re.search(r"(\w+)(?:\)\(|;|\[)", line)[1]
        yield f"offset of {name}", f"offsetof({ours}, {name}) == offsetof({theirs}, {their_names[name]})"
        if name not in ALWAYS_NULL:
            yield f"type of {name}", f"alike<decltype({ours}::{name}), decltype({theirs}::{their_names[name]})>"


def false_claims(text, ort_cpp):
    lines = ["#include <stddef.h>", "#include <stdint.h>", "namespace ours {", text, "}", '#include "abi.hpp"']
    lines += ["using ours::ort_status;", *(f'static_assert({test}, "<{what}>");' for what, test in claims(text))]
    folders = (f"-I{folder}" for folder in (Path(__file__).parent, ort_cpp / "include/onnxruntime/core/session"))
    command = ["c++", "-std=c++17", "-fsyntax-only", *folders, "-xc++", "-"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    failed = set(re.findall(r"error: static.assert.*<(\w+ of \w+)>", done.stderr))
    assert (done.stderr.count("error:"), bool(done.returncode)) == (len(failed), bool(failed)), done.stderr
    return failed


def test_our_declarations_agree_with_the_header(ort_cpp):
    assert false_claims(declarations(), ort_cpp) == set()


def test_every_call_goes_through_a_declaration():
    sources = [*map(c_file, ("custom_ops.c", "cpu_ops.c", "cuda_ops.c")), *map(Path.read_text, BRIDGE.glob("*.c"))]
    assert not any(re.search(r"\bort\[|ORT_FUNCTION", source) for source in sources)
    used = {name for source in sources for name in re.findall(r"\bORT_(\w+)\(", source)}
    assert {f"slot of {name}" for name in used} == {what for what, _ in claims(declarations()) if "slot of" in what}


def test_each_kind_of_mistake_is_found(ort_cpp):
    count, kind = "    size_t (*input_count)(const ort_op *);\n", "    int (*output_type)(const ort_op *, size_t);\n"
    mistakes = [
        ("(274,", "(273,", "slot of KernelContext_ParallelFor"),
        (
            "(60, ort_status *, void *, int *",
            "(60, ort_status *, void *, size_t *",
            "signature of GetTensorElementType",
        ),
        (
            "(75, ort_status *, void *, size_t, void **",
            "(75, ort_status *, size_t, void **",
            "signature of AllocatorAlloc",
        ),
        (
            "(90, ort_status *, void *, size_t, void **",
            "(90, ort_status *, void *, size_t, void *",
            "signature of KernelContext_GetInput",
        ),
        ("(93, void,", "(93, ort_status *,", "signature of ReleaseStatus"),
        ("ORT_VARIADIC = 2", "ORT_VARIADIC = 1", "value of ORT_VARIADIC"),
        ("GET_DATA = 51", "GET_DATA = 52", "value of GET_DATA"),
        (count + kind, kind + count, "offset of input_count", "offset of output_type"),
        ("size_t (*output_count)", "int (*output_count)", "type of output_count"),
        ("(uint32_t version)", "(uint64_t version)", "type of get_api"),
        ("optional[7]", "optional[2]", "size of ort_op"),
        ("(void *options, ", "(", "signature of RegisterCustomOps"),
    ]
    text = declarations()
    for right, wrong, *_ in mistakes:
        text = text.replace(right, wrong)
    assert false_claims(text, ort_cpp) == {claim for _, _, *claimed in mistakes for claim in claimed}
