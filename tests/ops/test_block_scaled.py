"""MXFP8, MXFP4 and NVFP4: quantising, the layout, and the products."""

import dataclasses
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from arrays import assert_same, host, on
from facts import HAS_TRITON, skip_unless_runnable
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbook as gb
from gemmbook import ops
from gemmbook.measure import verify
from gemmbook.measure.case import Case
from gemmbook.runtime.emulated import Emulator

E2M1, E4M3, E8M0 = ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu
FORMATS = {"mxfp8": (E4M3, E8M0, 32), "mxfp4": (E2M1, E8M0, 32), "nvfp4": (E2M1, E4M3, 16)}
B200 = Emulator(100)
each_format = pytest.mark.parametrize("name", FORMATS)
each_kernel = pytest.mark.parametrize("kernel", ["dequantize_first", "block_scaled"])


def by_definition(x, name):
    """The values, the scales and the tensor's scale, for blocks in rows, in NumPy and ml_dtypes."""
    value_type, scale_type, block = FORMATS[name]
    x, most = x.astype(np.float32), np.float32(ml_dtypes.finfo(value_type).max)
    whole = max(abs(x).max() / (most * 448), np.finfo(np.float32).tiny) if name == "nvfp4" else np.float32(1)
    blocks = np.pad(x / whole, [(0, 0), (0, -x.shape[1] % (4 * block))]).reshape(len(x), -1, block)
    scales = abs(blocks).max(-1, keepdims=True) / most
    if scale_type is E8M0:
        scales = 2 ** np.ceil(np.log2(np.maximum(scales.astype(float), 2.0**-127)))
    scales = scales.astype(scale_type)
    stored = scales.astype(np.float32)
    values = np.divide(blocks, stored, out=np.zeros_like(blocks), where=stored > 0).clip(-most, most)
    return values.astype(value_type).reshape(len(x), -1), scales[..., 0], whole


