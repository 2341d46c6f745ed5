// Products of one thread's tiles, through the microkernels that oneDNN makes for this processor.
#pragma once

#include "arrays.h"

// As in ATen/native/CPUBlas.h, whose other headers take longer to compile than all the kernels.
namespace at::native::cpublas {
void brgemm(Int m, Int n, Int k, Int lda, Int ldb, Int ldc, bool add, const float*, const float*, float*, bool);
void brgemm(Int m, Int n, Int k, Int lda, Int ldb, Int ldc, bool add, const Bf16*, const Bf16*, float*, bool);
void brgemm_release(bool);
}  // namespace at::native::cpublas

constexpr Int PANEL = 4 * LANES, DEPTH = 256;

inline bool multiplies_halves(const Array& x) { return HAS_HALVES && x.itemsize == 2; }

// Within the registers, which torch's own does not manage.
C10_ALWAYS_INLINE void transpose_square(View from, Int rows, Int columns, View into) {
  Vec lines[LANES], mixed[LANES];
#pragma GCC unroll 16
  for (Int at = 0; at < LANES; at++) lines[at] = at < rows ? Vec::loadu(from[at], columns) : Vec(0);
#pragma GCC unroll 4
  for (Int round = 1; round < LANES; round *= 2) {
#pragma GCC unroll 8
    for (Int at = 0; at < LANES / 2; at++) {
      const auto [low, high] = at::vec::interleave2(lines[at], lines[at + LANES / 2]);
      mixed[2 * at] = low, mixed[2 * at + 1] = high;
    }
#pragma GCC unroll 16
    for (Int at = 0; at < LANES; at++) lines[at] = mixed[at];
  }
#pragma GCC unroll 16
  for (Int at = 0; at < LANES; at++)
    if (at < columns) lines[at].store(into[at], rows);
}

__attribute__((flatten, noinline)) inline void transpose(View from, Int rows, Int columns, View into) {
  along(rows, [=](Int row, Int m) {
    along(columns, [=](Int column, Int n) { transpose_square(from.from(row, column), m, n, into.from(column, row)); });
  });
}

// c (m × n) = a (m × k) · b (k × n), or c plus that.
inline void multiply(Int m, Int n, Int k, View a, View b, View c, bool adds = false) {
  at::native::cpublas::brgemm(m, n, k, a.stride, b.stride, c.stride, adds, a.data, b.data, c.data, false);
}

// A right factor in panels of columns. In 16 bits, two rows share each word.
class Packed {
  Int k = 0, n = 0, depth = 0;
  bool is_half = false;
  Tile memory;

  View panel(Int number) const { return {memory[number], PANEL}; }

 public:
  Packed() = default;
  Packed(Int k, Int n, bool is_half)
      : k(k), n(n), depth(is_half ? ceil_div(k, 2) : k), is_half(is_half), memory(ceil_div(n, PANEL), depth * PANEL) {}

  // Of a layer's (output, input) weight: for the way forward, or for the way back.
  Packed(const Array& weight, bool forward, bool is_half)
      : Packed(forward ? weight.width : weight.rows, forward ? weight.rows : weight.width, is_half) {
    const View all{weight.floats(), weight.width};
    at::parallel_for(0, ceil_div(n, PANEL), ceil_div(1 << 14, k * PANEL), [&](Int first, Int end) {
      Tile turned(forward && is_half ? k : 0, PANEL);
      for (Int number = first; number < end; number++) {
        const Int column = number * PANEL;
        if (forward) transpose(all.from(column, 0), std::min(PANEL, n - column), k, is_half ? turned : panel(number));
        if (!forward || is_half) fill(number, forward ? turned : all.from(0, column), k);
      }
    });
  }

  void fill(Int number, View from, Int rows) {
    const Int columns = std::min(PANEL, n - number * PANEL);
    static const float zeros[PANEL] = {};
    for (Int row = 0; row < rows; row += 1 + is_half) {
      if (is_half) interleave(columns, from[row], row + 1 < rows ? from[row + 1] : zeros, panel(number)[row / 2]);
      else map(columns, panel(number)[row], same, from[row]);
    }
  }

  // c = a · this, or c plus that, with only the first `rows` of this if they are given.
  C10_NOINLINE void times(Int m, View a, View c, bool adds = false, Int rows = 0) const {
    const Int inner = rows ? rows : k, even = ceil_div(inner, 2) * 2;
    const Tile halves(is_half ? m : 0, even / 2);
    for (Int row = 0; is_half && row < m; row++) {
      halves[row][even / 2 - 1] = 0;
      narrow(inner, a[row], reinterpret_cast<uint16_t*>(halves[row]));
    }
    for (Int column = 0; column < n; column += PANEL) {
      const Int columns = std::min(PANEL, n - column);
      const View b = panel(column / PANEL);
      if (is_half) {
        const auto *left = reinterpret_cast<Bf16*>(halves.data), *right = reinterpret_cast<Bf16*>(b.data);
        at::native::cpublas::brgemm(m, columns, even, 2 * halves.stride, PANEL, c.stride, adds, left, right, c[0] + column, true);
      }
      for (Int at = 0; !is_half && at < inner; at += DEPTH)
        multiply(m, columns, std::min(DEPTH, inner - at), a.from(0, at), b.from(at, 0), c.from(0, column), adds || at);
    }
  }
};

// One thread's sum of gradientᵀ · input over its tiles. The narrower of the two is the one that is transposed.
class WeightGradient {
  Int m = 0, n = 0;
  bool is_turned = false, is_half = false, is_begun = false;
  Tile total, turned;
  Packed packed;

 public:
  WeightGradient() = default;
  WeightGradient(const Array& weight, Int tile_rows, bool is_half)
      : m(std::min(weight.rows, weight.width)), n(std::max(weight.rows, weight.width)),
        is_turned(weight.width < weight.rows), is_half(is_half), total(m, n), turned(m, tile_rows),
        packed(is_half ? tile_rows : 0, n, true) {}

  C10_NOINLINE void add(Int rows, View gradient, View input) {
    const View wide = is_turned ? gradient : input;
    transpose(is_turned ? input : gradient, rows, m, turned);
    for (Int column = 0; column < n; column += PANEL) {
      if (is_half) packed.fill(column / PANEL, wide.from(0, column), rows);
      else multiply(m, std::min(PANEL, n - column), rows, turned, wide.from(0, column), total.from(0, column), is_begun);
    }
    if (is_half) packed.times(m, turned, total, is_begun, rows);
    is_begun = true;
  }

  static void write(const std::vector<const WeightGradient*>& all, const Array& into) {
    std::vector<const WeightGradient*> parts;
    std::copy_if(all.begin(), all.end(), std::back_inserter(parts), [](auto* each) { return each->is_begun; });
    const WeightGradient& first = *parts[0];
    at::parallel_for(0, ceil_div(first.m, 16), ceil_div(1 << 10, first.n), [&](Int block, Int end) {
      for (Int row = 16 * block; row < std::min(16 * end, first.m); row += 16) {
        const Int rows = std::min<Int>(16, first.m - row);
        for (Int at = row; at < row + rows; at++) {
          for (size_t part = 1; part < parts.size(); part++) ::add(first.n, first.total[at], parts[part]->total[at]);
          if (!first.is_turned) into.store(at, first.total[at]);
        }
        if (first.is_turned) transpose(first.total.from(row, 0), rows, first.n, {into.floats() + row, into.width});
      }
    });
  }
};
