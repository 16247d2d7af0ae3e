// The table of ONNX operators. Each file of operators/ holds a family's rows.
#pragma once

#include <span>
#include <string_view>

#include "tapewind/tensor.hpp"

namespace tapewind::detail::onnx::loading {

class Call;
struct Node;

// Where an operator runs.
enum class Site : std::uint8_t {
  with_inputs,  // On the host if all its inputs are there.
  if_read,      // Likewise, but only if the host needs the result, which may be large.
  host,         // It looks at no element.
  device,
};

struct Operator {
  // The letter of an input, or 0 if there can be none at that position.
  char kind_of(std::size_t input) const;
  std::size_t required_inputs() const;
  bool takes(std::string_view attribute) const;

  std::string_view type;
  // A letter for each: x is a tensor, h one that the host reads, and s one that is never trained.
  // Those after | may be left out, and * stands for any further tensors.
  std::string_view inputs;
  std::string_view attributes;  // Separated by spaces. A node with any other is refused.
  // Returns the first output, unless it has given that as it gives the others.
  Tensor (*run)(Call&);
  Site site = Site::with_inputs;
  int since = 1;  // In earlier operator sets it meant something else.
};

using Operators = std::span<const Operator>;

Operators attention_operators();
Operators control_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators network_operators();
Operators quantizing_operators();
Operators recurrent_operators();
Operators reducing_operators();
Operators sampling_operators();
Operators shaping_operators();
Operators signal_operators();
Operators source_operators();
Operators window_operators();

// Null if there is none.
const Operator* find_operator(std::string_view type);
// What the node has that its operator cannot do, or null.
const char* objection_to(const Node& node);

}  // namespace tapewind::detail::onnx::loading
