// Attention in windows or in a band, from tokens to tokens. No logit leaves the cache.
#pragma once

#include "products.h"

namespace attention {

struct Inputs {
  Array qkv;             // (sample, token, query key and value, head, channel)
  Array tokens, places;  // each slot's token and each token's slot. Without them the tokens are in order
  Array filling;         // of empty slots
  Array bias;            // (table and head, slot, slot)
  Array masks, kinds;    // (kind, slot, slot), and each window's kind, of which 0 masks nothing
};

struct Options {
  double heads, slots, reach;
};

// Some heads of one window of one sample. Narrow heads go together, so that whole cache lines are moved.
struct Unit {
  Int window, sample, first_head;
};

// Some queries, and the keys that any of them sees.
struct Block {
  Int top, queries, left, keys;
};

struct Windows : Inputs {
  Int heads, slots, reach, size, count, per_table, block_rows, most_keys, together, span, units, threads;
  float scale;

  Windows(const Inputs& inputs, const Options& options) : Inputs(inputs) {
    heads = options.heads, slots = options.slots, reach = std::min<Int>(options.reach, slots);
    size = qkv.width / (3 * heads), scale = 1 / std::sqrt(float(size));
    count = (tokens ? tokens.width : qkv.rows) / slots, per_table = bias ? count * heads / bias.sheets : count;
    block_rows = ceil_div(slots, ceil_div(slots, 64)), most_keys = std::min(slots, block_rows + 2 * reach);
    const Int all = count * qkv.sheets * heads;
    together = std::clamp<Int>(std::min(128 / size, all / (4 * at::get_num_threads())), 1, heads);
    while (heads % together) together--;
    span = together * size, units = all / together, threads = threads_for(units, 1);
  }

  Int first_unit(Int thread) const { return units * thread / threads; }
  Unit unit(Int number) const {
    const Int head = number * together, sheet = head / heads;
    return {sheet / qkv.sheets, sheet % qkv.sheets, head % heads};
  }
  Int first_key(Int query) const { return std::max<Int>(query - reach, 0); }
  Int end_key(Int query) const { return std::min(query + reach + 1, slots); }
  Block block(Int top) const {
    const Int queries = std::min(block_rows, slots - top);
    return {top, queries, first_key(top), end_key(top + queries - 1) - first_key(top)};
  }
  Int bias_row(Unit u, Int head) const { return (u.window / per_table * heads + u.first_head + head) * slots; }

  // A slot's row among all tokens, or -1.
  Int row(Unit u, Int slot) const {
    const Int at = u.window * slots + slot, token = tokens ? tokens.integer(at) : at;
    return tokens && places.integer(token) != at ? -1 : u.sample * qkv.rows + token;
  }

  // Calls `move(row, column, values)` for each of the array's parts, which lie side by side in the tile.
  template <class Move>
  void each_piece(Unit u, const Array& array, View tile, Move move) const {
    for (Int slot = 0; slot < slots; slot++) {
      const Int at = row(u, slot);
      for (Int part = 0; part * heads * size < array.width; part++)
        move(at, (part * heads + u.first_head) * size, tile[slot] + part * span);
    }
  }

  // The queries are scaled.
  void gather(Unit u, View into) const {
    each_piece(u, qkv, into, [&](Int at, Int column, float* values) {
      at < 0 ? filling.load(column, span, values) : qkv.load(at * qkv.width + column, span, values);
      if (column < heads * size) rescale(values);
    });
  }
  void rescale(float* values) const { map(span, values, [factor = Vec(scale)](Vec x) { return x * factor; }, values); }

  // While one unit is worked on, query by query, the next one's rows are asked for.
  void expect(Unit next, Int slot, const Array& array) const {
    if (together == heads && next.window < count) array.expect(std::max<Int>(row(next, slot), 0));
  }

  // Calls `step(column, lanes, logits)` along what a query sees, and zeroes the rest of its row of products.
  template <class Step>
  void along_logits(const float* biases, const float* mask, Block b, Int query, float* row, Step step) const {
    const Int start = first_key(query) - b.left, end = end_key(query) - b.left, offset = query * slots;
    along(end - start, [=](Int at, Int n) mutable {
      Vec logits = Vec::loadu(row + start + at, n);
      if (biases) logits = logits + Vec::loadu(biases + offset + at, n);
      if (mask) logits = logits + Vec::loadu(mask + offset + at, n);
      step(start + at, n, logits);
    });
    if (reach < slots) std::fill(row, row + start, 0.0f), std::fill(row + end, row + b.keys, 0.0f);
  }
  const float* biases(Unit u, Int head) const { return bias ? bias.floats(bias_row(u, head)) : nullptr; }
  const float* mask(Unit u) const {
    return kinds && kinds.integer(u.window) ? masks.floats(kinds.integer(u.window) * slots) : nullptr;
  }
};

struct Forward {
  Inputs inputs;
  Array result, log_sums;

