// The producer of attention's backward pass on Hopper, and a consumer's moves. It is built like hopper_attention.cuh.
#pragma once
#include "fragment_gradient.cuh"
#include "hopper_attention.cuh"
#include "../ptx/wgmma_widths.cuh"

// Some rows of one side: of K and V, or of Q and dO with their row terms.
template <int ROWS, int D, bool KEYS>
struct SideTile {
  static constexpr int COPIES = 2;
  HeadTile<ROWS, D> qk, ov;

  __device__ void load(const TensorMap& QK, const TensorMap& OV, RowTerms, int batch, int head, int row, Mbarrier& landed) {
    qk.load(QK, batch, head, row, landed), ov.load(OV, batch, head, row, landed);
  }
};

template <int ROWS, int D>
struct SideTile<ROWS, D, false> : SideTile<ROWS, D, true> {
  static constexpr int COPIES = 3;
  float terms[2][ROWS];  // L, and delta

  __device__ void load(const TensorMap& QK, const TensorMap& OV, RowTerms from, int batch, int head, int row, Mbarrier& landed) {
    SideTile<ROWS, D, true>::load(QK, OV, from, batch, head, row, landed);
    landed.arrive_and_expect(sizeof(terms));
    bulk_load(terms[0], from.lse + row, sizeof(terms[0]), landed);
    bulk_load(terms[1], from.delta + row, sizeof(terms[1]), landed);
  }
};

struct GradientMaps {
  const TensorMap &own_qk, &own_ov, &other_qk, &other_ov;
};

template <bool OF_KEYS, int D, int BM, int BN, int STAGES, int OWN_STAGES, int BUFFERS>
struct HopperGradient {
  static_assert(BM == 128 || (BM == 192 && D == 64 && BN <= 96), "BM is 128, or 192 if the other tiles are small");
  static_assert(BN % 16 == 0, "a step is a whole number of products, each 16 deep");
  static constexpr int CONSUMERS = BM / 64, THREADS = 128 * (CONSUMERS + 1);
  static constexpr int BARRIERS = OWN_STAGES + STAGES;
  using OwnTile = SideTile<BM, D, OF_KEYS>;
  using OtherTile = SideTile<BN, D, !OF_KEYS>;
  using Tour = Walk<OF_KEYS, BM, BN>;

  struct Shared {
    OwnTile own[OWN_STAGES];
    OtherTile other[STAGES];
    StagingBuffer staging[BM / 16][BUFFERS];
    Mbarrier full[BARRIERS], empty[BARRIERS], mask_landed[BM / 16];
  };

  Shared& shared;
  const Attention& call;
  const Backward& g;
  const JobOrder& order;
  const TensorMap& mask_map;
  int warp = warp_index(), result_head = 0;
  Queue<OtherTile, STAGES> other{shared.other, shared.full, shared.empty};
  Queue<OwnTile, OWN_STAGES> own{shared.own, shared.full + STAGES, shared.empty + STAGES};
  StagedMask<BN, OF_KEYS> mask{mask_map, shared.staging[warp % (BM / 16)], shared.mask_landed[warp % (BM / 16)]};
  static_assert(!STAGES_MASK || BUFFERS >= 2, "a mask of numbers needs two buffers");

  // Call `visit(walk)` for each of this block's tiles. With few heads of keys, the host has several jobs share each one's group.
  // Under SPLIT, they share a walk's steps instead. Every share then has a head of its own in the results, and sum_shares.cu adds those up.
  template <class Visit>
  __device__ void for_each_job(Visit visit) {
    order.for_each([&](int batch, int share, int head, int tile) {
      Tour walk(call, batch, head, (OF_KEYS ? order.tiles - 1 - tile : tile) * BM);
      if (OF_KEYS && !SPLIT) {
        unsigned first = share * call.group, end = first + call.group;
        order.group.take(first), order.group.take(end);  // the shares differ by one head at most
        walk.first_head = first, walk.heads = end - first;
      } else if (!OF_KEYS && BOUNDED) {
        walk.begin = walk.p.seen_by(walk.row + BM - 1) - walk.steps * BN;  // no key past the length is loaded
      }
      if (SPLIT) {
        unsigned first = (share - head * order.group.value) * walk.steps, end = first + walk.steps;
        order.group.take(first), order.group.take(end);
        walk.begin += first * BN, walk.steps = end - first;
      }
      result_head = share;
      visit(walk);
    });
  }

  // The same for a consumer, which may have a mask to fetch.
  template <class Visit>
  __device__ void for_each_tile(Visit visit) {
    for_each_job([&](const Tour& walk) {
      if (STAGES_MASK && walk.steps > 0) mask.wait_for_room(), fetch_mask(walk, walk.first_head, walk.begin);
      visit(walk);
    });
  }
  __device__ void fetch_mask(const Tour& walk, int other_head, int other) const {
    if constexpr (OF_KEYS) mask.fetch(walk.p, walk.batch, other_head, other, walk.row + 16 * warp);
    else mask.fetch(walk.p, walk.batch, walk.head, walk.row + 16 * warp, other);
  }

