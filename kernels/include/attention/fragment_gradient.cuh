// From S and dP to P and dS, for a warp's 16 own rows. They lie as in fragment_softmax.cuh: a lane's element i is in
// own row lane / 4 + 8 (i / 2 % 2), and meets the other side's row 8 (i / 4) + 2 (lane % 4) + i % 2.
#pragma once
#include "fragment_softmax.cuh"
// After fragment_softmax.cuh, which makes float16 the default type.
#include "gradient.cuh"

// L or delta, for the query of each of a lane's elements. Own queries have two values, which are read once.
template <bool OF_KEYS>
struct QueryTerm {
  const float* first;  // that of the warp's first query
  float own[2];

  __device__ explicit QueryTerm(const float* first) : first(first) {
    if constexpr (!OF_KEYS) own[0] = first[threadIdx.x % 32 / 4], own[1] = first[threadIdx.x % 32 / 4 + 8];
  }
  __device__ float operator[](int i) const {
    if constexpr (!OF_KEYS) return own[i / 2 % 2];
    float2 pair = reinterpret_cast<const float2*>(first)[i / 4 * 4 + threadIdx.x % 4];
    return i % 2 ? pair.y : pair.x;
  }
};

// Zero the weights that lie past the end, in the future or before the window.
template <bool OF_KEYS, int BM, int BN>
__device__ inline void hide_past_edges(float (&scores)[BN / 2], const Walk<OF_KEYS, BM, BN>& walk, int row, int other) {
  using Own = Side<OF_KEYS>;
  const Attention& p = walk.p;
  if (walk.is_inside(row, other)) return;
  int upper = row + threadIdx.x % 32 / 4, left = other + threadIdx.x % 4 * 2;
  int begin[2] = {Own::begin(p, upper) - left, Own::begin(p, upper + 8) - left};
  int end[2] = {Own::end(p, upper) - left, Own::end(p, upper + 8) - left};
#pragma unroll
  for (int i = 0; i < BN / 2; i++) {
    int col = i / 4 * 8 + i % 2;  // a query past the last needs no test, since its L is infinite
    if (((OF_KEYS || BOUNDED) && col < begin[i / 2 % 2]) || ((!OF_KEYS || BOUNDED) && col >= end[i / 2 % 2])) scores[i] = 0.0f;
  }
}

// Turn the q·k of own rows from `row` on, and of other rows from `other` on, into P.
template <bool OF_KEYS, int BM, int BN>
__device__ inline void to_weights(float (&scores)[BN / 2], const QueryTerm<OF_KEYS>& lse, const Walk<OF_KEYS, BM, BN>& walk,
                                  int row, int other_head, int other) {
  using Own = Side<OF_KEYS>;
  const Attention& p = walk.p;
  int upper = row + threadIdx.x % 32 / 4, left = other + threadIdx.x % 4 * 2;
  auto weigh = [&](auto bias_of) {
#pragma unroll
    for (int i = 0; i < BN / 2; i++) {
      float bias = bias_of(upper + i / 2 % 2 * 8, left + i / 4 * 8, i % 2), weight = weight_of(p, scores[i], lse[i], bias);
      scores[i] = bias == minus_infinity() ? 0.0f : weight;
    }
  };
  bool inside = walk.is_inside(row, other);
  if constexpr (ADDS_MASK) {
    if (inside) weigh([&](int own, int even, bool odd) { return walk.mask_bias(own, other_head, even, odd); });
    else weigh([&](int own, int even, bool odd) { return walk.bias(own, other_head, even + odd); });
    return;
  } else if constexpr (MASKED) {
    MaskBits<BN> bits(p, walk.batch, OF_KEYS ? other_head : walk.head, row, walk.row + walk.rows, other);
    weigh([](int, int, bool) { return 0.0f; });
#pragma unroll
    for (int r = 0; r < 2; r++)
      if (!inside) bits.limit(r, Own::begin(p, upper + 8 * r) - other, Own::end(p, upper + 8 * r) - other);
    return bits.replace_hidden(scores, 0.0f);
  }

  weigh([](int, int, bool) { return 0.0f; });
  hide_past_edges(scores, walk, row, other);
}

// Turn dP into dS.
template <bool OF_KEYS, int COUNT>
__device__ inline void to_score_gradients(float (&dp)[COUNT], const float (&weights)[COUNT], const QueryTerm<OF_KEYS>& delta) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) dp[i] = weights[i] * (dp[i] - delta[i]);
}

// Scale a lane's finished results, and say so if they need mending.
template <int COUNT>
__device__ inline void finish_gradient(float (&acc)[COUNT], float scale, const Backward& g) {
#pragma unroll
  for (int i = 0; i < COUNT; i++) acc[i] *= scale;
  if (any_suspect(acc)) *g.suspect = true;
}
