// tapewind-sweep DEVICE THREADS: our half of bench/sweep-ops. For each case on its input, a line of
// JSON, it prints the microseconds of the op, and of the op with its gradients.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>

#include "ops.hpp"

namespace {

namespace tw = tapewind;
using Clock = std::chrono::steady_clock;

// As `Input.tensor` in bench/comparison/cases.py.
tw::Tensor make_input(const nlohmann::json& input, tw::DType dtype, tw::Device device) {
  tw::Shape shape = input["shape"].get<std::vector<int64_t>>();
  const std::string kind = input["kind"];
  if (kind == "index") return tw::randint(0, input["limit"], shape, {.device = device});
  const bool is_strided = input["strided"];
  if (is_strided) shape[-1] *= 2;
  tw::Tensor x = tw::rand(shape, {.device = device});
  if (kind == "mask") {
    x = x < 0.5;
  } else if (kind == "regular") {
    const int64_t n = shape[-1];
    x = ((x - 0.5) / std::sqrt(n) + tw::eye(n, {.device = device})).to(dtype);
  } else {
    x = (kind == "real" ? 4 * x - 2 : x + 0.5).to(dtype);
  }
  if (is_strided) x = tw::slice(x, -1, 0, shape[-1], 2);
  return x.set_requires_grad(kind != "constant" && kind != "mask");
}

// As `microseconds` in bench/comparison/sweep.py.
double microseconds(const std::function<void()>& step, tw::Device device) {
  const auto time = [&](int count) {
    tw::synchronize(device);
    const auto start = Clock::now();
    for (int i = 0; i < count; ++i) step();
    tw::synchronize(device);
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / count;
  };
  time(1);
  const int count = std::clamp(static_cast<int>(1000 / time(1)), 1, 100);
  return std::min({time(count), time(count), time(count)});
}

std::map<std::string, bench::Call> all_ops() {
  std::map<std::string, bench::Call> ops = bench::swept_ops();
  ops.merge(bench::science_ops());
  return ops;
}

void measure(const nlohmann::json& one, tw::Device device) {
  const std::map<std::string, tw::DType> types{{"bfloat16", tw::DType::bfloat16},
                                               {"float16", tw::DType::float16},
                                               {"float32", tw::DType::float32},
                                               {"float64", tw::DType::float64}};
  const bench::Call call = all_ops().at(one["op"]);
  std::vector<tw::Tensor> inputs;
  std::vector<tw::Tensor> variables;
  for (const auto& input : one["inputs"]) {
    inputs.push_back(make_input(input, types.at(one["dtype"]), device));
    if (inputs.back().requires_grad()) variables.push_back(inputs.back());
  }
  const auto forward = [&] {
    const tw::NoGrad no_grad;
    call(inputs);
  };
  std::cout << microseconds(forward, device);
  if (call(inputs).requires_grad()) {
    const tw::Tensor upstream = tw::rand_like(call(inputs));
    const auto both = [&] {
      call(inputs).backward(upstream);
      for (tw::Tensor& variable : variables) variable.zero_grad();
    };
    std::cout << ' ' << microseconds(both, device);
  }
  std::cout << '\n' << std::flush;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: tapewind-sweep DEVICE THREADS < cases");
  const tw::Device device = tw::device(argv[1]);
  tw::set_num_threads(std::stoi(argv[2]));
  for (std::string line; std::getline(std::cin, line);) {
    measure(nlohmann::json::parse(line), device);
    if (tw::memory_usage(device).cached > (int64_t{2} << 30)) tw::release_cached_memory(device);
  }
} catch (const std::exception& error) {
  std::cerr << "tapewind-sweep: " << error.what() << '\n';
  return 1;
}
