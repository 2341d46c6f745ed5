// Instance norm with the channels last, in two passes each way.
#pragma once

#include "arrays.h"

namespace instance_norm {

struct Options {
  double eps;
};

constexpr Int BLOCK = 64;

// Calls `work(block, sheet, first row, rows, spare)` for blocks of rows.
template <class Work>
void each_block(const Array& x, Work work) {
  const Int blocks = ceil_div(x.rows, BLOCK);
  at::parallel_for(0, x.sheets * blocks, ceil_div(256, x.width), [&](Int first, Int end) {
    const Tile spare(2, x.width);
    for (Int block = first; block < end; block++) {
      const Int sheet = block / blocks, row = block % blocks * BLOCK;
      work(block, sheet, sheet * x.rows + row, std::min(BLOCK, x.rows - row), spare);
    }
  });
}

struct Forward {
  Array x, gain, shift, result, mean, scale;

  void operator()(const Options& options) const {
    const Int width = x.width, blocks = ceil_div(x.rows, BLOCK);
    const Tile means(x.sheets * blocks, width, true), squares(x.sheets * blocks, width, true);
    each_block(x, [&](Int block, Int, Int first, Int rows, View spare) {
      for (Int row = first; row < first + rows; row++) add(width, means[block], x.read(row, spare[0]));
      map(width, means[block], [&](Vec total) { return total / Vec(rows); }, means[block]);
      auto add_square = [](Vec total, Vec x, Vec mean) { return plus_product(total, x - mean, x - mean); };
      for (Int row = first; row < first + rows; row++)
        map(width, squares[block], add_square, squares[block], x.read(row, spare[0]), means[block]);
    });
    in_parallel(x.sheets, [&](Int sheet) {  // Blocks are joined as by Chan et al. (1979).
      std::vector<double> centre(width), spread(width);
      for (Int n = 0, block = sheet * blocks; n < blocks; n++, block++) {
        const double before = n * BLOCK, rows = std::min(BLOCK, x.rows - n * BLOCK), share = rows / (before + rows);
        for (Int at = 0; at < width; at++) {
          const double apart = means[block][at] - centre[at];
          centre[at] += apart * share, spread[at] += squares[block][at] + apart * apart * before * share;
        }
      }
      for (Int at = 0; at < width; at++)
        mean.floats(sheet)[at] = centre[at], scale.floats(sheet)[at] = 1 / std::sqrt(spread[at] / x.rows + options.eps);
    });
    each_block(x, [&](Int, Int sheet, Int first, Int rows, View spare) {
      auto normed = [](Vec x, Vec mean, Vec scale, Vec gain, Vec shift) { return plus_product(shift, x - mean, scale * gain); };
      for (Int row = first; row < first + rows; row++)
        map(width, result.floats(row), normed, x.read(row, spare[0]), mean.floats(sheet), scale.floats(sheet), gain.floats(), shift.floats());
    });
  }
};

struct Backward {
  Array x, gain, mean, scale, grad;
  Array of_x, of_gain, of_shift;  // the last two for each sheet

  void operator()(const Options&) const {
    const Int width = x.width, blocks = ceil_div(x.rows, BLOCK);
    const Tile gains(x.sheets * blocks, width, true), shifts(x.sheets * blocks, width, true);
    each_block(x, [&](Int block, Int sheet, Int first, Int rows, View spare) {
      auto add_product = [](Vec total, Vec g, Vec x, Vec mean) { return plus_product(total, g, x - mean); };
      for (Int row = first; row < first + rows; row++) {
        add(width, shifts[block], grad.floats(row));
        map(width, gains[block], add_product, gains[block], grad.floats(row), x.read(row, spare[0]), mean.floats(sheet));
      }
    });
    for (Int sheet = 0; sheet < x.sheets; sheet++) {
      const Int first = sheet * blocks;
      for (Int block = first + 1; block < first + blocks; block++) add(width, gains[first], gains[block]), add(width, shifts[first], shifts[block]);
      map(width, of_gain.floats(sheet), times, gains[first], scale.floats(sheet));
      of_shift.store(sheet, shifts[first]);
    }
    const Vec share(1.0f / x.rows);
    auto of_value = [&](Vec g, Vec x, Vec mean, Vec scale, Vec gain, Vec of_gain, Vec of_shift) {
      return (g - plus_product(of_shift, (x - mean) * scale, of_gain) * share) * gain * scale;
    };
    each_block(x, [&](Int, Int sheet, Int first, Int rows, View spare) {
      for (Int row = first; row < first + rows; row++) {
        map(width, spare[1], of_value, grad.floats(row), x.read(row, spare[0]), mean.floats(sheet), scale.floats(sheet),
            gain.floats(), of_gain.floats(sheet), of_shift.floats(sheet));
        of_x.store(row, spare[1]);
      }
    });
  }
};

}  // namespace instance_norm
