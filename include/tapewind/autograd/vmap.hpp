#pragma once

#include <initializer_list>

#include "tapewind/autograd.hpp"

namespace tapewind {

/// `function` of each x[i], stacked, in one pass: it is called once, and its ops work on all i at
/// once. What it captures is shared by all i, and each i draws random numbers of its own. A
/// gradient that is taken inside it, with respect to anything, is that of one i.
///
/// It is an error to read on the host a tensor that depends on i, or to give a captured tensor a
/// value that does.
Tensor vmap(const Function& function, const Tensor& x);

/// The same for several inputs, whose first axes are as long, and several results.
Tensors vmap(const MultiFunction& function, const Tensors& inputs);
inline Tensors vmap(const MultiFunction& function, std::initializer_list<Tensor> inputs) {
  return vmap(function, Tensors(inputs));
}

}  // namespace tapewind
