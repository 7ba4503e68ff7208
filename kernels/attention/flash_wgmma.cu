// A producer brings tiles by TMA, and consumer warpgroups multiply them with wgmma. The weights are the second
// product's A, straight from registers. A consumer does one thing at a time: scores, softmax, values.
#include "hopper_attention.cuh"

constexpr int D = 64, DV = 64;     // the widths of keys and of values, padded with zeros
constexpr int BM = 128, BN = 128;  // queries and keys in a tile; a consumer takes 64 of the queries
constexpr int STAGES = 2;
using Block = HopperAttention<D, BM, BN, STAGES, DV>;

extern "C" __global__ void __launch_bounds__(Block::THREADS, 1)
flash_wgmma(
    const __grid_constant__ TensorMap Q, const __grid_constant__ TensorMap K,
    const __grid_constant__ TensorMap V, const __grid_constant__ TensorMap O,
    const __grid_constant__ Attention p, const __grid_constant__ Jobs jobs, const __grid_constant__ TensorMap mask) {
  extern __shared__ Block::Shared shared[];
  Block block{shared[0], p, jobs, mask};
  block.run(Q, K, V, [&] {
    block.for_each_tile([&](QueryTile t, int steps) {
      FragmentSoftmax softmax;
      float scores[BN / 2], out[DV / 2] = {};
      unsigned weights[BN / 4];
      block.q.wait();

      for (int step = 0; step < steps; step++) {
        block.k.wait();
        block.start_scores(scores);
        block.finish<0>(scores);
        block.k.pop();
        block.weigh(softmax, scores, t, step);
        softmax.rescale(out);
        to_operand(weights, scores);
        block.v.wait();
        block.start_values(out, weights);
        block.finish<0>(out);
        block.v.pop();
      }

      block.q.pop();
      block.store(O, t, softmax, out);
    });
  });
}
