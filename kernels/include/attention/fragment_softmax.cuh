// The online softmax of a warp's 16 rows, on scores that lie as mma.sync and wgmma leave them. A lane's score i is
// in row lane / 4 + 8 (i / 2 % 2) and column 8 (i / 4) + 2 (lane % 4) + i % 2: four lanes share two rows.
#pragma once
#include "../gemm/fragment.cuh"
// After fragment.cuh, which makes float16 the default type.
#include "mask_bits.cuh"

struct FragmentSoftmax {
  float m[2] = {LOWEST, LOWEST};  // of the scores before scaling, so the scale must be positive
  float l[2] = {};                // this lane's share; the four are added once, at the end
  float correction[2];
  bool seen[2] = {};              // whether a mask has let any of this lane's keys through

  // Hide the keys that lie past the end, in the future or before the window. `row` is the warp's first.
  template <int COUNT>
  __device__ static void mask(float (&scores)[COUNT], const Attention& p, int row, int key0) {
    if (key0 + 2 * COUNT <= p.seen_by(row) && (!BOUNDED || key0 >= p.first_key(row + 15))) return;  // nowhere near an edge
    int lane = threadIdx.x % 32, key = key0 + lane % 4 * 2, upper = row + lane / 4;
    int begin[2] = {p.first_key(upper) - key, p.first_key(upper + 8) - key};
    int end[2] = {p.seen_by(upper) - key, p.seen_by(upper + 8) - key};
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (int col = i / 4 * 8 + i % 2; col >= end[i / 2 % 2] || (BOUNDED && col < begin[i / 2 % 2]))
        scores[i] = minus_infinity();
  }

  // The same for any call, which may have a mask of its own.
  template <int COUNT>
  __device__ void mask(float (&scores)[COUNT], const Attention& p, QueryTile t, int row, int key0) {
    int upper = row + threadIdx.x % 32 / 4, left = key0 + threadIdx.x % 4 * 2;
    bool inside = key0 >= p.first_key(row + 15) && key0 + 2 * COUNT <= p.seen_by(row);
    if constexpr (!MASKED) {
      mask(scores, p, row, key0);
    } else if constexpr (!ADDS_MASK) {
      MaskBits<2 * COUNT> bits(p, t.batch, t.head, row, p.queries, key0);
#pragma unroll
      for (int r = 0; r < 2; r++) {
        if (!inside) bits.limit(r, p.first_key(upper + 8 * r) - key0, p.seen_by(upper + 8 * r) - key0);
        seen[r] |= bits.any(r);
      }
      bits.replace_hidden(scores, minus_infinity());
    } else {
      auto add = [&](auto bias_of) {
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
          float bias = bias_of(upper + i / 2 % 2 * 8, left + i / 4 * 8, i % 2);
          scores[i] = p.biased(scores[i], bias), seen[i / 2 % 2] |= bias != minus_infinity();
        }
      };
      if (inside) add([&](int query, int key, bool odd) { return p.paired_mask_bias(t.batch, t.head, min(query, p.queries - 1), key, odd); });
      else add([&](int query, int key, bool odd) { return p.bias(t.batch, t.head, query, key + odd); });
    }
  }

  // The same for a `StagedMask`. If a hidden key's score is NaN, the row goes to recompute.cuh, as it would if
  // the key's value were. Away from the edges, once every row has seen a key, it is enough to add.
  // The scores are scaled here, since a mask's lowest number would overflow in any smaller unit. While a row's maximum
  // is so low that a q·k which overflowed might have had some weight, such a q·k is made NaN.
  template <int COUNT, class Staged>
  __device__ void add(float (&scores)[COUNT], Staged& staged, const Attention& p, int row, int key0) {
    if (key0 + 2 * COUNT <= p.seen_by(row) && !any_in_warp(fminf(m[0], m[1]) <= 100.0f + LOWEST * fminf(p.scale, 1.0f)))
      return staged.for_each([&](int i, float bias) { scores[i] = fmaf(scores[i], p.scale, bias); });
    int upper = row + threadIdx.x % 32 / 4, left = key0 + threadIdx.x % 4 * 2;
    int end[2] = {p.seen_by(upper) - left, p.seen_by(upper + 8) - left};
    float top[2] = {minus_infinity(), minus_infinity()};
    staged.for_each([&](int i, float bias) {
      if (i / 4 * 8 + i % 2 >= end[i / 2 % 2]) bias = minus_infinity();
      scores[i] = fmaf(scores[i], 0.0f, fmaf(scores[i], p.scale, bias));
      top[i / 2 % 2] = fmaxf(top[i / 2 % 2], bias);
    });
    for (int r = 0; r < 2; r++) seen[r] |= top[r] > minus_infinity();
  }

  // Turn a tile's scores into weights, in place. The subtraction comes first, and is not fused with the
  // scaling: the largest score then has a weight of exactly 1, however large it is.
  template <int COUNT>
  __device__ void weigh(float (&scores)[COUNT], float scale) {
    float m_old[2] = {m[0], m[1]}, factor = scale * LOG2_E;
#pragma unroll
    for (int i = 0; i < COUNT; i++) m[i / 2 % 2] = fmaxf(m[i / 2 % 2], scores[i]);
#pragma unroll
    for (int r = 0; r < 2; r++) {
      m[r] = team_max<4>(m[r]);
      correction[r] = fast_exp2((m_old[r] - m[r]) * factor);
      l[r] *= correction[r];
    }
#pragma unroll
    for (int i = 0; i < COUNT; i++) l[i / 2 % 2] += scores[i] = fast_exp2((scores[i] - m[i / 2 % 2]) * factor);
  }

  // Bring the accumulators of O to the newest maximum.
  template <int COUNT>
  __device__ void rescale(float (&out)[COUNT]) const {
#pragma unroll
    for (int i = 0; i < COUNT; i++) out[i] *= correction[i / 2 % 2];
  }

  // A softmax that is built on this one may mark here, with a NaN in l, the rows that it cannot vouch for.
  __device__ void check() {}

  // After the last tile: divide by l, and save the log-sum-exp. A row whose scores overflowed to -inf gets a NaN.
  template <int COUNT>
  __device__ void finish(float (&out)[COUNT], const Attention& p, QueryTile t, int first) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
      int row = first + threadIdx.x % 32 / 4 + 8 * r;
      float row_l = p.checked(team_sum<4>(l[r]), m[r], row);
      if (MASKED && team_max<4>(seen[r]) == 0.0f) row_l = 0.0f;
      if (threadIdx.x % 4 == 0) p.save_lse(t, row, m[r], row_l);
      correction[r] = normalizer(row_l);
    }
    rescale(out);
  }
};

// Two 16×8 fragments of accumulators, rounded in pairs, are one 16×16 fragment of A. Nothing moves between lanes.
template <int COUNT>
__device__ inline void to_operand(unsigned (&weights)[COUNT / 2], const float (&scores)[COUNT]) {
#pragma unroll
  for (int i = 0; i < COUNT / 2; i++) weights[i] = round_pair(scores[2 * i], scores[2 * i + 1]);
}
