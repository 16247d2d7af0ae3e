#include "io/onnx/graph.hpp"

#include <bit>
#include <limits>
#include <protozero/pbf_writer.hpp>
#include <utility>

#include "core/support/fail.hpp"

namespace tapewind::detail::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are written as they lie");

using Message = protozero::pbf_writer;

void write_attribute(Message message, const Attribute& attribute) {
  // In the order of the variant.
  constexpr std::array types{2, 1, 3, 7, 8, 5};
  const auto& value = attribute.value;
  message.add_string(field::attribute_name, attribute.name);
  message.add_enum(field::attribute_type, types[value.index()]);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    message.add_int64(field::attribute_int, *integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    message.add_float(field::attribute_float, *real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    message.add_string(field::attribute_string, *text);
  } else if (const auto* graph = std::get_if<Subgraph>(&value)) {
    message.add_message(field::attribute_graph, graph->bytes);
  } else if (const auto* list = std::get_if<Integers>(&value)) {
    for (const int64_t item : *list) message.add_int64(field::attribute_ints, item);
  } else {
    for (const auto& item : std::get<Names>(value))
      message.add_string(field::attribute_strings, item);
  }
}

void write_node(std::string& graph, const char* type, const Names& inputs, const Names& outputs,
                const std::vector<Attribute>& attributes) {
  Message parent(graph);
  Message node(parent, field::graph_node);
  for (const std::string& name : inputs) node.add_string(field::node_input, name);
  for (const std::string& name : outputs) node.add_string(field::node_output, name);
  node.add_string(field::node_name, outputs[0]);
  node.add_string(field::node_type, type);
  for (const Attribute& attribute : attributes) {
    write_attribute(Message(node, field::node_attribute), attribute);
  }
}

template <class T>
std::string bytes_of(const T* first, std::size_t count) {
  return {reinterpret_cast<const char*>(first), count * sizeof(T)};
}

// A ValueInfoProto. Without its shape, it says nothing of the number of axes either.
std::string describe(const Port& port, const FreeAxes& axes, bool with_shape = true) {
  std::string shape;
  for (const Port::Axis& axis : port.axes) {
    std::string dim;
    if (axis.size) Message(dim).add_int64(field::dim_value, *axis.size);
    if (axis.free) Message(dim).add_string(field::dim_param, axes.names[*axis.free]);
    Message(shape).add_message(field::shape_dim, dim);
  }
  std::string tensor;
  Message(tensor).add_int64(field::type_element, type_code(port.dtype));
  if (with_shape) Message(tensor).add_message(field::type_shape, shape);
  std::string type;
  Message(type).add_message(field::type_tensor, tensor);
  std::string value;
  Message(value).add_string(field::value_name, port.name);
  Message(value).add_message(field::value_type, type);
  return value;
}

}  // namespace

void Graph::refuse(std::string_view reason) const { fail("save_onnx: {} {}", op_, reason); }

void Graph::follow(const FreeSizes& free) {
  free_ = free;
  lists_.clear();
}

std::string Graph::fresh_name(const std::string& wanted) {
  std::string name = wanted;
  while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++renamed_);
  return name;
}

Port Graph::port(const Wire& wire) const {
  Port port{wire.name, wire.dtype, {}};
  for (const Size& size : wire.shape) {
    Port::Axis& axis = port.axes.emplace_back();
    if (size.is_fixed()) {
      axis.size = size.runs[0];
    } else if (const auto* free = std::find(free_.begin(), free_.end(), size);
               free != free_.end()) {
      axis.free = free - free_.begin();
    }
  }
  return port;
}

void Graph::add_input(const Port& input) {
  Message(bytes_).add_message(field::graph_input, describe(input, axes_));
  inputs_.push_back(input.name);
}

void Graph::add_output(const Port& output, const std::string& name) {
  write_node(bytes_, "Identity", {output.name}, {name}, {});
  Message(bytes_).add_message(field::graph_output,
                              describe({name, output.dtype, output.axes}, axes_));
}

std::string Graph::free_size(std::size_t free) {
  const auto use = std::find_if(axes_.uses.begin(), axes_.uses.end(),
                                [&](const FreeAxes::Use& each) { return each.free == free; });
  const auto axis = static_cast<int64_t>(use->axis);
  return node("Shape", {inputs_[use->input]}, {{"start", axis}, {"end", axis + 1}});
}

Subgraph Graph::branch(const std::function<Ports()>& fill) {
  std::string outer = std::exchange(bytes_, {});
  for (Port output : fill()) {
    output.name = node("Identity", {output.name});  // It may be from outside the branch.
    Message(bytes_).add_message(field::graph_output, describe(output, axes_, false));
  }
  Message(bytes_).add_string(field::graph_name, fresh_name("branch"));
  lists_.clear();
  return {std::exchange(bytes_, std::move(outer))};
}

std::string Graph::branch_input(DType dtype) {
  const Port input{fresh_name("turn"), dtype, {}};
  Message(bytes_).add_message(field::graph_input, describe(input, axes_, false));
  return input.name;
}

Names Graph::add_node(const char* type, const Names& inputs,
                      const std::vector<Attribute>& attributes, std::size_t result_count) {
  Names results(result_count);
  for (std::string& name : results) name = fresh_name(fmt::format("{}/{}", op_, type));
  write_node(bytes_, type, inputs, results, attributes);
  return results;
}

