#include "autograd/dependencies.hpp"

#include <algorithm>

namespace tapewind::detail {

void Dependencies::on_op(const char* /*op*/, std::span<const Use> inputs,
                         std::span<const Tensor> results) {
  if (std::none_of(results.begin(), results.end(), has_edge)) return;
  for (const Use& input : inputs) {
    if (input.variable == nullptr || !input.variable->edge) continue;
    const Edge& edge = input.variable->edge;
    // A new leaf may have the address of an entry that was made inside and has gone.
    if (!edge.entry->is_leaf() && inside_.contains(edge.entry.get())) continue;
    if (found_edges_.emplace(edge.entry.get(), edge.result).second) {
      found_.push_back(make_tensor(input.variable->value, edge));
    }
  }
  for (const Tensor& result : results) {
    if (has_edge(result)) inside_.insert(TensorAccess::variable(result)->edge.entry.get());
  }
}

std::vector<Tensor> Dependencies::take() {
  std::erase_if(found_, [](const Tensor& tensor) {
    const Entry& entry = *TensorAccess::variable(tensor)->edge.entry;
    return entry.is_leaf() && !static_cast<const Leaf&>(entry).collects;
  });
  return std::move(found_);
}

}  // namespace tapewind::detail
