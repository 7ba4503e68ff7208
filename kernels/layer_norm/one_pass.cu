// A layer norm's backward pass that reads x and dy once. A block stays, and takes row after row, so each thread keeps to
// the same columns, and adds up their gradients of the weight and the bias by itself. Row p of `dweight` and of
// `dbias` gets the sums of block p, which column_sums then adds up. A row must fit in one tile.
#include "dependency.cuh"
#include "layer_norm_share.cuh"
#include "rms_norm.cuh"

constexpr int RMS = 0;  // 1 for an RMSNorm, which subtracts no mean and has no bias
constexpr int ROWS = THREADS / LANES;  // that a block takes at once
constexpr int SECTOR = 32 / sizeof(Input);

// A long row leaves no registers for the sums, so they are kept in shared memory. ROWS is then 1.
constexpr int SUMS_IN_SHARED = 0;
template <int WHICH>
struct Sums {
  float in_registers[VALUES];

  __device__ float& operator[](int i) {
    extern __shared__ float in_shared[][VALUES][THREADS];
    return SUMS_IN_SHARED ? in_shared[WHICH][i][threadIdx.x] : in_registers[i];
  }
};

__shared__ float of_thread[ROWS > 1 ? VALUES : 1][THREADS + 32 / WIDTH % 32];  // padded, so that a chunk is read from different banks

// The block's sums down the columns, from each thread's.
template <int WHICH>
__device__ void store_sums(Sums<WHICH>& sums, float* to, int N) {
  if constexpr (ROWS == 1) {
    Share(0, N).store(to, [&](int i) { return sums[i]; });
  } else {
#pragma unroll
    for (int i = 0; i < VALUES; i++) of_thread[i][threadIdx.x] = sums[i];
    __syncthreads();
    for (int column = threadIdx.x; column < N; column += THREADS) {
      int lane = column / WIDTH % LANES, i = column / (WIDTH * LANES) * WIDTH + column % WIDTH;
      float sum = 0.0f;
      for (int r = 0; r < ROWS; r++) sum += of_thread[i][r * LANES + lane];
      to[column] = sum;
    }
    __syncthreads();
  }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
one_pass(const Input* x, long long x_stride, const Input* dy, long long dy_stride, Input* dx, long long dx_stride,
         long long M, int N, float* dweight, float* dbias, const Weight* weight, float eps) {
  wait_for_previous_kernel();
  Sums<0> weight_sums;
  Sums<1> bias_sums;
#pragma unroll
  for (int i = 0; i < VALUES; i++) weight_sums[i] = bias_sums[i] = 0.0f;
  long long turn = 1ll * gridDim.x * ROWS;
  for (long long row = my_row(); row - threadIdx.x / LANES < M; row += turn) {
    Share share(0, row < M ? N : 0);  // a thread with no row stays, for the shuffles
    float h[VALUES], g[VALUES], w[VALUES];
    share.load(h, x + row * x_stride, 0.0f), share.load(g, dy + row * dy_stride, 0.0f);
    // So few threads cannot keep memory busy while they add up. L2 fetches their next rows meanwhile.
    for (int j = threadIdx.x % LANES * SECTOR; j < N && row + turn < M; j += LANES * SECTOR) {
      asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(x + (row + turn) * x_stride + j)));
      asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(dy + (row + turn) * dy_stride + j)));
    }

    float pivot = RMS ? 0.0f : rough_mean(h, N);
    float2 sums = deviations(share, h, pivot);
    int length = row < M ? N : 0;
    Moments moments;
    if constexpr (RMS) moments = root_mean_square<LANES, THREADS>(sums.y, x + row * x_stride, length, eps);
    else moments = in_range<LANES, THREADS>(Moments::of(pivot, all_reduce<LANES>(sums, Sum()), N, eps), x + row * x_stride, length, eps);

    if (HAS_WEIGHT) share.load(w, weight, 0.0f);
    sums = {0.0f, 0.0f};
#pragma unroll
    for (int i = 0; i < VALUES; i++) {
      h[i] = share.has(i) ? moments.normalize(h[i]) : 0.0f;
      weight_sums[i] += g[i] * h[i];
      if (!RMS) bias_sums[i] += g[i];
      if (HAS_WEIGHT) g[i] *= w[i];
      sums.x += g[i], sums.y += g[i] * h[i];
    }
    sums = all_reduce<LANES>(sums, Sum());
    float mean_g = RMS ? 0.0f : sums.x / N, mean_gh = sums.y / N, scale = moments.scale * moments.factor;
    share.store(dx + row * dx_stride, [&](int i) { return scale * (g[i] - mean_g - h[i] * mean_gh); });
  }
  store_sums(weight_sums, dweight + 1ll * blockIdx.x * N, N);
  store_sums(bias_sums, dbias + 1ll * blockIdx.x * N, N);
}
