// The two products of attention along edges. The gradients of each are made of both.
#pragma once

#include "arrays.h"

namespace edges {

struct Options {};

// An array with one sheet is shared by all.
inline Int row_of(const Array& x, Int sheet, Int row) { return (x.sheets > 1) * sheet * x.rows + row; }

struct Dots {
  Array query, key, receivers, senders;
  Array result;  // (sheet, edge, head)

  void operator()(const Options&) const {
    const Int size = key.width / result.width;
    at::parallel_for(0, result.all_rows(), ceil_div(1 << 14, key.width), [&](Int first, Int end) {
      const Tile spare(2, key.width);
      for (Int row = first; row < end; row++) {
        const Int sheet = row / result.rows, edge = row % result.rows;
        const float* left = query.read(row_of(query, sheet, receivers.integer(edge)), spare[0]);
        const float* right = key.read(row_of(key, sheet, senders.integer(edge)), spare[1]);
        for (Int head = 0; head < result.width; head++)
          result.floats(row)[head] = sum(size, times, left + head * size, right + head * size);
      }
    });
  }
};

struct Sums {
  Array value, weights, sources, members, starts;  // `sources` has the point at each edge's other end
  Array result;

  void operator()(const Options&) const {
    const Int size = value.width / weights.width;
    at::parallel_for(0, result.all_rows(), ceil_div(1 << 12, value.width), [&](Int first, Int end) {
      const Tile spare(2, value.width);
      float* total = spare[1];
      for (Int row = first; row < end; row++) {
        const Int sheet = row / result.rows, point = row % result.rows;
        std::fill_n(total, value.width, 0.0f);
        for (Int at = starts.integer(point); at < (point + 1 < result.rows ? starts.integer(point + 1) : weights.rows); at++) {
          const Int edge = members.integer(at);
          const float* sent = value.read(row_of(value, sheet, sources.integer(edge)), spare[0]);
          for (Int head = 0, column = 0; head < weights.width; head++, column += size) {
            const Vec weight(weights.floats(row_of(weights, sheet, edge))[head]);
            map(size, total + column, [&](Vec sum, Vec x) { return plus_product(sum, x, weight); }, total + column, sent + column);
          }
        }
        result.store(row, total);
      }
    });
  }
};

}  // namespace edges
