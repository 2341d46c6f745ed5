// Tensors as the kernels see them, rows of floats, and threads.
#pragma once

#include <ATen/Parallel.h>
#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>
#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

using Int = int64_t;
using Vec = at::vec::Vectorized<float>;
using Bf16 = c10::BFloat16;
constexpr Int LANES = Vec::size();

inline Int ceil_div(Int count, Int size) { return (count + size - 1) / size; }

// Rows of floats in another's memory.
struct View {
  float* data;
  Int stride;
  float* operator[](Int row) const { return data + row * stride; }
  View from(Int row, Int column) const { return {data + row * stride + column, stride}; }
};

// Contiguous, with all leading axes as its sheets. One that was not given has no data.
struct Array {
  void* data;
  Int sheets, rows, width, itemsize;

  explicit operator bool() const { return data; }
  Int all_rows() const { return sheets * rows; }
  float* floats(Int row = 0) const { return static_cast<float*>(data) + row * width; }
  View sheet(Int number) const { return {floats(number * rows), width}; }
  Int integer(Int at) const { return itemsize == 4 ? static_cast<int32_t*>(data)[at] : static_cast<Int*>(data)[at]; }

  void load(Int at, Int count, float* into) const;
  void store(Int at, Int count, const float* from) const;
  void load(Int row, float* into) const { load(row * width, width, into); }
  void store(Int row, const float* from) const { store(row * width, width, from); }
  // Asks for a row that will be needed, from a loop that has other work meanwhile.
  void expect(Int row) const {
    if (!data || row >= all_rows()) return;
    const char* first = static_cast<char*>(data) + row * width * itemsize;
    for (const char* at = first; at < first + width * itemsize; at += 64) {
      __builtin_prefetch(at, 0, 2);
      asm volatile("");  // GCC drops a loop that only prefetches.
    }
  }
  // The row itself, or in 16 bits its copy in `spare`.
  const float* read(Int row, float* spare) const { return itemsize == 4 ? floats(row) : (load(row, spare), spare); }
};

// Calls `step(place, lanes)` along a row.
template <class Step>
C10_ALWAYS_INLINE void along(Int count, Step step) {
  Int at = 0;
  for (; at + LANES <= count; at += LANES) step(at, LANES);
  if (at < count) step(at, count - at);
}

// `out = function(rows...)`, value by value.
template <class Function, class... Rows>
C10_ALWAYS_INLINE void map(Int count, float* out, Function function, const Rows*... rows) {
  along(count, [&](Int at, Int n) { function(Vec::loadu(rows + at, n)...).store(out + at, n); });
}

// `after` in the first lanes, and `before` in the others.
C10_ALWAYS_INLINE Vec in_lanes(Vec before, Vec after, Int lanes) {
  return lanes == LANES ? after : Vec::blendv(before, after, Vec::arange(0, 1) < Vec(lanes));
}

C10_ALWAYS_INLINE float sum_of(Vec lanes) { return at::vec::vec_reduce_all<float>(std::plus<Vec>(), lanes); }

template <class Function, class... Rows>
C10_ALWAYS_INLINE float sum(Int count, Function function, const Rows*... rows) {
  Vec total(0);
  along(count, [&](Int at, Int n) { total = in_lanes(total, total + function(Vec::loadu(rows + at, n)...), n); });
  return sum_of(total);
}

// To 2e-7 of its value, in half the instructions of torch's. Below -87 it is 0, and above 87 it stays as there.
C10_ALWAYS_INLINE Vec exponential(Vec x) {
  using at::vec::fmadd;
  using Words = at::vec::Vectorized<int32_t>;
  constexpr float rounding = 0x1.8p23f + 127;  // leaves the exponent's bits in the lowest ones
  const Vec power = at::vec::clamp(x * Vec(1.44269504f), Vec(-127), Vec(126));
  const Vec shifted = power + Vec(rounding), rest = power - (shifted - Vec(rounding));
  Vec series(1.32764720e-3f);
#pragma GCC unroll 5
  for (float term : {9.67554134e-3f, 5.55071327e-2f, 0.240221197f, 0.693146967f, 1.00000007f})
    series = fmadd(series, rest, Vec(term));
  return series * at::vec::cast<float>(at::vec::cast<int32_t>(shifted) << Words(23));
}

