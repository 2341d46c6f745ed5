// A norm, one or two linear layers, a norm and a residual, on tiles of rows that stay in the cache.
#pragma once

#include "products.h"

namespace dense {

constexpr Int AHEAD = 4;  // rows

struct Inputs {
  Array x, gain_before, shift_before, hidden_weight, hidden_bias, weight, bias, gain_after, shift_after, skip;
  Array terms[3], term_rows[3];
  Array owners, starts;  // of the sums
};

struct Options {
  double eps, is_silu, norms_after, adds_input, sheets, rows;
};

// Replaces a row by its standardised values, and returns 1 over their deviation.
C10_ALWAYS_INLINE float standardise(Int width, float* row, float eps) {
  const Vec mean(sum(width, same, row) / width);
  const float scale = 1 / std::sqrt(sum(width, [&](Vec x) { return (x - mean) * (x - mean); }, row) / width + eps);
  map(width, row, [&](Vec x) { return (x - mean) * Vec(scale); }, row);
  return scale;
}

C10_ALWAYS_INLINE void through_norm(Int width, float* grad, const float* standard, float scale) {
  const Vec mean(sum(width, same, grad) / width), slope(sum(width, times, grad, standard) / width);
  map(width, grad, [&](Vec g, Vec x) { return (g - at::vec::fmadd(x, slope, mean)) * Vec(scale); }, grad, standard);
}

// The activation and its derivative. The normal distribution is formula 26.2.17 of Abramowitz and Stegun.
C10_ALWAYS_INLINE std::pair<Vec, Vec> activated(Vec x, bool is_silu) {
  using at::vec::fmadd;
  if (is_silu) {
    const Vec share = Vec(1) / (Vec(1) + exponential(x.neg())), value = x * share;
    return {value, fmadd(value, Vec(1) - share, share)};
  }
  const Vec density = exponential(fmadd(x * Vec(-0.5f), x, Vec(-0.91893853f)));
  const Vec t = Vec(1) / fmadd(x.abs(), Vec(0.2316419f), Vec(1));
  Vec series(1.330274429f);
#pragma GCC unroll 4
  for (float term : {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f}) series = fmadd(series, t, Vec(term));
  const Vec tail = series * t * density, share = Vec::blendv(Vec(1) - tail, tail, x < Vec(0));
  return {x * share, fmadd(x, density, share)};
}

// Calls `use(place, lanes, value, derivative)` along a row. Each activation has a loop of its own.
template <class Use>
C10_ALWAYS_INLINE void along_activated(Int width, const float* row, bool is_silu, Use use) {
  auto loop = [=](auto kind) {
    along(width, [=](Int at, Int n) {
      const auto [value, derivative] = activated(Vec::loadu(row + at, n), kind);
      use(at, n, value, derivative);
    });
  };
  is_silu ? loop(std::true_type()) : loop(std::false_type());
}

// What both passes share.
struct Layers : Inputs {
  Int rows, all_rows, width, hidden_width, out_width, tile_rows, threads;
  float eps;
  bool is_silu, norms_after, adds_input, is_half;
  Packed to_hidden, to_out;

  Layers(const Inputs& inputs, const Options& options) : Inputs(inputs) {
    rows = options.rows, all_rows = rows * Int(options.sheets), eps = options.eps;
    is_silu = options.is_silu, norms_after = options.norms_after, adds_input = options.adds_input;
    width = x ? x.width : 0, hidden_width = weight.width, out_width = weight.rows;
    is_half = multiplies_halves(x ? x : terms[0]);
    // Weights that outgrow the cache are read less often for more rows.
    tile_rows = hidden_width * (width + out_width) > 1 << 16 ? 192 : 96;
    threads = threads_for(all_rows, 64);
  }

  // No run of rows that are summed lies on two threads.
  Int first_row(Int thread) const {
    const Int row = all_rows * thread / threads;
    return owners && row < all_rows ? row - row % rows + starts.integer(owners.integer(row % rows)) : row;
  }

