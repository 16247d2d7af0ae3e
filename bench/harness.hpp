// How a workload becomes the benchmarks "<name>/<cpu|cuda>/<eager|fused>".
#pragma once

#include <functional>
#include <string>
#include <tapewind/tapewind.hpp>

namespace bench {

namespace tw = tapewind;

// One timed unit. Its result, and the gradients that it leaves in its leaves, are still held when a
// `fused` body around it ends, so none of its work can be dropped as dead.
using Step = std::function<tw::Tensor()>;
// Makes a workload's model and data. Not timed.
using Setup = std::function<Step(tw::Device)>;

enum class On { cpu, gpu, both };

// Times blocks of steps, each block ending with a wait for the device.
void add_throughput(const std::string& name, On devices, const Setup& setup);
// Times single steps on the CPU, and reports their median and 99.9th percentile.
void add_latency(const std::string& name, const Setup& setup);
// Whether a workload has thrown or has produced a number that is not finite.
bool any_failed();

void add_feedforward_workloads();
void add_recurrent_workloads();
void add_example_workloads();
void add_real_model_workloads();
void add_softmax_workloads();
void add_dynamic_workloads();
void add_loop_workloads();
void add_transform_workloads();
void add_latency_workloads();
void add_device_copy();

// The least time of one block, and of the warm-up before the first. bench/peers uses the same.
inline constexpr double block_seconds = 0.05;
inline constexpr double warm_up_seconds = 0.2;

}  // namespace bench
