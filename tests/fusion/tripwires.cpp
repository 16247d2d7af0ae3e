#include "tests/fusion/tripwires.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <string_view>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || !defined(__GLIBC__)
#define TAPEWIND_NO_TRIPWIRES
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TAPEWIND_NO_TRIPWIRES
#endif
#endif

namespace tapewind::test {
namespace {

struct Trip {
  Callers Trips::*kind;
  const void* caller;
};

struct TripLog {
  std::array<Trip, std::size_t{1} << 16> trips;
  std::size_t count = 0;
};

constinit thread_local TripLog* open_log = nullptr;

// Inlined, so that the return address is that of the replaced function.
[[maybe_unused, gnu::always_inline]] inline void trip(Callers Trips::*kind) {
  if (open_log == nullptr) return;
  if (open_log->count == open_log->trips.size()) std::abort();
  open_log->trips[open_log->count++] = {kind, __builtin_return_address(0)};
}

template <class Function>
Function* original(Function* /*replacement*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

Trips trips_during(const std::function<void()>& body) {
  static TripLog log;
  log.count = 0;
  {
    struct Opening {
      Opening() { open_log = &log; }
      ~Opening() { open_log = nullptr; }
    } const opening;
    body();
  }
  Trips trips;
  for (const auto [kind, caller] : std::span(log.trips).first(log.count)) {
    Dl_info place{};
    const std::string_view file = dladdr(caller, &place) != 0 ? place.dli_fname : "";
    if (file.find("libcuda.so") != std::string_view::npos) continue;
    const auto offset = static_cast<const char*>(caller) - static_cast<char*>(place.dli_fbase);
    (trips.*kind).push_back(fmt::format("{}+{:#x}", file, offset));
  }
  return trips;
}

#ifdef TAPEWIND_NO_TRIPWIRES
const bool tripwires_work = false;
#else
const bool tripwires_work = true;

template <class... More>
struct DeviceAllocator {
  static int replacement(void** block, std::size_t bytes, More... more) {
    trip(&Trips::device);
    return real(block, bytes, more...);
  }
  static void* replace(void* found) {
    real = reinterpret_cast<decltype(real)>(found);
    return reinterpret_cast<void*>(&replacement);
  }
  static inline decltype(&replacement) real = nullptr;
};

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
// Every form of operator new ends in one of these.
extern "C" {

void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept {
  trip(&Trips::heap);
  return __libc_malloc(bytes);
}

void* calloc(std::size_t count, std::size_t bytes) noexcept {
  trip(&Trips::heap);
  return __libc_calloc(count, bytes);
}

void* realloc(void* block, std::size_t bytes) noexcept {
  trip(&Trips::heap);
  return __libc_realloc(block, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  trip(&Trips::heap);
  return __libc_memalign(alignment, bytes);
}

int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  trip(&Trips::heap);
  *block = __libc_memalign(alignment, bytes);
  return *block != nullptr ? 0 : ENOMEM;
}

// The library looks CUDA's functions up by name, and the linker sends those calls here.
void* __real_dlsym(void* library, const char* name);
void* __wrap_dlsym(void* library, const char* name) {
  void* const found = __real_dlsym(library, name);
  if (name == std::string_view("cudaMalloc")) return DeviceAllocator<>::replace(found);
  if (name == std::string_view("cudaHostAlloc")) return DeviceAllocator<unsigned>::replace(found);
  return found;
}

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static auto* const lock = original(pthread_mutex_lock, "pthread_mutex_lock");
  trip(&Trips::locks);
  return lock(mutex);
}

int pthread_rwlock_rdlock(pthread_rwlock_t* mutex) noexcept {
  static auto* const lock = original(pthread_rwlock_rdlock, "pthread_rwlock_rdlock");
  trip(&Trips::locks);
  return lock(mutex);
}

int pthread_rwlock_wrlock(pthread_rwlock_t* mutex) noexcept {
  static auto* const lock = original(pthread_rwlock_wrlock, "pthread_rwlock_wrlock");
  trip(&Trips::locks);
  return lock(mutex);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#endif

}  // namespace tapewind::test
