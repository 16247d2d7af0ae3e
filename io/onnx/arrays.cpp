#include "io/onnx/arrays.hpp"

#include "ops/common/common.hpp"

namespace tapewind::detail::onnx {
namespace {

std::string host_bytes(const Value& value) {
  const ValueRef on_host = downloaded(value);
  return {reinterpret_cast<const char*>(on_host->data()),
          static_cast<std::size_t>(value.numel()) * size_of(value.dtype)};
}

// All of a value's buffer as a list.
ValueRef flat_buffer(const Value& value) {
  const auto count = static_cast<int64_t>(value.buffer->bytes() / size_of(value.dtype));
  return make_ref<const Value>(value.buffer, 0, *type_of(Shape{count}, value.dtype, value.device));
}

bool is_empty(const Array& array) { return array[0]->numel() == 0; }

// Each run may have borrowed it anew.
bool same_memory(const Buffer& a, const Buffer& b) {
  return &a == &b || (a.is_exposed && a.data() == b.data() && a.bytes() == b.bytes());
}

}  // namespace

Arrays::Arrays(Graph& graph, const PerRun<const Run*>& runs, const StateDict& weight_names)
    : graph_(graph), runs_(runs) {
  for (const auto& [name, weight] : weight_names) {
    const Value& value = value_of("save_onnx", weight);
    if (!name.empty()) weights_.try_emplace(value.buffer.get(), name, value.shape());
  }
}

Arrays::Buffers Arrays::buffers_of(const Array& array) {
  return each_run(array, [](const Value* value) -> const Buffer* { return value->buffer.get(); });
}

bool Arrays::is_constant(const Array& array) {
  const auto [known, is_new] = constants_.try_emplace(buffers_of(array), false);
  if (!is_new) return known->second;
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    const std::optional<Origin> origin = runs_[run]->origin(*array[run]);
    if (origin && origin->varies) return false;
  }
  const std::set<const Value*> distinct(array.begin(), array.end());
  return known->second = std::all_of(distinct.begin(), distinct.end(), [&](const Value* other) {
           return same_memory(*array[0]->buffer, *other->buffer) ||
                  host_bytes(*flat_buffer(*array[0])) == host_bytes(*flat_buffer(*other));
         });
}

std::optional<std::size_t> Arrays::producer_of(const Array& array) {
  for (const Value* value : array) {
    if (value->rank() != array[0]->rank() || value->dtype != array[0]->dtype) {
      graph_.refuse("is given another kind of tensor at another size");
    }
    if ((value->numel() == 0) != is_empty(array))
      graph_.refuse("has a tensor that is empty at some sizes");
  }
  if (is_empty(array)) return {};
  if (is_constant(array)) {
    uses_[buffers_of(array)].insert(View(array).unexpanded());
    return {};
  }
  const std::optional<Origin> origin = runs_[0]->origin(*array[0]);
  for (std::size_t run = 1; run < runs_.size(); ++run) {
    if (origin && runs_[run]->origin(*array[run]) == origin) continue;
    graph_.refuse(
        "uses a tensor that changes from run to run and is not computed from the inputs, such as "
        "one filled on the host or a state kept in the model; make it an input");
  }
  return origin->instruction == Origin::model_input ? std::nullopt
                                                    : std::optional(origin->instruction);
}

void Arrays::define(const Array& result, const Wire& wire) { wholes_[buffers_of(result)] = wire; }

Wire Arrays::find(const Array& array, const View& view) {
  if (is_empty(array)) return graph_.expand(graph_.scalar(0.0, array[0]->dtype), View(array).shape);
  const std::pair key(buffers_of(array), view);
  if (const auto known = views_.find(key); known != views_.end()) return known->second;
  if (is_constant(array)) {
    if (view.is_fixed() && !is_stored_whole(array)) return views_[key] = constant(*array[0], view);
    if (!wholes_.contains(key.first)) define(array, whole_constant(array));
  }
  const auto whole = wholes_.find(key.first);
  if (whole == wholes_.end()) graph_.refuse("uses a result that has no ONNX form");
  return views_[key] = rebuild(graph_, whole->second, view);
}

// A constant is stored as it is used, transposed perhaps, unless that would store any of it twice.
bool Arrays::is_stored_whole(const Array& array) const {
  const auto uses = uses_.find(buffers_of(array));
  if (uses == uses_.end()) return false;
  int64_t elements = 0;
  for (const View& view : uses->second) {
    if (!view.is_fixed()) return true;
    elements += product_of(view.shape).runs[0];
  }
  return elements > flat_buffer(*array[0])->numel();
}

Wire Arrays::whole_constant(const Array& array) {
  ValueRef whole = flat_buffer(*array[0]);
  if (const auto weight = weights_.find(whole->buffer.get()); weight != weights_.end()) {
    const Layout layout(weight->second.second);
    if (layout.numel == whole->numel()) whole = view_of(*whole, layout);
  }
  Array in_each_run{};
  in_each_run.fill(whole.get());
  return constant(*whole, View(in_each_run));
}

Wire Arrays::constant(const Value& value, const View& view) {
  Shape shape;
  for (const Size& size : view.shape) shape.push_back(size.runs[0]);
  const ValueRef part = view_of(value, {shape, value.layout.strides});

  std::string name = "constant";
  if (const auto named = weights_.find(value.buffer.get()); named != weights_.end()) {
    const bool as_it_lies = part->layout.contiguous && part->numel() == flat_buffer(value)->numel();
    name = named->second.first + (as_it_lies ? "" : ".view");
  }
  return {graph_.constant(name, value.dtype, shape, host_bytes(*part)), value.dtype, view.shape};
}

}  // namespace tapewind::detail::onnx
