#include "backends/cuda/lowering/cusolver.hpp"

#include <cusolverDn.h>

#include <limits>

#include "backends/cuda/runtime/handles.hpp"
#include "backends/cuda/runtime/vendor.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

TAPEWIND_IMPORT(cusolver_library, cusolverDnCreate);
TAPEWIND_IMPORT(cusolver_library, cusolverDnCreateGesvdjInfo);
TAPEWIND_IMPORT(cusolver_library, cusolverDnSetStream);

// The one for the type T.
#define TAPEWIND_ROUTINE(name)                                                    \
  std::conditional_t<                                                             \
      std::is_same_v<T, float>,                                                   \
      Import<cusolver_library, "cusolverDnS" #name, decltype(cusolverDnS##name)>, \
      Import<cusolver_library, "cusolverDnD" #name, decltype(cusolverDnD##name)>>::call

void check_cusolver(cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail("cuda: cuSOLVER failed with status {}", static_cast<int>(status));
}

// Like its GPU, it lasts as long as the process.
struct Cusolver {
  explicit Cusolver(Vendor& vendor) {
    check_cusolver(cusolverDnCreate(&handle));
    check_cusolver(cusolverDnSetStream(handle, vendor.stream()));
    check_cusolver(cusolverDnCreateGesvdjInfo(&jacobi));
  }

  cusolverDnHandle_t handle = nullptr;
  gesvdjInfo_t jacobi = nullptr;
};

template <class T>
void run_routine(const CusolverWork& work, Vendor& vendor) {
  using Routine = CusolverWork::Routine;
  const Cusolver& solver = vendor.get<Cusolver>();
  auto* const handle = solver.handle;
  const auto m = static_cast<int>(work.sizes.m);
  const auto n = static_cast<int>(work.sizes.n);
  const int k = std::min(m, n);
  constexpr auto lower = CUBLAS_FILL_MODE_LOWER;
  constexpr auto vectors = CUSOLVER_EIG_MODE_VECTOR;

  // With no workspace, it only finds that one's size.
  int size = 0;
  const auto call = [&](int64_t item, T* space) {
    T* const a = work.matrices.data<T>() + item * m * n;
    T* const list = work.list.data<T>() + (work.list.value() != 0 ? item * k : 0);
    int* const info = work.failures.data<int>() + item;
    const bool asks = space == nullptr;
    switch (work.routine) {
      case Routine::potrf:
        return asks ? TAPEWIND_ROUTINE(potrf_bufferSize)(handle, lower, n, a, n, &size)
                    : TAPEWIND_ROUTINE(potrf)(handle, lower, n, a, n, space, size, info);
      case Routine::getrf:
        return asks ? TAPEWIND_ROUTINE(getrf_bufferSize)(handle, n, n, a, n, &size)
                    : TAPEWIND_ROUTINE(getrf)(handle, n, n, a, n, space,
                                              work.list.data<int>() + item * n, info);
      case Routine::geqrf:
        return asks ? TAPEWIND_ROUTINE(geqrf_bufferSize)(handle, m, n, a, m, &size)
                    : TAPEWIND_ROUTINE(geqrf)(handle, m, n, a, m, list, space, size, info);
      case Routine::orgqr:
        return asks ? TAPEWIND_ROUTINE(orgqr_bufferSize)(handle, m, k, k, a, m, list, &size)
                    : TAPEWIND_ROUTINE(orgqr)(handle, m, k, k, a, m, list, space, size, info);
      case Routine::syevd:
        return asks ? TAPEWIND_ROUTINE(syevd_bufferSize)(handle, vectors, lower, n, a, n, list,
                                                         &size)
                    : TAPEWIND_ROUTINE(syevd)(handle, vectors, lower, n, a, n, list, space, size,
                                              info);
      default:
        T* const u = work.left.data<T>() + item * m * n;
        T* const v = work.right.data<T>() + item * n * n;
        constexpr int reduced = 1;
        return asks ? TAPEWIND_ROUTINE(gesvdj_bufferSize)(handle, vectors, reduced, m, n, a, m,
                                                          list, u, m, v, n, &size, solver.jacobi)
                    : TAPEWIND_ROUTINE(gesvdj)(handle, vectors, reduced, m, n, a, m, list, u, m, v,
                                               n, space, size, info, solver.jacobi);
    }
  };
  check_cusolver(call(0, nullptr));
  const Allocator::Block space = vendor.allocator().block(sizeof(T) * std::max(size, 1));
  for (int64_t item = 0; item < work.sizes.items; ++item) {
    check_cusolver(call(item, static_cast<T*>(static_cast<void*>(space.get()))));
  }
}

#undef TAPEWIND_ROUTINE

}  // namespace

void CusolverWork::operator()(Vendor& vendor) const {
  if (sizes.m * sizes.n > std::numeric_limits<int>::max()) {
    fail("linalg: a matrix of {} by {} is too large for cuSOLVER", sizes.m, sizes.n);
  }
  // Some routines wait, and all need memory. A plan that is so refused runs its calls plainly.
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(vendor.stream(), &status), "asking after a capture");
  if (status != cudaStreamCaptureStatusNone) fail("cuda: cuSOLVER's calls cannot be captured");
  dtype == DType::float32 ? run_routine<float>(*this, vendor) : run_routine<double>(*this, vendor);
}

}  // namespace tapewind::detail::cuda_backend
