// One tile of a 16-bit product on mma.sync, from operands that lie either way round, aligned or not.
// The kernel that includes this has first declared BM, BN, BK, WM, WN, STAGES and the operands' four flags, as hgemm does.
#pragma once
#include "../ptx/cp_async.cuh"
#include "../ptx/dependency.cuh"
#include "destination.cuh"
#include "../ptx/mma.cuh"
#include "../swizzle.cuh"
#include "../vector.cuh"

constexpr int THREADS = BM / WM * (BN / WN) * 32;
static_assert(BM % WM == 0 && BN % WN == 0, "warp tiles must fill the block's tile");
static_assert(WM % 16 == 0 && WN % 16 == 0 && BK % 32 == 0, "tiles are made of 16×16 squares, in pairs along k");
static_assert(STAGES >= 2, "one stage is multiplied while another is filled");

// One element, or zero. In C++ this becomes a branch round each load, and they then go one at a time.
__device__ inline unsigned load1_or_zero(const Input* from, bool inside) {
  unsigned bits = 0;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.u16 %0, [%1]; }"
               : "+r"(bits)
               : "l"(__cvta_generic_to_global(from)), "r"(int(inside)));
  return bits;
}

// Brings SIZE rows of A, or columns of B, into shared memory, the same way round as they are stored. Where
// cp.async cannot do it, on sm_75 or for unaligned rows, they wait in registers between `fetch` and `publish`.
template <int SIZE, bool ALONG_K, bool ALIGNED>
struct Loader {
  static constexpr bool ASYNC = ALIGNED && __CUDA_ARCH__ >= 800;
  static constexpr int WIDTH = ALONG_K ? BK : SIZE, PIECE = ALIGNED ? 8 : 2;
  static constexpr int LOADS = SIZE * BK / (PIECE * THREADS), STEP = PIECE * THREADS / WIDTH;
  static_assert(SIZE * BK % (PIECE * THREADS) == 0 && PIECE * THREADS % WIDTH == 0, "threads share loads evenly");
  using Tile = SwizzledTile<Input, SIZE * BK / WIDTH, WIDTH>;

  int outer = PIECE * threadIdx.x / WIDTH, inner = PIECE * threadIdx.x % WIDTH, mn_left;
  const Input* from;
  long long stride;
  alignas(16) unsigned next[LOADS][ALIGNED ? 4 : 2];  // pairing unaligned elements up here would wait for them

  __device__ Loader(const Input* matrix, long long stride, int first, int size, int k) : stride(stride) {
    from = &matrix[((ALONG_K ? first : k) + outer) * stride + (ALONG_K ? k : first) + inner], mn_left = size - first;
  }

  __device__ void fetch(Tile& tile, int k_left) {
    int rows = (ALONG_K ? mn_left : k_left) - outer, cols = (ALONG_K ? k_left : mn_left) - inner;
#pragma unroll
    for (int i = 0; i < LOADS; i++) {
      const Input* piece = from + i * STEP * stride;
      bool inside = i * STEP < rows && cols > 0;
      if constexpr (ASYNC) cp_async(tile.at(outer + i * STEP, inner), piece, inside);
      else if constexpr (ALIGNED) reinterpret_cast<uint4&>(next[i]) = load8_or_zero(piece, inside);
      else next[i][0] = load1_or_zero(piece, inside), next[i][1] = load1_or_zero(piece + 1, inside && cols > 1);
    }
    from += ALONG_K ? BK : BK * stride;
  }

  __device__ void publish(Tile& tile) const {
#pragma unroll
    for (int i = 0; i < (ASYNC ? 0 : LOADS); i++) {
      Input* to = tile.at(outer + i * STEP, inner);
      if constexpr (ALIGNED) store8(to, reinterpret_cast<const uint4&>(next[i]));
      else *reinterpret_cast<unsigned*>(to) = __byte_perm(next[i][0], next[i][1], 0x5410);
    }
  }

  // Four 8×8 matrices, of which this lane points at a row of the one whose corner is (mn, k).
  __device__ static void read(unsigned (&to)[4], Tile& tile, int mn, int k) {
    if constexpr (ALONG_K) ldmatrix(to, tile.at(mn + threadIdx.x % 8, k));
    else ldmatrix_transposed(to, tile.at(k + threadIdx.x % 8, mn));
  }
};

