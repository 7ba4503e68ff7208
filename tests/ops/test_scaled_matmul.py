"""FP8: `scaled_matmul` and `quantize`."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from arrays import ROOM, VIEWS, assert_same, integers, product
from facts import skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook.runtime.emulated import Emulator

pytestmark = pytest.mark.slow

E4M3, E5M2, BFLOAT16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16
each_step = pytest.mark.parametrize("step", gb.kernels("scaled_matmul"), ids=lambda step: step.name)


def multiply(step, device, a, b, scale_a=1, scale_b=1, **options):
    skip_unless_runnable(step, device)
    options = {"out_dtype": np.float32} | options
    return gb.scaled_matmul(a, b, scale_a, scale_b, kernel=step, device=device, **options)


def powers(*shape):
    return (2.0 ** np.random.default_rng(shape).integers(-6, 7, shape)).astype(np.float32)


def scaled(a, b, scale_a, scale_b, dtype=np.float32):
    return product(a.astype(np.float32) * scale_a, b.astype(np.float32) * scale_b, dtype)


@each_step
def test_exact_on_awkward_shapes_with_a_scale_for_each_row_and_column(step, device):
    for m, n, k in [(1, 1, 1), (2, 4, 3), (35, 79, 19), (132, 260, 300), (1, 130, 705), (0, 5, 3), (5, 3, 0)]:
        operands = integers((m, k), E4M3), integers((k, n), E4M3, 1), powers(m, 1), powers(1, n)
        assert_same(multiply(step, device, *operands), scaled(*operands))


@pytest.mark.parametrize(
    "tile",
    [
        {"BM": 128, "BN": 256},
        {"BM": 128, "BN": 144, "CLUSTER_N": 2},
        {"BM": 64, "BN": 80, "SWAP": 1, "SPLITS": 2},
    ],
    ids=str,
)
def test_each_way_to_promote(tile, device):
    step = gb.step("scaled_matmul", "fp8_hopper").with_parameters(**tile)
    operands = integers((260, 656), E4M3), integers((304, 656), E4M3, 1).T, powers(260, 1), powers(1, 304)
    assert_same(multiply(step, device, *operands, out_dtype=None), scaled(*operands, BFLOAT16))


@each_step
@pytest.mark.parametrize(("left", "right"), list(itertools.product([E4M3, E5M2], repeat=2)))
def test_every_product_of_two_numbers(step, left, right, device):
    codes = np.arange(256, dtype=np.uint8)
    a, b = codes.view(left)[:, None], codes.view(right)[None]
    with np.errstate(invalid="ignore"):
        assert_same(multiply(step, device, a, b), a.astype(np.float32) * b.astype(np.float32))


@each_step
def test_every_form_of_scale(step, device):
    a, b = integers((20, 32), E4M3), integers((32, 24), E4M3, 1)
    forms = [0.5, np.float32(4), np.array(2.0), np.float32([8]), np.float32([[0.25]])]
    for scale_a, scale_b in zip([*forms, powers(40, 2)[::-2, :1]], [powers(1, 24), *forms], strict=True):
        assert_same(multiply(step, device, a, b, scale_a, scale_b), scaled(a, b, scale_a, scale_b))


@each_step
@settings(max_examples=10)
@given(st.tuples(*[st.sampled_from(list(VIEWS))] * 3), st.tuples(*[st.sampled_from([1, 16, 48, 65])] * 3))
def test_any_views(step, device, names, sizes):
    (m, n, k), room = sizes, np.full(ROOM, 7, np.float32)
    a, b = VIEWS[names[0]](integers(ROOM, E4M3), m, k), VIEWS[names[1]](integers(ROOM, E4M3, 1), k, n)
    expected, scales = room.copy(), (powers(m, 1), powers(1, n))
    VIEWS[names[2]](expected, m, n)[...] = scaled(a, b, *scales)
    multiply(step, device, a, b, *scales, out=VIEWS[names[2]](room, m, n))
    assert_same(room, expected)


@each_step
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 5, 32), (32, 8), (3, 5, 1), (1, 8)],
        [(3, 5, 32), (32, 8), (5, 1), (1,)],
        [(2, 1, 5, 32), (3, 32, 8), (2, 1, 1, 1), (3, 1, 8)],
        [(2, 3, 5, 16), (2, 3, 16, 8), (1,), (1,)],
        [(32,), (2, 32, 8), (1,), (2, 1, 8)],
        [(2, 5, 32), (32,), (2, 5, 1), (1,)],
    ],
    ids=str,
)
def test_batches_and_vectors_in_one_launch(step, shapes, device):
    operands = integers(shapes[0], E4M3), integers(shapes[1], E4M3, 1), powers(*shapes[2]), powers(*shapes[3])
    assert_same(multiply(step, device, *operands), scaled(*operands))
    assert gb.explain("scaled_matmul", *operands, kernel=step, device="emulator").count("fp8_") == 1


def test_promotion_protects_a_long_sum(device):
    a, b = np.random.default_rng(0).uniform(0, 1, (2, 16, 8192)).astype(E4M3)
    truth, step = product(a, b.T, np.float64), gb.step("scaled_matmul", "fp8_hopper")
    step = step.with_parameters(BM=64, BN=64, CLUSTER_M=1)  # a split along k would shorten the sum
    promoted, unpromoted = (
        abs(multiply(step.with_parameters(ACCUMULATORS=count), device, a, b.T) / truth - 1).max()
        for count in (2, 1)
    )
    assert promoted < 2.0**-9 and unpromoted > 30 * promoted


def test_out_may_overlap_an_operand_and_a_scale(device):
    out, b = np.zeros((16, 16), np.float32), integers((32, 16), E4M3)
    a, scale = out.view(E4M3)[:, :32], out[:, -1:]
    a[...], scale[...] = integers((16, 32), E4M3, 1), powers(16, 1)
    expected = scaled(a, b, scale, 1)
    assert_same(gb.scaled_matmul(a, b, scale, 1, out=out, device=device), expected)


def test_a_t4_gets_the_same_sums():
    a, b = integers((20, 40), E4M3), integers((40, 24), E5M2, 1)
    q, scale = gb.quantize(a.astype(np.float16) * 112, device=Emulator(75))
    assert_same(gb.scaled_matmul(q, b, scale, 2, device=Emulator(75)), scaled(q, b, scale, 2, BFLOAT16))


@pytest.mark.parametrize("fp8", [E4M3, E5M2])
@settings(max_examples=12)
@given(
    st.sampled_from(list(VIEWS)),
    st.sampled_from([None, -1, 0]),
    st.integers(1, 70),
    st.sampled_from([1, 8, 33, 80]),
)
def test_quantize_is_what_numpy_gives(fp8, device, view, axis, rows, cols):
    x = VIEWS[view](np.random.default_rng(rows).standard_normal(ROOM).astype(BFLOAT16), rows, cols)
    q, scale = gb.quantize(x, fp8, axis=axis, device=device)
    wide = x.astype(np.float32)
    expected = abs(wide).max(axis, keepdims=axis is not None) / np.float32(ml_dtypes.finfo(fp8).max)
    assert_same(scale, np.asarray(expected))
    assert_same(q, (wide / expected).astype(fp8))


@pytest.mark.parametrize(("axis", "shape"), [(None, (2, 2, 9001)), (-1, (2, 2, 9001)), (-2, (2501, 3))])
def test_a_few_long_lines_are_quantized_in_parts(device, axis, shape):
    x = np.random.default_rng(0).standard_normal(shape).astype(BFLOAT16)
    x.flat[-1] = 9
    q, scale = gb.quantize(x, axis=axis, device=device)
    expected = abs(x.astype(np.float32)).max(axis, keepdims=axis is not None) / np.float32(448)
    assert_same(scale, np.asarray(expected))
    assert_same(q, (x.astype(np.float32) / expected).astype(q.dtype))


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("axes", [(None, None), (-1, -2)])
def test_from_float32_to_a_result_without_leaving_the_gpu(library, axes):
    import cupy

    def multiply_in_fp8(x, w):
        (a, scale_a), (b, scale_b) = gb.quantize(x, axis=axes[0]), gb.quantize(w, "e5m2", axis=axes[1])
        return gb.scaled_matmul(a, b, scale_a, scale_b, out_dtype=np.float32)

    x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(70, 200), (200, 90)])
    xp = pytest.importorskip(library)
    if library == "torch" and not xp.cuda.is_available():
        pytest.skip("needs PyTorch's CUDA build")
    result = multiply_in_fp8(*(xp.from_dlpack(cupy.asarray(each)) for each in (x, w)))
    assert type(result).__module__.startswith(library)
    # On the host, one scale a tensor is a number, and the two are multiplied together first.
    np.testing.assert_allclose(cupy.from_dlpack(result).get(), multiply_in_fp8(x, w), rtol=2**-22)


def test_quantize_on_batches_zeros_and_what_is_not_finite(device):
    x = np.random.default_rng(0).standard_normal((2, 3, 20), np.float32)
    x[0, 0], x[1, 1, 4], x[1, 2, 5] = 0, np.inf, np.nan
    for axis in None, -1, -2:
        q, scale = gb.quantize(x, axis=axis, device=device)
        np.testing.assert_allclose(
            q.astype(np.float32) * scale, np.where(np.isinf(x), np.nan, x), 2**-4, 1e-4
        )


def test_from_bfloat16_to_a_result_in_pytorch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    x, weight = torch.randn(2, 20, 96, dtype=torch.bfloat16), torch.randn(40, 96, dtype=torch.bfloat16)
    (a, scale_a), (b, scale_b) = gb.quantize(x, axis=-1), gb.quantize(weight.T, torch.float8_e5m2, axis=-2)
    y = gb.scaled_matmul(a, b, scale_a, scale_b)
    assert (a.dtype, y.dtype) == (torch.float8_e4m3fn, torch.bfloat16)
    truth = x.double() @ weight.double().T
    assert (y - truth).norm() < 0.08 * truth.norm()
    assert "pack" not in gb.explain("scaled_matmul", a, b, scale_a, scale_b)


def test_refusals():
    a, b = integers((4, 16), E4M3), integers((16, 8), E4M3)
    with pytest.raises(TypeError, match="quantize makes"):
        gb.scaled_matmul(a.astype(np.float16), b, 1, 1)
    with pytest.raises(TypeError, match="float32"):
        gb.scaled_matmul(a, b, np.ones((4, 1)), 1)
    with pytest.raises(TypeError, match="scale_b"):
        gb.scaled_matmul(a, b, 1, None)
    for shape in (4,), (1, 4), (4, 16), (2, 4, 1):
        with pytest.raises(ValueError, match=r"scale_a must have one element, or the shape \(4, 1\)"):
            gb.scaled_matmul(a, b, np.ones(shape, np.float32), 1)
    with pytest.raises(TypeError, match="result's type"):
        gb.scaled_matmul(a, b, 1, 1, out_dtype=E4M3)
    with pytest.raises(TypeError, match="e4m3"):
        gb.quantize(np.ones(4, np.float32), "fp16")
    with pytest.raises(ValueError, match="axis"):
        gb.quantize(np.ones((2, 2, 2), np.float32), axis=0)
    with pytest.raises(TypeError, match="float64"):
        gb.quantize(np.ones(4))


def test_a_few_rows_are_swapped_with_their_scales_and_split_along_k(device):
    operands = integers((5, 4096), E4M3), integers((72, 4096), E5M2, 1).T, powers(5, 1), powers(1, 72)
    assert "CLUSTER_K=1, SPLITS=1," not in gb.explain("scaled_matmul", *operands, device="emulator")
    assert_same(multiply(gb.step("scaled_matmul", "fp8_hopper"), device, *operands), scaled(*operands))
