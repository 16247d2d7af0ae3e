// Operators that pick or place elements by their indices, which may count from the end.
#include "io/onnx/load/call.hpp"
#include "tapewind/ops/ordering.hpp"

namespace tapewind::detail::onnx::loading {
namespace {

Tensor wrapped(const Tensor& indices, int64_t size) {
  const Tensor wide = indices.to(DType::int64);
  return where(wide < 0, wide + size, wide);
}

Tensor run_gather(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  const Datum& given = call.datum(1);
  if (given.is_on_host && given.tensor.ndim() == 0) return select(x, axis, call.integer(1));
  const Tensor indices = call[1];
  const Shape front = joined(part_of(x.shape(), 0, axis), indices.shape());
  return reshape(index_select(x, axis, reshape(wrapped(indices, x.size(axis)), {indices.numel()})),
                 joined(front, part_of(x.shape(), axis + 1)));
}

Tensor run_gather_elements(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  return gather(x, axis, wrapped(call[1], x.size(axis)));
}

// x with the axes that the tuples name as one, and a row of it for each tuple.
struct Rows {
  Rows(const Tensor& x, const Tensor& tuples, int64_t batch_axes) {
    require_rank("indices", tuples, within("batch_dims", batch_axes, 0, x.ndim()) + 1);
    const int64_t named =
        batch_axes + within("an index's length", tuples.size(-1), 0, x.ndim() - batch_axes);
    const Shape list = part_of(tuples.shape(), 0, tuples.ndim() - 1);
    Tensor row = zeros(list, {DType::int64, x.device()});
    Tensor is_outside = row > 0;
    for (int64_t axis = 0; axis < named; ++axis) {
      const Tensor index = axis < batch_axes
                               ? positions_along(row, axis)
                               : wrapped(select(tuples, -1, axis - batch_axes), x.size(axis));
      is_outside = is_outside | (index < 0) | (index >= x.size(axis));
      row = row * x.size(axis) + index;
    }
    const Shape each = part_of(x.shape(), named);
    matrix = reshape(x, {count_of(part_of(x.shape(), 0, named)), count_of(each)});
    indices = reshape(where(is_outside, -1, row), {row.numel()});
    picked_shape = joined(list, each);
  }

