import pytest

from tc_onnx.lifting.checking import by_evaluating
from tc_onnx.lifting.hints import Hints
from tc_onnx.lifting.lift import lift
from tc_onnx.lifting.program import Refusal
from tc_onnx.lifting.sources.mlir import read
from tests.lifting.mlir import corpus, samples


def _lift_and_run(program, arguments):
    return by_evaluating()(lift(program), arguments)


@pytest.mark.parametrize("name", corpus.SIZES)
def test_a_polybench_kernel_lifts_at_its_full_size(name):
    program = read(corpus.TEXT, Hints(name))
    lifted = lift(program).comprehension
    arrays = {parameter.tensor for parameter in program.parameters if not parameter.is_value}
    assert {tensor for tensor in lifted.inputs if tensor.shape} == arrays
    assert any(statement.reduction == "add" for statement in lifted.statements)


@pytest.mark.parametrize("name", ["symm", "trmm"])
def test_a_lift_does_not_trust_a_promise_of_structure(name):
    """The matrices are random, whatever their attributes say."""
    corpus.check_kernel(corpus.SMALL_TEXT, name, _lift_and_run)


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_a_lifted_sample_does_what_numpy_does(name):
    samples.check(samples.TEXT, name, *samples.SAMPLES[name], _lift_and_run)


def test_a_recurrence_is_refused_inside_its_loop():
    text = """func.func @f(%x: memref<1000xf64>) {
      affine.for %i = 1 to 1000 {
        %0 = affine.load %x[%i - 1] : memref<1000xf64>
        %1 = math.sin %0 : f64
        affine.store %1, %x[%i] : memref<1000xf64>
      }
      return
    }"""
    with pytest.raises(Refusal, match=r"^line [2-5]: "):
        lift(read(text, Hints()))
