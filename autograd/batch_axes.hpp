// Hidden batch axes on the tape.
#pragma once

#include "core/tape/record.hpp"
#include "tapewind/autograd.hpp"

namespace tapewind::detail {

// As `revealed` and `concealed`, with gradients.
Tensor reveal(const Tensor& x, BatchAxis axis);
Tensor conceal(const Tensor& stacked, BatchAxis axis);

// Lives while the rule of an entry that was recorded inside `vmap` runs. To the rule, all of the
// entry's axes are open again.
class BatchedRule {
 public:
  explicit BatchedRule(const Notes& notes);

  // Members of axes that have closed share what lacks those axes, which so gets their sum.
  Tensor gradient_for(const Entry& source, Tensor gradient);

 private:
  BatchAxes axes_;
  BatchScope scope_;
  BatchAxes open_before_ = scope_.open;
};

// Calls the user's code off the tape. If it reads a batched tensor on the host, it is called again
// for each member in turn.
Tensors call_for_members(const MultiFunction& function, const Tensors& arguments);

}  // namespace tapewind::detail