  Tensor matrix, indices;
  Shape picked_shape;
};

Tensor run_gather_nd(Call& call) {
  const Rows rows(call[0], call[1], call.integer("batch_dims"));
  return reshape(index_select(rows.matrix, 0, rows.indices), rows.picked_shape);
}

Tensor scattered(const Call& call, const Tensor& x, int64_t axis, const Tensor& indices,
                 const Tensor& updates) {
  const std::string_view reduction =
      call.choice("reduction", {"none", "add", "mean", "max", "min"});
  if (reduction == "none") return scatter(x, axis, indices, updates);
  if (reduction == "add" || reduction == "mean") {
    const Tensor base = as_real(x);
    const Tensor terms = as_real(updates);
    const Tensor sums = scatter_add(base, axis, indices, terms);
    if (reduction == "add") return sums.to(x.dtype());
    const Tensor means = sums / scatter_add(ones_like(base), axis, indices, ones_like(terms));
    return is_floating(x.dtype()) ? means : floor(means).to(x.dtype());
  }
  // Of repeated indices the last wins, so the most extreme update goes last.
  const bool keeps_least = reduction == "min";
  const Ranked ranked = sort(updates, axis, keeps_least);
  const Tensor places = gather(indices, axis, ranked.indices);
  const Tensor old = gather(x, axis, places);
  return scatter(x, axis, places,
                 keeps_least ? minimum(old, ranked.values) : maximum(old, ranked.values));
}

Tensor run_scatter_elements(Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(x, 0);
  return scattered(call, x, axis, wrapped(call[1], x.size(axis)), call[2]);
}

Tensor run_scatter_nd(Call& call) {
  const Tensor x = call[0];
  const Rows rows(x, call[1], 0);
  const Shape shape{rows.indices.numel(), rows.matrix.size(1)};
  const Tensor places = expand(unsqueeze(rows.indices, 1), shape);
  return reshape(scattered(call, rows.matrix, 0, places, reshape(call[2], shape)), x.shape());
}

Tensor run_tensor_scatter(Call& call) {
  const Tensor cache = call[0];
  const Tensor update = call[1];
  const int64_t axis = call.axis(cache, -2);
  Tensor places = positions_along(update, axis);
  if (call.has(2)) places = places + laid_along(call[2], 0, update.ndim());
  if (call.choice("mode", {"linear", "circular"}) == "circular")
    places = remainder(places, cache.size(axis));
  return scatter(cache, axis, expand(places, update.shape()), update);
}

Tensor run_one_hot(Call& call) {
  const int64_t depth = call.integer(1);
  const Tensor indices = wrapped(call[0], depth);
  const int64_t axis = from_front(call.integer("axis", -1), indices.ndim() + 1);
  const Tensor classes =
      laid_along(arange(depth, call.options(DType::int64)), axis, indices.ndim() + 1);
  return where(eq(unsqueeze(indices, axis), classes), call[2][1], call[2][0]);
}

Tensor run_reverse_sequence(Call& call) {
  const Tensor x = call[0];
  const int64_t time = from_front(call.integer("time_axis", 0), x.ndim());
  const Tensor lengths =
      laid_along(call[1], from_front(call.integer("batch_axis", 1), x.ndim()), x.ndim());
  const Tensor steps = positions_along(x, time);
  return gather(x, time, expand(where(steps < lengths, lengths - 1 - steps, steps), x.shape()));
}

Tensor true_positions(const Tensor& list) { return select(nonzero(list), 1, 0); }

Tensor run_compress(Call& call) {
  const Tensor x = call.has("axis") ? call[0] : reshape(call[0], {call[0].numel()});
  return index_select(x, call.axis(x, 0), true_positions(call[1]));
}

Tensor run_non_zero(Call& call) {
  const Tensor x = call[0];
  return nonzero(x.ndim() == 0 ? unsqueeze(x, 0) : x).mT();
}

Tensor run_top_k(Call& call) {
  const Ranked top = topk(call[0], call.integer(1, call.integer("k")), call.integer("axis", -1),
                          call.flag("largest", true));
  call.give(1, top.indices);
  return top.values;
}

Tensor run_unique(Call& call) {
  const Tensor x = call.has("axis") ? call[0] : reshape(call[0], {call[0].numel()});
  const int64_t axis = call.axis(x, 0);
  const int64_t count = x.size(axis);
  const Tensor rows = count == 0 ? reshape(x, {0, 0}) : reshape(transpose(x, 0, axis), {count, -1});
  const Tensor positions = arange(count, call.options(DType::int64));
  Tensor order = positions;
  for (int64_t column = rows.size(1); column-- > 0;) {
    order = index_select(order, 0, argsort(index_select(select(rows, 1, column), 0, order)));
  }
  const Tensor ordered = index_select(rows, 0, order);
  const Tensor earlier = index_select(ordered, 0, clamp_min(positions - 1, 0));
  const Tensor is_new = eq(positions, 0) | any(ne(ordered, earlier), 1);
  const Tensor starts = true_positions(is_new);
  Tensor firsts = index_select(order, 0, starts);
  Tensor inverse = scatter(order, 0, order, cumsum(is_new, 0) - 1);
  Tensor counts = slice(padded_along(starts, 0, 0, 1, count), 0, 1, to_the_end) - starts;
  if (!call.flag("sorted", true)) {
    const Ranked as_met = sort(firsts);
    firsts = as_met.values;
    inverse = index_select(argsort(as_met.indices), 0, inverse);
    counts = index_select(counts, 0, as_met.indices);
  }
  call.give(1, firsts);
  call.give(2, inverse);
  call.give(3, counts);
  return index_select(x, axis, firsts);
}

constexpr Operator indexing_table[] = {
    {"Gather", "xx", "axis", run_gather},
    {"GatherElements", "xx", "axis", run_gather_elements},
    {"GatherND", "xx", "batch_dims", run_gather_nd},
    {"Scatter", "xxx", "axis", run_scatter_elements},
    {"ScatterElements", "xxx", "axis reduction", run_scatter_elements},
    {"ScatterND", "xxx", "reduction", run_scatter_nd},
    {"TensorScatter", "xx|x", "axis mode", run_tensor_scatter},
    {"OneHot", "xhx", "axis", run_one_hot, Site::if_read},
    {"ReverseSequence", "xx", "batch_axis time_axis", run_reverse_sequence},
    {"Compress", "xx", "axis", run_compress},
    {"NonZero", "x", "", run_non_zero},
    {"TopK", "x|h", "axis k largest sorted", run_top_k},
    {"Unique", "x", "axis sorted", run_unique},
};

}  // namespace

Operators indexing_operators() { return indexing_table; }

}  // namespace tapewind::detail::onnx::loading
