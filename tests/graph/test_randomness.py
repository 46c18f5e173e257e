import onnx.parser
import pytest

from tc_onnx.graph.model import Model
from tc_onnx.graph.randomness import draws
from tests.support.models import model_from_text, normal, oracle, saved

OVERLOADS = {"noisy": "RandomNormalLike", "steady": "Neg"}


@pytest.mark.parametrize("order", [1, -1])
def test_only_the_overload_that_draws_is_random(tmp_path, order):
    proto = model_from_text("g (float[9] x) => (a, b) { a = own.F:noisy(x)  b = own.F:steady(x) }", ir_version=10)
    proto.opset_import.add(domain="own", version=1)
    for overload, op in list(OVERLOADS.items())[::order]:
        header = f'<domain: "own", overload: "{overload}", opset_import: ["": 20]>'
        proto.functions.append(onnx.parser.parse_function(f"{header} F (x) => (y) {{ y = {op}(x) }}"))
    x = normal(9)
    assert [y.tolist() == (-x).tolist() for y in oracle(proto, {"x": x})] == [False, True]
    assert draws(Model(saved(proto, tmp_path))) == ["a"]
