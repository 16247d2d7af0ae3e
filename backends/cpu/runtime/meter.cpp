#include "backends/cpu/runtime/meter.hpp"

#include <atomic>
#include <utility>

#include "core/platform/thread_object.hpp"
#include "core/support/pool.hpp"

namespace tapewind::detail::cpu_backend::meter {
namespace {

constinit std::atomic<std::int64_t> in_use = 0;
constinit std::atomic<std::int64_t> peak = 0;

struct TallyLife {
  TallyLife() { tally.limit = std::int64_t{64} << 10; }
  ~TallyLife() { in_use += std::exchange(tally, {}).bytes; }
};

}  // namespace

void post() noexcept {
  platform::thread_object<TallyLife>();
  const std::int64_t now = in_use += std::exchange(tally.bytes, 0);
  for (std::int64_t most = peak; most < now && !peak.compare_exchange_weak(most, now);) {
  }
}

MemoryUsage read() {
  post();
  return {in_use, peak, static_cast<std::int64_t>(pool::spare_bytes())};
}

void reset_peak() {
  post();
  peak = in_use.load();
}

}  // namespace tapewind::detail::cpu_backend::meter
