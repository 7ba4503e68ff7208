// Between floats and a block-scaled format's bytes. On Blackwell, NVIDIA's headers make each conversion one `cvt`.
// On older GPUs they do in software what there is no instruction for.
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

// Pair number `pair` of a block. Two 4-bit values share a byte, with the first in its low half.
__device__ inline void encode_pair(unsigned char* block, int pair, float2 values) {
  if constexpr (Format::BITS == 4) {
    block[pair] = __nv_cvt_float2_to_fp4x2(values, __NV_E2M1, cudaRoundNearest);
  } else {
    unsigned short both = __nv_cvt_float2_to_fp8x2(values, __NV_SATFINITE, __NV_E4M3);
    block[2 * pair] = both, block[2 * pair + 1] = both >> 8;
  }
}

__device__ inline float2 decode_pair(const unsigned char* block, int pair) {
  if constexpr (Format::BITS == 4) return __half22float2(__nv_cvt_fp4x2_to_halfraw2(block[pair], __NV_E2M1));
  else return __half22float2(__nv_cvt_fp8x2_to_halfraw2(block[2 * pair] | block[2 * pair + 1] << 8, __NV_E4M3));
}
