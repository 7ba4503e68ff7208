// The consumers take turns to start their products, so that one's softmax falls under another's products.
#include "hopper_attention.cuh"
#include "turns.cuh"

constexpr int D = 64, DV = 64;     // the widths of keys and of values, padded with zeros
constexpr int BM = 128, BN = 128;  // queries and keys in a tile; a consumer takes 64 of the queries
constexpr int STAGES = 2;
using Block = HopperAttention<D, BM, BN, STAGES, DV>;

extern "C" __global__ void __launch_bounds__(Block::THREADS, 1)
flash_pingpong(
    const __grid_constant__ TensorMap Q, const __grid_constant__ TensorMap K,
    const __grid_constant__ TensorMap V, const __grid_constant__ TensorMap O,
    const __grid_constant__ Attention p, const __grid_constant__ Jobs jobs, const __grid_constant__ TensorMap mask) {
  extern __shared__ Block::Shared shared[];
  Block block{shared[0], p, jobs, mask};
  block.run(Q, K, V, [&] {
    Turns<Block::CONSUMERS> turns{block.warp / 4};
    turns.begin();
    block.for_each_tile([&](QueryTile t, int steps) {
      FragmentSoftmax softmax;
      float scores[BN / 2], out[DV / 2] = {};
      unsigned weights[BN / 4];
      block.q.wait();

      block.k.wait();
      block.start_scores(scores);
      block.finish<0>(scores);
      block.k.pop();
      block.weigh(softmax, scores, t, 0);
      to_operand(weights, scores);
      if (steps > 1) block.k.wait();

      for (int step = 1; step < steps; step++) {
        turns.take();
        block.start_scores(scores);        // of this step
        block.v.wait();
        block.start_values(out, weights);  // of the step before
        turns.pass();
        block.finish<1>(scores);
        block.k.pop();
        block.weigh(softmax, scores, t, step);  // while the values are multiplied
        // This wait is a loop, and the assembler moves nothing across one. Without it here, the assembler
        // lifts the wait for the values above the softmax, and the overlap is lost.
        if (step + 1 < steps) block.k.wait();
        block.finish<0>(out);
        block.v.pop();
        softmax.rescale(out);
        to_operand(weights, scores);
      }

      block.q.pop();
      block.v.wait();
      block.start_values(out, weights);
      block.finish<0>(out);
      block.v.pop();
      block.store(O, t, softmax, out);
    });
    turns.end();
  });
}
