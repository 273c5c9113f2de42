// What a CPU kernel is: a C function without torch or Python headers, called through ctypes.
//
// Every kernel is a loop over independent units (segments, rows or nodes) that write disjoint
// outputs. So there are no atomics, and the bits do not depend on the number of threads.
// Arrays are contiguous, and the Python side has checked all sizes.

#pragma once

#include <algorithm>

#include "vectors.h"

using In = const float* __restrict;
using Out = float* __restrict;

// Segment s holds the items order[offsets[s] .. offsets[s + 1]); item i is in segment index[i].
// Within a segment, `order` rises.
struct Segments {
  const Int *index, *offsets, *order;
  Int count, longest;
};

#if defined(__x86_64__) && !defined(__AVX512F__) && defined(__GLIBC__) && !defined(__clang__) && \
    __GNUC__ >= 12
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED __attribute__((flatten))
#endif

template <typename Body>
INLINE void in_parallel(Int threads, Int units, Body body) {
  if (threads == 1) {
    for (Int unit = 0; unit < units; ++unit) body(unit);
    return;
  }
  const Int chunk = units / (16 * threads) + 1;
#pragma omp parallel for num_threads(threads) schedule(dynamic, chunk)
  for (Int unit = 0; unit < units; ++unit) body(unit);
}

#define UNPACK(...) __VA_ARGS__
// Defines the exported function name(threads, units, parameters...), which runs the body that
// follows once for each `unit`.
#define KERNEL(name, parameters, arguments)                                              \
  VECTORISED static void name##_unit(Int unit, UNPACK parameters);                       \
  extern "C" void name(Int threads, Int units, UNPACK parameters) {                      \
    in_parallel(threads, units, [&](Int unit) { name##_unit(unit, UNPACK arguments); }); \
  }                                                                                      \
  VECTORISED static void name##_unit(Int unit, UNPACK parameters)

// The items of one segment, for range-based loops.
struct Items {
  const Int *first, *last;
  Items(const Segments& segments, Int segment)
      : first(segments.order + segments.offsets[segment]),
        last(segments.order + segments.offsets[segment + 1]) {}
  const Int* begin() const { return first; }
  const Int* end() const { return last; }
  Int size() const { return last - first; }
  bool consecutive() const { return size() && last[-1] - first[0] == size() - 1; }
  Int operator[](Int i) const { return first[i]; }
  // Narrows the items to the given one of several runs of `length`.
  Items part(Int part, Int length) const {
    Items run = *this;
    run.first += std::min(part * length, size());
    run.last = run.first + std::min(length, run.size());
    return run;
  }
};
