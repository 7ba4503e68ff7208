// FragmentSoftmax with fewer instructions. Any m will do for a row, so long as its weights do not overflow, since it cancels
// in the end. So m is raised only when some weight would pass 256. After the first tile that is rare, and then nothing is rescaled.
#pragma once
#include "fragment_softmax.cuh"

struct LazySoftmax : FragmentSoftmax {
  float shift[2] = {LOWEST, LOWEST};  // m, scaled and rounded, so that a weight costs one multiply-add and one exponential
  bool raised;                        // whether the last tile changed any m in this warp

  template <int COUNT>
  __device__ void weigh(float (&scores)[COUNT], float scale) {
    float m_new[2] = {m[0], m[1]}, factor = scale * LOG2_E;
#pragma unroll
    for (int i = 0; i < COUNT; i++) m_new[i / 2 % 2] = fmaxf(m_new[i / 2 % 2], scores[i]);
    raised = any_in_warp(fmaxf(m_new[0] - m[0], m_new[1] - m[1]) * factor > 8.0f);
    if (raised)
#pragma unroll
      for (int r = 0; r < 2; r++) {
        float old = shift[r];
        m[r] = team_max<4>(m_new[r]), shift[r] = fmaxf(m[r] * factor, LOWEST);
        correction[r] = fast_exp2(old - shift[r]);
        l[r] *= correction[r];
      }
#pragma unroll
    for (int i = 0; i < COUNT; i++) l[i / 2 % 2] += scores[i] = fast_exp2(fmaf(scores[i], factor, -shift[i / 2 % 2]));
  }

  template <int COUNT>
  __device__ void rescale(float (&out)[COUNT]) const {
    if (raised) FragmentSoftmax::rescale(out);
  }

  // The rounding of a huge shift could make a weight overflow or vanish, so such a row is left to recompute.cuh.
  __device__ void check() {
    for (int r = 0; r < 2; r++)
      if (m[r] > LOWEST && fabsf(shift[r]) > 0x1p20f) l[r] = NAN;
  }
};
