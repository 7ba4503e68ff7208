#include <cuda_fp16.h>
#include <mma.h>
using namespace nvcuda::wmma;

// c = a bᵀ, with a warp for each TILES × TILES fragments, read straight from global memory.
template <int TILES>
__global__ void unstaged(const __half* a, const __half* b, float* c, int n) {
  int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16 * TILES, col = blockIdx.x * 16 * TILES;
  fragment<matrix_a, 16, 16, 16, __half, row_major> left[TILES];
  fragment<matrix_b, 16, 16, 16, __half, col_major> right[TILES];
  fragment<accumulator, 16, 16, 16, float> sums[TILES * TILES];
  for (auto& sum : sums) fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    for (int t = 0; t < TILES; t++) {
      load_matrix_sync(left[t], a + (row + 16 * t) * n + k, n);
      load_matrix_sync(right[t], b + (col + 16 * t) * n + k, n);
    }
    for (int t = 0; t < TILES * TILES; t++) mma_sync(sums[t], left[t / TILES], right[t % TILES], sums[t]);
  }
  for (int t = 0; t < TILES * TILES; t++)
    store_matrix_sync(c + (row + t / TILES * 16) * n + col + t % TILES * 16, sums[t], n, mem_row_major);
}

__global__ void by_hand(const __half* a, const __half* b, float* c, int n) {
  int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16 + threadIdx.x / 4, col = blockIdx.x * 8;
  int pair = threadIdx.x % 4, words = n / 2;
  float d[4] = {};
  for (int k = pair; k < words; k += 8) {
    const unsigned *left = (unsigned*)a + row * words + k, *right = (unsigned*)b + (col + threadIdx.x / 4) * words + k;
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(left[0]), "r"(left[8 * words]), "r"(left[4]), "r"(left[8 * words + 4]), "r"(right[0]), "r"(right[4]));
  }
  for (int t = 0; t < 4; t++) c[(row + t / 2 * 8) * n + col + 2 * pair + t % 2] = d[t];
}

// c = a b, with 16 warps that stage 64 × 64 tiles in shared memory. Without PAD, a fragment's rows share banks.
template <int PAD>
__global__ void staged(const __half* a, const __half* b, float* c, int n) {
  __shared__ alignas(32) __half left[64][64 + PAD], right[64][64 + PAD];
  int top = blockIdx.y * 64, side = blockIdx.x * 64, r = threadIdx.x / 8, k = threadIdx.x % 8 * 8;
  int row = threadIdx.x / 128 * 16, col = threadIdx.x / 32 % 4 * 16;
  fragment<matrix_a, 16, 16, 16, __half, row_major> x;
  fragment<matrix_b, 16, 16, 16, __half, row_major> y;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int start = 0; start < n; start += 64) {
    *(uint4*)&left[r][k] = *(const uint4*)&a[(top + r) * n + start + k];
    *(uint4*)&right[r][k] = *(const uint4*)&b[(start + r) * n + side + k];
    __syncthreads();
    for (int step = 0; step < 64; step += 16) {
      load_matrix_sync(x, &left[row][step], 64 + PAD);
      load_matrix_sync(y, &right[step][col], 64 + PAD);
      mma_sync(sum, x, y, sum);
    }
    __syncthreads();
  }
  store_matrix_sync(c + (top + row) * n + side + col, sum, n, mem_row_major);
}
