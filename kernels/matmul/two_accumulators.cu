// Each pair of blocks works through many tiles. Tensor memory has room for two, so the tensor cores fill one
// while the epilogue stores the other.
// Both maps have 64×64 boxes and the 128-byte swizzle. TMA fills past the edges with zeros; N is even.
#include "ring.cuh"
#include "tile_order.cuh"
#include "tmem_tile.cuh"

constexpr int BN = 256;  // the block's tile is BM = 128 rows by BN columns
constexpr int STAGES = 6;
constexpr int GROUP = 8;  // the height of a band of tiles, in pairs
enum { TMA_WARP = 4, MMA_WARP, WARPS };  // warps 0 to 3 are the epilogue

extern "C" __global__ void __cluster_dims__(PAIR) __launch_bounds__(32 * WARPS, 1)
two_accumulators(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B, Output* C,
                 int M, int N, int K) {
  extern __shared__ Ring<BM, BN / PAIR, STAGES> shared[];
  __shared__ Mbarrier acc_full[2];   // the tile's last product has finished
  __shared__ Mbarrier acc_empty[2];  // the epilogue's threads, in both blocks, have read it
  __shared__ unsigned allocated;
  auto& ring = shared[0];

  int warp = warp_index(), rank = blockIdx.x % PAIR;
  if (threadIdx.x == 0) {
    for (int i = 0; i < 2; i++) acc_full[i].init(1), acc_empty[i].init(PAIR * 128);
    ring.init(1);  // one commit frees a stage
  }
  cluster_sync();  // both blocks are running
  if (warp == MMA_WARP) tmem_allocate<2 * BN, PAIR>(allocated);
  tcgen05_sync<PAIR>();
  unsigned acc = allocated;

  int pair = blockIdx.x / PAIR, pairs = gridDim.x / PAIR;
  TileOrder<BM * PAIR, BN, GROUP> tiles(M, N);
  Slot<STAGES> slot;
  Slot<2> turn;  // which of the two accumulators a tile has
  if (warp == TMA_WARP && elect_one()) {
    for (int t = pair; t < tiles.count(); t += pairs) {
      int block_row = tiles[t].row + rank * BM, block_col = tiles[t].col;
      for (int k0 = 0; k0 < K; k0 += BK, slot.advance()) {
        auto& stage = ring.stages[slot.index];
        Mbarrier& full = ring.full[slot.index];
        ring.empty[slot.index].wait(slot.parity ^ 1);  // the lap before; on the first, there is no wait
        if (rank == 0) full.arrive_and_expect(PAIR * sizeof(stage));
        for (int p = 0; p < BM / PANEL; p++) tma_load_for_pair(&stage.a[p], A, block_row + p * PANEL, k0, full);
        for (int p = 0; p < BN / PAIR / PANEL; p++)
          tma_load_for_pair(&stage.b[p], B, k0, block_col + rank * BN / PAIR + p * PANEL, full);
      }
    }
  } else if (warp == MMA_WARP && rank == 0 && elect_one()) {
    for (int t = pair; t < tiles.count(); t += pairs, turn.advance()) {
      acc_empty[turn.index].wait(turn.parity ^ 1);
      for (int k0 = 0; k0 < K; k0 += BK, slot.advance()) {
        auto& stage = ring.stages[slot.index];
        ring.full[slot.index].wait(slot.parity);
        tcgen05_fence_after();
        multiply_panels<BN, PAIR>(acc + turn.index * BN, stage.a, stage.b, k0 > 0);
        tcgen05_commit<PAIR>(ring.empty[slot.index]);
      }
      tcgen05_commit<PAIR>(acc_full[turn.index]);
    }
  } else if (warp < 4) {
    for (int t = pair; t < tiles.count(); t += pairs, turn.advance()) {
      acc_full[turn.index].wait(turn.parity);
      tcgen05_fence_after();
      store_tile<BN>(C, M, N, tiles[t].row + rank * BM, tiles[t].col, acc + turn.index * BN);
      tcgen05_fence_before();
      acc_empty[turn.index].arrive_in_block(0);
    }
  }
  tcgen05_sync<PAIR>();
  if (warp == MMA_WARP) tmem_free<2 * BN, PAIR>(acc);
}
