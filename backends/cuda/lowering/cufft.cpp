#include "backends/cuda/lowering/cufft.hpp"

#include <cufftXt.h>

#include "backends/cuda/runtime/handles.hpp"
#include "core/support/fail.hpp"
#include "core/support/recently_used.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

TAPEWIND_IMPORT(cufft_library, cufftCreate);
TAPEWIND_IMPORT(cufft_library, cufftDestroy);
TAPEWIND_IMPORT(cufft_library, cufftMakePlanMany64);
TAPEWIND_IMPORT(cufft_library, cufftSetAutoAllocation);
TAPEWIND_IMPORT(cufft_library, cufftSetStream);
TAPEWIND_IMPORT(cufft_library, cufftSetWorkArea);
TAPEWIND_IMPORT(cufft_library, cufftXtExec);

void check_cufft(cufftResult status, const char* activity) {
  if (status == CUFFT_SUCCESS) return;
  static_cast<void>(cudaGetLastError());
  if (status == CUFFT_ALLOC_FAILED)
    throw OutOfMemory(fmt::format("cuda: no memory is left for {}", activity));
  fail("cuda: {} failed with cuFFT's status {}", activity, static_cast<int>(status));
}

cufftType cufft_type(const CufftPlan::Case& work) {
  const bool is_single = work.dtype == DType::float32;
  if (work.kind == FourierKind::from_real) return is_single ? CUFFT_R2C : CUFFT_D2Z;
  if (work.kind == FourierKind::to_real) return is_single ? CUFFT_C2R : CUFFT_Z2D;
  return is_single ? CUFFT_C2C : CUFFT_Z2Z;
}

// A plan keeps tables on the GPU, in proportion to its length.
struct KnownTransforms : RecentlyUsed<CufftPlan::Case, CufftPlan> {
  explicit KnownTransforms(Vendor& /*vendor*/) : RecentlyUsed(128, 1 << 26) {}
};

}  // namespace

std::shared_ptr<const CufftPlan> CufftPlan::find(Vendor& vendor, const Case& work) {
  return vendor.get<KnownTransforms>().find(work, static_cast<std::size_t>(work.length), work,
                                            vendor.stream());
}

CufftPlan::Handle::Handle() { check_cufft(cufftCreate(&number), "starting cuFFT"); }

CufftPlan::Handle::~Handle() {
  clean_up_on(device, [&] { static_cast<void>(cufftDestroy(number)); });
}

CufftPlan::CufftPlan(const Case& work, cudaStream_t stream) : kind_(work.kind) {
  constexpr const char* activity = "planning a Fourier transform";
  long long length = work.length;
  check_cufft(cufftSetAutoAllocation(handle_.number, 0), activity);
  check_cufft(cufftMakePlanMany64(handle_.number, 1, &length, nullptr, 1, 1, nullptr, 1, 1,
                                  cufft_type(work), work.items, &workspace_bytes_),
              activity);
  check_cufft(cufftSetStream(handle_.number, stream), activity);
}

void CufftPlan::run(void* in, void* out, void* workspace) const {
  constexpr const char* activity = "a Fourier transform";
  const bool is_forward = kind_ == FourierKind::forward || kind_ == FourierKind::from_real;
  if (workspace != nullptr) check_cufft(cufftSetWorkArea(handle_.number, workspace), activity);
  check_cufft(cufftXtExec(handle_.number, in, out, is_forward ? CUFFT_FORWARD : CUFFT_INVERSE),
              activity);
}

}  // namespace tapewind::detail::cuda_backend
