// distributed_job CHECKPOINT [MISHAP RANK]
//
// Trains, from the checkpoint if it is there, saving at every step, and fails unless it ends with
// the weights of one process. The mishap befalls the rank at step 10.
#include <mpi.h>
#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include "tapewind/distributed.hpp"
#include "tests/distributed/problem.hpp"

namespace tapewind::test {
namespace {

constexpr int job_epochs = 3;

void step_after(const std::string& mishap, const Perceptron& model,
                const std::function<void()>& step) {
  if (mishap == "throw") throw std::runtime_error("the sky is falling");
  if (mishap == "kill") std::raise(SIGKILL);
  if (mishap == "exit") std::exit(0);
  if (mishap == "kill-while-saving") {
    const rlimit none{};
    const rlimit part_of_a_checkpoint{4096, 4096};
    setrlimit(RLIMIT_CORE, &none);
    setrlimit(RLIMIT_FSIZE, &part_of_a_checkpoint);
  }
  if (mishap == "skip-half-a-pass") {
    HookHandle hook = register_hook(model.layers[0].weight, [](const Tensor&) { throw 0; });
    try {
      step();
    } catch (int) {
      hook.remove();
    }
  }
  step();
}

Perceptron trained_alone(Device device) {
  Perceptron model(0, device);
  optim::Adam optimizer(model.parameters(), {.lr = 0.01});
  const Batches batches = shuffled_batches(device);
  for (int epoch = 0; epoch < job_epochs; ++epoch) {
    for (const Batch& batch : batches) optimizer.minimize(model.loss(batch));
  }
  return model;
}

void run_job(const std::filesystem::path& file, std::string mishap, int victim) {
  distributed::World world({.bucket_bytes = 600});
  if (world.rank() != victim) mishap.clear();
  const Device device = world.device();
  Perceptron model(world.rank(), device, mishap == "other-model" ? 31 : 30);
  auto optimizer = world.wrap(model, optim::Adam(model.parameters(), {.lr = 0.01}));
  Batches batches = shuffled_batches(device, world.shard());

  int epoch = 0;
  int steps = 0;
  io::Checkpoint checkpoint;
  checkpoint.track("model", model).track("optimizer", optimizer).track("batches", batches);
  checkpoint.track("epoch", epoch).track("steps", steps);
  if (world.any(std::filesystem::exists(file))) checkpoint.load(file);
  if (world.is_first()) std::cout << world.size() << " ranks start at step " << steps << std::endl;

  for (; epoch < job_epochs; ++epoch) {
    for (const Batch& batch : batches) {
      if (steps == 10 && mishap == "return") return;
      step_after(steps == 10 ? mishap : "", model,
                 [&] { fused([&] { optimizer.minimize(model.loss(batch)); }); });
      ++steps;
      if (world.is_first()) checkpoint.save(file);
      world.barrier();  // So that the step of the last checkpoint is known.
    }
  }
  const double difference = largest_difference(model, trained_alone(device));
  if (world.is_first()) std::cout << "the weights are off by " << difference << '\n';
  if (!(difference < 1e-10)) throw std::runtime_error("these are not the weights of one process");
}

}  // namespace
}  // namespace tapewind::test

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string mishap = arguments.size() > 1 ? arguments[1] : "";
  if (mishap == "own-mpi") MPI_Init(&argc, &argv);
  tapewind::test::run_job(arguments.at(0), mishap,
                          arguments.size() > 2 ? std::stoi(arguments[2]) : 0);
  if (mishap == "own-mpi") MPI_Finalize();
} catch (const std::exception& error) {
  std::cerr << "error: " + std::string(error.what()) + "\n";
  return 1;
}
