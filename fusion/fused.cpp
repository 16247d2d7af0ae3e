#include "tapewind/fused.hpp"

#include <atomic>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "core/platform/thread_object.hpp"
#include "core/support/fail.hpp"
#include "core/support/shortage.hpp"
#include "fusion/recorder.hpp"

namespace tapewind {
namespace detail {
namespace {

Fusion mode_from_environment() {
  const char* setting = std::getenv("TAPEWIND_FUSE");
  const std::string_view text = setting != nullptr ? setting : "";
  if (text.empty() || text == "1") return Fusion::repeated;
  if (text == "0") return Fusion::off;
  if (text == "always") return Fusion::always;
  fail("fused: TAPEWIND_FUSE is \"{}\", but must be 0, 1 or always", text);
}

std::atomic<Fusion>& mode() {
  static std::atomic<Fusion> mode = mode_from_environment();
  return mode;
}

constinit thread_local bool thread_is_ending = false;

Recorder* this_threads_recorder();

struct RecorderOwner {
  RecorderOwner() {
    plan_memory_releaser = []() noexcept { this_threads_recorder()->release_memory(); };
  }
  ~RecorderOwner() {
    plan_memory_releaser = nullptr;
    thread_is_ending = true;
    if (current_sink != &recorder) return;
    // A body has called `exit`. Destructors that are still to run may read what it computed.
    current_sink = nullptr;
    try {
      recorder.flush();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a reader is told.
    }
  }

  Recorder recorder;
};

// Null once the thread's own objects are being destroyed; work from then on runs eagerly.
Recorder* this_threads_recorder() {
  if (thread_is_ending) return nullptr;
  return &platform::thread_object<RecorderOwner>().recorder;
}

}  // namespace

FusedScope::FusedScope(const void* site) : exceptions_under_way_(std::uncaught_exceptions()) {
  const Fusion wanted = mode().load(std::memory_order_relaxed);
  if (current_sink != nullptr || wanted == Fusion::off) return;
  Recorder* const recorder = this_threads_recorder();
  if (recorder == nullptr || recorder->is_in_call()) return;
  recorder->begin_call(site, wanted);
  open_ = true;
}

// NOLINTNEXTLINE(bugprone-exception-escape): it throws only when no other exception is under way.
FusedScope::~FusedScope() noexcept(false) {
  if (!open_) return;
  try {
    close();
  } catch (...) {
    if (std::uncaught_exceptions() == exceptions_under_way_) throw;
  }
}

void FusedScope::close() {
  if (std::exchange(open_, false)) this_threads_recorder()->end_call();
}

}  // namespace detail

void set_fusion(Fusion mode) { detail::mode() = mode; }

FusionCounters fusion_counters() {
  const detail::Recorder* recorder = detail::this_threads_recorder();
  return recorder != nullptr ? recorder->counters : FusionCounters{};
}

}  // namespace tapewind
