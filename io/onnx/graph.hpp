// An ONNX graph under construction.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "io/onnx/size.hpp"
#include "tapewind/dtype.hpp"
#include "tapewind/shape.hpp"

namespace tapewind::detail::onnx {

using Integers = std::vector<int64_t>;
using Names = std::vector<std::string>;

// A tensor in the graph.
struct Wire {
  std::string name;
  DType dtype = DType::float32;
  Sizes shape;
};

struct Attribute {
  const char* name;
  std::variant<int64_t, float, std::string, Integers, Names> value;
};

class Graph {
 public:
  // `batch` is the batch size of each run. No other tensor gets one of the `reserved` names.
  Graph(Size batch, const Names& reserved)
      : batch_(batch), taken_(reserved.begin(), reserved.end()) {}

  // The op that what is added next comes from, for names and errors.
  void enter(std::string op) { op_ = std::move(op); }
  [[noreturn]] void refuse(std::string_view reason) const;

  void add_input(const Wire& input);
  void add_output(const Wire& output, const std::string& name);
  // Returns the names of the node's results. An input without a name is left out.
  Names add_node(const char* type, const Names& inputs, const std::vector<Attribute>& attributes,
                 std::size_t result_count);
  std::string node(const char* type, const Names& inputs,
                   const std::vector<Attribute>& attributes = {}) {
    return add_node(type, inputs, attributes, 1)[0];
  }
  std::string constant(const std::string& name, DType dtype, const Shape& shape,
                       std::string_view bytes);

  // Whether the graph can work it out from its batch size.
  bool follows_batch(const Size& size) const { return line_of(size).has_value(); }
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
  struct Line {
    int64_t slope, intercept;
  };
  std::optional<Line> line_of(const Size& size) const;
  std::string fresh_name(const std::string& wanted);
  std::string describe(const Wire& wire) const;

  Size batch_;
  std::set<std::string> taken_;
  std::string op_ = "input";
  std::size_t renamed_ = 0;
  std::optional<std::pair<std::string, int64_t>> batched_input_;  // With its batch axis.
  std::map<Sizes, std::string> lists_;
  std::string bytes_;  // A GraphProto.
};

}  // namespace tapewind::detail::onnx
