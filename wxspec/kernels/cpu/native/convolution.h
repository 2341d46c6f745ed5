// The gradient of a convolution's weight, as that of a linear layer on each point's neighbours.
#pragma once

#include "products.h"

namespace convolution {

constexpr Int TILE = 96;  // points, whose neighbours then stay in the cache

struct Options {
  double rows, span_rows, span_columns, margin_rows, margin_columns;
};

// Channels are last, and a sheet is one row of an image.
struct WeightBackward {
  Array images, grad, of_weight;

  void operator()(const Options& options) const {
    const Int span_rows = options.span_rows, span_columns = options.span_columns;
    const Int margin_rows = options.margin_rows, margin_columns = options.margin_columns;
    const Int rows = options.rows, made_rows = rows + 2 * margin_rows - span_rows + 1, width = images.width;
    const Int points = grad.all_rows(), threads = threads_for(points, TILE);
    std::vector<WeightGradient> sums(threads);
    in_parallel(threads, [&](Int thread) {
      sums[thread] = WeightGradient(of_weight, TILE, false);
      const Tile around(TILE, of_weight.width);
      const Int end = points * (thread + 1) / threads;
      for (Int first = points * thread / threads; first < end; first += TILE) {
        const Int count = std::min(TILE, end - first);
        for (Int at = 0; at < count; at++) {
          const Int line = (first + at) / grad.rows, left = (first + at) % grad.rows - margin_columns;
          const Int image = line / made_rows, top = line % made_rows - margin_rows;
          float* into = around[at];
          for (Int row = top; row < top + span_rows; row++)
            for (Int column = left; column < left + span_columns; column++, into += width) {
              if (row < 0 || row >= rows || column < 0 || column >= images.rows) std::fill_n(into, width, 0.f);
              else map(width, into, same, images.sheet(image * rows + row)[column]);
            }
        }
        sums[thread].add(count, {grad.floats(first), grad.width}, around);
      }
    });
    std::vector<const WeightGradient*> all;
    for (const WeightGradient& each : sums) all.push_back(&each);
    WeightGradient::write(all, of_weight);
  }
};

}  // namespace convolution
