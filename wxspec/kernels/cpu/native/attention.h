// Attention in windows or in a band, from tokens to tokens. No logit leaves the cache.
#pragma once

#include "products.h"

namespace attention {

struct Inputs {
  Array qkv;              // (sample, token, query key and value, head, channel)
  Array tokens, places;   // each slot's token and each token's slot. Without them the tokens are in order
  Array filling;          // of empty slots
  Array bias;             // (table and head, slot, slot)
  Array masks, kinds;     // (kind, slot, slot), and each window's kind, of which 0 masks nothing
};

struct Options {
  double heads, slots, reach;
};

// One head of one window of one sample.
struct Unit {
  Int window, sample, head;
};

struct Windows : Inputs {
  Int heads, slots, reach, size, count, per_table, block, most_keys, units, threads;
  float scale;

  Windows(const Inputs& inputs, const Options& options) : Inputs(inputs) {
    heads = options.heads, slots = options.slots, reach = std::min<Int>(options.reach, slots);
    size = qkv.width / (3 * heads), scale = 1 / std::sqrt(float(size));
    count = (tokens ? tokens.width : qkv.rows) / slots, per_table = bias ? count * heads / bias.sheets : count;
    block = ceil_div(slots, ceil_div(slots, 64)), most_keys = std::min(slots, block + 2 * reach);
    units = count * qkv.sheets * heads, threads = threads_for(units, 1);
  }

  Int first_unit(Int thread) const { return units * thread / threads; }
  Unit unit(Int number) const { return {number / heads / qkv.sheets, number / heads % qkv.sheets, number % heads}; }
  Int first_key(Int query) const { return std::max<Int>(query - reach, 0); }
  Int end_key(Int query) const { return std::min(query + reach + 1, slots); }
  Int bias_sheet(Unit u) const { return u.window / per_table * heads + u.head; }

  // The row of each slot among all tokens, or -1.
  void find_rows(Unit u, std::vector<Int>& rows) const {
    for (Int slot = 0, at = u.window * slots; slot < slots; slot++, at++) {
      const Int token = tokens ? tokens.integer(at) : at;
      rows[slot] = tokens && places.integer(token) != at ? -1 : u.sample * qkv.rows + token;
    }
  }

  // Part 0 is the queries, 1 the keys and 2 the values.
  void gather(Unit u, const std::vector<Int>& rows, Int part, View into) const {
    const Int column = (part * heads + u.head) * size;
    for (Int slot = 0; slot < slots; slot++)
      rows[slot] < 0 ? filling.load(column, size, into[slot]) : qkv.load(rows[slot] * qkv.width + column, size, into[slot]);
  }

  // Calls `step(key, lanes, logits)` along what a query sees, and zeroes the rest of its row of products.
  template <class Step>
  C10_ALWAYS_INLINE void along_logits(Unit u, Int query, Int first, Int keys, float* row, Step step) const {
    const Int start = first_key(query) - first, end = end_key(query) - first, kind = kinds ? kinds.integer(u.window) : 0;
    const float* biases = bias ? bias.floats(bias_sheet(u) * slots + query) : nullptr;
    const float* mask = kind ? masks.floats(kind * slots + query) : nullptr;
    along(end - start, [&](Int at, Int n) {
      Vec logits = Vec::loadu(row + start + at, n) * Vec(scale);
      if (biases) logits = logits + Vec::loadu(biases + at, n);
      if (mask) logits = logits + Vec::loadu(mask + at, n);
      step(start + at, n, logits);
    });
    if (reach < slots) std::fill(row, row + start, 0.0f), std::fill(row + end, row + keys, 0.0f);
  }
};

struct Forward {
  Inputs inputs;
  Array result, log_sums;

