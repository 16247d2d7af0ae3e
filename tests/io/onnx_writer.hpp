// Just enough of onnx.proto to write models by hand, damaged ones too. Each function gives a
// field's bytes, and a message is its fields joined with +.
#pragma once

#include <bit>
#include <string>
#include <vector>

#include "io/onnx/schema.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::test::proto {

using namespace detail::onnx::field;
using detail::onnx::Integers;
using Bytes = std::string;
using Names = std::vector<std::string>;

inline Bytes varint(std::uint64_t number) {
  return number < 128 ? Bytes(1, static_cast<char>(number))
                      : static_cast<char>(number | 128) + varint(number >> 7);
}
inline Bytes number(int field, int64_t value) { return varint(8 * field) + varint(value); }
inline Bytes text(int field, const Bytes& bytes) {
  return varint(8 * field + 2) + varint(bytes.size()) + bytes;
}
inline Bytes texts(int field, const Names& names) {
  Bytes all;
  for (const std::string& name : names) all += text(field, name);
  return all;
}

template <class T>
Bytes raw(const std::vector<T>& elements) {
  return {reinterpret_cast<const char*>(elements.data()), elements.size() * sizeof(T)};
}

inline Bytes tensor_header(const std::string& name, DType dtype, const Shape& shape) {
  Bytes bytes = text(tensor_name, name) + number(tensor_type, detail::onnx::type_code(dtype));
  for (const int64_t size : shape) bytes += number(tensor_dims, size);
  return bytes;
}
// Of float32 or int64.
inline Bytes initializer(const std::string& name, const Tensor& x) {
  const Bytes elements =
      is_floating(x.dtype()) ? raw(x.to_vector<float>()) : raw(x.to_vector<int64_t>());
  return text(graph_initializer,
              tensor_header(name, x.dtype(), x.shape()) + text(tensor_raw_data, elements));
}

inline Bytes attribute(const std::string& name, const Bytes& value) {
  return text(node_attribute, text(attribute_name, name) + value);
}
inline Bytes ints(const std::string& name, const Integers& list) {
  Bytes all;
  for (const int64_t item : list) all += number(attribute_ints, item);
  return attribute(name, all);
}
inline Bytes integer(const std::string& name, int64_t value) {
  return attribute(name, number(attribute_int, value));
}
inline Bytes word(const std::string& name, const std::string& value) {
  return attribute(name, text(attribute_string, value));
}
inline Bytes real(const std::string& name, float value) {
  return attribute(name, text(attribute_floats, raw(std::vector{value})));
}
inline Bytes subgraph(const std::string& name, const Bytes& graph) {
  return attribute(name, text(attribute_graph, graph));
}

inline Bytes node(const std::string& type, const Names& inputs, const Names& outputs,
                  const Bytes& rest = "", int field = graph_node) {
  return text(field, text(node_type, type) + texts(node_input, inputs) +
                         texts(node_output, outputs) + rest);
}

// Of any type and shape.
inline Bytes ports(const Names& inputs, const Names& outputs) {
  Bytes all;
  for (const std::string& name : inputs) all += text(graph_input, text(value_name, name));
  for (const std::string& name : outputs) all += text(graph_output, text(value_name, name));
  return all;
}

inline Bytes model(const Bytes& graph, int64_t opset = 21) {
  return text(model_graph, graph) + text(model_opset, number(opset_version, opset));
}

}  // namespace tapewind::test::proto
