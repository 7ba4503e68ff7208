// The block-scaled formats, and how a matrix in one is stored. The launcher names its format in the macro FORMAT.
// A line is a row of A or a column of B. Each BLOCK neighbouring values in a line share one scale, which is a byte.
#pragma once

struct MXFP8 { static constexpr int BITS = 8, BLOCK = 32, E8M0_SCALES = true; };   // e4m3 values
struct MXFP4 { static constexpr int BITS = 4, BLOCK = 32, E8M0_SCALES = true; };   // e2m1 values
struct NVFP4 { static constexpr int BITS = 4, BLOCK = 16, E8M0_SCALES = false; };  // e2m1 values, and e4m3 scales

#ifndef FORMAT
#define FORMAT NVFP4
#endif
using Format = FORMAT;

constexpr int BLOCK_BYTES = Format::BLOCK * Format::BITS / 8;

// Four scales for each line in a band of 128 lines, in the order in which tensor memory wants them.
constexpr int BAND = 128;
struct ScaleTile {
  unsigned char scales[32][4][4];

  __device__ unsigned char& at(int line, int block) { return scales[line % 32][line / 32][block]; }
};

// A matrix in global memory. A line's codes are in order, and are padded with zeros to a whole number of tiles.
struct BlockScaled {
  unsigned char* codes;
  ScaleTile* tiles;
  long long lines, depth, tiles_a_line;

  __device__ unsigned char* codes_of(long long line, long long block) const {
    return codes + (line * 4 * tiles_a_line + block) * BLOCK_BYTES;
  }
  __device__ unsigned char& scale_of(long long line, long long block) const {
    return tiles[line / BAND * tiles_a_line + block / 4].at(line % BAND, block % 4);
  }
};
