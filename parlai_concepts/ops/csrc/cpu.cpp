// The CPU kernels of the operators. `cuda.cu` has the same ones.

#include "kernel.h"

namespace {

constexpr float kMasked = -1e20f;

INLINE void fill(Out y, float value, Int size) {
  for (Int i = 0; i < size; ++i) y[i] = value;
}

// `from` and `to` may be the same.
INLINE void softmax(const float* from, float* to, Int size) {
  if (size <= kLanes) {
    const Block x = load_first(from, size, kLowest), powers = exp_negative(x - max_lanes(x));
    return store_first(to, size, powers * (1 / sum_lanes(powers)));
  }
  const float peak = largest(from, size);
  Block sums{};
  for (Int i = 0; i < size; i += kLanes) {
    const Block powers = exp_negative(load_first(from + i, size - i, kLowest) - peak);
    store_first(to + i, size - i, powers), sums += powers;
  }
  const float scale = 1 / sum_lanes(sums);
  for (Int i = 0; i < size; i += kLanes)
    store_first(to + i, size - i, scale * load_first(to + i, size - i, 0));
}

// `grad` and `to` may be the same.
INLINE void softmax_gradient(const float* grad, const float* weights, float* to, Int size) {
  const auto at = [=](const float* x, Int i) { return load_first(x + i, size - i, 0); };
  Block sums{};
  for (Int i = 0; i < size; i += kLanes) sums += at(grad, i) * at(weights, i);
  const float mean = sum_lanes(sums);
  for (Int i = 0; i < size; i += kLanes)
    store_first(to + i, size - i, at(weights, i) * (at(grad, i) - mean));
}

// scores[j] = query . memory[items[j]].
INLINE void score_items(Out scores, In query, In memory, Items items, Int dim) {
  Int j = 0;
  for (; dim >= kLanes && j + 4 <= items.size(); j += 4) {  // four share each load of the query
    const float* four[4];
    Block sums[4] = {};
    for (int i = 0; i < 4; ++i) four[i] = memory + items[j + i] * dim;
    const auto add = [&](At<Block> at, const Block& part) {
      for (int i = 0; i < 4; ++i) sums[i] += part * at(four[i]);
    };
    Int d = 0;
    for (; d + kLanes <= dim; d += kLanes) add({d}, At<Block>{d}(query));
    if (d < dim) add({dim - kLanes}, last_lanes(dim - d) * At<Block>{dim - kLanes}(query));
    for (int i = 0; i < 4; ++i) scores[j + i] = sum_lanes(sums[i]);
  }
  for (; j < items.size(); ++j) scores[j] = dot(query, memory + items[j] * dim, dim);
}

INLINE auto scaled(float scale, const float* vector) {
  return [=](auto at) { return scale * at(vector); };
}

// mixed = the sum of weights[j] * memory[items[j]].
INLINE void mix_items(Out mixed, const float* weights, In memory, Items items, Int dim) {
  sum_vectors(mixed, dim, items.size(),
              [=](Int j) { return scaled(weights[j], memory + items[j] * dim); });
}

// The gradient that one edge's message passes to its node, and equally to its relation.
INLINE auto passed(float flow, const float* node, const float* relation, const float* grad) {
  return [=](auto at) { return flow * where_positive(at(node) + at(relation), at(grad)); };
}

}  // namespace

// ---- Segment softmax. A unit is a segment.

KERNEL(softmax_forward, (In scores, Segments segments, Out weights), (scores, segments, weights)) {
  const Items items(segments, unit);
  if (items.consecutive()) return softmax(scores + items[0], weights + items[0], items.size());
  float peak = kLowest, sum = 0;
  for (Int i : items) peak = scores[i] > peak ? scores[i] : peak;
  for (Int first = 0; first < items.size(); first += kLanes) {
    const Int count = std::min(kLanes, items.size() - first);
    Block block{};
    for (Int j = 0; j < count; ++j) block[j] = scores[items[first + j]] - peak;
    block = exp_negative(block);
    for (Int j = 0; j < count; ++j) sum += weights[items[first + j]] = block[j];
  }
  const float scale = 1 / sum;
  for (Int i : items) weights[i] *= scale;
}