  void operator()(const Options& options) const {
    const Windows w(inputs, options);
    in_parallel(w.threads, [&](Int thread) {
      const Tile query(w.slots, w.size), key(w.slots, w.size), value(w.slots, w.size), key_t(w.size, w.slots);
      const Tile weights(w.block, w.most_keys), out(w.block, w.size), largest(1, w.block), totals(1, w.block);
      std::vector<Int> rows(w.slots);
      for (Int number = w.first_unit(thread); number < w.first_unit(thread + 1); number++) {
        const Unit u = w.unit(number);
        if (!u.head || number == w.first_unit(thread)) w.find_rows(u, rows);
        w.gather(u, rows, 0, query), w.gather(u, rows, 1, key), w.gather(u, rows, 2, value);
        transpose(key, w.slots, w.size, key_t);
        for (Int top = 0; top < w.slots; top += w.block) {
          const Int count = std::min(w.block, w.slots - top), first = w.first_key(top);
          const Int keys = w.end_key(top + count - 1) - first;
          multiply(count, keys, w.size, query.from(top, 0), key_t.from(0, first), weights);
          // In two loops, so that no row waits for its own reduction.
          for (Int at = 0; at < count; at++) largest[0][at] = to_logits(w, u, top + at, first, keys, weights[at]);
          for (Int at = 0; at < count; at++) {
            const Int start = w.first_key(top + at);
            totals[0][at] = exponentiate(w.end_key(top + at) - start, weights[at] + start - first, largest[0][at]);
          }
          multiply(count, w.size, keys, weights, value.from(first, 0), out);
          auto log_sum = [](Vec most, Vec total) { return most + total.log(); };
          if (log_sums) map(count, log_sums.floats(number) + top, log_sum, largest[0], totals[0]);
          for (Int at = 0; at < count; at++) {
            // The exponential would hide a logit that is NaN.
            const Vec share(1 / totals[0][at] + 0 * largest[0][at]);
            map(w.size, out[at], [&](Vec x) { return x * share; }, out[at]);
            if (rows[top + at] >= 0) result.store(rows[top + at] * result.width + u.head * w.size, w.size, out[at]);
          }
        }
      }
    });
  }

  static C10_ALWAYS_INLINE float to_logits(const Windows& w, Unit u, Int query, Int first, Int keys, float* row) {
    Vec most(-INFINITY);
    w.along_logits(u, query, first, keys, row, [&](Int at, Int n, Vec logits) {
      logits.store(row + at, n);
      most = in_lanes(most, at::vec::maximum(logits, most), n);
    });
    return at::vec::vec_reduce_all<float>([](Vec x, Vec y) { return at::vec::maximum(x, y); }, most);
  }

  static C10_ALWAYS_INLINE float exponentiate(Int count, float* row, float largest) {
    Vec total(0);
    along(count, [&](Int at, Int n) {
      const Vec weight = (Vec::loadu(row + at, n) - Vec(largest)).exp_u20();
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
      const bool is_shared = of_bias && w.first_unit(thread) % (w.per_table * w.qkv.sheets * w.heads);
      fillings[thread] = Tile(1, w.qkv.width, true);
      first_tables[thread] = Tile(is_shared * w.heads, w.slots * w.slots, true);
      work(w, thread, fillings[thread][0], first_tables[thread]);
    });
    for (Int thread = 0; thread < w.threads; thread++) {
      if (of_filling) add(w.qkv.width, of_filling.floats(), fillings[thread][0]);
      const Int window = w.unit(w.first_unit(thread)).window;
      for (Int head = 0; first_tables[thread].data && head < w.heads; head++)
        add(w.slots * w.slots, of_bias.floats(w.bias_sheet({window, 0, head}) * w.slots), first_tables[thread][head]);
    }
  }

