#include <cuda_runtime_api.h>

#include <thread>

#include "core/instructions/backend.hpp"
#include "tapewind/kernel.hpp"
#include "tests/backends/cuda/fake_runtime.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

const TensorOptions on_the_t4{DType::float32, cuda(1)};

// Death tests run first, so this one's child has not yet looked at the machine.
TEST(OldGpuDeathTest, LeavesAutoToTheCpu) {
  const auto takes_the_cpu = [] {
    fake::gpu_count = 1;
    return device("auto") == cpu() && !cuda_available();
  };
  EXPECT_EXIT(std::_Exit(takes_the_cpu() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(OldGpu, IsPassedOverOrRefused) {
  EXPECT_EQ(device("auto"), cuda(1));
  EXPECT_TRUE(refuses([] { device("cuda:0"); }, "compute capability 3.5"));
  EXPECT_FALSE(fake::has_context[0]);
}

TEST(SecondGpu, MakesNoContextOnTheFirst) {
  // A thread's plans end with it.
  std::thread([] {
    Tensor x = ones({4}).to(cuda(1));
    for (int step = 0; step < 4; ++step) fused([&] { x = x * x + 1; });
    x.to(cpu());

    detail::Backend& gpu = detail::backend_for(cuda(1));
    const auto queue = gpu.make_upload_queue();
    void* const batch = gpu.allocate(64);
    for (const std::size_t bytes : {8, 16, 32, 64}) {
      queue->prepare(bytes);
      queue->send();
      queue->receive(batch);
    }
    gpu.release(batch, 64);
    gpu.finish();

    int current = -1;
    cudaGetDevice(&current);
    EXPECT_EQ(current, 0);
  }).join();
  release_cached_memory(cuda(1));
  EXPECT_GT(fake::graph_launches, 0);
  EXPECT_TRUE(fake::has_context[1]);
  EXPECT_FALSE(fake::has_context[0]);
}

TEST(UsersError, IsLeftForThemToFind) {
  ASSERT_EQ(cudaSetDevice(99), cudaErrorInvalidDevice);
  EXPECT_NE(cuda_stream(cuda(1)), nullptr);
  exp(ones({4}, on_the_t4)).to(cpu());
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
}

TEST(UsersError, IsNotBlamedOnTheirNextKernelNorHidesItsFailure) {
  const auto run_after_an_error = [](const std::function<void(const Launch&)>& kernel) {
    cudaSetDevice(99);
    run_kernel("mine", {ones({4}, on_the_t4)}, {4}, DType::float32, kernel);
  };
  EXPECT_NO_THROW(run_after_an_error([](const Launch&) {}));
  EXPECT_TRUE(refuses([&] { run_after_an_error([](const Launch&) { cudaSetDevice(99); }); },
                      "launching a user's kernel failed"));
}

}  // namespace
}  // namespace tapewind::test