constexpr auto same = [](Vec x) { return x; };
constexpr auto times = [](Vec x, Vec y) { return x * y; };
constexpr auto plus = [](Vec x, Vec y) { return x + y; };
constexpr auto plus_product = [](Vec total, Vec x, Vec y) { return at::vec::fmadd(x, y, total); };

C10_ALWAYS_INLINE void add(Int count, float* total, const float* more) { map(count, total, plus, total, more); }

#ifdef __AVX512BF16__
constexpr bool HAS_HALVES = true;

C10_ALWAYS_INLINE void widen(Int count, const uint16_t* from, float* into) {
  along(count, [=](Int at, Int n) {
    const __m512i bits = _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((1 << n) - 1, from + at));
    Vec(__m512(_mm512_slli_epi32(bits, 16))).store(into + at, n);
  });
}

C10_ALWAYS_INLINE void narrow(Int count, const float* from, uint16_t* into) {
  Int at = 0;
  for (; at + 2 * LANES <= count; at += 2 * LANES)
    _mm512_storeu_si512(into + at, __m512i(_mm512_cvtne2ps_pbh(Vec::loadu(from + at + LANES), Vec::loadu(from + at))));
  along(count - at, [=](Int more, Int n) {
    _mm256_mask_storeu_epi16(into + at + more, (1 << n) - 1, __m256i(_mm512_cvtneps_pbh(Vec::loadu(from + at + more, n))));
  });
}

C10_ALWAYS_INLINE void interleave(Int count, const float* low, const float* high, float* pairs) {
  const __m512i places = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
  const __m512i order = places | _mm512_slli_epi32(places, 16) | _mm512_set1_epi32(LANES << 16);
  auto pair = [=](Vec x, Vec y) { return Vec(__m512(_mm512_permutexvar_epi16(order, __m512i(_mm512_cvtne2ps_pbh(y, x))))); };
  map(count, pairs, pair, low, high);
}
#else
constexpr bool HAS_HALVES = false;

C10_ALWAYS_INLINE void widen(Int count, const uint16_t* from, float* into) {
#pragma omp simd
  for (Int n = 0; n < count; n++) into[n] = c10::bit_cast<float>(uint32_t(from[n]) << 16);
}

// The bits of a bfloat16, to the nearest even one.
C10_ALWAYS_INLINE uint32_t rounded(float value) {
  const auto bits = c10::bit_cast<uint32_t>(value);
  return value == value ? (bits + 0x7fff + (bits >> 16 & 1)) >> 16 : 0x7fc0;
}

C10_ALWAYS_INLINE void narrow(Int count, const float* from, uint16_t* into) {
#pragma omp simd
  for (Int n = 0; n < count; n++) into[n] = rounded(from[n]);
}

// Without the instructions, nothing is multiplied in 16 bits.
inline void interleave(Int, const float*, const float*, float*) {}
#endif

C10_ALWAYS_INLINE void Array::load(Int at, Int count, float* into) const {
  itemsize == 4 ? map(count, into, same, floats() + at) : widen(count, static_cast<uint16_t*>(data) + at, into);
}

C10_ALWAYS_INLINE void Array::store(Int at, Int count, const float* from) const {
  itemsize == 4 ? map(count, floats() + at, same, from) : narrow(count, from, static_cast<uint16_t*>(data) + at);
}

// A thread's own rows. An odd number of cache lines apart, they spread over all sets of the cache.
class Tile : public View {
  std::unique_ptr<void, void (*)(void*)> memory;

 public:
  C10_NOINLINE explicit Tile(Int rows = 0, Int width = 0, bool zeros = false) : memory(nullptr, c10::free_cpu) {
    stride = (ceil_div(width, 16) | 1) * 16;
    memory.reset(c10::alloc_cpu(rows * stride * sizeof(float)));
    data = static_cast<float*>(memory.get());
    if (zeros && rows) std::memset(data, 0, rows * stride * sizeof(float));
  }
};

// Work is dealt out before it starts, never as threads come free, so that sums repeat bit for bit.
inline Int threads_for(Int items, Int least) { return std::clamp<Int>(items / least, 1, at::get_num_threads()); }

template <class Work>
__attribute__((flatten, noinline)) void inlined(const Work& work, Int item) { work(item); }

template <class Work>
void in_parallel(Int count, const Work& work) {
  at::parallel_for(0, count, 1, [&](Int first, Int end) {
    for (Int item = first; item < end; item++) inlined(work, item);
  });
}
