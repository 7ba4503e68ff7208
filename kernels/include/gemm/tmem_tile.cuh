// A block's tile of accumulators in tensor memory: adding a stage's product to it, and storing it.
#pragma once
#include "../ptx/tcgen05.cuh"
#include "fragment.cuh"

constexpr int BM = 128;  // a row of the tile for each lane of tensor memory

// Start the product of a stage's panels, which are 64 deep. A pair's tile is twice as high, and BN wide all the same.
template <int BN, int BLOCKS = 1>
__device__ inline void multiply_panels(unsigned acc, const Panel* a, const Panel* b, bool add) {
  static_assert(BN % (BLOCKS * PANEL) == 0 && BN <= 256, "each block holds whole panels of B, and BN is at most 256");
#pragma unroll
  for (int k = 0; k < PANEL; k += 16)
    tcgen05_mma<BLOCKS>(acc, shared_descriptor<K_MAJOR>(*a, k), shared_descriptor<MN_MAJOR>(*b, k),
                        instruction_descriptor(BLOCKS * BM, BN), add || k > 0);
}

// Four warps in a row store the tile whose corner is C[row][col]. Each takes the 32 rows that it can reach.
template <int BN>
__device__ inline void store_tile(Output* C, int M, int N, int row, int col, unsigned acc) {
  int first = 32 * (warp_index() % 4);
  for (int down = first; down < first + 32; down += 16)
    for (int across = 0; across < BN; across += 64) {
      float values[32];
      tmem_load_fragments(values, tmem_address(acc, down, across));
#pragma unroll
      for (int j = 0; j < 8; j++) store_fragment(C, M, N, row + down, col + across + 8 * j, &values[4 * j]);
    }
}
