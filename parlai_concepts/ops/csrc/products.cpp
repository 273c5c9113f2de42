// Products of float32 matrices on AVX-512, which torch's BLAS uses only on Intel's processors.
//
// Each element is one chain of multiplications and additions in the order of its terms. So its
// bits depend neither on the threads nor on the other rows.

#include "kernel.h"

namespace {

// A tile of the result stays in 24 registers. The right factor is copied into panels
// [depth, kPanel], of which a block stays in the second-level cache.
constexpr Int kTile = 6, kPanel = 4 * kLanes;
constexpr Int kDepth = 192, kColumns = 8 * kPanel, kMostRows = 160 * kTile, kStrip = 8 * kTile;

struct Matrix {
  const float* data;
  Int row_step, column_step;
  Matrix from(Int row, Int column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
};

struct alignas(64) Scratch {
  float panels[kDepth * kColumns], strip[kDepth * kStrip];
};

INLINE Int parts(Int size, Int part) { return (size + part - 1) / part; }

// The same for every row.
INLINE Matrix or_zeros(const float* bias) {
  static constexpr float kZeros[kLanes] = {};
  return bias ? Matrix{bias, 0, 1} : Matrix{kZeros, 0, 0};
}

INLINE void transpose(Block (&rows)[kLanes]) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Block next[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      next[2 * i] = _mm512_permutex2var_ps(rows[i], low, rows[i + 8]);
      next[2 * i + 1] = _mm512_permutex2var_ps(rows[i], high, rows[i + 8]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

// Copies `right` [depth, width] into panels. One of its steps is 1.
void pack(Matrix right, Int depth, Int width, Out panels) {
  const auto place = [=](Int k, Int j) {
    return panels + (j / kPanel * depth + k) * kPanel + j % kPanel;
  };
  if (right.column_step == 1) {
    for (Int k = 0; k < depth; ++k) {
      for (Int j = 0; j < width; j += kLanes) {
        __builtin_prefetch(right.from(k + 4, j).data);
        _mm512_storeu_ps(place(k, j), load_first(right.from(k, j).data, width - j, 0));
      }
    }
    return;
  }
  for (Int j = 0; j < width; j += kLanes) {
    for (Int k = 0; k < depth; k += kLanes) {
      Block square[kLanes];
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i) {
        __builtin_prefetch(right.from(k, j + i + kLanes).data, 0, 2);
        square[i] = load_first(right.from(k, std::min(j + i, width - 1)).data, depth - k, 0);
      }
      transpose(square);
#pragma GCC unroll 16
      for (Int i = 0; i < kLanes; ++i)
        if (k + i < depth) _mm512_storeu_ps(place(k + i, j), square[i]);
    }
  }
}

// Copies `left` [rows, depth], whose row step is 1, into rows of kStrip.
void pack_strip(Matrix left, Int rows, Int depth, Out strip) {
  for (Int k = 0; k < depth; ++k) {
    for (Int i = 0; i < rows; i += kLanes) {
      __builtin_prefetch(left.from(i, k + 12).data);
      _mm512_storeu_ps(strip + k * kStrip + i, load_first(left.from(i, k).data, rows - i, 0));
    }
    __builtin_prefetch(left.from(rows - 1, k + 12).data);
  }
}

struct Tile {
  Matrix left, start;
  const float* panel;
  float* out;
  Int out_step, depth, width;
  const float* ahead;  // what to fetch meanwhile, a cache line for each term
};

// out = start + left @ panel. `start` may be `out`.
template <int kRows, int kBlocks>
void multiply_tile(const Tile& given) {
  const Tile t = given;
  const Int last = t.width - (kBlocks - 1) * kLanes;
  Block sums[kRows][kBlocks];
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kBlocks; ++j) {
      const float* first = t.start.from(i, j * kLanes).data;
      sums[i][j] = j < kBlocks - 1 ? _mm512_loadu_ps(first) : load_first(first, last, 0);
      __builtin_prefetch(t.out + (i + kRows) * t.out_step + j * kLanes, 1, 2);
    }
  }
  const float *left = t.left.data, *panel = t.panel, *ahead = t.ahead;
  const Int row_step = t.left.row_step, column_step = t.left.column_step;
  for (Int k = t.depth; k; --k, left += column_step, panel += kPanel, ahead += kLanes) {
    __builtin_prefetch(ahead, 0, 2);
    Block right[kBlocks];
#pragma GCC unroll 4
    for (int j = 0; j < kBlocks; ++j) right[j] = _mm512_loadu_ps(panel + j * kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) {
      const Block factor = _mm512_set1_ps(left[i * row_step]);
#pragma GCC unroll 4
      for (int j = 0; j < kBlocks; ++j) sums[i][j] = _mm512_fmadd_ps(factor, right[j], sums[i][j]);
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < kBlocks; ++j)
      store_first(t.out + i * t.out_step + j * kLanes, j < kBlocks - 1 ? kLanes : last, sums[i][j]);
  }
}

using Multiply = void (*)(const Tile&);
template <int kRows>
constexpr Multiply kByWidth[] = {multiply_tile<kRows, 1>, multiply_tile<kRows, 2>,
                                 multiply_tile<kRows, 3>, multiply_tile<kRows, 4>};
constexpr const Multiply* kByRows[] = {kByWidth<1>, kByWidth<2>, kByWidth<3>,
                                       kByWidth<4>, kByWidth<5>, kByWidth<6>};

INLINE void run(const Tile& tile, Int rows) {
  kByRows[std::min(rows, kTile) - 1][parts(std::min(tile.width, kPanel), kLanes) - 1](tile);
}

// For at most kMostRows and kColumns.
void multiply_block(Matrix left, Matrix right, Matrix start, Int rows, Int depth, Int width,
                    float* out, Int out_step) {
  static thread_local Scratch scratch;
  const Int chunk = parts(parts(depth, parts(depth, kDepth)), kLanes) * kLanes;
  const bool by_columns = left.column_step != 1;
  for (Int k = 0; k < depth; k += chunk, start = {out, out_step, 1}) {
    const Int terms = std::min(chunk, depth - k);
    pack(right.from(k, 0), terms, width, scratch.panels);
    for (Int i = 0; i < rows; i += kTile) {
      Matrix own = left.from(i, k);
      if (by_columns) {
        if (i % kStrip == 0) pack_strip(own, std::min(kStrip, rows - i), terms, scratch.strip);
        own = {scratch.strip + i % kStrip, 1, kStrip};
      } else {
        for (Int r = kTile; r < 2 * kTile; ++r)
          for (Int d = 0; d < terms; d += kLanes) __builtin_prefetch(own.from(r, d).data, 0, 2);
      }
      for (Int j = 0; j < width; j += kPanel) {
        const float* panel = scratch.panels + j * terms;
        float* to = out + i * out_step + j;
        run({own, start.from(i, j), panel, to, out_step, terms, width - j, panel}, rows - i);
      }
    }
  }
}

}  // namespace

