// The numbers that onnx.proto gives to the fields of its messages, and to element types.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tapewind/dtype.hpp"

namespace tapewind::detail::onnx {

using Integers = std::vector<int64_t>;

// clang-format off
namespace field {
enum ModelProto { model_ir_version = 1, model_producer = 2, model_graph = 7, model_opset = 8,
                  model_function = 25 };
enum OpsetProto { opset_domain = 1, opset_version = 2 };
enum GraphProto { graph_node = 1, graph_name = 2, graph_initializer = 5, graph_input = 11,
                  graph_output = 12, graph_sparse_initializer = 15 };
enum FunctionProto { function_name = 1, function_input = 4, function_output = 5, function_node = 7,
                     function_opset = 9, function_domain = 10, function_default = 11,
                     function_overload = 13 };
enum NodeProto { node_input = 1, node_output = 2, node_name = 3, node_type = 4, node_attribute = 5,
                 node_domain = 7, node_overload = 8 };
enum AttributeProto { attribute_name = 1, attribute_float = 2, attribute_int = 3,
                      attribute_string = 4, attribute_tensor = 5, attribute_graph = 6,
                      attribute_floats = 7, attribute_ints = 8, attribute_strings = 9,
                      attribute_type = 20, attribute_reference = 21 };
enum TensorProto { tensor_dims = 1, tensor_type = 2, tensor_floats = 4, tensor_int32s = 5,
                   tensor_int64s = 7, tensor_name = 8, tensor_raw_data = 9, tensor_doubles = 10,
                   tensor_external = 13, tensor_location = 14, entry_key = 1, entry_value = 2 };
enum ValueProto { value_name = 1, value_type = 2, type_tensor = 1, type_element = 1, type_shape = 2,
                  shape_dim = 1, dim_value = 1, dim_param = 2 };
}  // namespace field
// clang-format on

// In the order of DType.
inline constexpr std::array<int64_t, 8> type_codes{9, 2, 6, 7, 16, 10, 1, 11};
inline constexpr int64_t int8_code = 3;

constexpr int64_t type_code(DType dtype) { return type_codes[static_cast<std::size_t>(dtype)]; }

}  // namespace tapewind::detail::onnx