  void operator()(const Options& options) const {
    const Windows w(inputs, options);
    in_parallel(w.threads, [&](Int thread) {
      const Tile parts(w.slots, 3 * w.span), key_t(w.span, w.slots), out(w.slots, w.span);
      const Tile weights(w.block_rows, w.most_keys), by_query(2, w.block_rows);
      float *shifts = by_query[0], *totals = by_query[1];
      for (Int number = w.first_unit(thread); number < w.first_unit(thread + 1); number++) {
        const Unit u = w.unit(number), next = w.unit(number + 1);
        w.gather(u, parts);
        transpose(parts.from(0, w.span), w.slots, w.span, key_t);
        for (Int head = 0, column = 0; head < w.together; head++, column += w.size) {
          const float *biases = w.biases(u, head), *mask = w.mask(u);
          for (Int top = 0; top < w.slots; top += w.block_rows) {
            const Block b = w.block(top);
            // Logits are mostly small enough to need no shift, which saves the pass that finds their largest.
            for (bool is_shifted : {false, true}) {
              multiply(b.queries, b.keys, w.size, parts.from(top, column), key_t.from(column, b.left), weights);
              for (Int at = 0; at < b.queries; at++) {
                if (at % w.together == head) w.expect(next, top + at, w.qkv), w.expect(u, top + at, result);
                shifts[at] = is_shifted ? largest(w, biases, mask, b, top + at, weights[at]) : 0;
                totals[at] = exponentiate(w, biases, mask, b, top + at, weights[at], shifts[at]);
              }
              if (std::all_of(totals, totals + b.queries, [](float total) { return total > 1e-15f && total < 1e15f; })) break;
            }
            multiply(b.queries, w.size, b.keys, weights, parts.from(b.left, 2 * w.span + column), out.from(top, column));
            auto log_sum = [](Vec shift, Vec total) { return shift + total.log(); };
            if (log_sums) map(b.queries, log_sums.floats(number * w.together + head) + top, log_sum, shifts, totals);
            map(b.queries, totals, [](Vec total) { return Vec(1) / total; }, totals);
            for (Int at = 0; at < b.queries; at++) {
              float* values = out[top + at] + column;
              map(w.size, values, [share = Vec(totals[at])](Vec x) { return x * share; }, values);
            }
          }
        }
        w.each_piece(u, result, out, [&](Int at, Int column, float* values) {
          if (at >= 0) result.store(at * result.width + column, w.span, values);
        });
      }
    });
  }

  static float largest(const Windows& w, const float* biases, const float* mask, Block b, Int query, float* row) {
    Vec most(-INFINITY);
    w.along_logits(biases, mask, b, query, row, [&most](Int, Int n, Vec logits) {
      most = in_lanes(most, at::vec::clamp_min(logits, most), n);
    });
    return at::vec::vec_reduce_all<float>([](Vec x, Vec y) { return at::vec::maximum(x, y); }, most);
  }

  static float exponentiate(const Windows& w, const float* biases, const float* mask, Block b, Int query, float* row, Vec shift) {
    Vec total(0);
    w.along_logits(biases, mask, b, query, row, [&total, row, shift](Int at, Int n, Vec logits) {
      const Vec weight = exponential(logits - shift);
      weight.store(row + at, n), total = in_lanes(total, total + weight, n);
    });
    return sum_of(total);
  }
};

struct Backward {
  Inputs inputs;
  Array grad, log_sums;
  Array of_qkv, of_filling, of_bias;  // the last two start at zero

  void operator()(const Options& options) const {
    const Windows w(inputs, options);
    std::vector<Tile> fillings(w.threads), first_tables(w.threads);
    in_parallel(w.threads, [&](Int thread) {
      // A thread that begins within a table shares that with the one before, and so sums it apart.
      const bool is_shared = of_bias && w.first_unit(thread) * w.together % (w.per_table * w.qkv.sheets * w.heads);
      fillings[thread] = Tile(1, w.qkv.width, true);
      first_tables[thread] = Tile(is_shared * w.heads, w.slots * w.slots, true);
      work(w, thread, fillings[thread][0], first_tables[thread]);
    });
    for (Int thread = 0; thread < w.threads; thread++) {
      if (of_filling) add(w.qkv.width, of_filling.floats(), fillings[thread][0]);
      const Unit first{w.unit(w.first_unit(thread)).window, 0, 0};
      for (Int head = 0; first_tables[thread].data && head < w.heads; head++)
        add(w.slots * w.slots, of_bias.floats(w.bias_row(first, head)), first_tables[thread][head]);
    }
  }

