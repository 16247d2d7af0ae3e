// cuSOLVER's factorisations, of column-major matrices that lie end to end, as do their results.
// The library is loaded on first use.
#pragma once

#include "backends/cuda/lowering/linalg.hpp"

namespace tapewind::detail::cuda_backend {

struct CusolverWork {
  enum class Routine : std::uint8_t { potrf, getrf, geqrf, orgqr, syevd, gesvdj };

  void operator()(Vendor& vendor) const;

  Routine routine;
  DType dtype;
  MatrixSizes sizes;
  Word matrices;  // Overwritten. Of a symmetric one, the lower triangle is read.
  Word failures;  // An int for each.
  Word list{};    // Swaps, taus or values: as many for each as its lesser size.
  Word left{}, right{};
};

}  // namespace tapewind::detail::cuda_backend
