#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <tuple>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/instructions/term.hpp"
#include "core/support/scratch.hpp"
#include "core/support/small_array.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// The axes of a contiguous array, with neighbours that are both reduced, or both kept, merged.
struct Groups {
  Groups(const Shape& shape, unsigned axes) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      const bool reduced = (axes >> axis & 1U) != 0;
      if (count == 0 || reduced != last_is_reduced) sizes[count++] = 1;
      sizes[count - 1] *= shape[axis];
      last_is_reduced = reduced;
    }
  }

  bool reduces() const { return count > 1 || (count == 1 && last_is_reduced); }

  // The array around its last reduced group, which is then dropped.
  AxisSplit take_last_reduced() {
    AxisSplit split;
    if (!last_is_reduced) split.inner = sizes[--count];
    split.length = sizes[--count];
    for (std::size_t i = 0; i < count; ++i) split.outer *= sizes[i];
    if (count > 0) sizes[count - 1] *= split.inner;
    last_is_reduced = false;
    return split;
  }

  std::array<int64_t, max_rank> sizes{};
  std::size_t count = 0;
  bool last_is_reduced = false;
};

template <class T>
void reduce_here(const ReduceKernels<T>& how, const T* x, AxisSplit split, T* out) {
  if (split.inner == 1) return how.rows(x, split.length, split.outer, split.length, out);
  for (int64_t i = 0; i < split.outer; ++i) {
    how.columns(x + i * split.length * split.inner, split.inner, split.length, split.inner,
                out + i * split.inner);
  }
}

template <class T>
void reduce_axis(const ReduceKernels<T>& how, const T* x, AxisSplit split, T* out) {
  const auto [outer, length, inner] = split;
  const int64_t work = outer * length * inner;
  const int pieces = piece_count(std::max(outer, length), work);
  if (pieces == 1) return reduce_here(how, x, split, out);
  if (outer > 1) {
    return parallel_for(outer, 1, work, [&](Range part) {
      reduce_here(how, x + part.begin * split.length * split.inner,
                  {part.size(), split.length, split.inner}, out + part.begin * split.inner);
    });
  }
  const Scratch<T> partials(pieces * inner);
  parallel_for(pieces, 1, work, [&](Range part) {
    for (int64_t piece = part.begin; piece < part.end; ++piece) {
      const Range rows{split.length * piece / pieces, split.length * (piece + 1) / pieces};
      reduce_here(how, x + rows.begin * split.inner, {1, rows.size(), split.inner},
                  partials.data() + piece * split.inner);
    }
  });
  reduce_here(how, partials.data(), {1, pieces, inner}, out);
}

template <class T>
void reduce_groups(const ReduceKernels<T>& how, const T* x, Groups groups, T* out) {
  const AxisSplit split = groups.take_last_reduced();
  if (!groups.reduces()) return reduce_axis(how, x, split, out);
  const Scratch<T> partly_reduced(split.outer * split.inner);
  reduce_axis(how, x, split, partly_reduced.data());
  reduce_groups(how, partly_reduced.data(), groups, out);
}

// `Beats` compares numbers. NaN beats them all.
template <class T, class Beats>
void find_winners(const T* x, AxisSplit split, int64_t* out) {
  const auto [outer, length, inner] = split;
  const auto wins = [](T rival, T best) {
    return Beats()(rival, best) || (std::isnan(rival) && !std::isnan(best));
  };
  constexpr int64_t width = 256;
  const int64_t strips = ceil_div(inner, width);
  parallel_for(outer * strips, 1, 8 * outer * length * inner,
               [&, length = length, inner = inner](Range part) {
                 for (int64_t strip = part.begin; strip < part.end; ++strip) {
                   if (inner == 1) {
                     const T* const line = x + strip * length;
                     int64_t winner = 0;
                     T best = line[0];
                     for (int64_t at = 1; at < length; ++at) {
                       if (wins(line[at], best)) [[unlikely]] {
                         best = line[winner = at];
                       }
                     }
                     out[strip] = winner;
                     continue;
                   }
                   const int64_t first = strip % strips * width;
                   const int64_t count = std::min(width, inner - first);
                   const T* row = x + strip / strips * length * inner + first;
                   int64_t* const winners = out + strip / strips * inner + first;
                   std::array<T, width> best;
                   std::copy_n(row, count, best.begin());
                   std::fill_n(winners, count, 0);
                   for (int64_t at = 1; at < length; ++at) {
                     row += inner;
                     for (int64_t i = 0; i < count; ++i) {
                       if (wins(row[i], best[i]))
                         std::tie(best[i], winners[i]) = std::pair(row[i], at);
                     }
                   }
                 }
               });
}