using LoaderOfA = Loader<BM, !A_TRANSPOSED, A_ALIGNED != 0>;
using LoaderOfB = Loader<BN, B_TRANSPOSED != 0, B_ALIGNED != 0>;
constexpr bool ASYNC = LoaderOfA::ASYNC || LoaderOfB::ASYNC;

struct Stage {
  LoaderOfA::Tile a;
  LoaderOfB::Tile b;
};

__device__ inline void multiply_tile(const Input* A, const Input* B, Output* C, const Workload& work, const WorkTile& tile) {
  extern __shared__ Stage stages[];

  int warp = threadIdx.x / 32, lane = threadIdx.x % 32, first_k = tile.first_step * BK;
  int warp_row = warp / (BN / WN) * WM, warp_col = warp % (BN / WN) * WN;
  int depth = min(tile.steps * BK, work.K - first_k);
  LoaderOfA from_a(A + tile.matrix.a, work.a_stride, tile.row * BM, work.M, first_k);
  LoaderOfB from_b(B + tile.matrix.b, work.b_stride, tile.col * BN, work.N, first_k);

  auto fetch = [&](Stage& stage, int k0) {
    from_a.fetch(stage.a, depth - k0), from_b.fetch(stage.b, depth - k0);
    if constexpr (ASYNC) cp_async_commit();
  };
  auto publish = [&](Stage& stage) { from_a.publish(stage.a), from_b.publish(stage.b); };
  auto wait_for_next_stage = [&] {
    if constexpr (ASYNC) cp_async_wait<STAGES - 2>();
    __syncthreads();
  };
  unsigned a[2][WM / 16][4], b[2][WN / 16][4];  // one set is multiplied while the other is read
  auto read = [&](Stage& stage, int k) {
    int near = lane / 8 % 2 * 8, far = lane / 16 * 8;
    for (int i = 0; i < WM / 16; i++) from_a.read(a[k / 16 % 2][i], stage.a, warp_row + 16 * i + near, k + far);
    for (int j = 0; j < WN / 16; j++) from_b.read(b[k / 16 % 2][j], stage.b, warp_col + 16 * j + far, k + near);
  };

  wait_for_previous_kernel_only();
  for (int s = 0; s < STAGES - 1; s++) fetch(stages[s], s * BK), publish(stages[s]);
  wait_for_next_stage();
  read(stages[0], 0);

  float acc[WM / 16][WN / 8][4] = {};
  for (int k0 = 0, current = 0, vacant = STAGES - 1; k0 < depth; k0 += BK) {
#pragma unroll
    for (int k = 0; k < BK; k += 16) {
      if (k == BK - 16) {
        publish(stages[vacant]);
        wait_for_next_stage();
        vacant = current;
        current = current == STAGES - 1 ? 0 : current + 1;
      }
      read(stages[current], (k + 16) % BK);
      if (k == 0) fetch(stages[vacant], k0 + (STAGES - 1) * BK);
      for (int i = 0; i < WM / 16; i++)
        for (int j = 0; j < WN / 8; j++) mma_float16(acc[i][j], a[k / 16 % 2][i], &b[k / 16 % 2][j / 2][j % 2 * 2]);
    }
  }
  if constexpr (ASYNC) cp_async_wait<0>();
  let_next_kernel_start();

  Destination c(work, C, tile.matrix.c);
  int row = tile.row * BM + warp_row, col = tile.col * BN + warp_col;
  if (FUSED || work.beta != 0.0f) {
    c.store_fragments<WM / 16, WN / 8>(row, col, acc[0][0]);
  } else {  // the usual case is worth its own code, which is a quarter as long
#pragma unroll
    for (int i = 0; i < WM / 16; i++) {
      for (int j = 0; j < WN / 2; j++) acc[i][j / 4][j % 4] *= work.alpha;
      store_share<WN / 2>(c.C, acc[i][0], work, row + 16 * i + lane / 4, col + lane % 4 * 2, c.aligned);
    }
  }
}
