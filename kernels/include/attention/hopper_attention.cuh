// What the Hopper attention kernels share: the order of the tiles, the producer, and a consumer's few moves.
// Each kernel is those moves in another order.
#pragma once
#include "../ptx/dependency.cuh"
#include "fragment_softmax.cuh"
#include "head_tile.cuh"
#include "jobs.cuh"
#include "softmax_parts.cuh"
#include "staged_mask.cuh"
#include "../gemm/ring.cuh"
#include "../gemm/staging.cuh"

// With too few tiles of queries to fill the GPU, the launcher sets this to share out the keys too. It comes with BOUNDED.
#ifndef SPLIT
#define SPLIT false
#endif

struct Jobs {
  Arrays arrays;  // only for recompute.cuh, which does not use the tensor maps
  float* parts;   // under SPLIT, where each of a tile's `shares` leaves its result for merge_parts
  JobOrder order;
  int shares;
};

// A ring of tiles. K and V have one each, since a tile of K is finished with long before its V.
template <class Tile, int COUNT>
struct Queue {
  Tile* tiles;
  Mbarrier *full, *empty;
  Slot<COUNT> slot;

  template <class... Place>
  __device__ void push(const Place&... place) {
    empty[slot.index].wait(slot.parity ^ 1);
    tiles[slot.index].load(place..., full[slot.index]);
    slot.advance();
  }
  __device__ void wait() { full[slot.index].wait(slot.parity); }
  __device__ const Tile& front() const { return tiles[slot.index]; }
  __device__ void pop() {
    if (threadIdx.x % 32 == 0) empty[slot.index].arrive();
    slot.advance();
  }
};

// A warp sends its own 16 rows of results, through its BUFFERS, and does not wait for them to arrive.
template <int BUFFERS, int COUNT>
__device__ inline void send_rows(const TensorMap& map, int batch, int head, int row, bool inside,
                                 StagingBuffer (&staging)[BUFFERS], const float (&acc)[COUNT]) {
  constexpr int BOXES = 2 * COUNT / PANEL;
  unsigned rounded[COUNT / 2];
  round_sums(rounded, acc);
  bool leader = threadIdx.x % 32 == 0;
#pragma unroll
  for (int first = 0; first < BOXES; first += BUFFERS) {
    int end = min(first + BUFFERS, BOXES);
    if (leader) tma_store_wait<0>();
    __syncwarp();
#pragma unroll
    for (int b = first; b < end; b++) staging[b - first].fill(&rounded[b * STRIP_REGISTERS]);
    fence_for_tma();
    __syncwarp();
    if (leader && inside)
#pragma unroll
      for (int b = first; b < end; b++) tma_store(map, batch, head, row, b * PANEL, &staging[b - first]);
  }
}

// DV is the width of the values.
template <int D, int BM, int BN, int STAGES, int DV = D>
struct HopperAttention {
  static_assert(BM == 128 || (BM == 192 && D == 64 && BN <= 128), "BM is 128, or 192 if the other tiles are small");
  static constexpr int CONSUMERS = BM / 64, THREADS = 128 * (CONSUMERS + 1);
  static constexpr int BUFFERS = DV == 64 && !STAGES_MASK ? 1 : 2;  // for a warp's results. A wider head leaves in two turns
  static constexpr int OTHER_BYTES = 2 * STAGES * BN * (D + DV) + 2 * BM * BUFFERS * PANEL;
  static constexpr int Q_STAGES = OTHER_BYTES + 4 * BM * D <= 226 * 1024 ? 2 : 1;  // with two, the next queries come early
  static constexpr int BARRIERS = Q_STAGES + 2 * STAGES;

  struct Shared {
    HeadTile<BM, D> q[Q_STAGES];
    HeadTile<BN, D> k[STAGES];
    HeadTile<BN, DV> v[STAGES];
    StagingBuffer staging[BM / 16][BUFFERS];
    Mbarrier full[BARRIERS], empty[BARRIERS], mask_landed[BM / 16];
    int suspect[BM / 16];  // whether a warp may have stored a row that is not finite. Only its first lane uses this
  };

  Shared& shared;
  const Attention& call;
  const Jobs& jobs;
  const TensorMap& mask_map;
  int warp = warp_index();
  Queue<HeadTile<BN, D>, STAGES> k{shared.k, shared.full, shared.empty};
  Queue<HeadTile<BN, DV>, STAGES> v{shared.v, shared.full + STAGES, shared.empty + STAGES};
  Queue<HeadTile<BM, D>, Q_STAGES> q{shared.q, shared.full + 2 * STAGES, shared.empty + 2 * STAGES};
  Attention p = call;  // for the present tile's sequence
  int key0 = 0;        // the present tile's first key
  int share = 0, last_step = 0;
  StagedMask<BN> mask{mask_map, shared.staging[warp % (BM / 16)], shared.mask_landed[warp % (BM / 16)]};

  // Call `visit(tile, steps)` for each of this block's tiles of queries. It sees `steps` tiles of keys.
  // Under lengths, those are placed to end on the last key, so that whatever lies past it is never loaded.
  template <class Visit>
  __device__ void for_each_job(Visit visit) {
    jobs.order.for_each([&](int batch, int head, int kv_head, int tile) {
      p = call.of_sequence(batch);
      if (SPLIT) share = tile % jobs.shares, tile /= jobs.shares;
      int end = max(p.seen_by(tile * BM + BM - 1), 0), steps = (max(end - p.first_key(tile * BM), 1) + BN - 1) / BN;
      if (SPLIT) steps = (steps + jobs.shares - 1) / jobs.shares;
      if (BOUNDED) key0 = end - (share + 1) * steps * BN;
      visit(QueryTile{batch, head, kv_head, tile * BM}, steps);
    });
  }