  void work(const Windows& w, Int thread, float* filling, View first_table) const {
    const Tile query(w.slots, w.size), key(w.slots, w.size), value(w.slots, w.size), incoming(w.slots, w.size);
    const Tile key_t(w.size, w.slots), value_t(w.size, w.slots), turned(w.size, w.block), means(1, w.block);
    const Tile weights(w.block, w.most_keys), of_logits(w.block, w.most_keys);
    const Tile of_query(w.slots, w.size), of_key_t(w.size, w.slots), of_value_t(w.size, w.slots);
    std::vector<Int> rows(w.slots);
    const Int shared = first_table.data ? w.unit(w.first_unit(thread)).window / w.per_table : -1;
    for (Int number = w.first_unit(thread); number < w.first_unit(thread + 1); number++) {
      const Unit u = w.unit(number);
      if (!u.head || number == w.first_unit(thread)) w.find_rows(u, rows);
      w.gather(u, rows, 0, query), w.gather(u, rows, 1, key), w.gather(u, rows, 2, value);
      for (Int slot = 0; slot < w.slots; slot++) {
        if (rows[slot] < 0) std::fill_n(incoming[slot], w.size, 0.0f);
        else grad.load(rows[slot] * grad.width + u.head * w.size, w.size, incoming[slot]);
      }
      transpose(key, w.slots, w.size, key_t), transpose(value, w.slots, w.size, value_t);
      for (const Tile* each : {&of_key_t, &of_value_t}) std::fill_n(each->data, w.size * each->stride, 0.0f);
      float* table = !of_bias ? nullptr : u.window / w.per_table == shared ? first_table[u.head] : of_bias.floats(w.bias_sheet(u) * w.slots);
      for (Int top = 0; top < w.slots; top += w.block) {
        const Int count = std::min(w.block, w.slots - top), first = w.first_key(top);
        const Int keys = w.end_key(top + count - 1) - first;
        multiply(count, keys, w.size, query.from(top, 0), key_t.from(0, first), weights);
        multiply(count, keys, w.size, incoming.from(top, 0), value_t.from(0, first), of_logits);
        for (Int at = 0; at < count; at++) {
          const Vec log_sum(log_sums.floats(number)[top + at]);
          Vec total(0);
          w.along_logits(u, top + at, first, keys, weights[at], [&](Int column, Int n, Vec logits) {
            const Vec weight = (logits - log_sum).exp_u20();
            weight.store(weights[at] + column, n);
            total = at::vec::fmadd(weight, Vec::loadu(of_logits[at] + column, n), total);
          });
          means[0][at] = sum_of(total);
        }
        for (Int at = 0; at < count; at++) {
          const Vec mean(means[0][at]);
          map(keys, of_logits[at], [&](Vec g, Vec weight) { return (g - mean) * weight; }, of_logits[at], weights[at]);
          if (table) add(keys, table + (top + at) * w.slots, of_logits[at]);
        }
        multiply(count, w.size, keys, of_logits, key.from(first, 0), of_query.from(top, 0));
        transpose(query.from(top, 0), count, w.size, turned);
        multiply(w.size, keys, count, turned, of_logits, of_key_t.from(0, first), true);
        transpose(incoming.from(top, 0), count, w.size, turned);
        multiply(w.size, keys, count, turned, weights, of_value_t.from(0, first), true);
      }
      transpose(of_key_t, w.size, w.slots, key), transpose(of_value_t, w.size, w.slots, value);
      scatter(w, u, rows, 0, of_query, filling), scatter(w, u, rows, 1, key, filling), scatter(w, u, rows, 2, value, filling);
    }
  }

  void scatter(const Windows& w, Unit u, const std::vector<Int>& rows, Int part, View from, float* filling) const {
    const Int column = (part * w.heads + u.head) * w.size;
    for (Int slot = 0; slot < w.slots; slot++) {
      if (part < 2) map(w.size, from[slot], [&](Vec x) { return x * Vec(w.scale); }, from[slot]);
      if (rows[slot] < 0) add(w.size, filling + column, from[slot]);
      else of_qkv.store(rows[slot] * of_qkv.width + column, w.size, from[slot]);
    }
  }
};

}  // namespace attention
