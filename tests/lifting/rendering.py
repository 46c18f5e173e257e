"""Lifts made from TC text, and what the two targets make of them."""

import ast
import warnings

import numpy as np

from tc_onnx.lang.dtypes import BOOL, BY_NAME, DOUBLE, INDEX, INT32
from tc_onnx.lang.ir import Comprehension, Statement, Tensor, Var, call, index, select
from tc_onnx.lang.operators import OPERATORS
from tc_onnx.lang.parser import parse
from tc_onnx.lang.transform import value_of
from tc_onnx.lifting.lifted import Argument, Lifted
from tc_onnx.lifting.program import Parameter
from tc_onnx.lifting.targets import numpy
from tests.lifting.statements import CASES

_OPERAND_KINDS = {
    "ARITHMETIC": "fiu", "ORDER": "fiub", "COMPARISON": "fiub", "REAL": "f", "SPECIAL": "f", "BITS": "iu",
    "LOGIC": "b", "SUBSCRIPT": "",
}  # fmt: skip


def as_lifted(comprehension, *, flat=(), conditions=()):
    """Each size is an argument that comes first. An output `A_out` updates `A`, and the others are returned."""
    if isinstance(comprehension, str):
        (comprehension,) = parse(comprehension).values()
    outputs = {tensor.name: tensor for tensor in comprehension.outputs}
    sizes = [Argument(Parameter(Tensor(v.name, INDEX, ()), is_value=True), v) for v in comprehension.size_variables]
    arrays = []
    for tensor in comprehension.inputs:
        updated = outputs.pop(f"{tensor.name}_out", None)
        parameter = Parameter(tensor, is_value=not (tensor.shape or updated), is_flat=tensor.name in flat)
        arrays.append(Argument(parameter, tensor, updated))
    return Lifted(comprehension.name, (*sizes, *arrays), comprehension.statements, (*outputs.values(),), conditions)


def case(name):
    return as_lifted(f"def {name}{CASES[name]}\n}}")


def numpy_function(lifted):
    module, scope = ast.parse(numpy.render(lifted)), {}
    assert not any(isinstance(node, ast.For | ast.While | ast.comprehension) for node in ast.walk(module))
    exec(compile(module, "lifted", "exec"), scope)
    return scope[module.body[-1].name]


def run_numpy(function, lifted, inputs, sizes):
    """The outputs, from copies of the inputs. A warning is an error."""
    given = {tensor.name: np.array(array) for tensor, array in zip(lifted.comprehension.inputs, inputs, strict=True)}
    args = [sizes.get(a.parameter.name, given.get(a.parameter.name)) for a in lifted.arguments]
    args = [np.asarray(x).item() if a.parameter.is_value else x for a, x in zip(lifted.arguments, args, strict=True)]
    with warnings.catch_warnings(action="error"):
        results = function(*args)
    results = results if isinstance(results, tuple) else [results] * len(lifted.returned)
    return [*(given[a.parameter.name] for a in lifted.arguments if a.updated), *results]


def run_stablehlo(text, inputs):
    """Compiles the module with XLA, and runs it."""
    import jax
    from jax.extend.backend import get_backend, get_compile_options

    backend = get_backend("cpu")
    options = get_compile_options(1, 1, env_options_overrides={"xla_backend_optimization_level": 0})
    with jax.enable_x64():
        executable = backend.compile_and_load(text, backend.devices()[:1], options)
        return [np.asarray(result) for result in executable.execute([jax.device_put(x) for x in inputs])]


def inputs_for(comprehension, sizes, seed=0):
    """Small numbers of both signs, with zeros among the integers."""
    chance = np.random.default_rng(seed)
    shapes = ([value_of(extent, sizes) for extent in tensor.shape] for tensor in comprehension.inputs)
    arrays = (np.asarray(3 * chance.standard_normal(shape)) for shape in shapes)
    dtypes = (tensor.dtype for tensor in comprehension.inputs)
    return [(x if t.is_float else x.astype(int)).astype(t.numpy) for x, t in zip(arrays, dtypes, strict=True)]


def assert_equal_outputs(outputs, results, expected):
    for tensor, result, reference in zip(outputs, results, expected, strict=True):
        tolerance = 1e-5 if tensor.dtype.bits < 64 else 1e-11
        if tensor.dtype.is_narrow:
            assert result.dtype == reference.dtype
            result, reference = np.float32(result), np.float32(reference)
        np.testing.assert_allclose(result, reference, tolerance, tolerance, err_msg=tensor.name, strict=True)


def every_operator(but=()):
    """A statement for each, and inputs that pair ordinary numbers, ties and special values."""
    reals = [-np.inf, -7.5, -2.5, -1.5, -0.5, -0.0, 0.0, 0.25, 0.5, 1.0, 2.0, 3.5, np.inf, np.nan]
    numbers = {DOUBLE: reals, INT32: [-70, -7, -1, 1, 2, 3, 33], BY_NAME["uint8"]: [1, 2, 7, 200], BOOL: [False, True]}
    i, tensors, inputs, statements = Var("i", INDEX), [], [], []
    for dtype, values in numbers.items():
        grids = [grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype.numpy)] * 2)]
        x, y = (Tensor(f"{name}_{dtype}", dtype, (index(len(values) ** 2),)) for name in "xy")
        tensors, inputs = [*tensors, x, y], [*inputs, *grids]
        for op, (kind, arity) in OPERATORS.items():
            if op not in but and dtype.kind in _OPERAND_KINDS[kind.name]:
                value = call(op, *(x(i), y(i), x(i))[:arity])
                if kind.name == "SPECIAL" and arity == 1 and op != "logb":  # libraries differ at the poles
                    value = select(call("and", x(i) >= 0.1, x(i) < 9), value, x(i))
                statements.append(Statement(Tensor(f"{op}_{dtype}", value.dtype, x.shape), (i,), value))
    outputs = tuple(statement.target for statement in statements)
    return as_lifted(Comprehension("operators", tuple(tensors), outputs, tuple(statements))), inputs
