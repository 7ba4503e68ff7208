// `two_accumulators`, grown to take whatever a caller brings: operands that lie either way round, batches, alpha and
// beta, a bias and an activation. The producer and the epilogue are `hopper`'s, and the hardware hands out the tiles.
#include "half_types.cuh"  // first, to make Input float16

#include "epilogue.cuh"
#include "launch_control.cuh"
#include "paired_stage.cuh"

constexpr int BN = 256;  // the block's tile is BM = 128 rows by BN columns
constexpr int STAGES = 6;
constexpr int A_TRANSPOSED = 0, B_TRANSPOSED = 0;  // the matrix is stored column by column
constexpr int C_STRIDED = 0, C_ALIGNED = 1;        // C has gaps in its rows; TMA can reach it
constexpr int READS_C = 0;                         // beta is not zero
static_assert(BN == 128 || BN == 256, "BN is 128 or 256");
enum { BM = 128, TMA_WARP = 4, MMA_WARP, WARPS };  // warps 0 to 3 are the epilogue

// For the Producer, and for the Epilogue, which is given 16 rows by 64 columns at a time.
struct Config {
  static constexpr int BN = 64, BUFFERS = 2;
  static constexpr bool STAGED = !C_STRIDED, READS_C = ::READS_C, HOLDS = false;
  using Stage = PairedStage<BM, ::BN, A_TRANSPOSED ? MN_MAJOR : K_MAJOR, B_TRANSPOSED ? K_MAJOR : MN_MAJOR>;
  using Strips = ::Strips<BN, BUFFERS, false, C_ALIGNED != 0>;
};

struct Shared {
  Mbarrier full[MAX_STAGES], empty[MAX_STAGES], acc_full[2], acc_empty[2];
  Cancellations cancellations;
  unsigned allocated;
  StagingBuffer staging[Config::BUFFERS][4];
  Config::Stage stages[STAGES];
};

extern "C" __global__ void __cluster_dims__(PAIR) __launch_bounds__(32 * WARPS, 1)
blackwell(const __grid_constant__ TensorMap A, const __grid_constant__ TensorMap B,
          const __grid_constant__ TensorMap C_map, Output* C, const __grid_constant__ Schedule schedule,
          const __grid_constant__ Workload work) {
  extern __shared__ Shared shared[];
  int warp = warp_index(), rank = blockIdx.x % PAIR;
  if (threadIdx.x == 0) {
    prefetch(A), prefetch(B), prefetch(C_map);
    for (int s = 0; s < STAGES; s++) shared->full[s].init(1), shared->empty[s].init(1);
    for (int i = 0; i < 2; i++) shared->acc_full[i].init(1), shared->acc_empty[i].init(PAIR * 128);
    shared->cancellations.init(PAIR * (32 + 128) + 1);  // the TMA warps, the epilogues, and one thread that multiplies
    publish_mbarriers();
  }
  cluster_sync();  // both blocks are running
  if (warp == MMA_WARP) tmem_allocate<2 * BN, PAIR>(shared->allocated);
  tcgen05_sync<PAIR>();
  unsigned acc = shared->allocated;

  Pipeline<Config::Stage> ring{shared->full, shared->empty, shared->stages, STAGES};
  Pipeline<void> turn{shared->acc_full, shared->acc_empty, nullptr, 2};
  StealingScheduler<BM, BN> scheduler(work, schedule, shared->cancellations);
  Scheduler<BM, BN>::Tile tile;
  scheduler.first(tile);
  if (warp == TMA_WARP) {
    Producer<Config> producer(ring, 0, A, B, work, scheduler);
    do {
      if (elect_one()) scheduler.ask();
      __syncwarp();
      producer.load(tile);
    } while (scheduler.next(tile));
    producer.wait_for_last_releases();
  } else if (warp == MMA_WARP && rank == 0 && elect_one()) {
    do {
      turn.empty[turn.index].wait(turn.parity ^ 1);
      for (int step = 0; step < tile.steps; step++, ring.advance()) {
        ring.full[ring.index].wait(ring.parity);
        tcgen05_fence_after();
        ring.stages[ring.index].multiply(acc + turn.index * BN, step > 0);
        tcgen05_commit<PAIR>(ring.empty[ring.index]);
      }
      tcgen05_commit<PAIR>(turn.full[turn.index]);
      turn.advance();
    } while (scheduler.next(tile));
  } else if (warp < 4) {
    Epilogue<Config> epilogue(shared->staging, warp, C_map, C, work);
    do {
      turn.full[turn.index].wait(turn.parity);
      tcgen05_fence_after();
      for (int down = 32 * warp; down < 32 * warp + 32; down += 16)
        for (int across = 0; across < BN; across += Config::BN) {
          float values[32];
          tmem_load_fragments(values, tmem_address(acc + turn.index * BN, down, across));
          auto piece = tile;
          piece.top += down - 16 * warp, piece.left += across;  // the Epilogue adds 16 rows for each warp
          epilogue.store(values, piece, scheduler);
        }
      tcgen05_fence_before();
      turn.empty[turn.index].arrive_in_block(0);
      turn.advance();
    } while (scheduler.next(tile));
    epilogue.drain();
  }
  tcgen05_sync<PAIR>();
  if (warp == MMA_WARP) tmem_free<2 * BN, PAIR>(acc);
}