extern "C" int is_amd() { return __builtin_cpu_is("amd"); }

// out [rows, width] = bias + left [rows, depth] @ right [depth, width], with no empty matrix.
// One step of each factor is 1. `bias` may be null.
extern "C" void multiply(Int threads, Int rows, const float* left, Int left_rows, Int left_columns,
                         const float* right, Int right_rows, Int right_columns, const float* bias,
                         Int depth, Int width, float* out) {
  Int across = parts(width, kColumns), down = parts(rows, kMostRows);
  while (across * down < 4 * threads && across * down % threads)  // so that no thread is idle
    ++(rows * across >= width * down ? down : across);
  const Int height = parts(parts(rows, down), kTile) * kTile;
  const Int breadth = parts(parts(width, across), kPanel) * kPanel;
  across = parts(width, breadth), down = parts(rows, height);
  in_parallel(threads, across * down, [=](Int unit) {
    const Int i = unit / across * height, j = unit % across * breadth;
    const Matrix first = or_zeros(bias).from(i, j);
    multiply_block(Matrix{left, left_rows, left_columns}.from(i, 0),
                   Matrix{right, right_rows, right_columns}.from(0, j), first,
                   std::min(height, rows - i), depth, std::min(breadth, width - j),
                   out + i * width + j, width);
  });
}

// A right factor as `multiply_panels` takes it. A unit is a panel.
KERNEL(pack_panels, (In right, Int row_step, Int column_step, Int depth, Int width, Out panels),
       (right, row_step, column_step, depth, width, panels)) {
  const Int j = unit * kPanel;
  pack(Matrix{right, row_step, column_step}.from(0, j), depth, std::min(kPanel, width - j),
       panels + j * depth);
}

// As `multiply`, for a few contiguous rows. A unit is a panel, and fetches the next one.
KERNEL(multiply_panels,
       (In left, In panels, const float* bias, Int rows, Int depth, Int width, float* out),
       (left, panels, bias, rows, depth, width, out)) {
  const Int j = unit * kPanel, tiles = parts(rows, kTile);
  const float* panel = panels + j * depth;
  for (Int tile = 0; tile < tiles; ++tile) {
    const Int i = rows * tile / tiles;
    const Matrix first = or_zeros(bias).from(i, j);
    const float* ahead = tiles > 1 ? panel + depth * (kPanel + tile % 4 * kLanes) : panel;
    run({{left + i * depth, depth, 1}, first, panel, out + i * width + j, width, depth, width - j,
         ahead},
        rows * (tile + 1) / tiles - i);
  }
}
