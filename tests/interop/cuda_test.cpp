// A user's own stream and kernel.
#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include "tapewind/borrow.hpp"
#include "tapewind/kernel.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

#if CUDART_VERSION >= 12080  // Before it, the runtime cannot load a kernel.
TAPEWIND_SUITE(OwnGpuKernel, (std::vector<Place>{{cuda()}, {cuda(), true}}));

// What nvcc would have made of it. Null if that fails.
cudaKernel_t cube_kernel() {
  const char* source = R"(extern "C" __global__ void cube(const float* x, float* y) {
    y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x] * x[threadIdx.x];
  })";
  cudaDeviceProp gpu{};
  cudaGetDeviceProperties(&gpu, 0);
  const std::string flag = std::string("-arch=sm_") + std::to_string(10 * gpu.major + gpu.minor);
  const char* flags = flag.c_str();
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source, "cube.cu", 0, nullptr, nullptr);
  nvrtcCompileProgram(program, 1, &flags);
  std::size_t size = 0;
  nvrtcGetCUBINSize(program, &size);
  std::string code(size, '\0');
  nvrtcGetCUBIN(program, code.data());
  nvrtcDestroyProgram(&program);
  cudaLibrary_t library = nullptr;
  cudaLibraryLoadData(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
  cudaKernel_t kernel = nullptr;
  cudaLibraryGetKernel(&kernel, library, "cube");
  return kernel;
}

TEST_P(OwnGpuKernel, RunsBetweenTheLibrarys) {
  cudaKernel_t kernel = cube_kernel();
  ASSERT_NE(kernel, nullptr);
  const Tensor cubes =
      run_kernel("cube", {values({0, 1, 2}) + 1}, {3}, DType::float32, [&](const Launch& launch) {
        const auto* x = launch.input<float>(0);
        auto* y = launch.output<float>();
        std::array<void*, 2> arguments{&x, &y};
        cudaLaunchKernel(kernel, 1, 3, arguments.data(), 0, launch.stream());
      });
  EXPECT_TRUE(near(cubes * 2, {2, 16, 54}));
  EXPECT_TRUE(refuses([] { set_cuda_stream(cuda(), nullptr); }, "default stream"));
}
#endif

// Whether the user's writes on their stream are in order with the library's reads.
bool works_on_a_users_stream() {
  cudaStream_t stream = nullptr;
  cudaStream_t another = nullptr;
  cudaStreamCreate(&stream);
  cudaStreamCreate(&another);
  set_cuda_stream(cuda(), stream);

  constexpr int64_t count = 1 << 22;
  void* memory = nullptr;
  cudaMalloc(&memory, count);
  const Tensor bytes = borrow(memory, DType::uint8, {count}, {.device = cuda()});
  Tensor total = scalar(0, {DType::int64, cuda()});
  for (int step = 1; step <= 5; ++step) {
    cudaMemsetAsync(memory, step, count, stream);
    fused([&] { total += sum(bytes); });
  }
  return cuda_stream(cuda()) == stream && total.item<int64_t>() == 15 * count &&
         refuses([&] { set_cuda_stream(cuda(), another); }, "already in use");
}

class OwnStreamDeathTest : public ::testing::Test {
 protected:
  void SetUp() override { require_cuda(); }
};

// In a new process, since a GPU takes a stream only when it starts.
TEST_F(OwnStreamDeathTest, CarriesAllWorkOn_cuda) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(works_on_a_users_stream() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tapewind::test