// The results are T, or positions.
template <class T>
void reduce_contiguous(Reduce reduce, const T* x, const Layout& layout, void* out) {
  Groups groups(layout.shape, reduce.axes);
  if (finds_position(reduce.kind)) {
    const auto find = reduce.kind == Reduce::Kind::argmax ? find_winners<T, std::greater<>>
                                                          : find_winners<T, std::less<>>;
    return find(x, groups.reduces() ? groups.take_last_reduced() : AxisSplit{layout.numel, 1, 1},
                static_cast<int64_t*>(out));
  }
  if (groups.reduces())
    return reduce_groups(kernels<T>().reduction(reduce.kind), x, groups, static_cast<T*>(out));
  std::copy_n(x, layout.numel, static_cast<T*>(out));
}

// Reduces a formula's results, which it makes in blocks that stay in the cache. Blocks come from
// halving, so that sums stay pairwise.
template <class T>
class TermReducer {
 public:
  using Targets = std::array<std::byte*, Formula::max_results>;

  TermReducer(Reduce reduce, const Formula& formula, std::span<const Operand> inputs)
      : reduce_(reduce), formula_(formula), inputs_(inputs), layouts_(inputs.size()) {
    const Shape& shape = inputs[0].shape();
    const std::array<std::size_t, max_rank> order = best_order(*inputs[0].layout);
    reduce_.axes = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      reduce_.axes |= (reduce.axes >> order[axis] & 1U) << axis;
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].is_array()) continue;
      layouts_[i] = permuted({shape, broadcast_strides(*inputs[i].layout, shape.size())},
                             std::span(order).first(shape.size()));
    }
  }

  void run(const Targets& targets) const {
    if (formula_ == identity_formula() && layouts_[0].contiguous &&
        inputs_[0].dtype == dtype_of<T>()) {
      return reduce_contiguous(reduce_, inputs_[0].data<const T>(), layouts_[0], targets[0]);
    }
    reduce_box({layouts_[0].shape, {}}, targets, true);
  }

 private:
  static constexpr int64_t block_elements = 65536 / sizeof(T);
  static constexpr int64_t most_joined = 2048;

  struct Box {
    Shape shape;
    Strides start;
  };

  bool is_reduced(std::size_t axis) const { return (reduce_.axes >> axis & 1U) != 0; }

  // That of its memory, unless that would reorder the results.
  std::array<std::size_t, max_rank> best_order(const Layout& layout) const {
    std::array<std::size_t, max_rank> plain{};
    std::iota(plain.begin(), plain.end(), 0);
    if (layout.contiguous) return plain;
    const std::array sorted = order_in_memory(layout);
    std::size_t last_kept = 0;
    for (const std::size_t axis : std::span(sorted).first(layout.rank())) {
      if (is_reduced(axis) || layout.shape[axis] == 1) continue;
      if (axis < std::exchange(last_kept, axis)) return plain;
    }
    return sorted;
  }

  // It is cut along its first kept axis, or along an earlier reduced one if it has few results to
  // join. Threads take the longest of those.
  void reduce_box(const Box& box, const Targets& targets, bool may_share) const {
    int64_t results = 1;
    int64_t elements = 1;
    for (std::size_t axis = 0; axis < box.shape.size(); ++axis) {
      elements *= box.shape[axis];
      if (!is_reduced(axis)) results *= box.shape[axis];
    }
    const int64_t work = elements * (2 + work_per_element(formula_));
    const int64_t threads = may_share ? piece_count(elements, work) : 1;
    const bool may_join = results <= most_joined && !finds_position(reduce_.kind);
    std::optional<std::size_t> cut;
    bool has_kept = false;
    for (std::size_t axis = 0; axis < box.shape.size() && (!cut || box.shape[*cut] < threads);
         ++axis) {
      if (box.shape[axis] == 1 || (is_reduced(axis) ? !may_join : std::exchange(has_kept, true)))
        continue;
      if (!cut || box.shape[axis] > box.shape[*cut]) cut = axis;
    }
    if (!cut || (elements <= block_elements && threads == 1)) return reduce_block(box, targets);

    const int64_t length = box.shape[*cut];
    const int64_t pieces = std::clamp<int64_t>(threads, 2, length);
    const bool joins = is_reduced(*cut);
    const std::size_t count = formula_.results().size();
    const Scratch<T> partials(joins ? std::ssize(formula_.results()) * pieces * results : 0);
    const auto partials_of = [&](std::size_t i) { return partials.data() + i * pieces * results; };
    const int64_t result_bytes = finds_position(reduce_.kind) ? sizeof(int64_t) : sizeof(T);
    parallel_for(pieces, 1, threads > 1 ? work : 0, [&](Range own) {
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        const Range range{length * piece / pieces, length * (piece + 1) / pieces};
        Box part = box;
        part.shape[*cut] = range.size();
        part.start[*cut] += range.begin;
        Targets places{};
        for (std::size_t i = 0; i < count; ++i) {
          places[i] = joins ? reinterpret_cast<std::byte*>(partials_of(i) + piece * results)
                            : targets[i] + results / length * range.begin * result_bytes;
        }
        reduce_box(part, places, false);
      }
    });
    for (std::size_t i = 0; joins && i < count; ++i) {
      reduce_here<T>(kernels<T>().reduction(reduce_.kind), partials_of(i), {1, pieces, results},
                     reinterpret_cast<T*>(targets[i]));
    }
  }

  void reduce_block(const Box& box, const Targets& targets) const {
    SmallArray<Layout, 6> views(inputs_.size());
    SmallArray<Operand, 6> inputs(inputs_.size());
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      inputs[i] = inputs_[i];
      if (!inputs[i].is_array()) continue;
      const Strides& strides = layouts_[i].strides;
      const int64_t first =
          std::inner_product(strides.begin(), strides.end(), box.start.begin(), int64_t{0});
      views[i] = {box.shape, strides};
      inputs[i] = Operand::array(plane_at(inputs_[i], first).data, views[i], inputs_[i].dtype);
    }
    if (sum_moments(inputs[0], inputs[inputs_.size() - 1], targets)) return;
    const Layout dense(box.shape);
    const std::size_t count = formula_.results().size();
    const Scratch<T> terms(dense.numel * static_cast<int64_t>(count));
    std::array<Operand, Formula::max_results> outputs;
    for (std::size_t i = 0; i < count; ++i) {
      outputs[i] = Operand::array(terms.data() + i * dense.numel, dense, dtype_of<T>());
    }
    map(formula_, dtype_of<T>(), inputs, std::span(outputs).first(count));
    for (std::size_t i = 0; i < count; ++i) {
      reduce_contiguous(reduce_, outputs[i].data<const T>(), dense, targets[i]);
    }
  }

  // Norms spend their time here, so lines that have one origin are summed in registers.
  bool sum_moments(const Operand& x, const Operand& origin, const Targets& targets) const {
    const auto kernel = chosen_kernels().moments[static_cast<std::size_t>(x.dtype)];
    if (!std::is_same_v<T, double> || reduce_.kind != Reduce::Kind::sum || kernel == nullptr ||
        formula_ != moments_formula())
      return false;
    const Strides origin_strides = origin.is_array() ? origin.layout->strides : Strides{};
    Shape outer = x.shape();
    int64_t length = 1;
    for (std::size_t axis = outer.size(); axis-- > 0;) {
      const bool joins =
          is_reduced(axis) && x.layout->strides[axis] == length && origin_strides[axis] == 0;
      if (outer[axis] != 1 && !joins) break;
      length *= std::exchange(outer[axis], 1);
    }
    if (length < 16) return false;

    const Layout lines(outer);
    const Scratch<T> sums(2 * lines.numel);
    const auto offset = [&](const Strides& strides, int64_t line) {
      int64_t total = 0;
      for (std::size_t axis = outer.size(); axis-- > 0; line /= outer[axis])
        total += line % outer[axis] * strides[axis];
      return total;
    };
    for (int64_t line = 0; line < lines.numel; ++line) {
      const double centre =
          origin.is_array()
              ? read_as<double>(plane_at(origin, offset(origin_strides, line)).data, origin.dtype)
              : origin.as<double>();
      const auto [total, squares] =
          kernel(plane_at(x, offset(x.layout->strides, line)).data, length, centre);
      sums.data()[line] = static_cast<T>(total);
      sums.data()[lines.numel + line] = static_cast<T>(squares);
    }
    for (const int i : {0, 1})
      reduce_contiguous<T>(reduce_, sums.data() + i * lines.numel, lines, targets[i]);
    return true;
  }

  Reduce reduce_;
  const Formula& formula_;
  std::span<const Operand> inputs_;
  SmallArray<Layout, 6> layouts_;  // Of the inputs, broadcast, with the axes in their new order.
};

