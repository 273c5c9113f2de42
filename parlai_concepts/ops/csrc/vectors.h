// Loops over the columns of short vectors.
//
// A compiler's own vectorised loop ends in scalar code, which at a width of 100 takes most of the
// time. These end on one more whole block, which overlaps the block before it.
//
// A `term` is a generic lambda. It is given `at`, and at(pointer) loads a block or one float.

#pragma once

#include <cstdint>
#include <cstring>

using Int = std::int64_t;

#define INLINE static inline __attribute__((always_inline))

#if defined(__AVX512F__)
#include <immintrin.h>
constexpr Int kLanes = 16;
#elif defined(__x86_64__)
constexpr Int kLanes = 8;
#else
constexpr Int kLanes = 4;
#endif
using Block = float __attribute__((vector_size(4 * kLanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * kLanes)));

constexpr float kLowest = -3.4e38f;

template <typename Value>
struct At {
  Int column;
  __attribute__((always_inline)) Value operator()(const float* vector) const {
    Value value;
    std::memcpy(&value, vector + column, sizeof value);
    return value;
  }
  __attribute__((always_inline)) void store(float* vector, const Value& value) const {
    std::memcpy(vector + column, &value, sizeof value);
  }
};

template <typename Value>
INLINE Value relu(const Value& x) {
  return x < 0.0f ? Value{} : x;
}

template <typename Value>
INLINE Value where_positive(const Value& test, const Value& x) {
  return test > 0.0f ? x : Value{};
}

// A NaN stays one.
template <typename Value>
INLINE Value clamped(const Value& x, float bound) {
  const Value limit = Value{} + bound;
#ifdef __AVX512F__
  if constexpr (sizeof x == sizeof(Block)) return _mm512_max_ps(-limit, _mm512_min_ps(limit, x));
#endif
  const Value below = x > limit ? limit : x;
  return below < -limit ? -limit : below;
}

// A rational approximation, good to 4e-7, with the coefficients that Eigen publishes.
template <typename Value>
INLINE Value hyperbolic_tangent(const Value& value) {
  const Value x = clamped(value, 7.90531111f), s = x * x;
  Value p = s * -2.76076847742355e-16f + 2.00018790482477e-13f;
  p = p * s - 8.60467152213735e-11f;
  p = p * s + 5.12229709037114e-08f;
  p = p * s + 1.48572235717979e-05f;
  p = p * s + 6.37261928875436e-04f;
  p = p * s + 4.89352455891786e-03f;
  Value q = s * 1.19825839466702e-06f + 1.18534705686654e-04f;
  q = q * s + 2.26843463243900e-03f;
  q = q * s + 4.89352518554385e-03f;
  return x * p / q;
}

template <typename Value>
INLINE Value sigmoid(const Value& x) {
  return 0.5f + 0.5f * hyperbolic_tangent(0.5f * x);
}

// Calls `body(at)` for all columns, and for some of them twice.
template <typename Body>
INLINE void for_columns(Int dim, Body body) {
  if (dim < kLanes) {
    for (Int d = 0; d < dim; ++d) body(At<float>{d});
    return;
  }
  for (Int d = 0; d < dim - kLanes; d += kLanes) body(At<Block>{d});
  body(At<Block>{dim - kLanes});
}

#ifdef __AVX512F__
INLINE __mmask16 first_lanes(Int count) { return _bzhi_u32(0xffff, count < 16 ? count : 16); }
INLINE Block load_first(const float* x, Int count, float rest) {
  return _mm512_mask_loadu_ps(_mm512_set1_ps(rest), first_lanes(count), x);
}
INLINE void store_first(float* y, Int count, const Block& x) {
  _mm512_mask_storeu_ps(y, first_lanes(count), x);
}
INLINE float sum_lanes(const Block& x) { return _mm512_reduce_add_ps(x); }
INLINE float max_lanes(const Block& x) { return _mm512_reduce_max_ps(x); }
#else
// A block of which at most `count` lanes come from memory.
INLINE Block load_first(const float* x, Int count, float rest) {
  if (count >= kLanes) return At<Block>{0}(x);
  Block block;
  for (Int i = 0; i < kLanes; ++i) block[i] = i < count ? x[i] : rest;
  return block;
}
INLINE void store_first(float* y, Int count, const Block& x) {
  if (count >= kLanes) return At<Block>{0}.store(y, x);
  for (Int i = 0; i < kLanes; ++i)
    if (i < count) y[i] = x[i];
}
INLINE float sum_lanes(const Block& x) {
  float sum = (x[0] + x[2]) + (x[1] + x[3]);
  if constexpr (kLanes == 8)
    sum += (x[kLanes - 4] + x[kLanes - 2]) + (x[kLanes - 3] + x[kLanes - 1]);
  return sum;
}
INLINE float max_lanes(const Block& x) {
  float peak = x[0];
  for (Int i = 1; i < kLanes; ++i) peak = x[i] > peak ? x[i] : peak;
  return peak;
}
#endif