  template <class Work>
  void each_tile(Int thread, Work work) const {
    const Int end = first_row(thread + 1);
    for (Int first = first_row(thread); first < end; first += tile_rows) work(first, std::min(tile_rows, end - first));
    if (is_half) at::native::cpublas::brgemm_release(true);
  }

  Int sample(const Array& gain, Int row) const { return gain.rows == 1 ? 0 : row / (all_rows / gain.rows); }
  Int sum_of(Int row) const { return row / rows * starts.width + owners.integer(row % rows); }

  void scale_and_shift(const Array& gain, const Array& shift, Int row, const float* from, float* into) const {
    const Int at = sample(gain, row);
    map(gain.width, into, plus_product, shift.floats(at), from, gain.floats(at));
  }

  // The first layer's input. Given `scales`, also its values before the gain and the shift.
  void read(Int first, Int count, View input, View standard, float* scales) const {
    for (Int at = 0; x && at < count; at++) {
      if (!hidden_weight) x.expect(first + at + 2 * AHEAD);
      x.load(first + at, gain_before ? standard[at] : input[at]);
      if (!gain_before) continue;
      scales[at] = standardise(width, standard[at], eps);
      scale_and_shift(gain_before, shift_before, first + at, standard[at], input[at]);
    }
  }

  // After the product: the bias, and the terms.
  void complete_hidden(Int row, float* hidden, float* spare) const {
    if (x) add(hidden_width, hidden, hidden_bias.floats());
    else std::fill_n(hidden, hidden_width, 0.0f);
    const Int sheet = row / rows, own = row % rows;
    for (Int n = 0; n < 3 && terms[n]; n++) {
      auto place = [&](Int at) { return (terms[n].sheets > 1) * sheet * terms[n].rows + (term_rows[n] ? term_rows[n].integer(at) : at); };
      terms[n].expect(place(std::min(own + AHEAD, rows - 1)));
      add(hidden_width, hidden, terms[n].read(place(own), spare));
    }
  }
};

struct Forward {
  Inputs inputs;
  Array result, sums, kept_hidden, kept_out;

  void operator()(const Options& options) const {
    Layers l(inputs, options);
    if (l.x && l.hidden_weight) l.to_hidden = Packed(l.hidden_weight, true, l.is_half);
    l.to_out = Packed(l.weight, true, l.is_half);
    in_parallel(l.threads, [&](Int thread) {
      const Tile input(l.tile_rows, l.width), hidden(l.hidden_weight ? l.tile_rows : 0, l.hidden_width);
      const Tile out(l.tile_rows, l.out_width), spare(1, std::max({l.hidden_width, l.out_width, l.tile_rows}));
      l.each_tile(thread, [&](Int first, Int count) {
        l.read(first, count, input, input, spare[0]);
        if (l.hidden_weight) {
          if (l.x) l.to_hidden.times(count, input, hidden);
          for (Int at = 0; at < count; at++) {
            l.complete_hidden(first + at, hidden[at], spare[0]);
            if (kept_hidden) kept_hidden.store(first + at, hidden[at]);
            l.x.expect(first + count + at), result.expect(first + at), kept_out.expect(first + at);
            kept_hidden.expect(first + at + AHEAD);
            float* row = hidden[at];
            along_activated(l.hidden_width, row, l.is_silu, [=](Int column, Int n, Vec value, Vec) { value.store(row + column, n); });
          }
        }
        l.to_out.times(count, l.hidden_weight ? hidden : input, out);
        for (Int at = 0; at < count; at++) {
          if (!l.hidden_weight) for (const Array* each : {&result, &kept_out, &inputs.skip}) each->expect(first + at + AHEAD);
          finish(l, first + at, out[at], spare[0]);
        }
      });
    });
  }

