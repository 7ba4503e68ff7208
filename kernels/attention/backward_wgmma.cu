// A producer brings tiles by TMA, and consumer warpgroups multiply them with wgmma. No product waits for a running maximum,
// so a consumer can overlap much: it makes P while dP is being multiplied, and dS while dV is.
#include "hopper_gradient.cuh"

constexpr int OF_KEYS = 0;         // 1: a block keeps keys, and sums dK and dV. 0: it keeps queries, and sums dQ
constexpr int D = 64;              // the width, padded with zeros
constexpr int BM = 128, BN = 128;  // own rows, and other rows, in a tile; a consumer takes 64 of the own
constexpr int STAGES = 3, OWN_STAGES = 2, BUFFERS = 1;
constexpr int SUMS_QK = 1, SUMS_V = 0;  // dQ or dK; and dV. A wide head has registers for only one, so its keys take two passes
using Block = HopperGradient<OF_KEYS, D, BM, BN, STAGES, OWN_STAGES, BUFFERS>;

extern "C" __global__ void __launch_bounds__(Block::THREADS, 1)
backward_wgmma(
    const __grid_constant__ TensorMap own_qk, const __grid_constant__ TensorMap own_ov,
    const __grid_constant__ TensorMap other_qk, const __grid_constant__ TensorMap other_ov,
    const __grid_constant__ TensorMap dQK, const __grid_constant__ TensorMap dV,
    const __grid_constant__ Attention p, const __grid_constant__ Backward g, const __grid_constant__ JobOrder order,
    const __grid_constant__ TensorMap mask) {
  extern __shared__ Block::Shared shared[];
  Block block{shared[0], p, g, order, mask};
  auto& own = block.own;
  auto& other = block.other;
  block.run({own_qk, own_ov, other_qk, other_ov}, OF_KEYS && SUMS_QK, [&] {
    block.for_each_tile([&](const Block::Tour& walk) {
      float d_qk[D / 2] = {}, d_v[D / 2] = {};
      if (walk.steps > 0) own.wait();

      walk.for_each_step([&](int head, int other0) {
        float weights[BN / 2], ds[BN / 2];
        unsigned rounded_weights[BN / 4], rounded_ds[BN / 4];
        other.wait();
        block.start_dots(weights, own.front().qk, other.front().qk);                    // S = Q K^T
        if constexpr (SUMS_QK) block.start_dots(ds, own.front().ov, other.front().ov);  // dP = dO V^T
        auto lse = block.term(0), delta = block.term(1);
        wgmma_wait<SUMS_QK>(), pin(weights);
        block.weigh(weights, lse, walk, head, other0);

        if constexpr (SUMS_V) {
          to_operand(rounded_weights, weights);
          block.start_rows(d_v, rounded_weights, other.front().ov);  // dV += P^T dO
        }
        wgmma_wait<SUMS_V>();
        if (walk.is_last(head, other0)) __syncwarp(), own.pop();
        if constexpr (SUMS_QK) {
          pin(ds);
          to_score_gradients(ds, weights, delta);
          to_operand(rounded_ds, ds);
          block.start_rows(d_qk, rounded_ds, other.front().qk);  // dQ += dS K, or dK += dS^T Q
        }
        wgmma_wait<0>();
        __syncwarp(), other.pop();  // once every lane has read its row terms
      });

      if constexpr (SUMS_QK) block.store(dQK, walk, d_qk, p.scale);
      if constexpr (SUMS_V) block.store(dV, walk, d_v, 1.0f);
    });
  });
}