template <class T>
void reduce_any(Reduce reduce, const Operand& x, void* out) {
  if (x.layout->contiguous && x.dtype == dtype_of<T>()) {
    return reduce_contiguous(reduce, x.data<const T>(), *x.layout, out);
  }
  TermReducer<T>(reduce, identity_formula(), {&x, 1}).run({static_cast<std::byte*>(out)});
}

}  // namespace

template <class T>
void sum_middle_axis(const T* x, AxisSplit split, T* out) {
  reduce_axis(kernels<T>().sum, x, split, out);
}
template void sum_middle_axis(const float*, AxisSplit, float*);
template void sum_middle_axis(const double*, AxisSplit, double*);

void execute(const Reduce& reduce, const Instruction& instruction) {
  with_compute_type(instruction.compute, [&]<class T>(T) {
    const Operand& output = instruction.outputs[0];
    if (finds_position(reduce.kind) ||
        (instruction.formula == nullptr && output.dtype == dtype_of<T>())) {
      return reduce_any<T>(reduce, instruction.inputs[0], output.data());
    }
    const Scratch<T> totals(output.layout->numel);
    reduce_any<T>(reduce, instruction.inputs[0], totals.data());
    const Operand result = Operand::array(totals.data(), *output.layout, dtype_of<T>());
    if (instruction.formula == nullptr) return copy(result, output);
    PooledVector<Operand> inputs(instruction.inputs.begin(), instruction.inputs.end());
    inputs[0] = result;
    map(*instruction.formula, instruction.compute, inputs, instruction.outputs);
  });
}

void execute(const MapReduce& map_reduce, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    typename TermReducer<T>::Targets targets{};
    std::transform(instruction.outputs.begin(), instruction.outputs.end(), targets.begin(),
                   [](const Operand& output) { return output.data<std::byte>(); });
    TermReducer<T>(map_reduce.reduce, *instruction.formula, instruction.inputs).run(targets);
  });
}

}  // namespace tapewind::detail::cpu_backend