KERNEL(softmax_backward, (In grad, In weights, Segments segments, Out grad_scores),
       (grad, weights, segments, grad_scores)) {
  const Items items(segments, unit);
  if (items.consecutive())
    return softmax_gradient(grad + items[0], weights + items[0], grad_scores + items[0],
                            items.size());
  float mean = 0;
  for (Int i : items) mean += grad[i] * weights[i];
  for (Int i : items) grad_scores[i] = weights[i] * (grad[i] - mean);
}

// ---- Attention over a memory. A unit is a row; scores and weights are [rows, longest].

KERNEL(scores_forward,
       (In queries, In memory, Segments segments, Segments rows, Int dim, Out scores),
       (queries, memory, segments, rows, dim, scores)) {
  const Items items(segments, rows.index[unit]);
  float* row = scores + unit * segments.longest;
  score_items(row, queries + unit * dim, memory, items, dim);
  fill(row + items.size(), kMasked, segments.longest - items.size());
}

KERNEL(scores_backward,
       (In grad, In memory, Segments segments, Segments rows, Int dim, Out grad_queries),
       (grad, memory, segments, rows, dim, grad_queries)) {
  const Items items(segments, rows.index[unit]);
  mix_items(grad_queries + unit * dim, grad + unit * segments.longest, memory, items, dim);
}

KERNEL(read_forward,
       (In queries, In memory, Segments segments, Segments rows, Int dim, Out weights, Out reads),
       (queries, memory, segments, rows, dim, weights, reads)) {
  const Items items(segments, rows.index[unit]);
  float* row = weights + unit * segments.longest;
  score_items(row, queries + unit * dim, memory, items, dim);
  softmax(row, row, items.size());
  mix_items(reads + unit * dim, row, memory, items, dim);
}

KERNEL(read_backward,
       (In grad, In weights, In memory, Segments segments, Segments rows, Int dim,
        Out grad_scores, Out grad_queries),
       (grad, weights, memory, segments, rows, dim, grad_scores, grad_queries)) {
  const Items items(segments, rows.index[unit]);
  In weight = weights + unit * segments.longest;
  float* row = grad_scores + unit * segments.longest;
  score_items(row, grad + unit * dim, memory, items, dim);
  softmax_gradient(row, weight, row, items.size());
  mix_items(grad_queries + unit * dim, row, memory, items, dim);
}

// Each item's gradient is the sum, over the rows that read its segment, of
// weights[row, item] * vectors[row]. A unit is a segment.
KERNEL(memory_backward,
       (In weights, In vectors, Segments segments, Segments rows, Int dim, Out grad_memory),
       (weights, vectors, segments, rows, dim, grad_memory)) {
  const Items items(segments, unit), readers(rows, unit);
  for (Int j = 0; j < items.size(); ++j) {
    sum_vectors(grad_memory + items[j] * dim, dim, readers.size(), [&](Int i) {
      return scaled(weights[readers[i] * segments.longest + j], vectors + readers[i] * dim);
    });
  }
}

// ---- Messages with the PageRank step.

// A unit is a target node.
KERNEL(propagate_forward,
       (In nodes, In relations, In weights, In pagerank, Segments sources, Segments targets,
        Segments kinds, Int dim, Out sums, Out inflow),
       (nodes, relations, weights, pagerank, sources, targets, kinds, dim, sums, inflow)) {
  const Items edges(targets, unit);
  float total = 0;
  sum_vectors(sums + unit * dim, dim, edges.size(), [&](Int j) {
    const Int edge = edges[j], source = sources.index[edge];
    const float flow = weights[edge] * pagerank[source], *node = nodes + source * dim;
    const float* relation = relations + kinds.index[edge] * dim;
    total = j ? total + flow : flow;  // a wide vector takes several passes
    return [=](auto at) { return flow * relu(at(node) + at(relation)); };
  });
  inflow[unit] = total;
}