  void finish(const Layers& l, Int row, float* out, float* spare) const {
    if (l.bias) add(l.out_width, out, l.bias.floats());
    if (kept_out) kept_out.store(row, out);
    if (l.norms_after) standardise(l.out_width, out, l.eps);
    if (l.gain_after) l.scale_and_shift(l.gain_after, l.shift_after, row, out, out);
    if (sums) add(l.out_width, sums.floats(l.sum_of(row)), out);
    if (l.skip || l.adds_input) add(l.out_width, out, (l.skip ? l.skip : l.x).read(row, spare));
    if (result) result.store(row, out);
  }
};

// One thread's sums over its rows.
struct Sums {
  Tile gain_before, shift_before, hidden_bias, bias, gain_after, shift_after;
  WeightGradient hidden_weight, weight;
};

struct Backward {
  Inputs inputs;
  Array grad, grad_of_sums, kept_hidden, kept_out;
  Array of_x, of_gain_before, of_shift_before, of_hidden_weight, of_hidden_bias, of_weight, of_bias;
  Array of_gain_after, of_shift_after, of_hidden;

  void operator()(const Options& options) const {
    Layers l(inputs, options);
    const bool is_deep = bool(l.hidden_weight), goes_on = of_x || l.gain_before;
    if (is_deep && !kept_hidden) l.to_hidden = Packed(l.hidden_weight, true, l.is_half);
    if (l.gain_after && !kept_out) l.to_out = Packed(l.weight, true, l.is_half);
    const Packed from_out = is_deep || goes_on ? Packed(l.weight, false, l.is_half) : Packed();
    const Packed from_hidden = is_deep && goes_on ? Packed(l.hidden_weight, false, l.is_half) : Packed();
    std::vector<Sums> all(l.threads);
    in_parallel(l.threads, [&](Int thread) {
      Sums& sums = all[thread] = zeros(l);
      const Int most = l.tile_rows, deep = is_deep ? most : 0;
      const Tile input(most, l.width), standard(l.gain_before ? most : 0, l.width), scales(1, most);
      const Tile active(deep, l.hidden_width), slope(deep, l.hidden_width), of_out(most, l.out_width);
      const Tile spare(2, std::max({l.width, l.hidden_width, l.out_width}));
      const View last = is_deep ? active : input;
      l.each_tile(thread, [&](Int first, Int count) {
        l.read(first, count, input, standard, scales[0]);
        if (is_deep) activate(l, first, count, input, active, slope, spare[0]);
        if (l.gain_after && !kept_out) l.to_out.times(count, last, of_out);
        for (Int at = 0; at < count; at++) to_last_layer(l, first + at, of_out[at], spare, sums);
        if (of_weight) sums.weight.add(count, of_out, last);
        if (is_deep || goes_on) from_out.times(count, of_out, last);
        if (is_deep) {
          for (Int at = 0; at < count; at++) {
            map(l.hidden_width, active[at], times, active[at], slope[at]);
            add(l.hidden_width, sums.hidden_bias[0], active[at]);
            if (of_hidden) of_hidden.store(first + at, active[at]);
          }
          if (of_hidden_weight) sums.hidden_weight.add(count, active, input);
          if (goes_on) from_hidden.times(count, active, input);
        }
        for (Int at = 0; goes_on && at < count; at++)
          to_input(l, first + at, input[at], standard[at], scales[0][at], spare[0], sums);
      });
    });
    write(all);
  }

  Sums zeros(const Layers& l) const {
    auto like = [](const Array& each) { return Tile(each ? each.rows : 0, each.width, true); };
    auto of = [&](const Array& each) { return each ? WeightGradient(each, l.tile_rows, l.is_half) : WeightGradient(); };
    return {like(l.gain_before), like(l.gain_before), Tile(1, l.hidden_width, true), Tile(1, l.out_width, true),
            like(l.gain_after),  like(l.gain_after),  of(of_hidden_weight),          of(of_weight)};
  }

