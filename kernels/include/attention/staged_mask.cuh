// A mask of 16-bit numbers, for the Hopper kernels. Loaded as a fragment lies, it comes four bytes at a time, and the warp
// waits for each load. So a warp has TMA bring the next step's part while it works, and reads that with ldmatrix.
#pragma once
#include "../gemm/staging.cuh"
#include "../ptx/tma_batched.cuh"
#include "attention.cuh"

// The launcher sets this if the mask has a tensor map, and every step starts on a multiple of 8 keys.
#ifndef STAGES_MASK
#define STAGES_MASK false
#endif

// For a warp's own 16 queries and COLS keys; or with OF_KEYS, for its own 16 keys and COLS queries.
// It borrows the warp's two staging buffers, which have no results to send until the last step is over.
template <int COLS, bool OF_KEYS = false>
struct StagedMask {
  static_assert(!STAGES_MASK || COLS <= 2 * STRIP_COLS, "a step must fit in two staging buffers");
  static constexpr int QUERIES = !MASK_BY_QUERY ? 1 : OF_KEYS ? COLS : 16, KEYS = OF_KEYS ? 16 : STRIP_COLS;  // in a box
  static constexpr int BOXES = OF_KEYS ? 1 : (COLS + KEYS - 1) / KEYS;
  const TensorMap& map;
  StagingBuffer* room;
  Mbarrier& landed;
  int parity = 0;

  // Before a tile's first `fetch`.
  __device__ static void wait_for_room() {
    if (threadIdx.x % 32 == 0) tma_store_wait<0>();
  }

  // Start the copy, from this query and key on.
  __device__ void fetch(const Attention& p, int batch, int head, int query, int key) const {
    __syncwarp();
    if (threadIdx.x % 32 != 0) return;
    landed.arrive_and_expect(BOXES * QUERIES * KEYS * sizeof(MASK));
#pragma unroll
    for (int b = 0; b < BOXES; b++)
      tma_load(&room[b], map, p.mask_row.batch ? batch : 0, p.mask_row.head ? head : 0, MASK_BY_QUERY * query, key + b * KEYS, landed);
  }

  // Wait for it, and call `visit(i, bias)` for each of the lane's elements.
  template <class Visit>
  __device__ void for_each(Visit visit) {
    unsigned lane = threadIdx.x % 32, own = lane / 8 % 2, pairs[4];
    landed.wait(parity), parity ^= 1;
#pragma unroll
    for (int first = 0; first < COLS / 2; first += 8) {
      unsigned other = first / 4 + lane / 16;  // this and `own` count in eights
      unsigned query = MASK_BY_QUERY * (8 * (OF_KEYS ? other : own) + lane % 8);
      if constexpr (OF_KEYS) ldmatrix_transposed(pairs, reinterpret_cast<uint4*>(room) + 2 * query + (own ^ query / 4 % 2));  // a 32-byte swizzle
      else ldmatrix(pairs, room[first / 32].strip.at(query, other % 8 * 8));
#pragma unroll
      for (int i = 0; i < 8; i++) visit(first + i, half_of(pairs[i / 2], i % 2));
    }
  }

  __device__ static float half_of(unsigned pair, bool upper) {
    if constexpr (is_bfloat16<Input>) return __uint_as_float(upper ? pair & 0xffff0000 : pair << 16);
    return __half2float(__ushort_as_half(pair >> 16 * upper));
  }
};
