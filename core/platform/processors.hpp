// Which processors the program may use, and how much of them.
#pragma once

#include <filesystem>
#include <optional>
#include <thread>

namespace tapewind::detail {

// These two go by the processors that the program had when the library was loaded. A thread that is
// pinned later speaks for itself alone. The count is at least 1, and otherwise within the quota.
int usable_processors();
void allow_every_processor(std::thread& thread);

// 64 with AVX-512, 32 with AVX2 and FMA, and otherwise 16.
int widest_vector_bytes();

// The tightest CPU quota of the process's control group and those above it, in processors. `root`
// holds /proc and /sys.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace tapewind::detail
