#include "distributed/machine.hpp"

#include <algorithm>

#include "core/platform/processors.hpp"
#include "core/platform/system.hpp"

#if TAPEWIND_CUDA
#include "backends/cuda/backend.hpp"
#include "backends/cuda/runtime/handles.hpp"
#endif

namespace tapewind::detail {
namespace {

struct HostInfo {
  std::array<char, 256> host;
  platform::Processors cpus;
};

HostInfo own_host_info() {
  HostInfo own{};
  platform::host_name().copy(own.host.data(), own.host.size());
  own.cpus = platform::processors_of_this_thread();
  if (own.cpus.none()) own.cpus = ~(~own.cpus << static_cast<std::size_t>(usable_processors()));
  return own;
}

}  // namespace

Locality find_locality(ProcessGroup& group) {
  const HostInfo own = own_host_info();
  const std::vector<HostInfo> all = group.all_gather({"joining the world"}, own);
  const auto is_neighbour = [&](const HostInfo& other) { return other.host == own.host; };
  const auto competes = [&](const HostInfo& other) {
    return is_neighbour(other) && (own.cpus & other.cpus).any();
  };
  const auto competitors = static_cast<int>(std::count_if(all.begin(), all.end(), competes));
  double cpus = static_cast<double>(own.cpus.count()) / std::max(competitors, 1);
  if (const std::optional<double> quota = cpu_quota()) {
    cpus = std::min(cpus, *quota / std::count_if(all.begin(), all.end(), is_neighbour));
  }
  return {static_cast<int>(std::count_if(all.begin(), all.begin() + group.rank(), is_neighbour)),
          std::max(static_cast<int>(cpus), 1)};
}

std::optional<Device> take_gpu([[maybe_unused]] int local_rank) {
#if TAPEWIND_CUDA
  if (const auto gpus = cuda_backend::usable_gpus(); !gpus.empty()) {
    const int index = gpus[static_cast<std::size_t>(local_rank) % gpus.size()];
    // For the program's own CUDA calls, and so that ours need not switch.
    cuda_backend::check(cuda_backend::cudaSetDevice(index), "choosing a GPU");
    return cuda(index);
  }
#endif
  return std::nullopt;
}

}  // namespace tapewind::detail
