// The rewrites, in the order in which `optimise` applies them. None knows a device or a model.
#pragma once

#include "fusion/passes/graph.hpp"

namespace tapewind::detail {

// Drops the nodes that no held array depends on. Those that may find a bad index stay.
void eliminate_dead_code(Graph& graph);

// Keeps updates and the nodes that may fault in their recorded order, so that a fault holds back
// exactly the updates that came after it.
void order_faults(Graph& graph);

// Passes the number that an array was filled with in place of the array, where a number will do.
void fold_constants(Graph& graph);

// Turns a sum of many small products, or of many column sums, into one over the joined operands:
// the gradient of a weight that a loop has used on every turn.
void join_sums(Graph& graph);

// Keeps images channels-last from one convolution to the next, where the backend prefers that.
void choose_layouts(Graph& graph);

// Reads a 16-bit array in place of its float32 twin, which then need not be stored.
void read_halves(Graph& graph);

// Drops a node that repeats an earlier one on the same arrays.
void eliminate_common_subexpressions(Graph& graph);

// Turns many small products with one right-hand side, which can all run at once, into one.
void batch_matmuls(Graph& graph);

// Merges maps with each other, and into the products and reductions that feed them.
void fuse_maps(Graph& graph);

// Makes an update wait for the other readers of the old value, so that it can overwrite it.
void order_updates(Graph& graph);

// Gives each node a stage, and sorts the nodes by it.
void assign_stages(Graph& graph);

// Makes a temporary that would only be copied into another array in its place there.
void place_parts(Graph& graph);

inline void optimise(Graph& graph) {
  for (const auto pass :
       {eliminate_dead_code, order_faults, fold_constants, join_sums, choose_layouts, read_halves,
        eliminate_dead_code, eliminate_common_subexpressions, batch_matmuls, fuse_maps,
        order_updates, assign_stages, place_parts}) {
    pass(graph);
  }
}

// Vendor libraries like their operands well aligned, and a GPU's shared memory its arrays close.
constexpr std::size_t alignment_for(std::size_t bytes) {
  if (bytes >= Schedule::least_aligned_bytes) return 256;
  return bytes > Schedule::vector_alignment ? 64 : Schedule::vector_alignment;
}

// Where each array that a node writes is kept.
struct BufferAssignment {
  // If it is neither, the array has memory of its own: it is an input, or a result that is held.
  struct Placement {
    bool in_arena = false;
    Id donor = no_id;        // The input whose storage it takes.
    std::size_t offset = 0;  // In the arena.
  };
  PooledVector<Placement> placements;
  std::size_t arena_bytes = 0;
};
BufferAssignment assign_buffers(Graph& graph);

// A node that joins matrices of one width, one below the other. Returns its result.
View add_concat(Graph& graph, PooledVector<View> matrices);

}  // namespace tapewind::detail
