// `hopper` for groups. It computes Cᵀ = Bᵀ Aᵀ, so that a group's rows lie along wgmma's N, which may be any multiple of 8.
// Each tile is then only as wide as its rows need, and a group of 20 rows does not pay for 128.
#ifndef OUTPUT
#define OUTPUT half  // its results have 16 bits
#endif
#include "hopper_gemm.cuh"
#include "groups.cuh"
#include "half_stage.cuh"

constexpr int BM = 128, BN = 256;  // columns of C, and the most rows
constexpr int WIDTHS = 8;          // how many widths of wgmma there are to choose among
constexpr int A_TRANSPOSED = 1;    // the weights, which are wgmma's A, are stored across k
constexpr int C_ALIGNED = 1;       // C's rows are whole, aligned groups of eight
constexpr int GRAIN = BN / WIDTHS, BOX = BN >= 128 ? 64 : BN / 2;
static_assert(BN % 32 == 0 && BN % BOX == 0 && (BN <= 64 || BN % 64 == 0), "BN is 32, 64, 128, 192 or 256");
static_assert(BN % (8 * WIDTHS) == 0, "each width is a multiple of 8");

// The tiles are counted from the offsets, and the clusters take them in turn. `work` describes the transposed product.
struct GroupScheduler : Place {
  struct Tile : BlockTile {
    int cols;
  };
  static constexpr bool READS_MEMORY = true;
  const Workload& work;
  GroupFinder<BN, GRAIN> finder;

  __device__ GroupScheduler(const Workload& work, const Schedule& schedule, const Groups& groups)
      : Place{schedule}, work(work), finder{groups, work.N, (work.M - 1) / (BM * int(schedule.m.value)) + 1} {}

  __device__ bool first(Tile& tile) {
    GroupTile found;
    if (!finder.find(number, found)) return false;
    int top = (found.across * schedule.m.value + m) * BM, steps = found.group < finder.groups.count ? work.steps : 0;
    tile = {{top, found.first_row, 0, steps, {work.first.a + found.group * work.strides[0].a}}, found.rows};
    return true;
  }

  // Nobody knows whether a tile is the last, so every one is held. An empty tile follows the last, to send it out.
  __device__ bool next(Tile& tile) {
    if (tile.cols == 0) return false;
    number += schedule.clusters;
    if (!first(tile)) tile.steps = tile.cols = 0;
    return true;
  }

  __device__ bool next_lasts(int steps) const { return work.steps >= steps; }
};

struct Base : HopperConfig<HalfStage<BM, BN, A_TRANSPOSED ? MN_MAJOR : K_MAJOR, K_MAJOR, BOX>, BM, BN, 1, 1, 0> {
  static constexpr bool PAIRS_STEPS = false;  // with two loops for each width, ptxas would run one wgmma at a time
  static constexpr bool SPLITS_K = false;
};

// There is a copy of the main loop for each width. A narrow one uses only the first of the accumulators.
struct NarrowingConsumer : Consumer<Base> {
  template <int WIDTH = GRAIN, class Meanwhile>
  __device__ void multiply(float (&acc)[BN / 2], const GroupScheduler::Tile& tile, Meanwhile meanwhile) {
    if (WIDTH == GRAIN && tile.steps == 0) {
#pragma unroll 1
      for (int step = 0; step * 64 < BN; step++) meanwhile(step);
#pragma unroll
      for (float& each : acc) each = 0.0f;
    } else if (WIDTH == BN || tile.cols <= WIDTH) {
      Consumer::multiply(reinterpret_cast<float(&)[WIDTH / 2]>(acc), tile, meanwhile);
    } else if constexpr (WIDTH < BN) {
      multiply<WIDTH + GRAIN>(acc, tile, meanwhile);
    }
  }
};

// TMA stores whole boxes, which would run into the next group's rows. So the lanes store the box, 16 bytes at a time.
struct RaggedStrips : Base::Strips {
  __device__ static void send(StagingBuffer (&set)[4], int warp, const TensorMap&, const Destination& C, int, int top,
                              int left, int cols, const unsigned* rounded) {
    auto& box = fill(set, warp, rounded);
    warpgroup_sync(warp);
    int along = threadIdx.x % 8 * 8;
#pragma unroll 1
    for (int line = threadIdx.x % 128 / 8; line < min(cols, WIDTH) && top + along < C.work.M; line += 16) {
      const Output* from = box.at(line, along);
      if constexpr (C_ALIGNED) {
        store8(C.at(top + along, left + line), *reinterpret_cast<const uint4*>(from));
      } else {
#pragma unroll 1
        for (int i = 0; i < min(8, C.work.M - top - along); i++) *C.at(top + along + i, left + line) = from[i];
      }
    }
  }
};

struct Config : Base {
  using Consumer = NarrowingConsumer;
  using Strips = RaggedStrips;
};

extern "C" __global__ void __launch_bounds__(Config::THREADS, Config::RESIDENT)
grouped_hopper(const __grid_constant__ TensorMap weights, const __grid_constant__ TensorMap rows, Output* C,
               const __grid_constant__ Groups groups, const __grid_constant__ Schedule schedule,
               const __grid_constant__ Workload work) {
  hopper_gemm<Config>(weights, rows, rows, C, GroupScheduler(work, schedule, groups));
}
