// The kernel behind "auto" for float32: `double_buffered`, grown to take whatever a caller brings. It adds small
// tiles, transposed and unaligned operands, alpha and beta, batches, and a split along k.
#include "dependency.cuh"
#include "destination.cuh"
#include "vector.cuh"

constexpr int BM = 128, BN = 128, BK = 16;         // the block's tile
constexpr int WM = 64, WN = 64;                    // the warp's tile
constexpr int TM = 8, TN = 16;                     // the thread's tile
constexpr int SLICES = 1;                          // sets of warps that share the tile, each with its part of every step
constexpr int BLOCKS = 2;                          // blocks to fit on a multiprocessor, which caps the registers
constexpr int A_TRANSPOSED = 0, B_TRANSPOSED = 0;  // the operand is stored column by column
constexpr int A_ALIGNED = 1, B_ALIGNED = 1;        // its stored rows are whole, aligned groups of four
constexpr int DOWN = WM / TM, ACROSS = WN / TN;    // how a warp's lanes are laid out
constexpr int WARPS = BM / WM * (BN / WN), THREADS = SLICES * WARPS * 32, DEPTH = BK / SLICES;
static_assert(BM % WM == 0 && BN % WN == 0, "warp tiles must fill the block's tile");
static_assert(WM % TM == 0 && WN % TN == 0 && DOWN * ACROSS == 32 && DOWN < 32, "32 thread tiles must fill a warp's");
static_assert(TM % 4 == 0 && TN % 4 == 0 && BK % 4 == 0, "tiles are made of groups of four");
static_assert(BK % (2 * SLICES) == 0, "each slice takes an even share of a step");
static_assert(THREADS * TN <= 2 * BK * BN, "a row of every thread's accumulators must fit in B's tiles");

// Brings SIZE rows of A, or columns of B, into shared memory, where k is always the slower index.
template <int SIZE, bool ALONG_K, bool ALIGNED>
struct Loader {
  static constexpr int WIDTH = ALONG_K ? BK : SIZE;  // of the tile, as it is stored in global memory
  static constexpr int LOADS = SIZE * BK / (4 * THREADS), STEP = 4 * THREADS / WIDTH;
  static_assert(SIZE * BK % (4 * THREADS) == 0 && 4 * THREADS % WIDTH == 0, "threads share loads evenly");
  using Tile = float[BK][SIZE + (ALONG_K ? 4 : 0)];

  // Unaligned rows along k are loaded one element at a time. If a thread's four were neighbours, each load of a warp would
  // touch four times as many cache lines. So they lie in four stored rows, and it is the lanes that are neighbours.
  static constexpr bool ACROSS_ROWS = ALONG_K && !ALIGNED && THREADS % BK == 0;

  int outer = ACROSS_ROWS ? threadIdx.x / BK * 4 : 4 * threadIdx.x / WIDTH;
  int inner = (ACROSS_ROWS ? 1 : 4) * threadIdx.x % WIDTH, room;
  long long stride;
  const Input* from[LOADS];
  Vector<float, 4> next[LOADS];

  // Rows and columns past the edge reread others. Their sums are never stored, so only k is left to check.
  __device__ Loader(const Input* matrix, long long stride, int first, int size, int k) : stride(stride) {
    int start = first + inner < size ? first + inner : 0;
    room = ALIGNED ? 4 : size - (ACROSS_ROWS ? first + outer : start);
    for (int i = 0; i < LOADS; i++)
      from[i] = ALONG_K ? &matrix[min(first + outer + i * STEP, size - 1) * stride + k + inner]
                        : &matrix[(k + outer + i * STEP) * stride + start];
  }

  // Global memory to registers: starts the loads, and does not wait.
  __device__ void fetch(int k_left) {
    for (int i = 0; i < LOADS; i++) {
      if constexpr (ACROSS_ROWS) next[i] = load_up_to_4<false>(from[i], inner < k_left ? room - i * STEP : 0, stride);
      else next[i] = load_up_to_4<ALIGNED>(from[i], ALONG_K ? k_left - inner : outer + i * STEP < k_left ? room : 0);
      from[i] += ALONG_K ? BK : BK * stride;
    }
  }

  __device__ void publish(Tile& tile) const {
    for (int i = 0; i < LOADS; i++) {
      if constexpr (ACROSS_ROWS) store4(&tile[inner][outer + i * STEP], next[i].values);
      else if constexpr (ALONG_K)
        for (int j = 0; j < 4; j++) tile[inner + j][outer + i * STEP] = next[i].values[j];
      else store4(&tile[outer + i * STEP][inner], next[i].values);
    }
  }
};

using LoaderOfA = Loader<BM, !A_TRANSPOSED, A_ALIGNED != 0>;
using LoaderOfB = Loader<BN, B_TRANSPOSED != 0, B_ALIGNED != 0>;

