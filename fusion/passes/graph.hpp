// A block in the form that the passes rewrite. Each array is written once and whole, by one node,
// and the nodes stand in an order in which they could run.
#pragma once

#include <memory>
#include <span>
#include <tuple>

#include "core/instructions/backend.hpp"
#include "fusion/trace/block.hpp"

namespace tapewind::detail {

// The position of an array, a node or an argument.
using Id = std::uint32_t;
inline constexpr Id no_id = UINT32_MAX;

// First come the block's inputs, then its results; passes add temporaries after them.
struct Array {
  std::size_t bytes = 0;  // If a node writes it.
  bool held = false;      // It is needed after the graph has run.
  // The dead input that it is a later value of, and whose storage it would like.
  Id original = no_id;
  // The array that it is a part of, if any, and how many bytes into that it starts.
  Id host = no_id;
  std::size_t shift = 0;
};

// A node's operand. A number, and an array's offset, come from an argument of the launch.
struct View {
  bool is_array() const { return kind == Operand::Kind::array; }
  const Shape& shape() const { return layout.shape; }
  // Views that differ nearly always do so in the first two.
  bool operator==(const View& other) const {
    const auto members = [](const View& view) {
      return std::tie(view.array, view.argument, view.shift, view.kind, view.dtype, view.aligned,
                      view.layout);
    };
    return members(*this) == members(other);
  }

  Operand::Kind kind = Operand::Kind::absent;
  DType dtype = DType::float32;
  bool aligned = true;
  Layout layout{};
  Id array = no_id;
  Id argument = no_id;    // None if the offset is known.
  std::size_t shift = 0;  // Bytes, added to that offset.
};

// One instruction.
struct GraphNode {
  template <class Kind>
  bool is() const {
    return std::holds_alternative<Kind>(action.operation);
  }
  // Whether it can have a formula: it is a map, or takes an epilogue.
  bool takes_formula() const;
  // The position of the first input that is the formula's and not the operation's own.
  std::size_t first_formula_input() const { return traits_of(action.operation).own_inputs; }
  // Its first outputs are the formula's.
  std::size_t formula_output_count() const {
    return outputs.size() - traits_of(action.operation).own_outputs;
  }
  void set_formula(Formula formula);
  // Whether it is a map that only copies or converts an array of its output's shape.
  bool is_copy() const;

  // Calls `visit` with each array that must be complete before it runs.
  template <class Visit>
  void for_each_dependency(Visit visit) const {
    for (const View& input : inputs) {
      if (input.is_array()) visit(input.array);
    }
    for (const Id array : after) visit(array);
  }

  Action action;
  PooledVector<View> inputs;
  PooledVector<View> outputs;
  PooledVector<Id> after{};  // Arrays whose nodes must come first, though it does not read them.
  std::shared_ptr<const Formula> own_formula{};
  std::size_t stage = 0;
};

struct Graph {
  explicit Graph(const Block& block);

  Id array_of(Slot slot) const {
    return static_cast<Id>(slot < 0 ? input_index(slot) : input_count + static_cast<Id>(slot));
  }
  Slot slot_of(Id array) const {
    return array < input_count ? input_slot(array) : static_cast<Slot>(array - input_count);
  }

  View add_temporary(const Shape& shape, DType dtype);
  // Whether a view of an array that a node writes is all of it, in order.
  bool is_whole(const View& view) const;

  // By array: the node that writes it, if any; how many operands and orderings depend on it.
  PooledVector<Id> producers() const;
  PooledVector<Id> use_counts() const;
  // By node: the first and the last stage in which it could run, with as few stages as possible.
  PooledVector<std::size_t> earliest_stages() const;
  PooledVector<std::size_t> latest_stages() const;

  // Where an array's contents are to be found from now on.
  struct Move {
    Id array = no_id;  // None if it stays.
    std::size_t shift = 0;
  };
  static void follow(std::span<const Move> moves, GraphNode& node);

  // Removes the nodes that have no outputs, and brings the rest back into an order in which they
  // can run, changing it as little as possible.
  void tidy();

  Backend& backend;
  Id input_count;
  bool is_loop;
  PooledVector<Array> arrays;
  PooledVector<GraphNode> nodes;
};

// The same matrix with its two axes swapped.
View transposed(View matrix);

}  // namespace tapewind::detail
