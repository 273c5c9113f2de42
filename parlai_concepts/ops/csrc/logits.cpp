// The softmax over the vocabulary in training, whose logits are too large for any cache. Each pass
// reads them once. They are float32, or bfloat16 if `narrow`.

#include "kernel.h"

namespace {

using Narrow = std::uint16_t;
using Narrows = Narrow __attribute__((vector_size(2 * kLanes)));

INLINE Block load(const float* x, Int count) { return load_first(x, count, kLowest); }

INLINE Block load(const Narrow* x, Int count) {
  Narrows halves = Narrows{} + 0xff7f;  // the lowest
  if (count >= kLanes) std::memcpy(&halves, x, sizeof halves);
  else for (Int i = 0; i < count; ++i) halves[i] = x[i];
  return (Block)(__builtin_convertvector(halves, Bits) << 16);
}

INLINE void store(float* y, Int count, const Block& x) { store_first(y, count, x); }

INLINE void store(Narrow* y, Int count, const Block& x) {
  const Bits bits = (Bits)x, nearest = x == x ? bits + 0x7fff + (bits >> 16 & 1) : bits;
  const Narrows halves = __builtin_convertvector(nearest >> 16, Narrows);
  if (count >= kLanes) std::memcpy(y, &halves, sizeof halves);
  else for (Int i = 0; i < count; ++i) y[i] = halves[i];
}

// Calls `body(i, count)` for each block, so that the whole ones need no test of their count.
template <typename Body>
INLINE void for_blocks(Int size, Body body) {
  Int i = 0;
  for (; i + kLanes <= size; i += kLanes) body(i, kLanes);
  if (i < size) body(i, size - i);
}

template <typename Logit>
INLINE void normalise(const Logit* row, Int words, float& partition, float& peak) {
  Block peaks = Block{} + kLowest, sums{};
  for_blocks(words, [&](Int i, Int count) { peaks = larger(load(row + i, count), peaks); });
  const float top = peak = max_lanes(peaks);
  for_blocks(words, [&](Int i, Int count) {
    __builtin_prefetch(row + words + i, 0, 2);
    sums += exp_negative(load(row + i, count) - top);
  });
  partition = top + __builtin_logf(sum_lanes(sums));
}

// `extra` is added to the gradient, and that to `sums`.
template <typename Logit>
INLINE void differentiate(Logit* row, Int words, float partition, float scale, In extra,
                          Out sums) {
  for_blocks(words, [&](Int i, Int count) {
    // Nothing is so small that it would make subnormal numbers, which are slow to multiply.
    const Block share = scale * exp_negative(load(row + i, count) - partition);
    const Block grad = (share * share < 1e-36f ? Block{} : share) + load_first(extra + i, count, 0);
    store(row + i, count, grad);
    store_first(sums + i, count, load_first(sums + i, count, 0) + grad);
  });
}

}  // namespace

// Each row's log-partition and largest logit. A unit is a row.
KERNEL(logits_forward, (const void* logits, Int narrow, Int words, Out partitions, Out peaks),
       (logits, narrow, words, partitions, peaks)) {
  if (narrow) normalise((const Narrow*)logits + unit * words, words, partitions[unit], peaks[unit]);
  else normalise((const float*)logits + unit * words, words, partitions[unit], peaks[unit]);
}

// Replaces the logits by their gradient, given those of the log-partitions and of the logits at
// `picks`. A unit is a part of the rows. It has two rows of zeros in `sums`, and leaves the sum of
// its rows in the first.
KERNEL(logits_backward,
       (void* logits, Int narrow, In partitions, In grad_partitions, const Int* picks,
        In grad_picks, Int rows, Int words, Int num_picks, Int part_length, Out sums),
       (logits, narrow, partitions, grad_partitions, picks, grad_picks, rows, words, num_picks,
        part_length, sums)) {
  float *own = sums + 2 * unit * words, *extra = own + words;
  for (Int row = unit * part_length; row < std::min(rows, (unit + 1) * part_length); ++row) {
    const Int first = row * num_picks, last = first + num_picks;
    for (Int i = first; i < last; ++i) extra[picks[i]] += grad_picks[i];
    const float partition = partitions[row], scale = grad_partitions[row];
    if (narrow) differentiate((Narrow*)logits + row * words, words, partition, scale, extra, own);
    else differentiate((float*)logits + row * words, words, partition, scale, extra, own);
    for (Int i = first; i < last; ++i) extra[picks[i]] = 0;
  }
}
