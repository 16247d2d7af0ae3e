#pragma once

#include <array>
#include <span>

#include "ops/common/common.hpp"

namespace tapewind::detail {

// Of a reduction's result. Bad axes are an error.
Shape reduced_shape(const char* op, const Shape& shape, const Axes& axes, bool keepdims);

// What follows is off the tape, and keeps the reduced axes with size 1.

// Reduces each result of a formula, in the type `dtype`, without storing it. The other inputs
// broadcast to the first.
void reduce_terms(Reduce::Kind kind, const Formula& body, DType dtype, Inputs inputs,
                  const Axes& axes, std::span<Tensor> results);

template <std::size_t Count = 1, class Body>
std::array<Tensor, Count> sums_of(Body body, DType dtype, std::initializer_list<Input> inputs,
                                  const Axes& axes) {
  std::array<Tensor, Count> sums;
  reduce_terms(Reduce::Kind::sum, formula(body), dtype, inputs, axes, sums);
  return sums;
}

// As int64.
Tensor count_nonzero(const Tensor& x, const Axes& axes);

// In float64, which holds the square of any narrower number.
Tensor sum_of_squares(const Tensor& x, const Axes& axes);

// The sums, in float64, of d = (x - origin) / unit and of its square. The origin is near enough to
// the mean that the variance does not cancel, and the unit keeps the squares in range.
struct Moments {
  Moments(const Tensor& x, const Axes& axes, bool centres = true);

  Tensor origin;  // Undefined for 0.
  Tensor unit;    // Undefined for 1.
  Tensor total;   // Undefined unless it centres.
  Tensor squares;
  int64_t count;
};

// A mean is kept to more bits than its type holds: as those that it holds, by Veltkamp's splitting
// of a float64, and the rest.
inline double splitter_for(DType dtype) { return dtype == DType::float64 ? 1 : 0x1p29 + 1; }
inline Term leading_bits(Term x, Term splitter) { return x * splitter - (x * splitter - x); }

// Undoes broadcasting: sums x over the axes along which the type's shape was stretched to make it.
// The sum is not rounded to 16 bits unless that is the type's own precision too.
Tensor sum_to(const Tensor& x, const ArrayType& type);

}  // namespace tapewind::detail