  void activate(const Layers& l, Int first, Int count, View input, View active, View slope, float* spare) const {
    if (!kept_hidden) l.to_hidden.times(count, input, active);
    for (Int at = 0; at < count; at++) {
      if (!kept_hidden) l.complete_hidden(first + at, active[at], spare);
      const float* hidden = kept_hidden ? kept_hidden.read(first + at, spare) : active[at];
      l.x.expect(first + count + at), kept_hidden.expect(first + at + AHEAD);
      for (const Array* each : {&grad, &kept_out, &of_x, &of_hidden}) each->expect(first + at);
      float *values = active[at], *slopes = slope[at];
      along_activated(l.hidden_width, hidden, l.is_silu, [=](Int column, Int n, Vec value, Vec derivative) {
        value.store(values + column, n), derivative.store(slopes + column, n);
      });
    }
  }

  // Leaves the gradient of the last layer's output in `of_out`, which holds its product if that is not kept.
  void to_last_layer(const Layers& l, Int row, float* of_out, View spare, Sums& sums) const {
    const Int width = l.out_width;
    float* out = spare[1];
    if (!l.hidden_weight) grad.expect(row + AHEAD), kept_out.expect(row + AHEAD);
    if (kept_out) kept_out.load(row, out);
    else if (l.gain_after && l.bias) map(width, out, plus, of_out, l.bias.floats());
    else if (l.gain_after) map(width, out, same, of_out);
    grad ? grad.load(row, of_out) : grad_of_sums.load(l.sum_of(row), of_out);
    if (grad && grad_of_sums) add(width, of_out, grad_of_sums.read(l.sum_of(row), spare[0]));
    if (l.gain_after) {
      const float scale = l.norms_after ? standardise(width, out, l.eps) : 1;
      through_gain(l.gain_after, l.sample(l.gain_after, row), of_out, out, sums.gain_after, sums.shift_after);
      if (l.norms_after) through_norm(width, of_out, out, scale);
    }
    add(width, sums.bias[0], of_out);
  }

  void to_input(const Layers& l, Int row, float* of_input, float* standard, float scale, float* spare, Sums& sums) const {
    if (l.gain_before) {
      through_gain(l.gain_before, l.sample(l.gain_before, row), of_input, standard, sums.gain_before, sums.shift_before);
      through_norm(l.width, of_input, standard, scale);
    }
    if (l.adds_input && grad) add(l.width, of_input, grad.read(row, spare));
    if (of_x) of_x.store(row, of_input);
  }

  static void through_gain(const Array& gain, Int sample, float* grad, const float* x, View of_gain, View of_shift) {
    map(gain.width, of_gain[sample], plus_product, of_gain[sample], grad, x);
    add(gain.width, of_shift[sample], grad);
    map(gain.width, grad, times, grad, gain.floats(sample));
  }

  void write(const std::vector<Sums>& all) const {
    const std::pair<const Array&, Tile Sums::*> vectors[] = {
        {of_gain_before, &Sums::gain_before}, {of_shift_before, &Sums::shift_before},
        {of_hidden_bias, &Sums::hidden_bias}, {of_bias, &Sums::bias},
        {of_gain_after, &Sums::gain_after},   {of_shift_after, &Sums::shift_after}};
    for (const auto& [into, member] : vectors) {
      for (Int row = 0; into && row < into.rows; row++) {
        std::fill_n(into.floats(row), into.width, 0.0f);
        for (const Sums& sums : all) add(into.width, into.floats(row), (sums.*member)[row]);
      }
    }
    for (const auto& [into, member] : {std::pair{of_hidden_weight, &Sums::hidden_weight}, {of_weight, &Sums::weight}}) {
      std::vector<const WeightGradient*> parts;
      for (const Sums& sums : all) parts.push_back(&(sums.*member));
      if (into) WeightGradient::write(parts, into);
    }
  }
};

}  // namespace dense
