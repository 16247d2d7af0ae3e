// Which copy of the kernels runs.
#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels/table.hpp"
#include "core/platform/processors.hpp"
#include "core/support/fail.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

Level allowed_level() {
  const char* setting = std::getenv("TAPEWIND_CPU_LEVEL");
  const std::string_view name = setting != nullptr ? setting : "";
  if (name == "baseline") return Level::baseline;
  if (name == "avx2") return Level::avx2;
  if (name == "avx512" || name.empty()) return Level::avx512;
  fail("cpu: TAPEWIND_CPU_LEVEL is \"{}\", which is not one of baseline, avx2 and avx512", name);
}

template <Level level>
Kernels kernels_at() {
  Kernels kernels{};
  kernels.level = level;
  install_conversions<level>(kernels);
  install_distances<level>(kernels);
  install_fourier<level>(kernels);
  install_factors<level>(kernels);
  install_interleaved<level>(kernels);
  install_maps<level>(kernels);
  install_norms<level>(kernels);
  install_products<level>(kernels);
  install_random<level>(kernels);
  install_reductions<level>(kernels);
  install_softmax<level>(kernels);
  install_sparse<level>(kernels);
  install_thin<level>(kernels);
  return kernels;
}

}  // namespace

Kernels choose_kernels() {
  [[maybe_unused]] const Level allowed = allowed_level();
#if defined(__x86_64__)
  const int bytes = widest_vector_bytes();
  if (allowed >= Level::avx512 && bytes >= 64) return kernels_at<Level::avx512>();
  if (allowed >= Level::avx2 && bytes >= 32) return kernels_at<Level::avx2>();
#endif
  return kernels_at<Level::baseline>();
}

}  // namespace tapewind::detail::cpu_backend
