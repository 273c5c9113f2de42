// The CUDA kernels. They have the names and parameters of those in cpu.cpp.
//
// One block works on one unit, and units write disjoint outputs. Sums run in float32 and in a
// fixed order, without atomics, so every run gives the same bits.
//
// NVRTC compiles this file without headers, once for each type of vector: -DVECTOR=float32,
// float16 or bfloat16, which also ends each kernel's name. Scalars are always float32.

using Int = long long;

// Segment s holds the items order[offsets[s] .. offsets[s + 1]); item i is in segment index[i].
struct Segments {
  const Int *index, *offsets, *order;
  Int count, longest;
};

// `_cuda.py` repeats the numbers of warps and kCopyColumns.
constexpr int kLanes = 32, kWarps = 4, kThreads = kLanes * kWarps;
constexpr int kRowWarps = 16;  // a batch has few rows, so each gets a larger block
constexpr int kRun = 4;        // neighbouring columns that a lane loads at once
constexpr int kWarpColumns = kLanes * kRun, kCopyColumns = 2048;
constexpr unsigned kAllLanes = 0xffffffffu;
constexpr float kMasked = -1e20f, kLowest = -3.4e38f;

#define DEVICE __device__ __forceinline__
#define JOIN(name, type) name##_##type
#define TYPED(name, type) JOIN(name, type)
// Asking for 32 warps at once allows 64 registers. Left to itself, the assembler spills to reach 32.
#define OF_WARPS(warps, name) \
  extern "C" __global__ void __launch_bounds__(kLanes * warps, 32 / warps) TYPED(name, VECTOR)
#define KERNEL(name) OF_WARPS(kWarps, name)
#define ROW_KERNEL(name) OF_WARPS(kRowWarps, name)

#ifdef __CUDACC__
DEVICE float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
DEVICE unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

using float32 = float;

struct float16 {
  unsigned short bits;
  DEVICE operator float() const { return half_to_float(bits); }
  DEVICE void operator=(float value) { bits = float_to_half(value); }
};

struct bfloat16 {
  unsigned short bits;
  DEVICE operator float() const { return __uint_as_float(static_cast<unsigned>(bits) << 16); }
  DEVICE void operator=(float value) {
    const unsigned wide = __float_as_uint(value);  // rounds to nearest, and ties to even
    bits = value != value ? 0x7fc0u : (wide + 0x7fffu + (wide >> 16 & 1)) >> 16;
  }
};

using In = const float* __restrict__;
using Out = float*;
using Vectors = const VECTOR* __restrict__;
using OutVectors = VECTOR* __restrict__;

DEVICE Int unit() { return blockIdx.x; }
DEVICE int lane() { return threadIdx.x % kLanes; }
DEVICE int warp() { return threadIdx.x / kLanes; }
DEVICE float relu(float x) { return x < 0.0f ? 0.0f : x; }
DEVICE float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

struct Items {
  const Int* first;
  Int size;
  DEVICE Items(const Segments& segments, Int segment)
      : first(segments.order + segments.offsets[segment]),
        size(segments.offsets[segment + 1] - segments.offsets[segment]) {}
  DEVICE Int operator[](Int j) const { return first[j]; }
  // Narrows the items to the given one of several runs of `length`.
  DEVICE Items part(Int part, Int length) const {
    Items run = *this;
    const Int start = part * length < size ? part * length : size;
    run.first += start;
    run.size = size - start < length ? size - start : length;
    return run;
  }
};

struct Add {
  DEVICE float operator()(float a, float b) const { return a + b; }
};
struct Max {
  DEVICE float operator()(float a, float b) const { return fmaxf(a, b); }
};

