import numpy as np
import pytest

from tc_onnx.errors import InputError
from tc_onnx.lang.dtypes import BY_NAME
from tc_onnx.lang.parser import parse
from tc_onnx.lang.printer import format_comprehension
from tc_onnx.lang.transform import bind_sizes
from tests.support.comprehensions import random_case

SIGNATURE = "float(N) X, float(M) Z, float(T) F, float(C, N) A, float(O, C, T) W, int32(2) Step, float gain"
SIZES = {"N": 11, "M": 7, "T": 3, "C": 2, "O": 4}


def definition(body, outputs="Y"):
    return parse(f"def f({SIGNATURE}) -> ({outputs}) {{\n{body}\n}}")["f"]


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("Y(p) +=! X(p + t) * F(t)", (9,)),
        ("Y(o, p) +=! A(c, 2 * p + t) * W(o, c, t)", (4, 5)),
        ("Y(c, p) max=! A(c, 3 * p + u) where u in 0:2", (2, 4)),
        ("Y(p) = X(4 * p)", (3,)),
        ("Y(p) = X(p) + Z(p)", (7,)),
        ("Y(p) = X(p + 2)", (9,)),
        ("Y(p) = X(N - 1 - p)", (11,)),
        ("Y(p) = X(p / 2)", (22,)),
        ("Y(p) +=! X(max(p + t, 0)) where p in 0:7, t in -1:2", (7,)),
        ("Y(p, q) = X(p) * Z(q) * F(p + q)", (11, 7)),
        ("Y(p) = 1.5 where exists X(p)", (11,)),
        ("Y(p) = p < M ? Z(p) : X(p) where exists X(p)", (11,)),
        ("Y(p) = X(Step(0) * p) where p in 0:X.0 / 2", (5,)),
        ("Y +=! X(p) * gain", ()),
    ],
)
def test_inferred_shapes(body, shape):
    assert bind_sizes(definition(body), SIZES).outputs[0].sizes == shape


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("1 + 2", "int32"),
        ("5000000000", "int64"),
        ("2E-3", "float"),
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


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Y(p) = X(p) $ 1", "unknown character '\\$'"),
        ("Y(p) X(p)", "found 'X'"),
        ("Y(p) = Missing(p)", "'Missing' is neither a builtin nor a tensor"),
        ("Other(p) = X(p)", "'Y' is never assigned"),
        ("Y(p, p) = X(p)", "'p' is already defined"),
        ("Y(p) = X(p) where v = 1, v = 2", "'v' is already defined"),
        ("X(p) = Z(p)", "inputs are read-only"),
        ("Y(p) = A(p)", "needs 2 subscripts, not 1"),
        ("Y(p) = exp(X(p), 1)", "takes 1 argument, not 2"),
        ("Y(p) = X(p) * N(p)", "takes no subscripts"),
        ("Y(p) = X(p) * A", "needs 2 subscripts, not 0"),
        ("Y(p) = X(p) where p in 0:Step(0)", "only numbers and size variables"),
        ("Y(p) = A(c, p)", "'c' is only on the right"),
        ("Y(p) = X(gain)", "subscript must be an integer"),
        ("Y(p) = X(p) ? 1 : 0", "condition must be bool"),
        ("Y(p) = X(p) && X(p)", "needs bool operands"),
        ("Y(p) = half(X(p))\nY(p) = X(p)", "holds half"),
        ("Y(p) = half(X(p))\nY(p) max= half(X(p))", "a reduction folds in float"),
        ("Y(p) = uint8(300) + X(p)", "does not fit"),
        ("Y(p) = Step(p)\nY(p) = X(p)", "holds int32"),
        ("Y(p) = Step(p + 2)", "range of 'p' is empty"),
        ("Y(p) = X(p) where p in 9:5", "ends before it starts"),
        ("Y(c, p) max=! A(c, 3 * p + u)", "no range can be inferred for 'p', 'u'"),
        ("Y(p, q) = X(p)", "no range can be inferred for 'q'"),
        ("Y(p) = X(Step(0) * p)", "no range can be inferred"),
        ("Y(p) = X(p - 1)", "reads outside 'X'"),
        ("Y = " + "(1 + " * 3000 + "1" + ")" * 3000, "nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_diagnostics(body, message):
    with pytest.raises(InputError, match=message):
        definition(body)


def test_an_error_points_at_its_place():
    with pytest.raises(InputError) as caught:
        definition("Y(p) = X(p) + Missing(p)")
    heading, line, caret = str(caught.value).splitlines()
    assert heading.startswith("line 2:")
    assert line[caret.index("^") :].startswith("Missing")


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