  // The same for a consumer, which may have a mask to fetch.
  template <class Visit>
  __device__ void for_each_tile(Visit visit) {
    for_each_job([&](QueryTile t, int steps) {
      if constexpr (STAGES_MASK) last_step = steps - 1, mask.wait_for_room(), fetch_mask(t, 0);
      visit(t, steps);
    });
  }
  __device__ void fetch_mask(QueryTile t, int step) const { mask.fetch(p, t.batch, t.head, t.row + 16 * warp, step * BN); }

  // The last warpgroup feeds the others, which run `consume`.
  template <class Consume>
  __device__ void run(const TensorMap& Q, const TensorMap& K, const TensorMap& V, Consume consume) {
    if (STAGES_MASK && threadIdx.x < BM / 16) shared.mask_landed[threadIdx.x].init(1), publish_mbarriers();
    if (threadIdx.x < BARRIERS) {
      shared.full[threadIdx.x].init(1), shared.empty[threadIdx.x].init(4 * CONSUMERS);
      publish_mbarriers();
    }
    if (threadIdx.x == 128 * CONSUMERS) prefetch(Q), prefetch(K), prefetch(V);
    __syncthreads();
    wait_for_previous_kernel();

    if (warp / 4 == CONSUMERS) {
      lower_registers<CONSUMERS == 2 ? 40 : 32>();
      if (threadIdx.x % 128 == 0)
        for_each_job([&](QueryTile t, int steps) {
          k.push(K, t.batch, t.kv_head, key0);
          q.push(Q, t.batch, t.head, t.row);
#pragma unroll 1
          for (int step = 1; step <= steps; step++) {  // K keeps one tile ahead of V
            if (step < steps) k.push(K, t.batch, t.kv_head, key0 + step * BN);
            v.push(V, t.batch, t.kv_head, key0 + (step - 1) * BN);
          }
        });
    } else {
      raise_registers<CONSUMERS == 2 ? 232 : 160>();
      bool leader = threadIdx.x % 32 == 0;
      if (leader) shared.suspect[warp] = false;
      consume();
      if (leader) tma_store_wait<0>();
      if (__any_sync(~0u, leader && shared.suspect[warp])) mend();
    }
  }

  // Go over this warp's rows again, once TMA has written them all, and not just read them from shared memory.
  __device__ void mend() {
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncwarp();
    for_each_job([&](QueryTile t, int) {
      int first = t.row + 16 * warp;
#pragma unroll 1
      for (t.row = first; t.row < min(first + 16, p.queries); t.row++) mend_row<DV>(jobs.arrays, p, t, threadIdx.x % 32);
    });
  }

  // Start S = Q K^T for this warpgroup's 64 rows, as one wgmma group.
  __device__ void start_scores(float (&scores)[BN / 2]) {
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < D; d += 16)
      wgmma<K_MAJOR, K_MAJOR>(scores, q.front().descriptor(warp / 4 * 64, d), k.front().descriptor(0, d), d > 0);
    wgmma_commit();
  }

  // Start O += P V, as one wgmma group.
  __device__ void start_values(float (&out)[DV / 2], unsigned (&weights)[BN / 4]) {
    pin(out), pin(weights);
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < BN; key += 16) wgmma_from_registers(out, &weights[key / 4], v.front().descriptor(key, 0));
    wgmma_commit();
  }

  // Wait for `acc`, while the PENDING groups that were started after them go on.
  template <int PENDING, int COUNT>
  __device__ static void finish(float (&acc)[COUNT]) {
    wgmma_wait<PENDING>();
    pin(acc);
  }

  // From the scores of key tile `step` to its weights, in place.
  template <class Softmax>
  __device__ void weigh(Softmax& softmax, float (&scores)[BN / 2], QueryTile t, int step) {
    if constexpr (STAGES_MASK) {
      softmax.add(scores, mask, p, t.row + 16 * warp, step * BN);
      if (step < last_step) fetch_mask(t, step + 1);
    } else {
      softmax.mask(scores, p, t, t.row + 16 * warp, key0 + step * BN);
    }
    softmax.weigh(scores, STAGES_MASK ? 1.0f : p.scale);
    pin(scores);
  }

  // After the last step: finish this warp's rows, and send them.
  template <class Softmax>
  __device__ void store(const TensorMap& O, QueryTile t, Softmax& softmax, float (&out)[DV / 2]) {
    int row = t.row + 16 * warp;
    softmax.check();
    if constexpr (SPLIT) return leave_part(t, row, softmax, out);
    softmax.finish(out, p, t, row);
    send_rows(O, t.batch, t.head, row, row < p.queries, shared.staging[warp], out);
    if (__any_sync(~0u, any_suspect(out)) && threadIdx.x % 32 == 0) shared.suspect[warp] = true;
  }

  // Leave this warp's rows unfinished, as a `Part` lies in memory.
  __device__ void leave_part(QueryTile t, int first, const FragmentSoftmax& softmax, const float (&out)[DV / 2]) const {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      int row = first + threadIdx.x % 32 / 4 + 8 * r, col = threadIdx.x % 4 * 2;
      float2 terms = {softmax.m[r], team_sum<4>(softmax.l[r])};
      if (row >= p.queries) continue;
      float* part = Part::at(jobs.parts, p.row_number(t.batch, t.head, row) * jobs.shares + share, p.value_width);
#pragma unroll
      for (int d = 0; d < DV; d += 8)
        if (d < p.value_width) *reinterpret_cast<float2*>(part + d + col) = {out[d / 2 + 2 * r], out[d / 2 + 2 * r + 1]};
      if (col == 0) *reinterpret_cast<float2*>(part + p.value_width) = terms;
    }
  }
};
