// Two blocks, one above the other, work as a pair. Each fetches its own rows of A and half of B's columns, and
// one instruction from the leader runs the tensor cores of both.
// Both maps have 64×64 boxes and the 128-byte swizzle. TMA fills past the edges with zeros; N is even.
#include "ring.cuh"
#include "tmem_tile.cuh"

constexpr int BN = 256;  // the block's tile is BM = 128 rows by BN columns
constexpr int STAGES = 6;
enum { TMA_WARP = 4, MMA_WARP, WARPS };  // warps 0 to 3 are the epilogue

extern "C" __global__ void __cluster_dims__(PAIR) __launch_bounds__(32 * WARPS, 1)
paired(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, Output* C,
       int M, int N, int K) {
  extern __shared__ Ring<BM, BN / PAIR, STAGES> shared[];
  __shared__ Mbarrier acc_full;  // the tile's last product has finished
  __shared__ unsigned allocated;
  auto& ring = shared[0];

  int warp = warp_index(), rank = blockIdx.x % PAIR;
  if (threadIdx.x == 0) acc_full.init(1), ring.init(1);  // one commit frees a stage
  cluster_sync();  // both blocks are running
  if (warp == MMA_WARP) tmem_allocate<BN, PAIR>(allocated);
  tcgen05_sync<PAIR>();
  unsigned acc = allocated;

  int block_row = blockIdx.x * BM, block_col = blockIdx.y * BN;
  Slot<STAGES> slot;
  if (warp == TMA_WARP && elect_one()) {
    for (int k0 = 0; k0 < K; k0 += BK, slot.advance()) {
      auto& stage = ring.stages[slot.index];
      Mbarrier& full = ring.full[slot.index];
      ring.empty[slot.index].wait(slot.parity ^ 1);  // the lap before; on the first, there is no wait
      if (rank == 0) full.arrive_and_expect(PAIR * sizeof(stage));
      for (int p = 0; p < BM / PANEL; p++) tma_load_for_pair(&stage.a[p], A, block_row + p * PANEL, k0, full);
      for (int p = 0; p < BN / PAIR / PANEL; p++)
        tma_load_for_pair(&stage.b[p], B, k0, block_col + rank * BN / PAIR + p * PANEL, full);
    }
  } else if (warp == MMA_WARP && rank == 0 && elect_one()) {
    for (int k0 = 0; k0 < K; k0 += BK, slot.advance()) {
      auto& stage = ring.stages[slot.index];
      ring.full[slot.index].wait(slot.parity);
      tcgen05_fence_after();
      multiply_panels<BN, PAIR>(acc, stage.a, stage.b, k0 > 0);
      tcgen05_commit<PAIR>(ring.empty[slot.index]);
    }
    tcgen05_commit<PAIR>(acc_full);
  } else if (warp < 4) {
    acc_full.wait(0);
    tcgen05_fence_after();
    store_tile<BN>(C, M, N, block_row, block_col, acc);
  }
  tcgen05_sync<PAIR>();
  if (warp == MMA_WARP) tmem_free<BN, PAIR>(acc);
}