def in_cublas_order(scales):
    """By the formula for an offset in cuBLAS's manual, under "1D Block Scaling Factors Layout"."""
    stored = np.zeros(-(-len(scales) // 128) * 128 * scales.shape[1], np.uint8)
    outer, inner = np.indices(scales.shape)
    tile = (inner // 4 * 4 + outer // 128 * scales.shape[1]) * 128
    stored[tile + outer % 32 * 16 + outer % 128 // 32 * 4 + inner % 4] = scales.view(np.uint8)
    return stored


def varied(shape, seed=0):
    """Each run of 16 has a size of its own, and some are zeros."""
    rng = np.random.default_rng(seed)
    sizes = 2 ** rng.uniform(-22, 4, (shape[0], shape[1] // 16 + 1)) * (rng.random((shape[0], 1)) > 0.05)
    return (rng.standard_normal(shape) * sizes.repeat(16, 1)[:, : shape[1]]).astype(np.float32)


def representable(lines, depth, name, seed):
    """A matrix that the format holds exactly, with several scales. Float32 can sum its products exactly."""
    rng, block = np.random.default_rng(seed), FORMATS[name][2]
    x = rng.choice([-6, -4, -3, -2, -1.5, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4, 6], (lines, depth))
    x[:, ::block] = rng.choice([-6, 6], x[:, ::block].shape)
    sizes = rng.choice([0.5, 1, 2], x[:, ::block].shape)
    sizes[0, 0] = 2
    return (x * sizes.repeat(block, 1)[:, :depth] * (7 if name == "nvfp4" else 1)).astype(np.float32)


def assert_by_definition(x, name, q, scale):
    values, scales, whole = by_definition(x, name)
    codes = values.view(np.uint8)
    assert_same(q.codes, codes[:, ::2] | codes[:, 1::2] << 4 if values.dtype == E2M1 else codes)
    assert_same(host(q.scales).ravel(), in_cublas_order(scales))
    assert float(scale) == whole
    return (values.astype(np.float32) * scales.astype(np.float32).repeat(FORMATS[name][2], 1))[
        :, : x.shape[1]
    ]


def test_four_bit_values_round_to_even_and_only_at_a_tie(device):
    eighths = np.arange(-47, 48, dtype=np.float32) / 8
    x = np.full((3 * len(eighths), 32), 6, np.float32)  # so that every scale is 1
    x[:, 1] = np.concatenate([np.nextafter(eighths, -7), eighths, np.nextafter(eighths, 7)])
    q, scale = gb.quantize(on(device, x), "mxfp4", device=device)
    assert_same(q.dequantize(device=device), assert_by_definition(x, "mxfp4", q, scale))


@pytest.mark.slow
@each_format
def test_quantizing_follows_the_definition_in_rows_and_in_columns(name, device):
    for shape, factor in [((1, 1), 1), ((3, 17), 1e30), ((130, 131), 1), ((5, 64), 1e-33)]:
        x = varied(shape) * np.float32(factor)
        q, scale = gb.quantize(on(device, x), name, device=device)
        expected = assert_by_definition(x, name, q, scale)
        assert_same(q.dequantize(device=device), expected)
        q, scale = gb.quantize(on(device, x.T.copy()), name, axis=-2, device=device)
        assert_by_definition(x, name, q, scale)
        assert q.shape == shape[::-1]
        assert_same(q.dequantize(device=device), expected.T)


@pytest.mark.slow
@each_format
def test_a_b200_quantizes_with_its_own_instructions_to_the_same_bits(name):
    x = varied((40, 200)).astype(ml_dtypes.bfloat16)[::-1, 1::2]
    assert_by_definition(x, name, *gb.quantize(x, name, device=B200))


@pytest.mark.parametrize("arch", [100, 120])
def test_blackwell_gets_the_instructions_that_convert(arch):
    source = """#include "block_conversions.cuh"
    __global__ void f(float2* x, unsigned char* q) { encode_pair(q, 0, *x); }"""
    assert "cvt.rn.satfinite.e2m1x2.f32" in gb.Kernel(source, "f").program(arch).ptx


@each_format
def test_what_is_not_finite_spoils_its_own_block_alone(name, device):
    x, block = np.ones((3, 64), np.float32), FORMATS[name][2]
    x[0, 1], x[1, -1] = np.inf, np.nan
    q, scale = gb.quantize(on(device, x), name, device=device)
    x[0, :block] = x[1, -block:] = np.nan
    np.testing.assert_allclose(host(q.dequantize(device=device)) * float(scale), x, 1e-6)


@pytest.mark.slow
@each_kernel
@each_format
def test_products_are_exact_on_ragged_shapes(name, kernel, device):
    skip_unless_runnable(gb.step(f"{name}_matmul", kernel), device)
    long = [(130, 259, 70), (3, 5, 1300)] * (kernel == "block_scaled")  # several tiles; more than a lap
    for m, n, k in [(1, 1, 1), (33, 32, 32), (35, 79, 19), *long]:
        x, y = representable(m, k, name, 0), representable(n, k, name, 1).T
        a, scale_a = gb.quantize(on(device, x), name, device=device)
        b, scale_b = gb.quantize(on(device, y), name, axis=-2, device=device)
        got = gb.scaled_matmul(a, b, scale_a, scale_b, kernel=kernel, out_dtype=np.float32, device=device)
        assert_same(got, (x.astype(float) @ y).astype(np.float32))


@pytest.mark.slow
@each_kernel
@each_format
def test_every_code_and_scales_that_lie_far_apart(name, kernel, device):
    skip_unless_runnable(step := gb.step(f"{name}_matmul", kernel), device)
    call = partial(ops.run, step.op, kernel=step, device=device)
    assert [right for _, right in ops.spec_of(step.op).trials(step, call, np.uint8)] == [True]


@pytest.mark.slow
@settings(max_examples=8)
@given(name=st.sampled_from(list(FORMATS)), shape=st.tuples(*[st.integers(1, 300)] * 3))
def test_a_narrower_tile_is_right_on_any_shape(name, shape):
    assert verify(f"{name}_matmul", "block_scaled(BN=128, STAGES=3)", shape, "uint8", device="emulator").ok


@pytest.mark.slow
@each_kernel
def test_tensor_scales_of_any_size_and_any_view_as_out(kernel, device):
    skip_unless_runnable(gb.step("nvfp4_matmul", kernel), device)
    x, y = representable(5, 40, "nvfp4", 0), representable(7, 40, "nvfp4", 1).T
    (a, _), (b, _) = (gb.quantize(on(device, z), "nvfp4", axis=k, device=device) for z, k in [(x, 1), (y, 0)])
    sums = host(a.dequantize(device=device)).astype(float) @ host(b.dequantize(device=device))
    a = dataclasses.replace(a, codes=on(device, np.asfortranarray(host(a.codes))))
    for first, second in (2.0**125, -(2.0**-125)), (2.0**-80, 2.0**-75), (0.0, 3.0):
        for scale_a in first, on(device, np.float32([first])):
            room = on(device, np.full((9, 12), 7, np.float32))
            gb.scaled_matmul(a, b, scale_a, second, kernel=kernel, out=room[1:-1, 1:-1:2].T, device=device)
            expected = np.full((9, 12), 7, np.float32)
            expected[1:-1, 1:-1:2] = (sums * first * second).T
            np.testing.assert_array_equal(host(room), expected)


@pytest.mark.slow
@pytest.mark.skipif(not HAS_TRITON, reason="needs the `triton` extra")
@each_format
def test_tritons_scaled_dot_reads_our_arrays_as_they_are(name):
    pytest.importorskip("triton", minversion="3.9")
    from frontends.blackwell_kernels import scaled_matmul

    (value_type, scale_type, block), c = FORMATS[name], np.zeros((128, 256), np.float32)
    x, y = representable(128, 256, name, 0), representable(256, 256, name, 1).T
    (a, scale_a), (b, scale_b) = (gb.quantize(z, name, axis=k, device=B200) for z, k in [(x, -1), (y, -2)])
    codes = [q.codes if value_type is E2M1 else q.codes.view(E4M3) for q in (a, b)]
    scales = [q.scales if scale_type is E8M0 else q.scales.view(E4M3) for q in (a, b)]
    kind = "e2m1" if value_type is E2M1 else "e4m3"
    with gb.emulate("b200"):
        scaled_matmul[(1,)](*codes, *scales, c, 256, kind, kind, 256, block)
    assert_same(c * np.float32(scale_a * scale_b), x @ y)


@pytest.mark.slow
@each_format
def test_it_assembles_for_a_b200_with_no_spills(name):
    (call,) = Case.of(f"{name}_matmul", 256, "uint8").plan("block_scaled", B200).calls
    kernel = call.variant.compile(100)
    assert ".target sm_100a" in kernel.ptx and "block_scale" in kernel.ptx
    assert kernel.program(100).spill_bytes == 0


@each_format
@pytest.mark.parametrize("arch", [75, 90, 100, 120])
def test_auto_takes_no_kernel_that_has_yet_to_pass_on_its_gpu(name, arch):
    calls = Case.of(f"{name}_matmul", 256, "uint8").plan("auto", Emulator(arch)).calls
    assert calls[0].variant.path.stem == "dequantize_first"


def test_bad_arguments_are_refused_with_the_cure():
    x = np.ones((64, 64), np.float32)
    (a, _), (b, _) = (gb.quantize(x, "mxfp4", axis=axis, device="emulator") for axis in (-1, -2))
    narrow = {"kernel": "block_scaled(BN=64)", "device": "emulator"}
    cases = [
        (TypeError, r'quantize\(b, "mxfp4", axis=-2\)', lambda: gb.scaled_matmul(a, a, 1, 1)),
        (TypeError, r"quantize\(a, .*got ndarray", lambda: gb.scaled_matmul(x, b, 1, 1)),
        (TypeError, "one format", lambda: gb.scaled_matmul(a, gb.quantize(x, "nvfp4", axis=0)[0], 1, 1)),
        (
            ValueError,
            "columns must equal",
            lambda: gb.scaled_matmul(a, dataclasses.replace(b, depth=65), 1, 1),
        ),
        (ValueError, "one element", lambda: gb.scaled_matmul(a, b, x[:, :1], 1)),
        (ValueError, "scales of shape", lambda: dataclasses.replace(a, scales=a.scales[0])),
        (ValueError, "128 or 256", lambda: gb.explain("mxfp4_matmul", a, b, 1, 1, **narrow)),
        (TypeError, "mxfp4_matmul", lambda: gb.trace("scaled_matmul", a, b, 1, 1)),
        (ValueError, "must be a matrix", lambda: gb.quantize(x[None], "nvfp4")),
        (ValueError, "not empty", lambda: gb.quantize(x[:0], "nvfp4")),
        (ValueError, "axis is -1", lambda: gb.quantize(x, "nvfp4", axis=2)),
        (TypeError, "float32", lambda: gb.quantize(x.astype(float), "nvfp4")),
        (TypeError, "mxfp8, mxfp4, nvfp4", lambda: gb.quantize(x, "fp4")),
    ]
    for error, words, call in cases:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.slow
def test_pytorch_tensors_also_under_its_compiler():
    torch = pytest.importorskip("torch")
    x, y = torch.tensor(representable(5, 40, "nvfp4", 0)), torch.tensor(representable(7, 40, "nvfp4", 1)).T

    def layer(x, y):
        (a, scale_a), (b, scale_b) = gb.quantize(x, "nvfp4"), gb.quantize(y, "nvfp4", axis=-2)
        return gb.scaled_matmul(a, b, scale_a, scale_b), a.dequantize() * scale_a

    for function in layer, torch.compile(layer, backend="eager"):
        product, back = function(x, y)
        assert torch.equal(product, (x @ y).bfloat16()) and torch.equal(back, x)


@each_format
def test_the_largest_floats_stay_finite(name, device):
    x = np.float32([[np.finfo(np.float32).max, 0], [-3e38, 1e38]])
    q, scale = gb.quantize(on(device, x), name, device=device)
    np.testing.assert_allclose(host(q.dequantize(device=device)) * np.float32(float(scale)), x, rtol=0.26)


@each_format
def test_a_saved_matrix_opens_whole(name, tmp_path):
    q, _ = gb.quantize(varied((37, 3)), name, axis=0, device="emulator")
    np.savez(tmp_path / "q.npz", **vars(q))
    with np.load(tmp_path / "q.npz") as saved:
        assert_same(gb.BlockScaled(**saved).dequantize(), q.dequantize())


@each_format
def test_padding_that_would_reach_the_product_is_refused(name, device):
    q, _ = gb.quantize(np.ones((2, 33), np.float32), name, device="emulator")
    codes, scales = on(device, q.codes), on(device, q.scales)
    assert gb.BlockScaled(codes, scales, name, 33).shape == (2, 33)
    even, _ = gb.quantize(np.ones((2, 34), np.float32), name, device="emulator")
    with pytest.raises(ValueError, match="must be zero"):
        gb.BlockScaled(on(device, even.codes), scales, name, 33)
    for byte, complaint in [(127, "NaN"), (128, "no sign")] if name == "nvfp4" else [(255, "NaN")]:
        q.scales[0, 0, 3] = byte
        with pytest.raises(ValueError, match=complaint):
            gb.BlockScaled(codes, on(device, q.scales), name, 33)
    with pytest.raises(TypeError, match="scaled_matmul"):
        gb.matmul(np.ones((1, 2), np.float16), even)
