// Some of them open others by their bare names, which find only what the system searches or what is
// loaded already. So those come first. None is destroyed, since tensors may outlive `main`.
#include "backends/cuda/runtime/libraries.hpp"

#include "core/platform/system.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cuda_backend {

const LazyLibrary& cudart_library() {
  static const LazyLibrary& library = *new LazyLibrary("CUDA runtime", TAPEWIND_cudart_FILE);
  return library;
}

const LazyLibrary& nvrtc_library() {
  static const LazyLibrary& library = *[] {
    auto* const nvrtc = new LazyLibrary("NVRTC", TAPEWIND_nvrtc_FILE);
    if (!nvrtc->is_available()) return nvrtc;
    void* const version = nvrtc->find("nvrtcVersion");
    int major = 0;
    int minor = 0;
    reinterpret_cast<int (*)(int*, int*)>(version)(&major, &minor);
    platform::open_library(platform::file_holding(version).replace_filename(
        fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)));
    return nvrtc;
  }();
  return library;
}

const LazyLibrary& cublas_lt_library() {
  static const LazyLibrary& library = *new LazyLibrary("cuBLASLt", TAPEWIND_cublasLt_FILE);
  return library;
}

const LazyLibrary& cublas_library() {
  cublas_lt_library();
  static const LazyLibrary& library = *new LazyLibrary("cuBLAS", TAPEWIND_cublas_FILE);
  return library;
}

const LazyLibrary& cudnn_library() {
  nvrtc_library();
  cublas_library();
  static const LazyLibrary& library = *new LazyLibrary("cuDNN", TAPEWIND_cudnn_FILE);
  return library;
}

const LazyLibrary& cufft_library() {
  static const LazyLibrary& library = *new LazyLibrary("cuFFT", TAPEWIND_cufft_FILE);
  return library;
}

const LazyLibrary& cusolver_library() {
  cublas_library();
  static const LazyLibrary& library = *new LazyLibrary("cuSOLVER", TAPEWIND_cusolver_FILE);
  return library;
}

}  // namespace tapewind::detail::cuda_backend
