// `restride` for views whose fastest axes differ. The axes are in two sets, which are the sides of a matrix to transpose.
// The source runs along the `read` axes and the target along the `written` ones, so a tile turns round in shared memory.
#include "axes.cuh"
#include "types.cuh"

constexpr int THREADS = 256, SIDE = 64;
constexpr int STEP = THREADS / SIDE, EACH = SIDE / STEP;

extern "C" __global__ void __launch_bounds__(THREADS)
restride_tiles(const Element* from, Element* to, const __grid_constant__ Axes read, const __grid_constant__ Axes written) {
  __shared__ Element tile[SIDE][SIDE + (sizeof(Element) < 4 ? 4 / sizeof(Element) : 1)];
  __shared__ Place of_read[SIDE], of_written[SIDE];

  // Past an edge, the last element is read again and is not written.
  unsigned across = (written.count - 1) / SIDE + 1, read0 = blockIdx.x / across * SIDE, written0 = blockIdx.x % across * SIDE;
  int lane = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
  Place place[1];
  if (first == 0) read.find(place, read0 + lane), of_read[lane] = place[0];
  if (first == 1) written.find(place, written0 + lane), of_written[lane] = place[0];
  __syncthreads();

  from += of_read[lane].from, to += of_written[lane].to;
  Element held[EACH];
#pragma unroll
  for (int i = 0; i < EACH; i++) held[i] = from[of_written[first + i * STEP].from];
#pragma unroll
  for (int i = 0; i < EACH; i++) tile[first + i * STEP][lane] = held[i];
  __syncthreads();

#pragma unroll
  for (int i = 0; i < EACH; i++)
    if (int row = first + i * STEP; read0 + row < read.count && written0 + lane < written.count)
      to[of_read[row].to] = tile[lane][row];
}