  // The last warpgroup feeds the others, which run `consume`. No pass needs another's results. So only the first waits for the
  // kernel before it. A later one starts on each SM as that comes free, and waits at its end, so that what follows it waits for all.
  template <class Consume>
  __device__ void run(GradientMaps maps, bool is_first_pass, Consume consume) {
    if (STAGES_MASK && threadIdx.x < BM / 16) shared.mask_landed[threadIdx.x].init(1), publish_mbarriers();
    if (threadIdx.x < BARRIERS) {
      shared.full[threadIdx.x].init(threadIdx.x < STAGES ? OtherTile::COPIES : OwnTile::COPIES);
      shared.empty[threadIdx.x].init(4 * CONSUMERS);
      publish_mbarriers();
    }
    if (threadIdx.x == 128 * CONSUMERS) prefetch(maps.own_qk), prefetch(maps.own_ov), prefetch(maps.other_qk), prefetch(maps.other_ov);
    __syncthreads();
    if (is_first_pass) wait_for_previous_kernel_only();
    let_next_kernel_start();

    if (warp / 4 == CONSUMERS) {
      lower_registers<CONSUMERS == 2 ? 24 : 32>();
      if (threadIdx.x % 128 == 0) for_each_job([&](const Tour& walk) { produce(maps, walk); });
    } else {
      raise_registers<CONSUMERS == 2 ? 240 : 160>();
      consume();
      if (threadIdx.x % 32 == 0) tma_store_wait<0>();
      if (!is_first_pass) wait_for_previous_kernel_only();
    }
  }

  // The own tile's stage is the last to come free, so it is first fetched into L2, and the first step's tile goes ahead of it.
  __device__ void produce(GradientMaps maps, const Tour& walk) {
    if (OWN_STAGES == 1 && walk.steps > 0)
      for (int d = 0; d < D; d += PANEL)
        tma_prefetch(maps.own_qk, walk.batch, walk.head, walk.row, d), tma_prefetch(maps.own_ov, walk.batch, walk.head, walk.row, d);
    walk.for_each_step([&](int head, int row) {
      RowTerms terms = walk.terms(g, head);
      other.push(maps.other_qk, maps.other_ov, terms, walk.batch, head, row);
      if (head == walk.first_head && row == walk.begin) own.push(maps.own_qk, maps.own_ov, terms, walk.batch, walk.head, walk.row);
    });
  }

  // L (0) or delta (1), from whichever front tile has the queries.
  __device__ QueryTerm<OF_KEYS> term(int which) const {
    if constexpr (OF_KEYS) return QueryTerm<true>(other.front().terms[which]);
    else return QueryTerm<false>(own.front().terms[which] + 16 * warp);
  }

  // Start acc = a b^T, for this warpgroup's 64 rows of a, as one wgmma group.
  __device__ void start_dots(float (&acc)[BN / 2], const HeadTile<BM, D>& a, const HeadTile<BN, D>& b) const {
    wgmma_fence();
#pragma unroll
    for (int d = 0; d < D; d += 16) wgmma_any_width<K_MAJOR, K_MAJOR>(acc, a.descriptor(warp / 4 * 64, d), b.descriptor(0, d), d > 0);
    wgmma_commit();
  }

  // From a step's q·k to its weights, in place.
  __device__ void weigh(float (&scores)[BN / 2], const QueryTerm<OF_KEYS>& lse, const Tour& walk, int head, int other) {
    int row = walk.row + 16 * warp;
    if constexpr (STAGES_MASK) {
      mask.for_each([&](int i, float bias) { scores[i] = weight_of(walk.p, scores[i], lse[i], bias); });
      bool ends_head = walk.ends_head(other);
      if (!walk.is_last(head, other)) fetch_mask(walk, head + ends_head, ends_head ? walk.begin : other + BN);
      hide_past_edges(scores, walk, row, other);
    } else {
      to_weights(scores, lse, walk, row, head, other);
    }
  }

  // Start sums += factors b, as one wgmma group.
  __device__ static void start_rows(float (&sums)[D / 2], unsigned (&factors)[BN / 4], const HeadTile<BN, D>& b) {
    pin(sums), pin(factors);
    wgmma_fence();
#pragma unroll
    for (int row = 0; row < BN; row += 16) wgmma_from_registers(sums, &factors[row / 4], b.descriptor(row, 0));
    wgmma_commit();
  }

  // Scale this warp's rows of a gradient, and send them.
  __device__ void store(const TensorMap& map, const Tour& walk, float (&acc)[D / 2], float scale) {
    pin(acc);
    finish_gradient(acc, scale, g);
    send_rows(map, walk.batch, result_head, walk.row + 16 * warp, 16 * warp < walk.rows, shared.staging[warp], acc);
  }
};
