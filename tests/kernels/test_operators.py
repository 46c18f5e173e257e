"""Every operator on every type that it takes, against the reference evaluator."""

from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tc_onnx.errors import InputError
from tc_onnx.kernels.workload import Workload
from tc_onnx.lang.dtypes import BY_NAME, INDEX
from tc_onnx.lang.evaluate import evaluate
from tc_onnx.lang.ir import Comprehension, Statement, Tensor, Var, call, index
from tc_onnx.lang.operators import OPERATORS
from tests.support.kernels import first_choice


@pytest.mark.parametrize("dtype", list(dict.fromkeys(BY_NAME.values())), ids=str)
def test_operators(runner, dtype):
    if dtype.is_float:
        values = np.array([-2.5, -1, -0.3, 0, 0.5, 1.5, 7, np.inf, np.nan], dtype.numpy)
    else:
        values = np.array([*dtype.limits, 0, 1, *np.array([-7, -1, 2, 31, 32, 64]).astype(dtype.numpy)], dtype.numpy)
    x, z = (grid.ravel() for grid in np.meshgrid(values, values[values != 0]))
    i, shape = Var("i", INDEX), (index(x.size),)
    a, b = Tensor("A", dtype, shape), Tensor("B", dtype, shape)
    statements = []
    for name, (_, arity) in OPERATORS.items():
        with suppress(InputError):
            value = call(name, *[a(i), b(i), a(i)][:arity])
            if name != "checked" and (dtype.is_float or not value.dtype.is_float):
                statements.append(Statement(Tensor(f"of_{name}", value.dtype, shape), (i,), value))
    comprehension = Comprehension("all", (a, b), tuple(s.target for s in statements), tuple(statements))

    actual = runner.run(first_choice(Workload(comprehension), runner.toolchain.host), [x, z])
    for statement, ours, exact in zip(statements, actual, evaluate(comprehension, [x, z]), strict=True):
        if statement.target.dtype.is_float:
            assert_allclose(ours, exact, rtol=8 * np.finfo(ours.dtype).eps, err_msg=statement.target.name)
        else:
            assert_array_equal(ours, exact, err_msg=statement.target.name)