INLINE Block larger(const Block& x, const Block& y) { return x > y ? x : y; }

INLINE float largest(const float* x, Int size) {
  Block peaks = Block{} + kLowest;
  for (Int i = 0; i < size; i += kLanes)
    peaks = larger(load_first(x + i, size - i, kLowest), peaks);
  return max_lanes(peaks);
}

// exp(x) for x <= 0, as 2^n times a polynomial in the remainder.
INLINE Block exp_negative(const Block& x) {
  const Block raised = x < -87.0f ? Block{} - 87.0f : x;
  const Block shifted = raised * 1.44269504f + 12582912.0f;  // 1.5 * 2^23 rounds to an integer
  const Block n = shifted - 12582912.0f;
  const Block r = (raised - n * 0.693359375f) + n * 2.12194440e-4f;
  Block p = r * (1.0f / 720) + 1.0f / 120;
  p = p * r + 1.0f / 24;
  p = p * r + 1.0f / 6;
  p = p * r + 0.5f;
  p = p * r + 1.0f;
  p = p * r + 1.0f;
  return x < -87.0f ? Block{} : p * (Block)(((Bits)shifted + 127) << 23);
}

// Ones in so many of the last lanes, and zeros before them.
INLINE Block last_lanes(Int count) {
  static constexpr float kRamp[] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0,
                                    1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
  return At<Block>{16 - kLanes + count}(kRamp);
}

// The sum of term(at) over all columns.
template <typename Term>
INLINE float sum_columns(Int dim, Term term) {
  if (dim < kLanes) {
    float sum = 0;
    for (Int d = 0; d < dim; ++d) sum += term(At<float>{d});
    return sum;
  }
  Block even{}, odd{};
  Int d = 0;
  for (; d + 2 * kLanes <= dim; d += 2 * kLanes)
    even += term(At<Block>{d}), odd += term(At<Block>{d + kLanes});
  if (d + kLanes <= dim) even += term(At<Block>{d}), d += kLanes;
  if (d < dim) odd += last_lanes(dim - d) * term(At<Block>{dim - kLanes});
  return sum_lanes(even + odd);
}

INLINE float dot(const float* x, const float* y, Int dim) {
  return sum_columns(dim, [=](auto at) { return at(x) * at(y); });
}

// Sums `kBlocks` blocks of columns in registers. The last block starts at `last`.
template <int kBlocks, typename Terms>
INLINE void sum_blocks(float* out, Int first, Int last, Int size, Terms terms) {
  const auto at = [=](int k) { return At<Block>{k == kBlocks - 1 ? last : first + k * kLanes}; };
  Block sums[kBlocks] = {};
  for (Int j = 0; j < size; ++j) {
    const auto term = terms(j);
#pragma GCC unroll 8
    for (int k = 0; k < kBlocks; ++k) sums[k] += term(at(k));
  }
#pragma GCC unroll 8
  for (int k = 0; k < kBlocks; ++k) at(k).store(out, sums[k]);
}

// out = the sum of the vectors terms(j), for j below `size`.
template <typename Terms>
INLINE void sum_vectors(float* out, Int dim, Int size, Terms terms) {
  if (dim < kLanes) {
    for (Int d = 0; d < dim; ++d) {
      out[d] = 0;
      for (Int j = 0; j < size; ++j) out[d] += terms(j)(At<float>{d});
    }
    return;
  }
  constexpr int kSome = kLanes == 16 ? 7 : 5;  // for the paper's width of 100
  for (Int d = 0; d < dim;) {
    const Int left = (dim - d + kLanes - 1) / kLanes;
    const Int blocks = left >= 8 ? 8 : left >= kSome ? kSome : left >= 4 ? 4 : left >= 2 ? 2 : 1;
    const Int end = d + blocks * kLanes, last = (end < dim ? end : dim) - kLanes;
    if (blocks == 8) sum_blocks<8>(out, d, last, size, terms);
    if (blocks == kSome) sum_blocks<kSome>(out, d, last, size, terms);
    if (blocks == 4) sum_blocks<4>(out, d, last, size, terms);
    if (blocks == 2) sum_blocks<2>(out, d, last, size, terms);
    if (blocks == 1) sum_blocks<1>(out, d, last, size, terms);
    d = end;
  }
}
