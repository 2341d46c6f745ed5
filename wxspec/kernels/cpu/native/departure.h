// Semi-Lagrangian interpolation with the channels last, so that the ways of all channels share the vector lanes.
#pragma once

#include "arrays.h"

namespace departure {

struct Inputs {
  Array x, east, north;                   // (sheet, point, channel or way)
  Array row_step, column_step, latitude;  // (row, column)
};

struct Options {
  double radians, periodic, crosses_poles;
};

// For some ways at one point: the four points around where each began, and how that place moves with the way.
struct Cells {
  Vec down, across;  // shares of the way from the first corner
  Vec row_by_east, row_by_north, column_by_east, column_by_north;
  int32_t corners[4][LANES];

  Cells(const Inputs& in, const Options& options, Int row, Int way, Int n) {
    const Int rows = in.row_step.rows, columns = in.row_step.width, point = row % in.x.rows;
    const Vec radians(options.radians), one(1), zero(0);
    Vec east = Vec::loadu(in.east.floats(row) + way, n) * radians, north = Vec::loadu(in.north.floats(row) + way, n) * radians;
    const Vec per_row(-1 / in.row_step.floats()[point]), per_column(-1 / in.column_step.floats()[point]);
    row_by_east = column_by_north = zero, row_by_north = column_by_east = one;
    if (in.latitude) {
      const float latitude = in.latitude.floats()[point];
      const Vec cos(std::cos(latitude)), sin(std::sin(latitude)), outward = cos + north * sin, upward = sin - north * cos;
      const Vec square = outward * outward + east * east, radius = square.sqrt(), whole = square + upward * upward;
      row_by_east = upward * east / (radius * whole), row_by_north = (cos * radius + upward * outward * sin / radius) / whole;
      column_by_east = outward / square, column_by_north = east.neg() * sin / square;
      north = Vec(latitude) - upward.atan2(radius), east = east.atan2(outward);
    }
    const float beyond = options.crosses_poles, width = columns;
    const Vec top(-beyond), bottom(rows - 1 + beyond), right(columns - 1 + options.periodic);
    Vec at_row = plus_product(Vec(point / columns), north, per_row), at_column = plus_product(Vec(point % columns), east, per_column);
    if (options.periodic) at_column = at_column - (at_column / Vec(width)).floor() * Vec(width);
    const Vec by_row = (per_row * radians) & (at_row > top) & (at_row < bottom);
    const Vec by_column = (per_column * radians) & (at_column > zero) & (at_column < right);
    row_by_east *= by_row, row_by_north *= by_row, column_by_east *= by_column, column_by_north *= by_column;
    // A way that is NaN reads the first point, and makes the result NaN through its shares.
    auto split = [](Vec place, Vec least, Vec most, Vec& share) {
      const Vec first = at::vec::clamp(Vec::blendv(least, place.floor(), place == place), least, most - Vec(1));
      share = at::vec::minimum(at::vec::maximum(place - first, Vec(0)), Vec(1));
      return first;
    };
    const Vec first_row = split(at_row, top, bottom, down), first_column = split(at_column, zero, right, across);
    for (Int corner = 0; corner < 4; corner++) {
      const Vec own_row = first_row + Vec(corner / 2), within = at::vec::clamp(own_row, zero, Vec(rows - 1));
      Vec own_column = first_column + Vec(corner % 2) + (Vec(columns - columns / 2) & (own_row != within));
      own_column = own_column - (Vec(width) & (own_column >= Vec(width)));
      using at::vec::convert_to_int_of_same_size;
      const at::vec::Vectorized<int32_t> stride(columns);
      (convert_to_int_of_same_size(within) * stride + convert_to_int_of_same_size(own_column)).store(corners[corner]);
    }
  }

  std::array<Vec, 4> read(const float* values, Int width, Int n) const {
    std::array<Vec, 4> found;
    for (Int corner = 0; corner < 4; corner++) {
      float lanes[LANES];
      for (Int lane = 0; lane < n; lane++) lanes[lane] = values[corners[corner][lane] * width + lane];
      found[corner] = Vec::loadu(lanes, n);
    }
    return found;
  }
};

inline Vec between(Vec first, Vec second, Vec share) { return plus_product(first, second - first, share); }

struct Forward {
  Inputs in;
  Array result;

  void operator()(const Options& options) const {
    const Int rows = in.x.all_rows(), threads = threads_for(rows, 256);
    in_parallel(threads, [&](Int thread) {
      for (Int row = rows * thread / threads; row < rows * (thread + 1) / threads; row++) {
        along(in.east.width, [&](Int way, Int n) {
          const Cells cells(in, options, row, way, n);
          for (Int channel = way; channel < in.x.width; channel += in.east.width) {
            const auto [a, b, c, d] = cells.read(in.x.floats(row - row % in.x.rows) + channel, in.x.width, n);
            between(between(a, b, cells.across), between(c, d, cells.across), cells.down).store(result.floats(row) + channel, n);
          }
        });
      }
    });
  }
};

struct Backward {
  Inputs in;
  Array grad, of_x, of_east, of_north;  // the first gradient starts at zero

  // A thread has all points of some ways, since it may add to any of them.
  void operator()(const Options& options) const {
    const Int groups = ceil_div(in.east.width, LANES), width = in.x.width;
    in_parallel(in.x.sheets * groups, [&](Int item) {
      const Int first = item / groups * in.x.rows, way = item % groups * LANES, n = std::min(LANES, in.east.width - way);
      for (Int row = first; row < first + in.x.rows; row++) {
        const Cells cells(in, options, row, way, n);
        Vec of_row(0), of_column(0);
        for (Int channel = way; channel < width; channel += in.east.width) {
          const auto [a, b, c, d] = cells.read(in.x.floats(first) + channel, width, n);
          const Vec g = Vec::loadu(grad.floats(row) + channel, n), lower = g * cells.down, upper = g - lower;
          of_row = plus_product(of_row, g, between(c - a, d - b, cells.across));
          of_column = plus_product(of_column, g, between(b - a, d - c, cells.down));
          for (Int corner = 0; corner < 4; corner++) {
            float shares[LANES], *into = of_x.floats(first) + channel;
            ((corner / 2 ? lower : upper) * (corner % 2 ? cells.across : Vec(1) - cells.across)).store(shares);
            for (Int lane = 0; lane < n; lane++) into[cells.corners[corner][lane] * width + lane] += shares[lane];
          }
        }
        (of_row * cells.row_by_east + of_column * cells.column_by_east).store(of_east.floats(row) + way, n);
        (of_row * cells.row_by_north + of_column * cells.column_by_north).store(of_north.floats(row) + way, n);
      }
    });
  }
};

}  // namespace departure
