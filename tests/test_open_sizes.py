"""One bundle for all sizes of the dimensions that are not pinned."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

import tc_onnx
from tests.gpu.bridge import open_bridged
from tests.support.bundles import manifest, optimised
from tests.support.models import decoder, model_from_text, normal, oracle, transformer

SIZES = [(1, 1), (1, 16), (3, 37), (2, 130), (0, 5)]
MASKED = model_from_text("""g (float[n, 8] q, float[keys, 8] k, float[total] mask) => (y) {
    t = Transpose(k)  s = MatMul(q, t)  m = Add(s, mask)  again = Max(m, s)  p = Softmax(again)  y = MatMul(p, k)
}""")


def tokens(batch, length):
    random = np.random.default_rng(length)
    mask = np.arange(length) < random.integers(1, length + 1, (batch, 1))
    return {"ids": random.integers(0, 101, (batch, length)), "mask": mask.astype(np.int64)}


def assert_agrees(session, model, feed):
    for actual, expected in zip(session.run(None, feed), oracle(model, feed), strict=True):
        assert_allclose(actual, expected, atol=2e-5, rtol=1e-5, strict=True)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    model = transformer(layers=1)
    return model, optimised(model, tmp_path_factory.mktemp("encoder"), dims={"length": (16, 64)})


@pytest.mark.parametrize(("batch", "length"), SIZES)
def test_an_encoder_runs_inside_and_outside_its_range(encoder, batch, length):
    model, bundle = encoder
    if batch:
        assert_agrees(tc_onnx.load(bundle), model, tokens(batch, length))
    else:
        assert tc_onnx.load(bundle).run(None, tokens(batch, length))[0].shape == (0, length, 48)


def test_the_manifest_says_what_was_tuned_for(encoder):
    found = manifest(encoder[1])
    assert (found["nodes"]["after"], found["refusals"]) == (1, [])
    assert found["open_dimensions"] == {"batch": [1], "length": [16, 32, 64]}
    assert found["typical_shapes"] == {"ids": [1, 32], "mask": [1, 32]}


def test_inputs_that_disagree_are_an_error(encoder):
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*disagree"):
        tc_onnx.load(encoder[1]).run(None, tokens(2, 9) | {"mask": tokens(2, 8)["mask"]})


def test_an_encoder_on_the_gpu(tmp_path, gpu, standin):
    model = transformer(layers=1)
    with standin.installed():
        bundle = optimised(model, tmp_path, cuda_arch=gpu.architecture, tf32=False)
    files = bundle / "model.onnx", bundle / manifest(bundle)["library"]
    for batch, length in SIZES[:3]:  # a bridged session keeps the sizes of its first run
        assert_agrees(open_bridged(*files), model, tokens(batch, length))
    assert open_bridged(*files).run(None, tokens(0, 5))[0].shape == (0, 5, 48)


def test_a_decoder_with_a_cache_needs_no_flags(tmp_path):
    model = decoder()
    bundle = optimised(model, tmp_path)
    sizes = {name: tuned[0] for name, tuned in manifest(bundle)["open_dimensions"].items()}
    assert sizes["total"] == sizes["past"] + sizes["length"]
    assert not {"MatMul", "Softmax", "Concat"} & {refusal["operator"] for refusal in manifest(bundle)["refusals"]}
    session = tc_onnx.load(bundle)
    for batch, past, length in [(1, 0, 9), (1, 9, 1), (2, 40, 3)]:
        cache = {name: normal(batch, 2, past, 8, seed=seed) for seed, name in enumerate(("keys", "values"))}
        mask = np.ones((batch, past + length), np.int64)
        assert_agrees(session, model, tokens(batch, length) | cache | {"mask": mask})


def test_sizes_with_different_names_may_broadcast_either_way(tmp_path):
    model = model_from_text("g (float[a] x, float[b] y) => (z) { s = Sin(x)  t = Add(s, y)  z = Cos(t) }")
    bundle = optimised(model, tmp_path)
    assert [refusal["operator"] for refusal in manifest(bundle)["refusals"]] == ["Add"]
    for a, b in [(5, 5), (1, 7), (7, 1), (0, 1)]:
        assert_agrees(tc_onnx.load(bundle), model, {"x": normal(a), "y": normal(b)})


def test_a_mask_of_another_length_does_not_split_attention(tmp_path):
    bundle = optimised(MASKED, tmp_path)
    assert manifest(bundle)["refusals"] == []
    for keys, total in [(37, 37), (37, 1), (1, 1), (0, 1)]:
        assert_agrees(tc_onnx.load(bundle), MASKED, {"q": normal(3, 8), "k": normal(keys, 8), "mask": normal(total)})


def test_a_mask_that_does_not_broadcast_is_an_error(tmp_path):
    session = tc_onnx.load(optimised(MASKED, tmp_path))
    for total in (0, 4, 6):
        with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*do not broadcast"):
            session.run(None, {"q": normal(3, 8), "k": normal(5, 8), "mask": normal(total)})


def test_a_computed_zero_that_would_copy_a_size_is_an_error(tmp_path):
    body = "s = Shape<start = 1, end = 2>(x)  t = Concat<axis = 0>(s, rest)  r = Reshape(x, t)  y = Sin(r)"
    model = model_from_text(f"g (float[b, n, 4] x) => (y) {{ {body} }}", rest=[-1])
    session = tc_onnx.load(optimised(model, tmp_path))
    assert_agrees(session, model, {"x": normal(2, 3, 4)})
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*Reshape a 0"):
        session.run(None, {"x": normal(2, 0, 4)})


def test_a_placeholder_is_no_name(tmp_path):
    model = model_from_text("g (float[None, None] x) => (y) { y = Softmax(x) }")
    for shapes in ({}, {"x": (2, 5)}):
        assert_agrees(tc_onnx.load(optimised(model, tmp_path, input_shapes=shapes)), model, {"x": normal(2, 5)})


def test_an_input_with_no_rank_keeps_none(tmp_path):
    body = "p = GlobalAveragePool(x)  c = Conv(p, w)  s = Sin(u)  y = Mul(c, s)"
    model = model_from_text(f"g (float[] x, float[n] u) => (y) {{ {body} }}", w=normal(2, 3, 1))
    bundle = optimised(model, tmp_path, dims={"n": (4, 16)})
    assert manifest(bundle)["open_dimensions"] == {"n": [4, 8, 16]}
    assert onnx.load(bundle / "model.onnx").graph.input == model.graph.input
    assert_agrees(tc_onnx.load(bundle), model, {"x": normal(2, 3, 5), "u": normal(7)})


def test_a_rank_that_onnx_infers_wrongly(tmp_path):
    body = "t = Sin(x)  s = Squeeze(t, none)  y = Softmax<axis = 0>(s)"
    model = model_from_text(f"g (float[1, n] x) => (y) {{ {body} }}", none=np.zeros(0, np.int64))
    for dims in ({}, {"n": 5}):
        assert_agrees(tc_onnx.load(optimised(model, tmp_path, dims=dims)), model, {"x": normal(1, 5)})


@pytest.mark.parametrize("length", [1, 5])
def test_pinning_decides_a_branch_whose_other_arm_does_not_fit(tmp_path, length):
    text = """g (float[2, n] x) => (y) {
        t = Tanh(x)  s = Shape<start = 1>(t)  c = Equal(s, one)
        y = If(c) <then_branch = a () => (float[] p) { p = MatMul(t, narrow) },
                   else_branch = b () => (float[] q) { q = MatMul(t, wide) }>
    }"""
    model = model_from_text(text, one=[1], narrow=normal(1, 3), wide=normal(5, 3))
    assert_agrees(tc_onnx.load(optimised(model, tmp_path, dims={"n": length})), model, {"x": normal(2, length)})


def test_real_inputs_that_belie_a_name_set_its_dimensions_apart(tmp_path):
    model = model_from_text("g (float[n] x, float[n] y) => (z) { s = Sin(x)  z = Concat<axis = 0>(s, y) }")
    np.savez(tmp_path / "feed.npz", x=normal(3), y=normal(8))
    session = tc_onnx.load(optimised(model, tmp_path, load_inputs=tmp_path / "feed.npz"))
    assert_agrees(session, model, {"x": normal(11), "y": normal(2)})


def test_a_size_that_depends_on_data(tmp_path):
    model = model_from_text(
        "g (float[40] x) => (y) { p = Greater(x, zero)  c = Compress(x, p)  e = Exp(c)  y = Softmax(e) }",
        zero=np.float32(0),
    )
    bundle = optimised(model, tmp_path)
    assert [refusal["operator"] for refusal in manifest(bundle)["refusals"]] == ["Compress"]
    for x in (normal(40), np.abs(normal(40)), -np.abs(normal(40))):
        assert_agrees(tc_onnx.load(bundle), model, {"x": x})


def test_a_size_is_read_where_it_first_appears_if_no_input_has_it_whole(tmp_path):
    body = "c = Concat<axis = 0>(x, x)  q = QuantizeLinear(c, s)  y = Cast<to = 1>(q)"
    model = model_from_text(f"g (float[n] x) => (y) {{ {body} }}", s=np.float32(0.5))
    session = tc_onnx.load(optimised(model, tmp_path))
    for n in (1, 6):
        assert_agrees(session, model, {"x": normal(n)})


@pytest.mark.parametrize("opset", [11, 22])
def test_a_window_that_does_not_fit(tmp_path, opset):
    model = model_from_text(
        """g (float[1, 1, n] x) => (a, m) {
            a = AveragePool<kernel_shape = [3], strides = [2], count_include_pad = 1>(x)
            m = MaxPool<kernel_shape = [4], strides = [3], pads = [0, 1]>(x)
        }""",
        opset=opset,
        ir_version=10,
    )
    bundle = optimised(model, tmp_path)
    assert manifest(bundle)["refusals"] == []
    for n in range(1, 9):
        assert_agrees(tc_onnx.load(bundle), model, {"x": normal(1, 1, n)})


def test_an_input_too_small_for_a_convolution_is_an_error(tmp_path):
    model = model_from_text("g (float[1, 2, n] x) => (y) { y = Conv(x, w) }", w=normal(3, 2, 5))
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*too small"):
        tc_onnx.load(optimised(model, tmp_path)).run(None, {"x": normal(1, 2, 2)})


def test_a_size_past_the_limit_is_an_error_that_names_it(tmp_path):
    session = tc_onnx.load(optimised(model_from_text("g (float[n, m] x) => (y) { y = Sin(x) }"), tmp_path))
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*below 2\^31"):
        session.run(None, {"x": np.empty((1 << 31, 0), np.float32)})


def test_a_model_that_runs_at_no_plausible_size_names_its_dimensions(tmp_path):
    model = model_from_text("g (float[1, n] x) => (y) { y = Reshape(x, shape) }", shape=np.array([7, 11]))
    with pytest.raises(tc_onnx.InputError, match=r"does not run on x:1x128.*--dim n=128"):
        optimised(model, tmp_path)
    assert manifest(optimised(model, tmp_path, dims={"n": 77}))["input_shapes"] == {"x": [1, 77]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"length": (9, 3)}}, "the smaller one first"),
        ({"dims": {"size": (3, 9)}}, "no dimension named 'size'"),
        ({"dims": {"length": (3, 9)}, "input_shapes": {"ids": (1, 4)}}, "has a range, but"),
    ],
)
def test_a_bad_range(tmp_path, options, message):
    with pytest.raises(tc_onnx.InputError, match=message):
        optimised(transformer(layers=1), tmp_path, **options)