std::string Graph::constant(const std::string& name, DType dtype, const Shape& shape,
                            std::string bytes) {
  const std::size_t size = bytes.size();
  const auto [stored, is_new] =
      constants_.try_emplace({name, dtype, Integers(shape.begin(), shape.end()), std::move(bytes)});
  if (!is_new) return stored->second;
  if ((constant_bytes_ += size) + bytes_.size() >
      std::numeric_limits<std::int32_t>::max() - (1U << 20U)) {
    fail("save_onnx: the model is larger than the 2 GiB that an ONNX file holds");
  }
  return stored->second = fresh_name(name);
}

std::string Graph::integers(const Sizes& sizes) {
  if (const auto known = lists_.find(sizes); known != lists_.end()) return known->second;
  if (std::all_of(sizes.begin(), sizes.end(), std::mem_fn(&Size::is_fixed))) {
    Integers list;
    for (const Size& size : sizes) list.push_back(size.runs[0]);
    return lists_[sizes] = constant("integers", DType::int64, {list.size()},
                                    bytes_of(list.data(), list.size()));
  }
  for (std::size_t free = 0; free < most_free_axes; ++free) {
    if (sizes == Sizes{free_[free]}) return lists_[sizes] = free_size(free);
  }
  std::array<Sizes, last_run> factors;
  for (const Size& size : sizes) {
    const std::optional<Polynomial> fit = polynomial_of(size, free_);
    if (!fit) refuse(fmt::format("has a size or position that is not a × batch + b; {}", remedy));
    for (std::size_t term = 0; term < last_run; ++term)
      factors[term].emplace_back(fit->factors[term]);
  }
  std::string total = integers(factors[0]);
  for (std::size_t term = 1; term < last_run; ++term) {
    if (factors[term] == Sizes(sizes.size(), 0)) continue;
    std::string product = integers(factors[term]);
    for (std::size_t free = 0; free < most_free_axes; ++free) {
      if (has_axis(term, free)) product = node("Mul", {integers({free_[free]}), product});
    }
    total = node("Add", {product, total});
  }
  return lists_[sizes] = total;
}

Wire Graph::scalar(const Size& value, DType dtype) {
  const std::string name =
      value.is_fixed() ? constant("number", DType::int64, {}, bytes_of(value.runs.data(), 1))
                       : node("Squeeze", {integers({value})});
  return cast({name, DType::int64, {}}, dtype);
}

Wire Graph::scalar(double value, DType dtype) {
  if (dtype != DType::float32) {
    return cast({constant("number", DType::float64, {}, bytes_of(&value, 1)), DType::float64, {}},
                dtype);
  }
  const auto narrow = static_cast<float>(value);
  return {constant("number", dtype, {}, bytes_of(&narrow, 1)), dtype, {}};
}

Wire Graph::cast(const Wire& x, DType dtype) {
  if (x.dtype == dtype) return x;
  return {node("Cast", {x.name}, {{"to", type_code(dtype)}}), dtype, x.shape};
}

Wire Graph::reshape(const Wire& x, const Sizes& shape) {
  if (x.shape == shape) return x;
  // One size may be left for Reshape to find.
  const bool has_one_free =
      std::count_if(shape.begin(), shape.end(), std::not_fn(std::mem_fn(&Size::is_fixed))) == 1;
  Sizes asked = shape;
  const auto left = std::find_if(asked.begin(), asked.end(), [&](const Size& size) {
    return has_one_free ? !size.is_fixed() : !can_compute(size);
  });
  if (left != asked.end()) {
    *left = -1;
    return {node("Reshape", {x.name, integers(asked)}), x.dtype, shape};
  }
  // A size such as batch - 1 may come to 0, which would otherwise mean "as it was".
  return {node("Reshape", {x.name, integers(asked)}, {{"allowzero", int64_t{1}}}), x.dtype, shape};
}

Wire Graph::expand(const Wire& x, const Sizes& shape) {
  if (x.shape == shape) return x;
  return {node("Expand", {x.name, integers(shape)}), x.dtype, shape};
}

Wire Graph::positions(const Size& count, std::size_t axis, std::size_t rank) {
  const auto integer = [this](const Size& value) { return scalar(value, DType::int64).name; };
  Sizes shape(rank, 1);
  shape[axis] = count;
  return reshape({node("Range", {integer(0), integer(count), integer(1)}), DType::int64, {count}},
                 shape);
}

std::string Graph::model() const {
  std::string opset;
  Message(opset).add_int64(field::opset_version, 17);

  std::string bytes;
  Message model(bytes);
  model.add_int64(field::model_ir_version, 8);
  model.add_string(field::model_producer, "tapewind");
  model.add_message(field::model_opset, opset);
  std::string rest;
  Message graph(rest);
  graph.add_string(field::graph_name, "forward");
  for (const auto& [constant, name] : constants_) {
    const auto& [asked, dtype, shape, elements] = constant;
    Message tensor(graph, field::graph_initializer);
    for (const int64_t size : shape) tensor.add_int64(field::tensor_dims, size);
    tensor.add_int64(field::tensor_type, type_code(dtype));
    tensor.add_string(field::tensor_name, name);
    tensor.add_bytes(field::tensor_raw_data, elements);
  }
  model.add_bytes_vectored(field::model_graph, bytes_, rest);
  return bytes;
}

}  // namespace tapewind::detail::onnx