// A unit is a source node.
KERNEL(propagate_backward_sources,
       (In grad_sums, In grad_inflow, In nodes, In relations, In weights, In pagerank,
        Segments sources, Segments targets, Segments kinds, Int dim, Out grad_nodes,
        Out grad_weights, Out grad_pagerank),
       (grad_sums, grad_inflow, nodes, relations, weights, pagerank, sources, targets, kinds, dim,
        grad_nodes, grad_weights, grad_pagerank)) {
  const Items edges(sources, unit);
  const float rank = pagerank[unit], *node = nodes + unit * dim;
  const auto relation_of = [&](Int edge) { return relations + kinds.index[edge] * dim; };
  const auto grad_of = [&](Int edge) { return grad_sums + targets.index[edge] * dim; };
  float grad_rank = 0;
  for (Int edge : edges) {
    const float *relation = relation_of(edge), *grad = grad_of(edge);
    const float grad_flow =
        grad_inflow[targets.index[edge]] +
        sum_columns(dim, [=](auto at) { return at(grad) * relu(at(node) + at(relation)); });
    grad_weights[edge] = grad_flow * rank;
    grad_rank += grad_flow * weights[edge];
  }
  grad_pagerank[unit] = grad_rank;
  sum_vectors(grad_nodes + unit * dim, dim, rank == 0 ? 0 : edges.size(), [&](Int j) {
    return passed(weights[edges[j]] * rank, node, relation_of(edges[j]), grad_of(edges[j]));
  });
}

// A unit is a part of a relation's edges. The caller sums `partial` [parts, relations, dim].
KERNEL(propagate_backward_relations,
       (In grad_sums, In nodes, In relations, In weights, In pagerank, Segments sources,
        Segments targets, Segments kinds, Int dim, Int part_length, Out partial),
       (grad_sums, nodes, relations, weights, pagerank, sources, targets, kinds, dim, part_length,
        partial)) {
  const Int kind = unit % kinds.count;
  const Items edges = Items(kinds, kind).part(unit / kinds.count, part_length);
  sum_vectors(partial + unit * dim, dim, edges.size(), [&](Int j) {
    const Int edge = edges[j], source = sources.index[edge];
    return passed(weights[edge] * pagerank[source], nodes + source * dim, relations + kind * dim,
                  grad_sums + targets.index[edge] * dim);
  });
}

// ---- Additive scores of triples. The backward pass recomputes tanh instead of storing it.

// A unit is a source node.
KERNEL(triples_forward,
       (In heads, In tails, In relations, Segments sources, Segments targets, Segments kinds,
        Int dim, Out scores),
       (heads, tails, relations, sources, targets, kinds, dim, scores)) {
  In head = heads + unit * dim;
  for (Int edge : Items(sources, unit)) {
    In tail = tails + targets.index[edge] * dim, relation = relations + kinds.index[edge] * dim;
    scores[edge] = sum_columns(
        dim, [=](auto at) { return at(relation) * hyperbolic_tangent(at(head) + at(tail)); });
  }
}

// A unit is a node at the near end. Swapping the ends gives the other end's gradient.
KERNEL(triples_backward_ends,
       (In grad, In near, In far, In relations, Segments near_ends, Segments far_ends,
        Segments kinds, Int dim, Out grad_near),
       (grad, near, far, relations, near_ends, far_ends, kinds, dim, grad_near)) {
  const Items edges(near_ends, unit);
  const float* node = near + unit * dim;
  sum_vectors(grad_near + unit * dim, dim, edges.size(), [&](Int j) {
    const float given = grad[edges[j]], *other = far + far_ends.index[edges[j]] * dim;
    const float* relation = relations + kinds.index[edges[j]] * dim;
    return [=](auto at) {
      const auto hidden = hyperbolic_tangent(at(node) + at(other));
      return given * at(relation) * (1.0f - hidden * hidden);
    };
  });
}

// A unit is a part of a relation's edges.
KERNEL(triples_backward_relations,
       (In grad, In heads, In tails, Segments sources, Segments targets, Segments kinds, Int dim,
        Int part_length, Out partial),
       (grad, heads, tails, sources, targets, kinds, dim, part_length, partial)) {
  const Items edges = Items(kinds, unit % kinds.count).part(unit / kinds.count, part_length);
  sum_vectors(partial + unit * dim, dim, edges.size(), [&](Int j) {
    const float given = grad[edges[j]], *head = heads + sources.index[edges[j]] * dim;
    const float* tail = tails + targets.index[edges[j]] * dim;
    return [=](auto at) { return given * hyperbolic_tangent(at(head) + at(tail)); };
  });
}

