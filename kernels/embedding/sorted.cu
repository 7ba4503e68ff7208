// The table's gradient, once sort_places.cu has listed each token's places. Up to a warp adds up one tile of a token's rows of dy.
// A common token would keep its warps busy long after the rest. So the list is cut into pieces, and a first launch,
// with OF_PIECES, adds up each piece that is all of one token.
#include "dependency.cuh"
#include "row_share.cuh"

#ifndef INDEX
#define INDEX int
#endif

constexpr int OF_PIECES = 0;
constexpr int PIECE = 64;  // places
constexpr int BATCH = 4;   // rows whose loads a thread has in flight together

// Add `row(i)` to the sums, for each i from `begin` up to `end`, in that order.
template <class Row>
__device__ inline void add_rows(float (&sums)[VALUES], Share share, int begin, int end, Row row) {
#pragma unroll 1
  for (int first = begin; first < end; first += BATCH) {
    float v[BATCH][VALUES];
#pragma unroll
    for (int b = 0; b < BATCH; b++) share.load(v[b], row(min(first + b, end - 1)), 0.0f);
#pragma unroll
    for (int b = 0; b < BATCH; b++)
#pragma unroll
      for (int i = 0; i < VALUES; i++)
        if (first + b < end) sums[i] += v[b][i];
  }
}

extern "C" __global__ void __launch_bounds__(THREADS)
sorted(const Input* dy, long long dy_stride, Output* dtable, long long dtable_stride, const INDEX* tokens,
       const int* starts, const int* places, float* pieces, long long V, int N) {
  wait_for_previous_kernel();
  unsigned tiles = (N + TILE - 1) / TILE;
  long long number = my_row() / tiles;  // of a token or a piece
  Share share(my_row() % tiles * TILE, N);
  float sums[VALUES] = {};
  auto of_place = [&](int i) { return dy + places[i] * dy_stride; };
  auto of_piece = [&](long long i) { return pieces + i * N; };

  if constexpr (OF_PIECES) {
    long long begin = number * PIECE, end = begin + PIECE;
    if (end > starts[V] || tokens[places[begin]] != tokens[places[end - 1]]) return;
    add_rows(sums, share, begin, end, of_place);
    share.store(of_piece(number), [&](int i) { return sums[i]; });
  } else if (number < V) {
    int begin = starts[number], end = starts[number + 1], first = (begin + PIECE - 1) / PIECE, last = end / PIECE;
    if (first < last) {
      add_rows(sums, share, begin, first * PIECE, of_place);
      add_rows(sums, share, first, last, of_piece);
      begin = last * PIECE;
    }
    add_rows(sums, share, begin, end, of_place);
    share.store(dtable + number * dtable_stride, [&](int i) { return sums[i]; });
  }
}
