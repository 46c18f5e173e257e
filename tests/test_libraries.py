"""What a bundle for a GPU that is not here leaves to ONNX Runtime."""

from types import SimpleNamespace

import numpy as np
import pytest

from tc_onnx.compilation import Compiler
from tc_onnx.fuse.policy import GPU_APPETITE
from tc_onnx.graph.analysis import analyse
from tc_onnx.graph.model import Model
from tc_onnx.graph.pinning import pin
from tc_onnx.kernels.cuda.target import Target, typical_gpu
from tc_onnx.libraries import left_to_libraries
from tc_onnx.tune.cuda import CudaBackend
from tests.support.models import model_from_text, normal, saved, transformer

WEIGHTS = {"w": normal(512, 512), "b": normal(512), "thin": normal(512, 2), "f": normal(64, 64, 3, 3), "c": normal(64)}
CONV = "Conv<pads=[1, 1, 1, 1]>(image, f)"


def left(proto, folder, **shapes):
    model = Model(saved(proto, folder))
    backend = CudaBackend(None, folder, 1, Target(typical_gpu("sm_75")), is_here=False)
    tuner = SimpleNamespace(backend=backend, fastest=lambda rivals, weight_bytes: 0)
    compiler = Compiler(analyse(model, pin(model, shapes, {})), tuner, GPU_APPETITE)
    return " ".join(node.proto.op_type for node in left_to_libraries(compiler))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("p = MatMul(x, thin)  y = Relu(p)", ""),
        ("p = MatMul(x, w)  y = Add(p, b)", "MatMul Add"),
        ("p = MatMul(x, w)  a = Add(p, b)  y = Gelu(a)", "MatMul Add Gelu"),
        ("p = MatMul(x, w)  y = Add(p, x)", "MatMul Add"),
        ("t = Transpose(x)  p = MatMul(t, w)  y = Flatten<axis=0>(p)", "Transpose MatMul Flatten"),
        ("p = MatMul(x, w)  a = Add(p, b)  r = Add(a, x)  y = LayerNormalization(r, b, b)", "MatMul"),
        ("p = MatMul(x, w)  s = Sigmoid(p)  g = Mul(p, s)  y = Mul(g, x)", "MatMul"),
        ("p = MatMul(x, w)  m = Softmax(p)  q = MatMul(m, thin)  y = Relu(q)", "MatMul"),
        (f"p = {CONV}  n = BatchNormalization(p, c, c, c, c)  y = Relu(n)", "Conv BatchNormalization Relu"),
        (f"p = {CONV}  a = Add(p, image)  y = Relu(a)", "Conv"),
    ],
)
def test_a_large_product_takes_along_only_what_a_kernel_could_not_gain_on(tmp_path, body, expected):
    model = model_from_text(f"g (float[512, 512] x, float[1, 64, 56, 56] image) => (y) {{ {body} }}", **WEIGHTS)
    assert left(model, tmp_path) == expected


def test_a_large_layer_keeps_its_attention_and_its_norms_with_their_biases(tmp_path):
    found = left(transformer(layers=1, width=384, heads=12, dtype=np.float32), tmp_path, ids=(8, 128))
    keys_queries_values, output, wide, narrow = (
        "MatMul Add " * 3,
        "MatMul ",
        "MatMul Add Div Erf Add Mul Mul ",
        "MatMul",
    )
    assert found == keys_queries_values + output + wide + narrow
