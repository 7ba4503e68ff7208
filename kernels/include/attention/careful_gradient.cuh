// The backward pass's slow path: one query and one key at a time, by a whole warp, and only if the query sees the key.
#pragma once
#include "gradient.cuh"

__device__ inline float warp_dot(const Input* a, const Input* b, int width, int lane) {
  float sum = 0.0f;
#pragma unroll 1
  for (int d = lane; d < width; d += 32) sum = fmaf(float(a[d]), float(b[d]), sum);
  return team_sum<32>(sum);
}

struct CarefulQuery {
  const Attention& p;
  const Backward& g;
  QueryTile t;
  int lane;
  const Input *q = g.Q + p.q(t.batch, t.head, t.row), *d_o = g.dO + g.d_o(t.batch, t.head, t.row);
  RowTerms terms = g.terms(p, t.batch, t.head);

  __device__ const Input* k(int key) const { return g.K + p.k(t.batch, t.kv_head, key); }
  __device__ float dp(int key) const { return warp_dot(d_o, g.V + p.v(t.batch, t.kv_head, key), p.value_width, lane); }

  // For a row whose L is too large to give its weights: find m and l afresh, and return delta, as the sum of P × dP.
  __device__ float find_terms() const {
    CarefulScores scores(p, q, lane);
    float m = LOWEST / 2, l = 0.0f, sum = 0.0f;
    for_each_seen_key(p, t, lane, [&](int key, float bias) {
      float score = scores(k(key), bias), m_new = fmaxf(m, score);
      float correction = scores.weight(m, m_new), weight = scores.weight(score, m_new);
      m = m_new, l = l * correction + weight, sum = sum * correction + weight * dp(key);
      return !isnan(l);
    });
    if (lane == 0) terms.m[t.row] = m, terms.l[t.row] = l;
    return sum * normalizer(l);
  }

  // The elements of P and of dS, as x and y.
  __device__ float2 against(int key, float bias) const {
    float lse = terms.lse[t.row], weight;
    if (ADDS_MASK && any_in_warp(isinf(lse))) return {};  // row_terms.cu has left the row out
    if (any_in_warp(isnan(lse))) {
      CarefulScores scores(p, q, lane);
      weight = scores.weight(scores(k(key), bias), terms.m[t.row]) * normalizer(terms.l[t.row]);
    } else {
      weight = weight_of(p, warp_dot(q, k(key), p.width, lane), lse, bias);
    }
    return {weight, weight * (dp(key) - terms.delta[t.row])};
  }
};
