// Between floats and a block-scaled format's bytes. On Blackwell, NVIDIA's headers make each conversion one `cvt`.
// On older GPUs, what there is no instruction for is done in software.
#pragma once
#include <cuda_fp4.h>
#include <cuda_fp8.h>

#include "block_formats.cuh"

constexpr float LARGEST_VALUE = Format::BITS == 4 ? 6.0f : 448.0f;

// A power of two is rounded up, so that no value is clipped. An e4m3 has finer steps, and is rounded to the nearest.
__device__ inline unsigned char encode_scale(float scale) {
  if constexpr (!Format::E8M0_SCALES) return __nv_cvt_float_to_fp8(scale, __NV_SATFINITE, __NV_E4M3);
  // With a larger scale than this, a finite float could round to 2^128, which is not one. Clipping is better.
  constexpr float MOST = Format::BITS == 4 ? 0x1p125f : 0x1p119f;
  return __nv_cvt_float_to_e8m0(scale > MOST ? MOST : scale, __NV_SATFINITE, cudaRoundPosInf);
}

__device__ inline float decode_scale(unsigned char code) {
  if constexpr (Format::E8M0_SCALES) return __nv_bfloat16(__nv_cvt_e8m0_to_bf16raw(code));
  else return half(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
}

// NVIDIA's software goes by way of a double, and takes longer than the memory does. So an older GPU rounds to e2m1 by adding
// a power of two so large that the sum's last bit is one step of e2m1. Each binade after the first has two codes more.
__device__ inline unsigned encode_e2m1(float value) {
  float size = fminf(fabsf(value), 6.0f);
  unsigned binade = __float_as_uint(fmaxf(size, 1.0f)) >> 23, large = binade + 22 << 23;
  unsigned steps = __float_as_uint(size + __uint_as_float(large)) - large;
  return __float_as_uint(value) >> 31 << 3 | steps + 2 * (binade - 127);
}

// The other way, a code's bits are those of a half that is 2^14 times too small.
__device__ inline float decode_e2m1(unsigned code) {
  return __half2float(__ushort_as_half((code & 8) << 12 | (code & 7) << 9)) * 0x1p14f;
}

// Pair number `pair` of a block. Two 4-bit values share a byte, with the first in its low half.
__device__ inline void encode_pair(unsigned char* block, int pair, float2 values) {
  if constexpr (Format::BITS == 4 && __CUDA_ARCH__ < 1000) {
    block[pair] = encode_e2m1(values.x) | encode_e2m1(values.y) << 4;
  } else if constexpr (Format::BITS == 4) {
    block[pair] = __nv_cvt_float2_to_fp4x2(values, __NV_E2M1, cudaRoundNearest);
  } else {
    unsigned short both = __nv_cvt_float2_to_fp8x2(values, __NV_SATFINITE, __NV_E4M3);
    block[2 * pair] = both, block[2 * pair + 1] = both >> 8;
  }
}

__device__ inline float2 decode_pair(const unsigned char* block, int pair) {
  if constexpr (Format::BITS == 4 && __CUDA_ARCH__ < 1000) return {decode_e2m1(block[pair]), decode_e2m1(block[pair] >> 4)};
  else if constexpr (Format::BITS == 4) return __half22float2(__nv_cvt_fp4x2_to_halfraw2(block[pair], __NV_E2M1));
  else return __half22float2(__nv_cvt_fp8x2_to_halfraw2(block[2 * pair] | block[2 * pair + 1] << 8, __NV_E4M3));
}
