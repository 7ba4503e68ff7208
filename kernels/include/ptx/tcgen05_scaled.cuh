// Blackwell's tensor cores on a block-scaled format, whose scales they read from tensor memory (sm_100a).
#pragma once
#include "../precision/block_formats.cuh"
#include "tcgen05.cuh"

// One instruction takes 32 bytes of each line. That is this many blocks, and so this many scales.
constexpr int SCALES_AN_MMA = 32 / BLOCK_BYTES;

// Start copying a tile's 32 rows of 16 bytes into four columns of tensor memory. Each quarter of the lanes gets a copy.
// A product that this thread starts later will wait for it.
__device__ inline void tcgen05_copy_scales(unsigned to, const ScaleTile& tile) {
  unsigned long long from = (shared_address(&tile) & 0x3FFFF) / 16  // bits 0-13: the start
                            + (8 * 16ull / 16 << 32)                // bits 32-45: to the next 8 rows
                            + (1ull << 46);                         // and no swizzle
  asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(to), "l"(from) : "memory");
}

// What to multiply. Both operands are K_MAJOR, and their scales start at byte `first` of their cells.
__device__ constexpr unsigned scaled_descriptor(int M, int N, int first) {
  unsigned type = Format::BITS == 4 ? 1 : 0;  // e2m1 or e4m3
  return first << 4                    // bits 4-5: B's first scale
         | type << 7 | type << 10      // bits 7-9 and 10-12: the types of A and B
         | N / 8 << 17                 // bits 17-22
         | Format::E8M0_SCALES << 23   // bit 23: the type of the scales
         | M / 16 << 24                // bits 24-28
         | first << 29;                // bits 29-30: A's first scale
}

#define SCALED_MMA(KIND)                                                                                 \
  asm volatile("{ .reg .pred add; setp.ne.u32 add, %6, 0;"                                               \
               "tcgen05.mma.cta_group::1." KIND " [%0], %1, %2, %3, [%4], [%5], add; }"                  \
               :                                                                                         \
               : "r"(acc), "l"(a), "l"(b), "r"(instruction), "r"(scales_a), "r"(scales_b), "r"(int(add)) \
               : "memory")

// tcgen05_mma, with each block of a and b multiplied by its scale.
__device__ inline void tcgen05_mma_scaled(unsigned acc, unsigned long long a, unsigned long long b, unsigned instruction,
                                          unsigned scales_a, unsigned scales_b, bool add) {
  if constexpr (SCALES_AN_MMA == 1) SCALED_MMA("kind::mxf8f6f4.block_scale.scale_vec::1X");
  if constexpr (SCALES_AN_MMA == 2) SCALED_MMA("kind::mxf4.block_scale.scale_vec::2X");
  if constexpr (SCALES_AN_MMA == 4) SCALED_MMA("kind::mxf4nvf4.block_scale.scale_vec::4X");
}

#undef SCALED_MMA
