// An ONNX graph under construction.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "io/onnx/free_axes.hpp"
#include "io/onnx/schema.hpp"

namespace tapewind::detail::onnx {

using Names = std::vector<std::string>;

// A tensor in the graph.
struct Wire {
  std::string name;
  DType dtype = DType::float32;
  Sizes shape;
};

// An input or an output, as the file declares it.
struct Port {
  // Neither, if nothing is known of its size.
  struct Axis {
    std::optional<int64_t> size;
    std::optional<std::size_t> free{};  // The free axis whose size it has.
    bool operator==(const Axis&) const = default;
  };

  std::string name;
  DType dtype = DType::float32;
  std::vector<Axis> axes;
};

using Ports = std::vector<Port>;

// The bytes of a GraphProto.
struct Subgraph {
  std::string bytes;
};

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, Integers, Names, Subgraph> value;
};

class Graph {
 public:
  // No other tensor gets one of the `reserved` names.
  Graph(const Names& reserved, const FreeAxes& axes)
      : axes_(axes), taken_(reserved.begin(), reserved.end()) {}

  // Their sizes in each run that what is added next comes from.
  void follow(const FreeSizes& free);
  // The op that what is added next comes from, for names and errors.
  void enter(std::string op) { op_ = std::move(op); }
  [[noreturn]] void refuse(std::string_view reason) const;

  Port port(const Wire& wire) const;
  void add_input(const Port& input);
  void add_output(const Port& output, const std::string& name);
  // The size that a free axis has when the file is run, as a list of one.
  std::string free_size(std::size_t free);
  // The nodes that `fill` adds, as a branch of an If or the body of a Scan.
  Subgraph branch(const std::function<Ports()>& fill);
  // For `fill` to call. It returns the name.
  std::string branch_input(DType dtype);
  // Returns the names of the node's results. An input without a name is left out.
  Names add_node(const char* type, const Names& inputs, const std::vector<Attribute>& attributes,
                 std::size_t result_count);
  std::string node(const char* type, const Names& inputs,
                   const std::vector<Attribute>& attributes = {}) {
    return add_node(type, inputs, attributes, 1)[0];
  }
  // It is stored once, however often it is asked for.
  std::string constant(const std::string& name, DType dtype, const Shape& shape, std::string bytes);

  // Whether the graph can work it out from the sizes of its inputs.
  bool can_compute(const Size& size) const { return polynomial_of(size, free_).has_value(); }
  // A list of int64.
  std::string integers(const Sizes& sizes);
  // These two have no axes.
  Wire scalar(const Size& value, DType dtype);
  Wire scalar(double value, DType dtype);

  // These add nothing where there is nothing to change.
  Wire cast(const Wire& x, DType dtype);
  Wire reshape(const Wire& x, const Sizes& shape);
  Wire expand(const Wire& x, const Sizes& shape);
  // 0 to count - 1 along one axis of `rank`.
  Wire positions(const Size& count, std::size_t axis, std::size_t rank);

  // The bytes of the file.
  std::string model() const;

 private:
  // The name that was asked for, the type, the shape and the elements.
  using Constant = std::tuple<std::string, DType, Integers, std::string>;

  std::string fresh_name(const std::string& wanted);

  const FreeAxes& axes_;
  FreeSizes free_;
  std::set<std::string> taken_;
  std::string op_ = "input";
  std::size_t renamed_ = 0;
  Names inputs_;
  std::map<Sizes, std::string> lists_;
  std::map<Constant, std::string> constants_;  // With their names in the file.
  std::size_t constant_bytes_ = 0;
  std::string bytes_;  // A GraphProto, but for its constants.
};

}  // namespace tapewind::detail::onnx
