#include "core/platform/processors.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include "core/platform/system.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tapewind::detail {
namespace {

namespace fs = std::filesystem;

const platform::Processors& program_processors() {
  static const platform::Processors all =
      platform::processors_of_main_thread() | platform::processors_of_this_thread();
  return all;
}

[[gnu::constructor(101)]] void note_processors_at_load() { program_processors(); }

// Version 1 of control groups has a hierarchy per controller, and version 2 one for them all.
enum class Cgroups { v1, v2 };

bool lists_cpu(const std::string& controllers) {
  return std::string(",").append(controllers).append(",").find(",cpu,") != std::string::npos;
}

// The lines are "id:controllers:path".
std::optional<fs::path> own_group(const fs::path& root, Cgroups version) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, path;
  while (getline(file, id, ':') && getline(file, controllers, ':') && getline(file, path)) {
    if (version == Cgroups::v1 ? lists_cpu(controllers) : controllers.empty()) return path;
  }
  return {};
}

// "No limit" is -1 in version 1, and "max" in version 2.
std::optional<double> quota_of(const fs::path& group, Cgroups version) {
  double quota = 0;
  double period = 0;
  if (version == Cgroups::v1) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  } else {
    std::ifstream(group / "cpu.max") >> quota >> period;
  }
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

int usable_processors() {
  static const int usable = [] {
    const auto allowed = static_cast<unsigned>(program_processors().count());
    const double count = allowed > 0 ? allowed : std::thread::hardware_concurrency();
    return std::max(static_cast<int>(std::min(count, cpu_quota().value_or(count))), 1);
  }();
  return usable;
}

void allow_every_processor(std::thread& thread) {
  platform::set_processors(thread, program_processors());
}

int widest_vector_bytes() {
#if defined(__x86_64__)
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned basic = 0, extended = 0, saved = 0, a = 0, b = 0, c = 0, d = 0;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid_count(7, 0, &a, &extended, &c, &d);
  if (!has(basic, bit_OSXSAVE | bit_FMA | bit_F16C) || !has(extended, bit_AVX2)) return 16;
  // Which registers the system saves when it switches threads.
  asm volatile("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  if (has(saved, 0xE6) && has(extended, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL | bit_AVX512BW))
    return 64;
  if (has(saved, 0x06)) return 32;
#endif
  return 16;
}

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    // "id parent device top mount_point ... - type source options". In a container, the top of what
    // is mounted is often the container's own group.
    std::string unused, top, mount_point, type, options;
    std::istringstream(line) >> unused >> unused >> unused >> top >> mount_point;
    std::istringstream(line.substr(line.find(" - ") + 1)) >> unused >> type >> unused >> options;
    if (type != "cgroup2" && !(type == "cgroup" && lists_cpu(options))) continue;
    const Cgroups version = type == "cgroup" ? Cgroups::v1 : Cgroups::v2;
    const std::optional<fs::path> own = own_group(root, version);
    if (!own) continue;

    fs::path group = root / fs::path(mount_point).relative_path();
    for (const fs::path& step : "." / own->lexically_relative(top)) {
      if (step == "..") break;
      if (const std::optional<double> quota = quota_of(group /= step, version)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

}  // namespace tapewind::detail
