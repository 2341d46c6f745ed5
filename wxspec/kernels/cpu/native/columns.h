// Attention over the few levels of each column, with all heads side by side in the vector lanes.
#pragma once

#include "products.h"

namespace columns {

struct Options {
  double keys, heads;
};

// Logits are (sheet and key, point, query and head). Values and results have the heads' channels for the last.
struct Columns {
  const Array &logits, &values;
  Int keys, heads, queries, size;

  Columns(const Array& logits, const Array& values, const Options& options)
      : logits(logits), values(values), keys(options.keys), heads(options.heads), queries(logits.width / heads),
        size(values.width / heads) {}

  Int count() const { return logits.all_rows() / keys; }
  Int row(Int column, Int level, Int levels) const {
    return (column / logits.rows * levels + level) * logits.rows + column % logits.rows;
  }

  void expect(Int column, const Array& array, Int levels) const {
    for (Int level = 0; level < levels; level++) array.expect(row(column, level, levels));
  }

  // With one more row to work in.
  void find_weights(Int column, View weights) const {
    const Int width = logits.width;
    float* other = weights[keys];
    for (Int key = 0; key < keys; key++) logits.load(row(column, key, keys), weights[key]);
    map(width, other, same, weights[0]);
    for (Int key = 1; key < keys; key++) map(width, other, [](Vec x, Vec y) { return at::vec::maximum(x, y); }, other, weights[key]);
    for (Int key = 0; key < keys; key++) map(width, weights[key], [](Vec x, Vec most) { return exponential(x - most); }, weights[key], other);
    map(width, other, same, weights[0]);
    for (Int key = 1; key < keys; key++) add(width, other, weights[key]);
    for (Int key = 0; key < keys; key++) map(width, weights[key], [](Vec x, Vec total) { return x / total; }, weights[key], other);
  }

  // A row of (head, channel) to (channel, head), and back.
  void load_turned(const Array& from, Int at, float* spare, float* into) const {
    transpose({const_cast<float*>(from.read(at, spare)), size}, heads, size, {into, heads});
  }
  void store_turned(float* from, float* spare, const Array& into, Int at) const {
    transpose({from, heads}, size, heads, {spare, size}), into.store(at, spare);
  }

  // total[channel, head] += weights[head] · x[channel, head]
  void add_weighted(float* total, const float* weights, const float* x) const {
    for (Int at = 0; at < values.width; at += heads) map(heads, total + at, plus_product, total + at, weights, x + at);
  }
};

struct Forward {
  Array logits, values, result;

  void operator()(const Options& options) const {
    const Columns c(logits, values, options);
    at::parallel_for(0, c.count(), 16, [&](Int first, Int end) {
      const Tile weights(c.keys + 1, logits.width), value(c.keys, values.width), spare(2, values.width);
      for (Int column = first; column < end; column++) {
        c.expect(column + 1, logits, c.keys), c.expect(column + 1, values, c.keys);
        c.find_weights(column, weights);
        c.expect(column + 1, result, c.queries);
        for (Int key = 0; key < c.keys; key++) c.load_turned(values, c.row(column, key, c.keys), spare[0], value[key]);
        for (Int query = 0; query < c.queries; query++) {
          std::fill_n(spare[1], values.width, 0.0f);
          for (Int key = 0; key < c.keys; key++) c.add_weighted(spare[1], weights[key] + query * c.heads, value[key]);
          c.store_turned(spare[1], spare[0], result, c.row(column, query, c.queries));
        }
      }
    });
  }
};

struct Backward {
  Array logits, values, grad, of_logits, of_values;

  void operator()(const Options& options) const {
    const Columns c(logits, values, options);
    at::parallel_for(0, c.count(), 16, [&](Int first, Int end) {
      const Tile weights(c.keys + 1, logits.width), of_weights(c.keys + 1, logits.width);
      const Tile incoming(c.queries, values.width), spare(3, values.width);
      float *value = spare[1], *of_value = spare[2], *mean = of_weights[c.keys];
      for (Int column = first; column < end; column++) {
        c.expect(column + 1, logits, c.keys), c.expect(column + 1, values, c.keys), c.expect(column + 1, grad, c.queries);
        c.find_weights(column, weights);
        c.expect(column, of_values, c.keys), c.expect(column, of_logits, c.keys);
        std::fill_n(of_weights[0], (c.keys + 1) * of_weights.stride, 0.0f);
        for (Int query = 0; query < c.queries; query++)
          c.load_turned(grad, c.row(column, query, c.queries), spare[0], incoming[query]);
        for (Int key = 0; key < c.keys; key++) {
          c.load_turned(values, c.row(column, key, c.keys), spare[0], value);
          std::fill_n(of_value, values.width, 0.0f);
          for (Int query = 0; query < c.queries; query++) {
            float* dots = of_weights[key] + query * c.heads;
            c.add_weighted(of_value, weights[key] + query * c.heads, incoming[query]);
            for (Int at = 0; at < values.width; at += c.heads) map(c.heads, dots, plus_product, dots, incoming[query] + at, value + at);
          }
          c.store_turned(of_value, spare[0], of_values, c.row(column, key, c.keys));
          map(logits.width, mean, plus_product, mean, weights[key], of_weights[key]);
        }
        for (Int key = 0; key < c.keys; key++) {
          auto through_softmax = [](Vec g, Vec mean, Vec weight) { return (g - mean) * weight; };
          map(logits.width, of_weights[key], through_softmax, of_weights[key], mean, weights[key]);
          of_logits.store(c.row(column, key, c.keys), of_weights[key]);
        }
      }
    });
  }
};

}  // namespace columns
