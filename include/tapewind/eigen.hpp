/// Eigen matrices as tensors and back, without copying. tapewind.hpp leaves this header out. It is
/// compiled with your Eigen and your flags, which need not be the library's.
#pragma once

#include <Eigen/Core>
#include <string>

#include "tapewind/borrow.hpp"

namespace tapewind {

/// A tensor over a matrix, array, map or block in either storage order: [size] for a type that is a
/// vector, and else [rows, columns]. borrow.hpp gives the rules.
template <class Derived>
requires((Derived::Flags & Eigen::DirectAccessBit) != 0) Tensor
    borrow(const Eigen::DenseBase<Derived>& dense) {
  const Derived& array = dense.derived();
  if constexpr (Derived::IsVectorAtCompileTime != 0) {
    return borrow(array.data(), {array.size()}, {.strides = {array.innerStride()}});
  } else {
    return borrow(array.data(), {array.rows(), array.cols()},
                  {.strides = {array.rowStride(), array.colStride()}});
  }
}

/// A temporary matrix would be gone before the tensor is used.
template <class Derived>
void borrow(Eigen::PlainObjectBase<Derived>&& temporary) = delete;

template <class T>
using EigenView = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                             Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A matrix over a lent CPU tensor with any strides, for as long as the loan lives. One axis gives
/// a column.
///
///     const tw::Loan loan = tw::lend(weight);
///     std::cout << tw::as_eigen<float>(loan).norm();
template <detail::Element T>
EigenView<T> as_eigen(const Loan& loan) {
  if (!loan.owner) throw Error("as_eigen: the loan is empty or was moved from; get one from lend");
  const std::size_t rank = loan.shape.size();
  if (loan.device != cpu() || loan.dtype != dtype_of<T>() || rank > 2) {
    throw Error("as_eigen: the tensor is " + to_string(loan.shape) + ' ' + to_string(loan.dtype) +
                " on " + to_string(loan.device) + ", but must be " + to_string(dtype_of<T>()) +
                " on the CPU, with at most two axes");
  }
  const auto or_one = [rank](const Shape& sizes, std::size_t axis) {
    return axis < rank ? sizes[axis] : 1;
  };
  return {static_cast<T*>(loan.first),
          or_one(loan.shape, 0),
          or_one(loan.shape, 1),
          {or_one(loan.strides, 0), or_one(loan.strides, 1)}};
}

template <detail::Element T>
void as_eigen(Loan&& temporary) = delete;

}  // namespace tapewind