template <typename Join>
DEVICE float across_warp(float value, Join join) {
  for (int distance = kLanes / 2; distance; distance /= 2)
    value = join(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

// The join of term(j) for j below `size`, computed by one warp and returned to all its lanes.
template <typename Join, typename Term>
DEVICE float warp_reduce(Int size, float start, Join join, Term term) {
  for (Int j = lane(); j < size; j += kLanes) start = join(start, term(j));
  return across_warp(start, join);
}

template <typename Term>
DEVICE float warp_sum(Int size, Term term) {
  return warp_reduce(size, 0.0f, Add(), term);
}

// The same, computed by the block and returned to all its threads.
template <int Warps, typename Join, typename Term>
DEVICE float block_reduce(Int size, float start, Join join, Term term) {
  __shared__ float of_warp[Warps];
  for (Int j = threadIdx.x; j < size; j += Warps * kLanes) start = join(start, term(j));
  start = across_warp(start, join);
  if (lane() == 0) of_warp[warp()] = start;
  __syncthreads();  // all warps have written
  float total = of_warp[0];
  for (int w = 1; w < Warps; ++w) total = join(total, of_warp[w]);
  __syncthreads();  // all warps have read
  return total;
}

template <int Warps = kWarps, typename Term>
DEVICE float block_sum(Int size, Term term) {
  return block_reduce<Warps>(size, 0.0f, Add(), term);
}

template <typename Element>
struct alignas(kRun * sizeof(Element)) Run {
  Element at[kRun];
};

// The columns from d on, with zeros past the end. One load fetches them if they are aligned.
DEVICE Run<float> load(const VECTOR* vector, int d, int dim) {
  Run<float> run;
  if (d + kRun <= dim && reinterpret_cast<Int>(vector) % sizeof(Run<VECTOR>) == 0) {
    const Run<VECTOR> whole = *reinterpret_cast<const Run<VECTOR>*>(vector + d);
#pragma unroll
    for (int k = 0; k < kRun; ++k) run.at[k] = whole.at[k];
  } else {
#pragma unroll
    for (int k = 0; k < kRun; ++k) run.at[k] = d + k < dim ? vector[d + k] : 0.0f;
  }
  return run;
}

template <typename Function, typename... Runs>
DEVICE void add_to(Run<float>& sums, Function function, Runs... runs) {
#pragma unroll
  for (int k = 0; k < kRun; ++k) sums.at[k] += function(runs.at[k]...);
}

// A vector that is a function of other vectors, column by column. It adds a run of itself to sums.
template <typename Function, typename... Elements>
DEVICE auto columnwise(Function function, const Elements*... vectors) {
  return [=](Run<float>& sums, int d, int dim) { add_to(sums, function, load(vectors, d, dim)...); };
}

DEVICE auto scaled(float scale, const VECTOR* vector) {
  return columnwise([=](float x) { return scale * x; }, vector);
}

// The sum of a vector's columns, computed by one warp. Its function must give 0 for zeros.
template <typename Vector>
DEVICE float sum_columns(int dim, Vector vector) {
  Run<float> sums = {};
  for (int d = lane() * kRun; d < dim; d += kWarpColumns) vector(sums, d, dim);
  return across_warp((sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]), Add());
}

DEVICE float warp_dot(const VECTOR* x, const VECTOR* y, int dim) {
  return sum_columns(dim, columnwise([](float a, float b) { return a * b; }, x, y));
}

// out = the sum of the vectors term(j) for j below `size`. Warps share the terms, and lanes the
// columns.
template <int Warps = kWarps, typename Element, typename Term>
DEVICE void sum_vectors(Element* out, int dim, Int size, Term term) {
  __shared__ Run<float> of_warp[Warps][kLanes];
  for (int start = 0; start < dim; start += kWarpColumns) {
    Run<float> sums = {};
    for (Int j = warp(); j < size; j += Warps) term(j)(sums, start + lane() * kRun, dim);
    of_warp[warp()][lane()] = sums;
    __syncthreads();  // all partial sums are written
    const int column = threadIdx.x;
    if (column < kWarpColumns && start + column < dim) {
      float total = 0;
      for (int w = 0; w < Warps; ++w) total += of_warp[w][column / kRun].at[column % kRun];
      out[start + column] = total;
    }
    __syncthreads();  // all partial sums are read
  }
}

// ---- Segment softmax. Most segments are short, so a unit is kWarps of them, one for each warp.

KERNEL(softmax_forward)(In scores, Segments segments, Out weights) {
  const Int segment = unit() * kWarps + warp();
  if (segment >= segments.count) return;
  const Items items(segments, segment);
  const float peak =
      warp_reduce(items.size, kLowest, Max(), [=](Int j) { return scores[items[j]]; });
  const auto weight = [=](Int j) { return expf(scores[items[j]] - peak); };
  const float sum = warp_sum(items.size, weight);
  for (Int j = lane(); j < items.size; j += kLanes) weights[items[j]] = weight(j) / sum;
}

KERNEL(softmax_backward)(In grad, In weights, Segments segments, Out grad_scores) {
  const Int segment = unit() * kWarps + warp();
  if (segment >= segments.count) return;
  const Items items(segments, segment);
  const float mean =
      warp_sum(items.size, [=](Int j) { return grad[items[j]] * weights[items[j]]; });
  for (Int j = lane(); j < items.size; j += kLanes)
    grad_scores[items[j]] = weights[items[j]] * (grad[items[j]] - mean);
}

// ---- Attention over a memory. A unit is a row; scores and weights are [rows, longest].

constexpr int kRowThreads = kLanes * kRowWarps;

// scores[j] = query . memory[items[j]], visible to the whole block afterwards.
DEVICE void score_items(Out scores, Vectors query, Vectors memory, Items items, Int dim) {
  for (Int j = warp(); j < items.size; j += kRowWarps) {
    const float score = warp_dot(query, memory + items[j] * dim, dim);
    if (lane() == 0) scores[j] = score;
  }
  __syncthreads();  // all scores are written
}

DEVICE void mix_items(OutVectors mixed, const float* weights, Vectors memory, Items items, Int dim) {
  sum_vectors<kRowWarps>(mixed, dim, items.size,
                         [=](Int j) { return scaled(weights[j], memory + items[j] * dim); });
}

ROW_KERNEL(scores_forward)
(Vectors queries, Vectors memory, Segments segments, Segments rows, Int dim, Out scores) {
  const Items items(segments, rows.index[unit()]);
  float* row = scores + unit() * segments.longest;
  score_items(row, queries + unit() * dim, memory, items, dim);
  for (Int j = items.size + threadIdx.x; j < segments.longest; j += kRowThreads) row[j] = kMasked;
}

ROW_KERNEL(scores_backward)
(In grad, Vectors memory, Segments segments, Segments rows, Int dim, OutVectors grad_queries) {
  const Items items(segments, rows.index[unit()]);
  mix_items(grad_queries + unit() * dim, grad + unit() * segments.longest, memory, items, dim);
}

ROW_KERNEL(read_forward)
(Vectors queries, Vectors memory, Segments segments, Segments rows, Int dim, Out weights,
 OutVectors reads) {
  const Items items(segments, rows.index[unit()]);
  float* row = weights + unit() * segments.longest;
  score_items(row, queries + unit() * dim, memory, items, dim);
  const float peak =
      block_reduce<kRowWarps>(items.size, kLowest, Max(), [=](Int j) { return row[j]; });
  const float sum = block_sum<kRowWarps>(items.size, [=](Int j) { return expf(row[j] - peak); });
  for (Int j = threadIdx.x; j < items.size; j += kRowThreads) row[j] = expf(row[j] - peak) / sum;
  __syncthreads();  // all weights are written
  mix_items(reads + unit() * dim, row, memory, items, dim);
}

ROW_KERNEL(read_backward)
(Vectors grad, In weights, Vectors memory, Segments segments, Segments rows, Int dim,
 Out grad_scores, OutVectors grad_queries) {
  const Items items(segments, rows.index[unit()]);
  const float* weight = weights + unit() * segments.longest;
  float* row = grad_scores + unit() * segments.longest;
  score_items(row, grad + unit() * dim, memory, items, dim);
  const float mean = block_sum<kRowWarps>(items.size, [=](Int j) { return row[j] * weight[j]; });
  for (Int j = threadIdx.x; j < items.size; j += kRowThreads) row[j] = weight[j] * (row[j] - mean);
  __syncthreads();  // all gradients of scores are written
  mix_items(grad_queries + unit() * dim, row, memory, items, dim);
}

// A unit is an item, by its place in `order`.
KERNEL(memory_backward)
(In weights, Vectors vectors, Segments segments, Segments rows, Int dim, OutVectors grad_memory) {
  if (unit() >= segments.offsets[segments.count]) return;  // spare room in a captured graph
  const Int item = segments.order[unit()], segment = segments.index[item];
  const float* column = weights + unit() - segments.offsets[segment];
  const Int longest = segments.longest;
  const Items readers(rows, segment);
  sum_vectors(grad_memory + item * dim, dim, readers.size, [=](Int i) {
    return scaled(column[readers[i] * longest], vectors + readers[i] * dim);
  });
}

// ---- Messages with the PageRank step.

// A unit is a target node.
KERNEL(propagate_forward)
(Vectors nodes, Vectors relations, In weights, In pagerank, Segments sources, Segments targets,
 Segments kinds, Int dim, OutVectors sums, Out inflow) {
  const Items edges(targets, unit());
  const Int *source = sources.index, *kind = kinds.index;
  const auto flow_of = [=](Int j) { return weights[edges[j]] * pagerank[source[edges[j]]]; };
  sum_vectors(sums + unit() * dim, dim, edges.size, [=](Int j) {
    const float flow = flow_of(j);
    return columnwise(
        [=](float node, float relation) { return flow == 0 ? 0.0f : flow * relu(node + relation); },
        nodes + source[edges[j]] * dim, relations + kind[edges[j]] * dim);
  });
  const float total = block_sum(edges.size, flow_of);
  if (threadIdx.x == 0) inflow[unit()] = total;
}

// The gradient that one edge's message passes to its node, and equally to its relation.
struct Passed {
  float flow;
  DEVICE float operator()(float node, float relation, float grad) const {
    return flow != 0 && node + relation > 0 ? flow * grad : 0.0f;
  }
};

// A unit is a source node.
KERNEL(propagate_backward_sources)
(Vectors grad_sums, In grad_inflow, Vectors nodes, Vectors relations, In weights, In pagerank,
 Segments sources, Segments targets, Segments kinds, Int dim, OutVectors grad_nodes,
 Out grad_weights, Out grad_pagerank) {
  const Items edges(sources, unit());
  const Int *target = targets.index, *kind = kinds.index;
  const VECTOR* node = nodes + unit() * dim;
  const float rank = pagerank[unit()];
  float grad_rank = 0;  // of this warp's edges
  for (Int j = warp(); j < edges.size; j += kWarps) {
    const Int edge = edges[j];
    const VECTOR *relation = relations + kind[edge] * dim, *grad = grad_sums + target[edge] * dim;
    const auto product = [](float g, float n, float r) { return g * relu(n + r); };
    const float grad_flow =
        grad_inflow[target[edge]] + sum_columns(dim, columnwise(product, grad, node, relation));
    if (lane() == 0) grad_weights[edge] = grad_flow * rank;
    grad_rank += grad_flow * weights[edge];
  }
  const float total = block_sum(kThreads, [=](Int) { return lane() == 0 ? grad_rank : 0.0f; });
  if (threadIdx.x == 0) grad_pagerank[unit()] = total;
  sum_vectors(grad_nodes + unit() * dim, dim, edges.size, [=](Int j) {
    const Int edge = edges[j];
    return columnwise(Passed{weights[edge] * rank}, node, relations + kind[edge] * dim,
                      grad_sums + target[edge] * dim);
  });
}

// A unit is a part of a relation's edges. The caller sums `partial` [parts, relations, dim].
KERNEL(propagate_backward_relations)
(Vectors grad_sums, Vectors nodes, Vectors relations, In weights, In pagerank, Segments sources,
 Segments targets, Segments kinds, Int dim, Int part_length, Out partial) {
  const Int kind = unit() % kinds.count;
  const Items edges = Items(kinds, kind).part(unit() / kinds.count, part_length);
  const Int *source = sources.index, *target = targets.index;
  sum_vectors(partial + unit() * dim, dim, edges.size, [=](Int j) {
    const Int edge = edges[j];
    return columnwise(Passed{weights[edge] * pagerank[source[edge]]}, nodes + source[edge] * dim,
                      relations + kind * dim, grad_sums + target[edge] * dim);
  });
}

// ---- Additive scores of triples. The backward pass recomputes tanh instead of storing it.

// A unit is a source node.
KERNEL(triples_forward)
(Vectors heads, Vectors tails, Vectors relations, Segments sources, Segments targets,
 Segments kinds, Int dim, Out scores) {
  const Items edges(sources, unit());
  const VECTOR* head = heads + unit() * dim;
  for (Int j = warp(); j < edges.size; j += kWarps) {
    const Int edge = edges[j];
    const VECTOR* tail = tails + targets.index[edge] * dim;
    const VECTOR* relation = relations + kinds.index[edge] * dim;
    const auto product = [](float r, float h, float t) { return r * tanhf(h + t); };
    const float score = sum_columns(dim, columnwise(product, relation, head, tail));
    if (lane() == 0) scores[edge] = score;
  }
}

// A unit is a node at the near end. Swapping the ends gives the other end's gradient.
KERNEL(triples_backward_ends)
(In grad, Vectors near, Vectors far, Vectors relations, Segments near_ends, Segments far_ends,
 Segments kinds, Int dim, OutVectors grad_near) {
  const Items edges(near_ends, unit());
  const Int *far_end = far_ends.index, *kind = kinds.index;
  const VECTOR* node = near + unit() * dim;
  sum_vectors(grad_near + unit() * dim, dim, edges.size, [=](Int j) {
    const float given = grad[edges[j]];
    const auto slope = [=](float own, float other, float relation) {
      const float hidden = tanhf(own + other);
      return given * relation * (1.0f - hidden * hidden);
    };
    return columnwise(slope, node, far + far_end[edges[j]] * dim, relations + kind[edges[j]] * dim);
  });
}

// A unit is a part of a relation's edges.
KERNEL(triples_backward_relations)
(In grad, Vectors heads, Vectors tails, Segments sources, Segments targets, Segments kinds, Int dim,
 Int part_length, Out partial) {
  const Items edges = Items(kinds, unit() % kinds.count).part(unit() / kinds.count, part_length);
  const Int *source = sources.index, *target = targets.index;
  sum_vectors(partial + unit() * dim, dim, edges.size, [=](Int j) {
    const float given = grad[edges[j]];
    return columnwise([=](float head, float tail) { return given * tanhf(head + tail); },
                      heads + source[edges[j]] * dim, tails + target[edges[j]] * dim);
  });
}

// ---- Weighted sums over edges.

// A unit is a node at the near end.
KERNEL(gather_forward)
(Vectors values, In weights, Segments near_ends, Segments far_ends, Int dim, OutVectors sums) {
  const Items edges(near_ends, unit());
  const Int* far_end = far_ends.index;
  sum_vectors(sums + unit() * dim, dim, edges.size, [=](Int j) {
    return scaled(weights[edges[j]], values + far_end[edges[j]] * dim);
  });
}

// A unit is a target node.
KERNEL(gather_backward)
(Vectors grad, Vectors values, In weights, Segments sources, Segments targets, Int dim,
 OutVectors grad_values, Out grad_weights) {
  const Items edges(targets, unit());
  const Int* source = sources.index;
  for (Int j = warp(); j < edges.size; j += kWarps) {
    const float sum = warp_dot(grad + source[edges[j]] * dim, values + unit() * dim, dim);
    if (lane() == 0) grad_weights[edges[j]] = sum;
  }
  sum_vectors(grad_values + unit() * dim, dim, edges.size, [=](Int j) {
    return scaled(weights[edges[j]], grad + source[edges[j]] * dim);
  });
}

// ---- Copy probabilities. Ids outside the row are skipped.

// A unit is kCopyColumns of a row, which its warps divide. Each looks at kLanes ids at once, and
// adds those of its own columns one by one, so repeated ids add up in order.
KERNEL(copy_forward)
(In words, In copies, const Int* ids, Int num_words, Int num_copies, Int width, Out mixed) {
  constexpr int kOwn = kCopyColumns / kWarps;
  __shared__ float of_warp[kWarps][kOwn];
  const Int parts = (width + kCopyColumns - 1) / kCopyColumns, row = unit() / parts;
  const Int first = unit() % parts * kCopyColumns + warp() * kOwn;
  const int own = width - first < kOwn ? width - first : kOwn;
  if (own <= 0) return;
  float* sums = of_warp[warp()];
  for (int i = lane(); i < own; i += kLanes)
    sums[i] = first + i < num_words ? words[row * num_words + first + i] : 0.0f;
  __syncwarp();  // all words are written
  for (Int start = 0; start < num_copies; start += kLanes) {
    const Int i = row * num_copies + start + lane();
    const Int column = start + lane() < num_copies ? ids[i] - first : -1;
    const bool found = 0 <= column && column < own;
    const float copy = found ? copies[i] : 0.0f;
    for (unsigned left = __ballot_sync(kAllLanes, found); left; left &= left - 1) {
      if (lane() == __ffs(left) - 1) sums[column] += copy;
      __syncwarp();  // this copy is added
    }
  }
  for (int i = lane(); i < own; i += kLanes) mixed[row * width + first + i] = sums[i];
}

// A unit is a row.
KERNEL(copy_backward)(In grad, const Int* ids, Int num_copies, Int width, Out grad_copies) {
  for (Int i = unit() * num_copies + threadIdx.x; i < (unit() + 1) * num_copies; i += kThreads)
    grad_copies[i] = 0 <= ids[i] && ids[i] < width ? grad[unit() * width + ids[i]] : 0.0f;
}

// ---- The pointwise part of a GRU. A unit is a row. The state stays in float32.

struct Gates {
  float reset, update, recalled, proposal;
  DEVICE Gates(const VECTOR* input, const VECTOR* recurrent, Int size)
      : reset(sigmoid(input[0] + recurrent[0])),
        update(sigmoid(input[size] + recurrent[size])),
        recalled(recurrent[2 * size]),
        proposal(tanhf(input[2 * size] + reset * recalled)) {}
};

KERNEL(gru_forward)(Vectors from_input, Vectors from_state, In state, Int size, Out next) {
  for (Int d = threadIdx.x; d < size; d += kThreads) {
    const Int i = unit() * size + d, g = 3 * unit() * size + d;
    const Gates gates(from_input + g, from_state + g, size);
    next[i] = gates.proposal + gates.update * (state[i] - gates.proposal);
  }
}

KERNEL(gru_backward)
(In grad, Vectors from_input, Vectors from_state, In state, Int size, OutVectors grad_input,
 OutVectors grad_recurrent, Out grad_state) {
  for (Int d = threadIdx.x; d < size; d += kThreads) {
    const Int i = unit() * size + d, g = 3 * unit() * size + d;
    const Gates gates(from_input + g, from_state + g, size);
    const float fresh = grad[i] * (1 - gates.update);
    const float of_proposal = fresh * (1 - gates.proposal * gates.proposal);
    const float of_reset = of_proposal * gates.recalled * gates.reset * (1 - gates.reset);
    const float of_update = fresh * gates.update * (state[i] - gates.proposal);
    grad_input[g] = of_reset, grad_recurrent[g] = of_reset;
    grad_input[g + size] = of_update, grad_recurrent[g + size] = of_update;
    grad_input[g + 2 * size] = of_proposal, grad_recurrent[g + 2 * size] = of_proposal * gates.reset;
    grad_state[i] = grad[i] * gates.update;
  }
}
