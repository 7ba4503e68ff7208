// C = alpha × (the sum of `parts` float32 matrices) + beta × C, for a C with any strides.
// The parts are added in order, so the result is the same on every run. Their rows are 16-byte aligned.
#include "dependency.cuh"
#include "fusion.cuh"
#include "vector.cuh"

constexpr int THREADS = 256;
constexpr int BATCH = 8;  // parts whose loads are in flight together

extern "C" __global__ void finish(const float* partial, int parts, long long part_stride, long long partial_stride,
                                  Output* C, long long row_stride, long long col_stride, int M, int N,
                                  Bias bias, float alpha, float beta) {
  size_t group = size_t(blockIdx.x) * THREADS + threadIdx.x;  // four neighbouring elements
  int groups_in_row = (N - 1) / 4 + 1;
  int row = group / groups_in_row, col = group % groups_in_row * 4;
  wait_for_previous_kernel();
  if (row >= M) return;

  float biases[4];  // a batch is one tall matrix here, so a bias by row repeats
  for (int i = 0; i < 4; i++) biases[i] = bias[Bias::BY_ROW ? row % bias.length : col + i];
  float acc[4] = {};
  partial += row * partial_stride + col;
  for (int first = 0; first < parts; first += BATCH) {
    float4 values[BATCH];
    for (int p = 0; p < BATCH; p++) values[p] = load4_or_zero(&partial[(first + p) * part_stride], first + p < parts);
    for (float4 v : values) acc[0] += v.x, acc[1] += v.y, acc[2] += v.z, acc[3] += v.w;
  }

  // Stored one by one, the four would each write a small part of many sectors.
  Output* to = &C[row * row_stride + col * col_stride];
  Vector<Output, 4> results;
  bool is_vector = col_stride == 1 && N - col >= 4 && size_t(to) % sizeof(results) == 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (col + i >= N) break;
    Output* c = to + i * col_stride;
    results.values[i] = FUSED ? fused(alpha, acc[i], biases[i], beta, c, true, bias) : linear_combination(alpha, acc[i], beta, c);
    if (!is_vector) *c = results.values[i];
  }
  if (is_vector) *reinterpret_cast<Vector<Output, 4>*>(to) = results;
}
