#include "core/shortage.hpp"

#include <fmt/core.h>

#include "core/backend.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

void release_plan_memory() noexcept {
  if (plan_memory_releaser != nullptr) plan_memory_releaser();
}

std::string in_units(double bytes) {
  constexpr double mebibyte = 1 << 20;
  return bytes < mebibyte ? fmt::format("{:.0f} bytes", bytes)
                          : fmt::format("{:.1f} MiB", bytes / mebibyte);
}

void fail_for_lack_of_memory(Device device, std::size_t asked_for, std::string_view more) {
  throw OutOfMemory(
      fmt::format("{} is out of memory: {} were asked for, with {} in use{}; drop tensors or use a "
                  "smaller batch",
                  to_string(device), in_units(static_cast<double>(asked_for)),
                  in_units(static_cast<double>(backend_for(device).memory_usage().in_use)), more));
}

void refuse_vector(std::size_t bytes) { fail_for_lack_of_memory(cpu(), bytes); }

}  // namespace tapewind::detail
