#include "harness.hpp"

#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>
#include <vector>

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;
using Measure = void (*)(benchmark::State&, const Step&, tw::Device);

bool failed = false;

void run_block(const Step& step, int64_t count, tw::Device device) {
  for (int64_t i = 0; i < count; ++i) step();
  tw::synchronize(device);
}

void warm_up(const Step& step, tw::Device device) {
  run_block(step, 3, device);
  const auto end = Clock::now() + std::chrono::duration<double>(warm_up_seconds);
  for (int64_t count = 1; Clock::now() < end; count += count / 2 + 1) {
    run_block(step, count, device);
  }
}

// Google Benchmark calls a benchmark many times. The latest workload stays alive and warm between
// those calls, and is freed before the next is made.
const Step& warm_step(const std::string& name, const Setup& setup, tw::Device device, bool fuse) {
  static std::string current_name;
  static Step current;
  if (name == current_name) return current;

  current_name.clear();
  current = nullptr;
  tw::manual_seed(0);
  current = setup(device);
  if (fuse) current = [body = std::move(current)] { return tw::fused(body); };
  warm_up(current, device);
  current_name = name;
  return current;
}

void measure_throughput(benchmark::State& state, const Step& step, tw::Device device) {
  while (state.KeepRunningBatch(state.max_iterations)) {
    run_block(step, state.max_iterations, device);
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["host_peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
  state.counters["peak_MiB"] = static_cast<double>(tw::memory_usage(device).peak) / (1 << 20);
}

void measure_latency(benchmark::State& state, const Step& step, tw::Device /*device*/) {
  std::vector<double> times;
  times.reserve(state.max_iterations);
  while (state.KeepRunning()) {
    const auto start = Clock::now();
    step();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  state.counters["p50_us"] = times[times.size() / 2];
  state.counters["p999_us"] = times[times.size() * 999 / 1000];
}

auto* add(const std::string& workload, const Setup& setup, tw::Device device, bool fuse,
          Measure measure) {
  const std::string name =
      workload + (device == tw::cpu() ? "/cpu" : "/cuda") + (fuse ? "/fused" : "/eager");
  const auto run = [=](benchmark::State& state) {
    try {
      const Step& step = warm_step(name, setup, device, fuse);
      measure(state, step, device);
      if (!std::isfinite(tw::sum(step()).item<double>())) {
        throw std::runtime_error("the result is not finite");
      }
    } catch (const std::exception& error) {
      failed = true;
      state.SkipWithError(error.what());
    }
  };
  return benchmark::RegisterBenchmark(name.c_str(), run)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

void add_throughput(const std::string& name, On devices, const Setup& setup) {
  for (const tw::Device device : {tw::cpu(), tw::cuda()}) {
    if (device == tw::cpu() ? devices == On::gpu : devices == On::cpu || !tw::cuda_available()) {
      continue;
    }
    for (const bool fuse : {false, true}) {
      add(name, setup, device, fuse, measure_throughput)->MinTime(block_seconds);
    }
  }
}

void add_latency(const std::string& name, const Setup& setup) {
  for (const bool fuse : {false, true}) {
    add(name, setup, tw::cpu(), fuse, measure_latency)->Iterations(10'000);
  }
}

bool any_failed() { return failed; }

}  // namespace bench
