// The method of protocol.py, for a peer in C++.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

namespace peer {

using Step = std::function<void()>;

class Stopwatch {
 public:
  Stopwatch(std::string runner, std::function<void()> wait_for_device)
      : runner_(std::move(runner)), wait_for_device_(std::move(wait_for_device)) {}

  void report(const std::string& workload, const Step& step) const {
    const std::int64_t count = warm_up(step);
    if (!workload.starts_with("latency_")) return print(workload, sample(step, count, 5)[2]);
    std::vector<double> medians;
    std::vector<double> tails;
    for (int run = 0; run < 5; ++run) {
      const std::vector<double> times = sample(step, 1, 10'000);
      medians.push_back(times[5'000]);
      tails.push_back(times[9'990]);
    }
    std::sort(medians.begin(), medians.end());
    std::sort(tails.begin(), tails.end());
    print(workload, medians[2]);
    print(workload + "_p999", tails[2]);
  }

 private:
  double seconds_for(const Step& step, std::int64_t count) const {
    const auto start = std::chrono::steady_clock::now();
    for (std::int64_t i = 0; i < count; ++i) step();
    wait_for_device_();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  // Returns how many steps fill a block.
  std::int64_t warm_up(const Step& step) const {
    seconds_for(step, 3);
    std::int64_t count = 1;
    for (double warm = 0; warm < 0.2;) {
      const double seconds = seconds_for(step, count);
      warm += seconds;
      if (seconds < 0.05) count += count / 2 + 1;
    }
    return count;
  }

  // Microseconds per step in each of `blocks` blocks of `count` steps, shortest first.
  std::vector<double> sample(const Step& step, std::int64_t count, int blocks) const {
    std::vector<double> times(blocks);
    for (double& time : times) time = seconds_for(step, count) * 1e6 / static_cast<double>(count);
    std::sort(times.begin(), times.end());
    return times;
  }

  void print(const std::string& workload, double microseconds) const {
    std::cout << workload << ' ' << runner_ << ' ' << microseconds << std::endl;
  }

  std::string runner_;
  std::function<void()> wait_for_device_;
};

}  // namespace peer
