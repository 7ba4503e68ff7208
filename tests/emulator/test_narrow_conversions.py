"""`cvt` with the 4-bit, 6-bit and scale formats, against two witnesses that we did not write.

NVIDIA's headers convert in software for sm_90, and with the instruction for sm_100a. ml_dtypes is the other.
"""

import re
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from emulator.compiled import run_compiled

import gemmbook as gb
from gemmbook.emulator.scalar import lookup

pytestmark = pytest.mark.slow

ELEMENTS = {"E2M1": ml_dtypes.float4_e2m1fn, "E2M3": ml_dtypes.float6_e2m3fn, "E3M2": ml_dtypes.float6_e3m2fn}
CALLS = {}
for name in ELEMENTS:
    fp = "fp4" if name == "E2M1" else "fp6"
    for source in "float2", "halfraw2", "bfloat16raw2":
        CALLS[name, source] = f"__nv_cvt_{source}_to_{fp}x2({source}_, __NV_{name}, cudaRoundNearest)"
    CALLS[name, "back"] = (
        f"bits(__nv_cvt_{fp}x2_to_halfraw2(n & {0xFF if fp == 'fp4' else 0x3F3F}, __NV_{name}))"
    )
for mode in "Zero", "PosInf":
    for limit in "NOSAT", "SATFINITE":
        CALLS[mode, limit] = f"__nv_cvt_float2_to_e8m0x2(float2_, __NV_{limit}, cudaRound{mode})"
        CALLS[mode, limit, 16] = (
            f"__nv_cvt_bfloat162raw_to_e8m0x2(bfloat16raw2_, __NV_{limit}, cudaRound{mode})"
        )
CALLS["E8M0", "back"] = "bits(__nv_cvt_e8m0x2_to_bf162raw(n))"

SOURCE = (
    """
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
template <class Pair> __device__ unsigned bits(Pair pair) { return pair.x | unsigned(pair.y) << 16; }
__global__ void convert(const float2* floats, const ushort2* halves, unsigned* out) {
  unsigned n = blockIdx.x * blockDim.x + threadIdx.x;
  float2 float2_ = floats[n];
  __half2_raw halfraw2_;
  __nv_bfloat162_raw bfloat16raw2_;
  halfraw2_.x = bfloat16raw2_.x = halves[n].x, halfraw2_.y = bfloat16raw2_.y = halves[n].y;
"""
    + "".join(f"  out[{row} << 16 | n] = {call};\n" for row, call in enumerate(CALLS.values()))
    + "}"
)

# Every 16 bits in each half. As float32, every tie, and the numbers next to each on both sides.
EVERY = np.arange(2**16, dtype=np.uint32)
HALVES = np.stack([EVERY, np.random.default_rng(0).permutation(EVERY)], 1).astype(np.uint16)
FLOATS = HALVES.astype(np.uint32) << 16
FLOATS[:, 1] |= np.where(HALVES[:, 1] & 1, 0xFFFF, 1).astype(np.uint32)


@cache
def converted(arch):
    kernel, out = gb.Kernel(SOURCE, "convert", arch=arch), np.zeros((len(CALLS), 2**16), np.uint32)
    kernel.launch(256, 256, (FLOATS.view(np.float32), HALVES, out), device="emulator")
    forms = set(re.findall(r"cvt\.\S*(?:e2m1|e2m3|e3m2|ue8m0)\S*", kernel.ptx))
    return dict(zip(CALLS, out, strict=True)), forms


def test_the_instructions_give_the_same_bits_as_nvidias_software():
    (software, none), (hardware, forms) = converted("sm_90"), converted("sm_100a")
    assert not none and len(forms) >= 15  # newer headers use more
    for call in CALLS:
        np.testing.assert_array_equal(hardware[call], software[call], err_msg=str(call))


@pytest.mark.parametrize("name", ELEMENTS)
def test_they_round_as_ml_dtypes_does(name):
    results, dtype, width = converted("sm_100a")[0], ELEMENTS[name], 4 if name == "E2M1" else 8
    sources = {"float2": FLOATS.view(np.float32), "halfraw2": HALVES.view(np.float16)}
    for source, values in sources.items():
        got = np.stack([results[name, source] % 2**width, results[name, source] >> width], 1).astype(np.uint8)
        expected = np.where(np.isnan(values), np.inf, values).astype(dtype)
        np.testing.assert_array_equal(got, expected.view(np.uint8))
    codes = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8)
    np.testing.assert_array_equal(
        results[name, "back"][codes].astype(np.uint16), codes.view(dtype).astype(np.float16).view(np.uint16)
    )


@pytest.mark.parametrize("name", ELEMENTS)
def test_they_widen_to_bfloat16_as_ml_dtypes_does(name):
    """Only the newest headers have this form."""
    dtype, opcode = ELEMENTS[name], f"cvt.rn.bf16x2.{name.lower()}x2"
    codes, operation = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8), lookup(opcode, 1)
    pairs = codes.astype(*operation.sources) << 4 * operation.sources[0].itemsize | codes[::-1]
    (got,) = run_compiled(opcode, operation.function, [pairs], operation.results)
    expected = np.stack([codes[::-1], codes], 1).view(dtype).astype(np.float32).astype(ml_dtypes.bfloat16)
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "opcode", ["rn.satfinite.relu.e2m1x2.f32", "rz.satfinite.e2m1x2.f32", "rn.e2m3x2.f32", "rn.ue8m0x2.f32"]
)
def test_a_form_that_no_witness_has_is_unsupported(opcode):
    assert lookup(f"cvt.{opcode}", 2) is None
