// A stage for either block of a Blackwell pair: its own rows of A, and its half of B's columns.
#pragma once
#include "../ptx/tcgen05.cuh"
#include "producer.cuh"

template <int BM, int BN, Major A_MAJOR, Major B_MAJOR>
struct PairedStage {
  Slab<Input, BM, PANEL, A_MAJOR> a;
  Slab<Input, BN / PAIR, PANEL, B_MAJOR> b;

  // Start this stage's product, in both blocks.
  __device__ void multiply(unsigned acc, bool add) const {
#pragma unroll
    for (int k = 0; k < PANEL; k += 16)
      tcgen05_mma<PAIR>(acc, shared_descriptor<A_MAJOR>(reinterpret_cast<const Panel&>(a), k),
                        shared_descriptor<B_MAJOR>(reinterpret_cast<const Panel&>(b), k),
                        instruction_descriptor(PAIR * BM, BN, A_MAJOR, B_MAJOR), add || k > 0);
  }
};

// How a Producer fills one. The leader's barrier counts the bytes of both blocks.
template <int BM, int BN, Major A_MAJOR, Major B_MAJOR, class Tile>
__device__ void load_stage(PairedStage<BM, BN, A_MAJOR, B_MAJOR>& stage, Source& a, Source& b, const Tile& tile,
                           int step, Mbarrier& full) {
  int rank = blockIdx.x % PAIR;
  if (rank == 0 && elect_one()) full.arrive_and_expect(PAIR * sizeof(stage));
  a.each_box<decltype(stage.a)>(tile.top, step, stage.a.BOXES, [&](int box, int row, int col) {
    if (elect_one()) tma_load_for_pair(stage.a.boxes[box], a.map, tile.matrix.a, row, col, full);
  });
  b.each_box<decltype(stage.b)>(tile.left + rank * BN / PAIR, step, stage.b.BOXES, [&](int box, int row, int col) {
    if (elect_one()) tma_load_for_pair(stage.b.boxes[box], b.map, tile.matrix.b, row, col, full);
  });
}
