import numpy as np
import pytest

from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension
from tests.support.comprehensions import random_case

SIGNATURE = "float(N) X, float(M) Z, float(T) F, float(C, N) A, float(O, C, T) W, int32(2) Step, float gain"


def definition(body, outputs="Y"):
    return parse(f"def f({SIGNATURE}) -> ({outputs}) {{\n{body}\n}}")["f"]


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("1 + 2", "int32"),
        ("5000000000", "int64"),
        ("2E-3", "float"),
        ("0x1F", "int32"),
        ("float16(gain)", "half"),
        ("rsqrt(4)", "float"),
        ("fdim(half(1), double(2))", "double"),
        ("Step(0) * gain", "float"),
        ("double(1) * gain", "double"),
        ("uint8(1) + uint16(1)", "uint16"),
        ("int8(1) + uint32(1)", "int32"),
        ("gain < 1", "bool"),
        ("exp(1)", "float"),
        ("max(Step(0), 1)", "int32"),
    ],
)
def test_result_types(expression, dtype):
    assert definition(f"Y = {expression}").outputs[0].dtype == BY_NAME[dtype]


def test_a_typed_literal_keeps_all_its_digits():
    assert definition("Y = double(0.1)").statements[0].value.value == 0.1
    assert definition("Y = 0.1").statements[0].value.value == float(np.float32(0.1))


def test_builtins_reserve_no_names():
    comprehension = parse("def f(float(N) exp) -> (information) { information(log) = exp(log) }")["f"]
    assert comprehension.statements[0].value.tensor.name == "exp"


@pytest.mark.parametrize("open_sizes", [False, True])
def test_printed_text_parses_to_the_same_ir(open_sizes):
    for seed in range(80):
        comprehension, _ = random_case(seed, most_statements=6, open_sizes=open_sizes)
        assert parse(format_comprehension(comprehension)) == {"random": comprehension}


@pytest.mark.parametrize(
    "expression",
    ["-inf", "nan", "-0.0", "-2147483648", "int64(1) + int64(2)", "1 - (2 - gain)", "-(-gain)", "bool(1)", "1e-12"],
)
def test_awkward_expressions_print_and_parse(expression):
    comprehension = definition(f"Y = {expression}")
    assert parse(format_comprehension(comprehension)) == {"f": comprehension}
