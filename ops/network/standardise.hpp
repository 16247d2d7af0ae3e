// What the norm layers are made of. Their arguments have been checked, and weight and bias, which
// may be undefined, broadcast against x. Results have the `restored` type of x.
#pragma once

#include "ops/common/common.hpp"

namespace tapewind::detail {

// What is brought to variance 1.
struct Standardisation {
  Axes axes;
  double eps;
  bool centres = true;
  bool has_one_weight_per_mean = false;  // Then two sums serve all three gradients.
};

struct Standardised {
  Tensor result;
  Tensor mean{}, variance{};  // Off the tape; undefined if x is empty.
};

// It keeps nothing large but x.
Standardised standardise(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Standardisation& how);

// The same over the last axes, which weight and bias span.
Tensor standardise_rows(const char* op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                        const Standardisation& how);

// (x - centre) * scale + shift, where the three have x's compute type. The centre is a constant.
Tensor rescaled(const char* op, const Tensor& x, const Tensor& centre, const Tensor& scale,
                const Tensor& shift);

}  // namespace tapewind::detail
