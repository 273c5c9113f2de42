// Backward passes that walk the edges once for two gradients, where `cpu.cpp` walks them twice.
// They keep a node's vectors in the registers of AVX-512, so `dim` is at most 128.
//
// A unit is a part of the source nodes. It adds to its own table of `partial`
// [parts, relations, dim rounded up to whole blocks], which starts as zeros and the caller sums.

#include "kernel.h"

namespace {

template <int kBlocks>
struct Row {
  Int dim;
  template <typename Body>
  __attribute__((always_inline)) void each(Body body) const {
#pragma GCC unroll 8
    for (int k = 0; k < kBlocks; ++k) body(k);
  }
  __attribute__((always_inline)) Block load(const float* x, int k) const {
    const Int d = k * kLanes;
    return k < kBlocks - 1 ? At<Block>{d}(x) : load_first(x + d, dim - d, 0);
  }
  __attribute__((always_inline)) void store(float* y, int k, const Block& x) const {
    store_first(y + k * kLanes, k < kBlocks - 1 ? kLanes : dim - k * kLanes, x);
  }
  __attribute__((always_inline)) void add(float* table, Int row, int k, const Block& x) const {
    const At<Block> at{(row * kBlocks + k) * kLanes};
    at.store(table, at(table) + x);
  }
  using Blocks = Block[kBlocks];
  static constexpr Int kWidth = kBlocks * kLanes;
};

template <int kBlocks = 8, typename Body>
INLINE void with_row(Int dim, Body body) {
  if constexpr (kBlocks > 1)
    if (dim <= (kBlocks - 1) * kLanes) return with_row<kBlocks - 1>(dim, body);
  body(Row<kBlocks>{dim});
}

}  // namespace

KERNEL(propagate_backward_both,
       (In grad_sums, In grad_inflow, In nodes, In relations, In weights, In pagerank,
        Segments sources, Segments targets, Segments kinds, Int dim, Out grad_nodes,
        Out grad_weights, Out grad_pagerank, Int part_length, Out partial),
       (grad_sums, grad_inflow, nodes, relations, weights, pagerank, sources, targets, kinds, dim,
        grad_nodes, grad_weights, grad_pagerank, part_length, partial)) {
  with_row(dim, [&](auto row) {
    float* table = partial + unit * kinds.count * row.kWidth;
    const Int end = std::min(sources.count, (unit + 1) * part_length);
    for (Int source = unit * part_length; source < end; ++source) {
      typename decltype(row)::Blocks node, sums;
      row.each([&](int k) { node[k] = row.load(nodes + source * dim, k), sums[k] = Block{}; });
      const float rank = pagerank[source];
      float grad_rank = 0;
      for (Int edge : Items(sources, source)) {
        const Int kind = kinds.index[edge], target = targets.index[edge];
        const float weight = weights[edge], flow = weight * rank;
        Block products{};
        row.each([&](int k) {
          const Block message = node[k] + row.load(relations + kind * dim, k);
          const Block grad = where_positive(message, row.load(grad_sums + target * dim, k));
          products += grad * message, sums[k] += flow * grad;
          row.add(table, kind, k, flow * grad);
        });
        const float grad_flow = grad_inflow[target] + sum_lanes(products);
        grad_weights[edge] = grad_flow * rank;
        grad_rank += grad_flow * weight;
      }
      grad_pagerank[source] = grad_rank;
      row.each([&](int k) { row.store(grad_nodes + source * dim, k, sums[k]); });
    }
  });
}

KERNEL(triples_backward_both,
       (In grad, In heads, In tails, In relations, Segments sources, Segments targets,
        Segments kinds, Int dim, Out grad_heads, Int part_length, Out partial),
       (grad, heads, tails, relations, sources, targets, kinds, dim, grad_heads, part_length,
        partial)) {
  with_row(dim, [&](auto row) {
    float* table = partial + unit * kinds.count * row.kWidth;
    const Int end = std::min(sources.count, (unit + 1) * part_length);
    for (Int source = unit * part_length; source < end; ++source) {
      typename decltype(row)::Blocks head, sums;
      row.each([&](int k) { head[k] = row.load(heads + source * dim, k), sums[k] = Block{}; });
      for (Int edge : Items(sources, source)) {
        const Int kind = kinds.index[edge], target = targets.index[edge];
        const float given = grad[edge];
        row.each([&](int k) {
          const Block hidden = hyperbolic_tangent(head[k] + row.load(tails + target * dim, k));
          sums[k] += given * row.load(relations + kind * dim, k) * (1.0f - hidden * hidden);
          row.add(table, kind, k, given * hidden);
        });
      }
      row.each([&](int k) { row.store(grad_heads + source * dim, k, sums[k]); });
    }
  });
}
