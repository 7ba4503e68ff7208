// For the kernels that prepare an operand a line at a time. A line is a row of A or a column of B, with any strides.
#pragma once
#include "../ptx/dependency.cuh"
#include "../neighbours.cuh"
#include "../gemm/workload.cuh"

constexpr int THREADS = 512, MOST_LINES = 64;

// With too few lines to fill the GPU, the launcher cuts them into parts, in steps of this many elements.
#ifndef PART_STEP
#define PART_STEP 0
#endif

// `work` has M lines of K elements, and its offsets are those of the source, the scales and the target.
struct Lines {
  Workload work;
  long long line_stride, k_stride;
  long long log_lines;  // a block takes 2 to this power
  long long along_k;    // neighbours in memory are in one line, so neighbouring threads should be too
  long long aligned;    // and lines start on 16-byte boundaries
};

// A thread's share of its line: groups of COUNT elements, from `first`, `step` apart.
template <class T, int COUNT>
struct Line {
  const Lines& lines;
  WorkTile tile = lines.work(blockIdx.x);
  int log_lines = lines.log_lines, sharers = THREADS >> log_lines;
  int in_block = lines.along_k ? threadIdx.x / sharers : threadIdx.x % (1 << log_lines);
  int place = lines.along_k ? threadIdx.x % sharers : threadIdx.x >> log_lines;
  int number = (tile.row << log_lines) + in_block, first = tile.first_step * PART_STEP + place * COUNT, step = sharers * COUNT;
  bool exists = number < lines.work.M;
  int length = exists ? lines.work.K : 0;
  int end = PART_STEP ? min(1ll * length, 1ll * (tile.first_step + tile.steps) * PART_STEP) : length;  // of this block's part
  const T* from;

  __device__ Line(const T* all, const Lines& lines) : lines(lines) {
    from = all + tile.matrix.a + number * lines.line_stride;
    wait_for_previous_kernel();
  }

  template <class Target>
  __device__ Target* in(Target* all) const { return all + tile.matrix.c + number * lines.work.row_stride; }

  // The group at k, with zeros past the end.
  __device__ void load(T (&group)[COUNT], int k) const {
    if (lines.aligned && k + COUNT <= length) {
      using Chunk = Vector<T, 16 / sizeof(T)>;
#pragma unroll
      for (int i = 0; i < COUNT * sizeof(T) / 16; i++)
        reinterpret_cast<Chunk*>(group)[i] = reinterpret_cast<const Chunk*>(from + k)[i];
    } else {
#pragma unroll
      for (int i = 0; i < COUNT; i++) group[i] = k + i < length ? from[(k + i) * lines.k_stride] : T(0.0f);
    }
  }

  // The part's largest finite magnitude. The whole block must ask. Such floats are in the same order as their bits.
  __device__ float largest() const {
    __shared__ unsigned of_line[MOST_LINES];
    if (place == 0) of_line[in_block] = 0;
    __syncthreads();
    float mine = 0.0f;
    for (int k = first; k < end; k += step) {
      alignas(16) T group[COUNT];
      load(group, k);
#pragma unroll
      for (float x : group) mine = isfinite(x) ? fmaxf(mine, fabsf(x)) : mine;
    }
    atomicMax(&of_line[in_block], __float_as_uint(mine));
    __syncthreads();
    return __uint_as_float(of_line[in_block]);
  }
};
