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

// To 2e-7, and with none of the care that makes torch's slow. The series is a fit to the arc tangent from 0 to 1.
C10_ALWAYS_INLINE Vec angle_of(Vec y, Vec x) {
  using at::vec::fmadd;
  const Vec is_steep = y.abs() > x.abs(), longer = Vec::blendv(x, y, is_steep).abs();
  const Vec slope = Vec::blendv(y, x, is_steep).abs() / at::vec::clamp_min(longer, Vec(1e-30f)), square = slope * slope;
  Vec series(0.00297449162f);
#pragma GCC unroll 7
  for (float term : {-0.0165807963f, 0.0435529228f, -0.0758052729f, 0.106789172f, -0.142142035f, 0.199941366f, -0.333331669f})
    series = fmadd(series, square, Vec(term));
  Vec angle = fmadd(series * square, slope, slope);
  angle = Vec::blendv(angle, Vec(M_PI_2) - angle, is_steep);
  return Vec::blendv(angle, Vec(M_PI) - angle, x < Vec(0)) ^ (y & Vec(-0.0f));
}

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
      north = Vec(latitude) - angle_of(upward, radius), east = angle_of(east, outward);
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
#pragma GCC unroll 4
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
    // All are read before any is used, since a vector cannot be loaded from stores that are still under way.
    float lanes[4][LANES];
    for (Int lane = 0; lane < n; lane++) {
#pragma GCC unroll 4
      for (Int corner = 0; corner < 4; corner++) lanes[corner][lane] = values[corners[corner][lane] * width + lane];
    }
    return {Vec::loadu(lanes[0], n), Vec::loadu(lanes[1], n), Vec::loadu(lanes[2], n), Vec::loadu(lanes[3], n)};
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
          float shares[4][LANES], *into = of_x.floats(first) + channel;
#pragma GCC unroll 4
          for (Int corner = 0; corner < 4; corner++)
            ((corner / 2 ? lower : upper) * (corner % 2 ? cells.across : Vec(1) - cells.across)).store(shares[corner]);
          for (Int lane = 0; lane < n; lane++) {
#pragma GCC unroll 4
            for (Int corner = 0; corner < 4; corner++) into[cells.corners[corner][lane] * width + lane] += shares[corner][lane];
          }
        }
        (of_row * cells.row_by_east + of_column * cells.column_by_east).store(of_east.floats(row) + way, n);
        (of_row * cells.row_by_north + of_column * cells.column_by_north).store(of_north.floats(row) + way, n);
      }
    });
  }
};

}  // namespace departure
