#include "tapewind/kernel.hpp"

#include <numeric>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(OwnKernel, (std::vector<Place>{{cpu()}, {cpu(), true}}));

Tensor running_total(const Tensor& x) {
  return run_kernel("running_total", {x}, x.shape(), DType::float32,
                    [count = x.numel()](const Launch& launch) {
                      const auto* first = launch.input<float>(0);
                      std::partial_sum(first, first + count, launch.output<float>());
                    });
}

TEST_P(OwnKernel, SeesRowMajorInputsInOrderWithOtherOps) {
  const Tensor x = transpose(values({1, 2, 3, 4}, {2, 2}) * 10, 0, 1);
  EXPECT_TRUE(near(running_total(x) + 1, {11, 41, 61, 101}));
  EXPECT_TRUE(refuses([&] { running_total(x.to(DType::int64)); },
                      "running_total: the kernel takes as float32 an array that is int64"));
}

TEST(CudaStream, IsRefusedWhereThereCanBeNone) {
  EXPECT_EQ(cuda_stream(cpu()), nullptr);
  EXPECT_TRUE(refuses([] { set_cuda_stream(cpu(), nullptr); }, "not a GPU"));
}

}  // namespace
}  // namespace tapewind::test