// Add the other slices' accumulators to the first's, in order, as many rows at a time as fit in `room`, which is B's tiles.
// A small product has too few tiles to give each warp scheduler two warps. Slices do that, with no second launch.
__device__ inline void add_slices(float (&acc)[TM][TN], float4* room, int slice) {
  constexpr int SIZE = 32 * WARPS, FITTING = 2 * BK * BN / ((SLICES - (SLICES > 1)) * SIZE * TN);
  constexpr int ROWS = FITTING >= 4 ? 4 : FITTING >= 2 ? 2 : 1, EACH = ROWS * TN / 4;
  room += threadIdx.x % SIZE;
#pragma unroll
  for (int i = 0; i < TM; i += ROWS) {
    __syncthreads();
    if (slice > 0)
      for (int n = 0; n < EACH; n++) store4(&room[((slice - 1) * EACH + n) * SIZE].x, &acc[i + 4 * n / TN][4 * n % TN]);
    __syncthreads();
    if (slice == 0)
#pragma unroll
      for (int n = 0; n < (SLICES - 1) * EACH; n++) {
        float part[4], *sum = &acc[i + 4 * (n % EACH) / TN][4 * n % TN];
        load4(part, &room[n * SIZE].x);
        for (int j = 0; j < 4; j++) sum[j] += part[j];
      }
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
sgemm(const Input* A, const Input* B, Output* C, const __grid_constant__ Workload work) {
  __shared__ __align__(16) LoaderOfA::Tile shared_a[2];
  __shared__ __align__(16) LoaderOfB::Tile shared_b[2];

  WorkTile tile = work(blockIdx.x);
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, first_k = tile.first_step * BK;
  int slice = SLICES > 1 ? warp / WARPS : 0;
  warp -= slice * WARPS;
  int thread_row = warp / (BN / WN) * WM + lane / 2 % DOWN * 4;  // lanes zigzag down two columns at a time
  int thread_col = warp % (BN / WN) * WN + (lane / (2 * DOWN) * 2 + lane % 2) * 4;
  LoaderOfA from_a(A + tile.matrix.a, work.a_stride, tile.row * BM, work.M, first_k);
  LoaderOfB from_b(B + tile.matrix.b, work.b_stride, tile.col * BN, work.N, first_k);

  float a[2][TM], b[2][TN], acc[TM][TN] = {};
  auto fetch = [&](int k_left) { from_a.fetch(k_left), from_b.fetch(k_left); };
  auto publish = [&](int buffer) {
    from_a.publish(shared_a[buffer]), from_b.publish(shared_b[buffer]);
    __syncthreads();
  };
  auto read = [&](int buffer, int k) {
    for (int i = 0; i < TM; i += 4) load4(&a[k % 2][i], &shared_a[buffer][slice * DEPTH + k][thread_row + i * DOWN]);
    for (int j = 0; j < TN; j += 4) load4(&b[k % 2][j], &shared_b[buffer][slice * DEPTH + k][thread_col + j * ACROSS]);
  };

  int buffer = 0, k_left = min(tile.steps * BK, work.K - first_k);
  wait_for_previous_kernel_only();
  fetch(k_left);
  publish(buffer);
  read(buffer, 0);
  for (; k_left > 0; k_left -= BK) {
    fetch(k_left - BK);
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
      if (k == DEPTH - 1) publish(buffer ^= 1);
      read(buffer, (k + 1) % DEPTH);
      for (int i = 0; i < TM; i++)
        for (int n = 0; n < TN; n++) {
          int j = i % 2 ? TN - 1 - n : n;
          acc[i][j] += a[k % 2][i] * b[k % 2][j];
        }
    }
  }

  if constexpr (SLICES > 1) {
    add_slices(acc, reinterpret_cast<float4*>(shared_b), slice);
    if (slice > 0) return;
  }
  Destination c(work, C, tile.matrix.c);
  int row = tile.row * BM, col = tile.col * BN;
  if (work.c_aligned) {
#pragma unroll
    for (int i = 0; i < TM; i++)
#pragma unroll
      for (int j = 0; j < TN; j += 4)
        c.store<4>(row + thread_row + i / 4 * 4 * DOWN + i % 4, col + thread_col + j * ACROSS, &acc[i][j]);
    return;
  }
  // Without vectors, neighbouring lanes must store neighbouring elements. So the warp transposes its tile in shared
  // memory, a row from each thread at a time.
  float* rows = &shared_b[0][0][0] + warp * 32 * TN;
  if constexpr (SLICES == 1) __syncthreads();
#pragma unroll
  for (int i = 0; i < TM; i++) {
    for (int j = 0; j < TN; j += 4) store4(&rows[thread_row % WM / 4 * WN + thread_col % WN + j * ACROSS], &acc[i][j]);
    __syncwarp();
    int top = row + thread_row / WM * WM + i / 4 * DOWN * 4 + i % 4, left = col + thread_col / WN * WN;
    if (!FUSED && work.beta == 0.0f && work.col_stride == 1) {  // the usual case is worth its own, shorter code
      Output* corner = c.at(top, left);
#pragma unroll
      for (unsigned j = 0, at = lane; j < TN; j++, at += 32)
        if (int r = at / WN * 4, n = at % WN; top + r < work.M && left + n < work.N)
          corner[r * work.row_stride + n] = work.alpha * rows[at];
    } else {
#pragma unroll 2
      for (int at = lane; at < 32 * TN; at += 32) c.store<1>(top + at / WN * 4, left + at % WN, &rows[at]);
    }
    __syncwarp();
  }
}
