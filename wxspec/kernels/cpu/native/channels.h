// Joining the channels of fields, and picking some, in one pass over the rows.
#pragma once

#include "arrays.h"

namespace channels {

constexpr Int MOST = 8;

struct Options {
  double sizes[3];        // samples, times and levels
  double steps[MOST][3];  // along those, in sheets of each part
};

struct Join {
  Array parts[MOST];
  Array result;

  void operator()(const Options& options) const {
    const Int rows = result.all_rows(), threads = threads_for(rows * result.width, 1 << 15);
    in_parallel(threads, [&](Int thread) {
      const Int times = options.sizes[1], levels = options.sizes[2], end = rows * (thread + 1) / threads;
      for (Int row = rows * thread / threads; row < end;) {
        const Int sheet = row / result.rows, first = row % result.rows, count = std::min({end - row, result.rows - first, Int(32)});
        const Int place[] = {sheet / levels / times, sheet / levels % times, sheet % levels};
        for (Int n = 0, column = 0; n < MOST && parts[n]; column += parts[n++].width) {
          const Array& part = parts[n];
          const Int own = place[0] * options.steps[n][0] + place[1] * options.steps[n][1] + place[2] * options.steps[n][2];
          for (Int at = 0; at < count; at++)
            map(part.width, result.floats(row + at) + column, same, part.floats(own * part.rows + (part.rows > 1) * (first + at)));
        }
        row += count;
      }
    });
  }
};

struct Pick {
  Array x, index, result;

  void operator()(const Options&) const {
    at::parallel_for(0, x.all_rows(), ceil_div(1 << 14, x.width), [&](Int first, Int end) {
      for (Int row = first; row < end; row++) {
        const float* from = x.floats(row);
        float* into = result.floats(row);
        for (Int at = 0, count = result.width; at < count; at++) into[at] = from[index.integer(at)];
      }
    });
  }
};

struct Unpick {
  Array grad, index, of_x;

  void operator()(const Options&) const {
    at::parallel_for(0, grad.all_rows(), ceil_div(1 << 14, of_x.width), [&](Int first, Int end) {
      for (Int row = first; row < end; row++) {
        const float* from = grad.floats(row);
        float* into = of_x.floats(row);
        std::fill_n(into, of_x.width, 0.0f);
        for (Int at = 0, count = grad.width; at < count; at++) into[index.integer(at)] += from[at];
      }
    });
  }
};

}  // namespace channels
