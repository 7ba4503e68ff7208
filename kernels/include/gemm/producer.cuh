// The producer: a warpgroup that keeps the ring full, by TMA. One thread takes some 300 cycles to ask for a stage,
// and a small tile is multiplied in less, so up to four warps take the steps in turn. A large tile does better with
// one: the stages that several ask for at the start come in all mixed up, and the first is complete much later.
#pragma once
#include "pipeline.cuh"
#include "scheduler.cuh"
#include "../ptx/tma_batched.cuh"

// One operand, and the blocks of the cluster that need the same part of it. They take turns to fetch a box for all.
struct Source {
  const TensorMap& map;
  int size, sharers, turn;  // `turn` counts down to this block's next box
  unsigned short mask = 0;

  __device__ Source(const TensorMap& map, int size, int sharers, int place, int first_rank, int rank_step)
      : map(map), size(size), sharers(sharers), turn(place) {
#pragma unroll 1
    for (int i = 0; i < sharers; i++) mask |= 1 << first_rank + i * rank_step;
  }

  // Call `copy(box, row, col)` for the first boxes of a slab that starts at row or column `mn`, at this step along k.
  template <class AnySlab, class Copy>
  __device__ void each_box(int mn, int step, int boxes, Copy copy) const {
    int k = step * AnySlab::DEPTH;
#pragma unroll
    for (int box = 0; box < AnySlab::BOXES && box < boxes; box++, mn += AnySlab::BOX) {
      // TMA makes zeros more slowly than it loads. Sums past the edge are never stored, so any box will do.
      int start = mn < size ? mn : 0;
      if constexpr (AnySlab::MAJOR == K_MAJOR) copy(box, start, k);
      else copy(box, k, start);
    }
  }

  template <class AnySlab>
  __device__ void load(AnySlab& slab, int matrix, int mn, int step, Mbarrier& full, int boxes = AnySlab::BOXES) {
    each_box<AnySlab>(mn, step, boxes, [&](int box, int row, int col) {
      if (sharers == 1 && elect_one()) tma_load(slab.boxes[box], map, matrix, row, col, full);
      if (sharers > 1 && turn == 0 && elect_one()) tma_multicast(slab.boxes[box], map, matrix, row, col, full, mask);
      turn = (turn == 0 ? sharers : turn) - 1;
    });
  }

  template <class AnySlab>
  __device__ void prefetch(const AnySlab&, int matrix, int mn, int step) const {
    each_box<AnySlab>(mn, step, AnySlab::BOXES, [&](int, int row, int col) {
      if (elect_one()) tma_prefetch(map, matrix, row, col);
    });
  }
};

// Ask for one step of a tile, into a stage or only as far as L2. A stage that is not two slabs overloads these.
template <class Stage, class Tile>
__device__ void load_stage(Stage& stage, Source& a, Source& b, const Tile& tile, int step, Mbarrier& full) {
  int boxes = (tile.cols - 1) / decltype(stage.b)::BOX + 1;  // a narrow tile leaves the slab's others empty
  if (elect_one()) full.arrive_and_expect(sizeof(stage.a) + boxes * sizeof(stage.b.boxes[0]));
  a.load(stage.a, tile.matrix.a, tile.top, step, full);
  b.load(stage.b, tile.matrix.b, tile.left, step, full, boxes);
}

template <class Stage, class Tile>
__device__ void prefetch_stage(const Stage& stage, const Source& a, const Source& b, const Tile& tile, int step) {
  a.prefetch(stage.a, tile.matrix.a, tile.top, step);
  b.prefetch(stage.b, tile.matrix.b, tile.left, step);
}

// Config gives Stage.
template <class Config>
struct Producer {
  Pipeline<typename Config::Stage> ring;
  Source a, b;
  int warps;    // no more than the stages, or one could get a whole lap ahead, and mistake the parity
  int skipped;  // the steps of the next tile that come before this warp's first

  __device__ Producer(Pipeline<typename Config::Stage> ring, int warp, const TensorMap& A, const TensorMap& B,
                      const Workload& work, const Place& s)
      : ring(ring), a(A, work.M, s.schedule.n.value, s.n, s.rank(s.m, 0, s.k), s.schedule.m.value),
        b(B, work.N, s.schedule.m.value, s.m, s.rank(0, s.n, s.k), 1), warps(s.schedule.producers), skipped(warp) {
    this->ring.index = warp;
  }

  // Whether this warp is one of those that load. All its lanes go round the loops, which keeps their state in uniform registers.
  __device__ bool is_chosen() const { return skipped < warps; }

  // While the barriers are being made and the previous kernel finishes, the first steps can be on their way to L2.
  template <class Tile>
  __device__ void prefetch(const Tile& tile, int steps) const {
#pragma unroll 1
    for (int step = skipped; step < min(steps, tile.steps); step += warps)
      prefetch_stage(*ring.stages, a, b, tile, tile.first_step + step);
  }

  // Fill a stage for each of this warp's steps of the tile, as soon as the consumers have released it.
  template <class Tile>
  __device__ void load(const Tile& tile) {
    int step = tile.first_step + skipped, end = tile.first_step + tile.steps;
#pragma unroll 1
    for (; step < end; step += warps, ring.advance(warps)) {
      ring.empty[ring.index].wait(ring.parity ^ 1);
      load_stage(ring.stages[ring.index], a, b, tile, step, ring.full[ring.index]);
    }
    skipped = step - end;
  }

  // A block must not leave while another's consumers may still arrive on its barriers. So wait for one more lap.
  __device__ void wait_for_last_releases() {
    if (a.sharers * b.sharers == 1) return;
#pragma unroll 1
    for (int step = skipped; step < ring.count; step += warps, ring.advance(warps))
      ring.empty[ring.index].wait(ring.parity ^ 1);
  }
};