  // Narrow heads fill the vector lanes only with the slots along the rows, and so come in both layouts.
  void work(const Windows& w, Int thread, float* filling, View first_table) const {
    const Tile parts(w.slots, 3 * w.span), incoming(w.slots, w.span), of_query(w.slots, w.span);
    const Tile parts_t(3 * w.span, w.slots), incoming_t(w.span, w.slots), of_others_t(2 * w.span, w.slots);
    const Tile weights(w.block_rows, w.most_keys), of_logits(w.block_rows, w.most_keys), means(1, w.block_rows);
    const Int shared = first_table.data ? w.unit(w.first_unit(thread)).window / w.per_table : -1;
    for (Int number = w.first_unit(thread); number < w.first_unit(thread + 1); number++) {
      const Unit u = w.unit(number), next = w.unit(number + 1);
      w.gather(u, parts);
      w.each_piece(u, grad, incoming, [&](Int at, Int column, float* values) {
        at < 0 ? void(std::fill_n(values, w.span, 0.0f)) : grad.load(at * grad.width + column, w.span, values);
      });
      transpose(parts, w.slots, 3 * w.span, parts_t), transpose(incoming, w.slots, w.span, incoming_t);
      const bool is_banded = w.reach < w.slots;
      if (is_banded) std::fill_n(of_others_t.data, 2 * w.span * of_others_t.stride, 0.0f);
      for (Int head = 0, column = 0; head < w.together; head++, column += w.size) {
        const float *biases = w.biases(u, head), *mask = w.mask(u), *sums = log_sums.floats(number * w.together + head);
        float* table = of_bias ? of_bias.floats(w.bias_row(u, head)) : nullptr;
        if (u.window / w.per_table == shared) table = first_table[u.first_head + head];
        for (Int top = 0; top < w.slots; top += w.block_rows) {
          const Block b = w.block(top);
          multiply(b.queries, b.keys, w.size, parts.from(top, column), parts_t.from(w.span + column, b.left), weights);
          multiply(b.queries, b.keys, w.size, incoming.from(top, column), parts_t.from(2 * w.span + column, b.left), of_logits);
          for (Int at = 0; at < b.queries; at++) {
            if (at % w.together == head) w.expect(next, top + at, w.qkv), w.expect(next, top + at, grad), w.expect(u, top + at, of_qkv);
            float *row = weights[at], *of_row = of_logits[at];
            Vec total(0);
            w.along_logits(biases, mask, b, top + at, row, [=, &total, log_sum = Vec(sums[top + at])](Int key, Int n, Vec logits) {
              const Vec weight = exponential(logits - log_sum);
              weight.store(row + key, n), total = plus_product(total, weight, Vec::loadu(of_row + key, n));
            });
            means[0][at] = sum_of(total);
          }
          for (Int at = 0; at < b.queries; at++) {
            float *row = weights[at], *of_row = of_logits[at], *of_biases = table ? table + (top + at) * w.slots : nullptr;
            along(b.keys, [=, mean = Vec(means[0][at])](Int key, Int n) {
              const Vec of_logit = (Vec::loadu(of_row + key, n) - mean) * Vec::loadu(row + key, n);
              of_logit.store(of_row + key, n);
              if (of_biases) (Vec::loadu(of_biases + key, n) + of_logit).store(of_biases + key, n);
            });
          }
          const bool adds = top || is_banded;
          multiply(b.queries, w.size, b.keys, of_logits, parts.from(b.left, w.span + column), of_query.from(top, column));
          multiply(w.size, b.keys, b.queries, parts_t.from(column, top), of_logits, of_others_t.from(column, b.left), adds);
          multiply(w.size, b.keys, b.queries, incoming_t.from(column, top), weights, of_others_t.from(w.span + column, b.left), adds);
        }
      }
      for (Int slot = 0; slot < w.slots; slot++) map(w.span, parts[slot], same, of_query[slot]), w.rescale(parts[slot]);
      transpose(of_others_t, 2 * w.span, w.slots, parts.from(0, w.span));
      w.each_piece(u, of_qkv, parts, [&](Int at, Int column, float* values) {
        at < 0 ? add(w.span, filling + column, values) : of_qkv.store(at * of_qkv.width + column, w.span, values);
      });
    }
  }
};

}  // namespace attention