// ---- Weighted sums over edges. A unit is a node at the near end.

KERNEL(gather_forward,
       (In values, In weights, Segments near_ends, Segments far_ends, Int dim, Out sums),
       (values, weights, near_ends, far_ends, dim, sums)) {
  const Items edges(near_ends, unit);
  sum_vectors(sums + unit * dim, dim, edges.size(), [&](Int j) {
    return scaled(weights[edges[j]], values + far_ends.index[edges[j]] * dim);
  });
}

// A unit is a target node.
KERNEL(gather_backward,
       (In grad, In values, In weights, Segments sources, Segments targets, Int dim,
        Out grad_values, Out grad_weights),
       (grad, values, weights, sources, targets, dim, grad_values, grad_weights)) {
  const Items edges(targets, unit);
  const auto grad_of = [&](Int edge) { return grad + sources.index[edge] * dim; };
  for (Int edge : edges) grad_weights[edge] = dot(grad_of(edge), values + unit * dim, dim);
  sum_vectors(grad_values + unit * dim, dim, edges.size(),
              [&](Int j) { return scaled(weights[edges[j]], grad_of(edges[j])); });
}

// ---- Copy probabilities. A unit is a row. Ids outside the row are skipped.

KERNEL(copy_forward,
       (In words, In copies, const Int* ids, Int num_words, Int num_copies, Int width, Out mixed),
       (words, copies, ids, num_words, num_copies, width, mixed)) {
  Out row = mixed + unit * width;
  for (Int i = 0; i < num_words; ++i) row[i] = words[unit * num_words + i];
  fill(row + num_words, 0, width - num_words);
  for (Int i = unit * num_copies; i < (unit + 1) * num_copies; ++i)
    if (0 <= ids[i] && ids[i] < width) row[ids[i]] += copies[i];
}

KERNEL(copy_backward, (In grad, const Int* ids, Int num_copies, Int width, Out grad_copies),
       (grad, ids, num_copies, width, grad_copies)) {
  for (Int i = unit * num_copies; i < (unit + 1) * num_copies; ++i)
    grad_copies[i] = 0 <= ids[i] && ids[i] < width ? grad[unit * width + ids[i]] : 0.0f;
}

// ---- The pointwise part of a GRU. A unit is a row.

template <typename Value>
struct Gates {
  Value reset, update, recalled, proposal;
  Gates(At<Value> at, const float* input, const float* recurrent, Int size)
      : reset(sigmoid(at(input) + at(recurrent))),
        update(sigmoid(at(input + size) + at(recurrent + size))),
        recalled(at(recurrent + 2 * size)),
        proposal(hyperbolic_tangent(at(input + 2 * size) + reset * recalled)) {}
};

KERNEL(gru_forward, (In from_input, In from_state, In state, Int size, Out next),
       (from_input, from_state, state, size, next)) {
  const Int i = unit * size, g = 3 * i;
  for_columns(size, [=](auto at) {
    const Gates gates(at, from_input + g, from_state + g, size);
    at.store(next + i, gates.proposal + gates.update * (at(state + i) - gates.proposal));
  });
}

KERNEL(gru_backward,
       (In grad, In from_input, In from_state, In state, Int size, Out grad_input,
        Out grad_recurrent, Out grad_state),
       (grad, from_input, from_state, state, size, grad_input, grad_recurrent, grad_state)) {
  const Int i = unit * size, g = 3 * i;
  for_columns(size, [=](auto at) {
    const Gates gates(at, from_input + g, from_state + g, size);
    const auto fresh = at(grad + i) * (1.0f - gates.update);
    const auto of_proposal = fresh * (1.0f - gates.proposal * gates.proposal);
    for (float* out : {grad_input + g, grad_recurrent + g}) {
      at.store(out, of_proposal * gates.recalled * gates.reset * (1.0f - gates.reset));
      at.store(out + size, fresh * gates.update * (at(state + i) - gates.proposal));
    }
    at.store(grad_input + g + 2 * size, of_proposal);
    at.store(grad_recurrent + g + 2 * size, of_proposal * gates.reset);
    at.store(grad_state + i, at(grad + i) * gates.update);
  });
}
