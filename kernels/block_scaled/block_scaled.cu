// three_roles for a block-scaled format. Each stage's scales go from shared memory to tensor memory before its products.
// A and B are maps of bytes, with a row for each line and the 128-byte swizzle. SFA and SFB are maps of scale tiles.
#include "destination.cuh"
#include "ring.cuh"
#include "tcgen05_scaled.cuh"
#include "tensor_scales.cuh"
#include "tma_batched.cuh"

constexpr int BN = 256;  // the block's tile is 128 rows by BN columns
constexpr int STAGES = 4;
constexpr int BM = BAND;
enum { TMA_WARP = 4, MMA_WARP, WARPS };  // warps 0 to 3 are the epilogue
static_assert(BN == 128 || BN == 256, "B's scales come in tiles of 128 columns");

// A stage is 128 bytes deep, which is four instructions. Those read SCALES_AN_MMA tiles of scales for each band.
constexpr int TILES = SCALES_AN_MMA, B_BANDS = BN / BAND;
struct alignas(128) StageScales {
  ScaleTile a[TILES], b[B_BANDS][TILES];
};
struct Shared {
  Ring<BM, BN, STAGES> ring;
  StageScales scales[STAGES];
};

// In tensor memory, the accumulators come first. Then each stage has four columns for each of its tiles.
constexpr int STAGE_COLUMNS = 4 * TILES * (1 + B_BANDS), COLUMNS = 512;
static_assert(BN + STAGES * STAGE_COLUMNS <= COLUMNS, "the accumulators and every stage's scales share tensor memory");

// Start a stage's product, with its scales in the columns from `room`.
__device__ void multiply_stage(unsigned acc, unsigned room, const Stage<BM, BN>& stage, const StageScales& scales,
                               bool add) {
  auto of_a = [&](int tile) { return room + 4 * tile; };
  auto of_b = [&](int tile) { return room + 4 * (TILES + tile * B_BANDS); };
#pragma unroll
  for (int tile = 0; tile < TILES; tile++) {
    tcgen05_copy_scales(of_a(tile), scales.a[tile]);
    for (int band = 0; band < B_BANDS; band++) tcgen05_copy_scales(of_b(tile) + 4 * band, scales.b[band][tile]);
  }
#pragma unroll
  for (int quarter = 0; quarter < 4; quarter++) {
    int tile = quarter * SCALES_AN_MMA / 4, first = quarter * SCALES_AN_MMA % 4;
    int k = 16 * quarter;  // a descriptor counts 16-bit elements
    tcgen05_mma_scaled(acc, shared_descriptor<K_MAJOR>(stage.a[0], k), shared_descriptor<K_MAJOR>(stage.b[0], k),
                       scaled_descriptor(BM, BN, first), of_a(tile), of_b(tile), add || quarter > 0);
  }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS, 1)
block_scaled(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
             const __grid_constant__ TensorMap SFA, const __grid_constant__ TensorMap SFB, Output* C,
             const __grid_constant__ Workload work, const __grid_constant__ TensorScales tensor_scales) {
  extern __shared__ Shared shared[];
  __shared__ Mbarrier acc_full;  // the tile's last product has finished
  __shared__ unsigned allocated;
  auto& ring = shared->ring;

  int warp = warp_index();
  if (threadIdx.x == 0) acc_full.init(1), ring.init(1);  // one commit frees a stage
  if (warp == MMA_WARP) tmem_allocate<COLUMNS>(allocated);
  tcgen05_sync();
  unsigned acc = allocated;

  WorkTile tile = work(blockIdx.x);
  Slot<STAGES> slot;
  if (warp == TMA_WARP && elect_one()) {
    for (int step = 0; step < tile.steps; step++, slot.advance()) {
      auto& stage = ring.stages[slot.index];
      auto& scales = shared->scales[slot.index];
      Mbarrier& full = ring.full[slot.index];
      ring.empty[slot.index].wait(slot.parity ^ 1);  // the lap before; on the first, there is no wait
      full.arrive_and_expect(sizeof(stage) + sizeof(scales));
      tma_load(stage.a, A, tile.row * BM, step * 128, full);
      tma_load(stage.b, B, tile.col * BN, step * 128, full);
      tma_load(scales.a, SFA, tile.row, step * TILES, 0, full);
      tma_load(scales.b, SFB, tile.col * B_BANDS, step * TILES, 0, full);
    }
  } else if (warp == MMA_WARP && elect_one()) {
    for (int step = 0; step < tile.steps; step++, slot.advance()) {
      ring.full[slot.index].wait(slot.parity);
      tcgen05_fence_after();
      unsigned room = tmem_address(acc, 0, BN + slot.index * STAGE_COLUMNS);
      multiply_stage(acc, room, ring.stages[slot.index], shared->scales[slot.index], step > 0);
      tcgen05_commit(ring.empty[slot.index]);  // frees the stage, and its columns too
    }
    tcgen05_commit(acc_full);
  } else if (warp < 4) {
    TensorFactor factor(tensor_scales);
    acc_full.wait(0);
    tcgen05_fence_after();
    for (int down = 32 * warp; down < 32 * warp + 32; down += 16)
      for (int across = 0; across < BN; across += 64) {
        float values[32];
        tmem_load_fragments(values, tmem_address(acc, down, across));
#pragma unroll
        for (float& value : values) value = factor.times(value);
        Destination(work, C, 0).store_row<false>(values, tile.row * BM + down, tile.col * BN + across);
      }
  }
  tcgen05_sync();
  if (warp == MMA_WARP) tmem_free<COLUMNS>(acc);
}
