// tapewind-bench [--threads=N] [--benchmark_filter=mlp_b16/cpu/fused] [Google Benchmark's flags]
#include <benchmark/benchmark.h>

#include <cstdlib>
#include <iostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness.hpp"

namespace {

// One line per benchmark: the median of its blocks.
class MedianReporter : public benchmark::ConsoleReporter {
 public:
  MedianReporter() : ConsoleReporter(OO_None) {}

  void ReportRuns(const std::vector<Run>& runs) override {
    for (Run run : runs) {
      const bool is_block = run.run_type == Run::RT_Iteration;
      const bool failed = run.iterations == 0;
      if (is_block ? run.repetitions > 1 && !failed : run.aggregate_name != "median") continue;
      run.run_name.min_time = run.run_name.iterations = run.run_name.time_type = "";
      ConsoleReporter::ReportRuns({run});
    }
  }
};

}  // namespace

int main(int argc, char** argv) try {
  constexpr std::string_view threads_flag = "--threads=";
  std::string default_repetitions = "--benchmark_repetitions=5";
  std::vector<char*> arguments{argv[0], default_repetitions.data()};
  int threads = 1;
  for (char* argument : std::span(argv + 1, argv + argc)) {
    if (std::string_view(argument).starts_with(threads_flag)) {
      threads = std::atoi(argument + threads_flag.size());
    } else {
      arguments.push_back(argument);
    }
  }
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data());
  if (benchmark::ReportUnrecognizedArguments(count, arguments.data())) return 2;

  tapewind::set_num_threads(threads);
  benchmark::AddCustomContext("threads", std::to_string(threads));
  bench::add_feedforward_workloads();
  bench::add_recurrent_workloads();
  bench::add_example_workloads();
  bench::add_real_model_workloads();
  bench::add_softmax_workloads();
  bench::add_dynamic_workloads();
  bench::add_loop_workloads();
  bench::add_transform_workloads();
  bench::add_latency_workloads();
#ifdef BENCH_DEVICE_COPY
  if (tapewind::cuda_available()) bench::add_device_copy();
#endif

  MedianReporter reporter;
  const bool ran = benchmark::RunSpecifiedBenchmarks(&reporter) > 0;
  benchmark::Shutdown();
  return ran && !bench::any_failed() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "tapewind-bench: " << error.what() << '\n';
  return 1;
}
