#include "tapewind/dlpack.hpp"
#include "tapewind/eigen.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

template <class Matrix>
concept Borrowable = requires {
  borrow(std::declval<Matrix>());
};
static_assert(Borrowable<const Eigen::MatrixXf&> && !Borrowable<Eigen::MatrixXf>);

TEST(EigenBridge, BorrowsEitherOrderAndBlocks) {
  Eigen::MatrixXd columns{{1, 2, 3}, {4, 5, 6}};
  const Eigen::Matrix<double, 2, 3, Eigen::RowMajor> rows = columns;
  EXPECT_TRUE(matches(borrow(columns), borrow(rows), 0));
  EXPECT_TRUE(near(borrow(rows), {1, 2, 3, 4, 5, 6}));
  EXPECT_TRUE(near(borrow(columns.rightCols(2)), {2, 3, 5, 6}));
  EXPECT_TRUE(near(borrow(columns.transpose()), {1, 4, 2, 5, 3, 6}));

  const Tensor row = borrow(columns.row(1));
  columns(1, 2) = 9;
  EXPECT_EQ(row.shape(), Shape{3});
  EXPECT_TRUE(near(row, {4, 5, 9}));
}

TEST(EigenBridge, MapsALoanWithAnyStrides) {
  const Tensor x = tensor({1., 2., 3., 4., 5., 6.}, {2, 3});
  const Loan flipped = lend(transpose(x, 0, 1));
  EXPECT_TRUE(as_eigen<float>(flipped) == (Eigen::MatrixXf{{1, 4}, {2, 5}, {3, 6}}));
  const Loan column = lend(select(x, 1, 2));
  as_eigen<float>(column)(1, 0) = 0;
  EXPECT_TRUE(near(x, {1, 2, 3, 4, 5, 0}));
  EXPECT_TRUE(refuses([&] { as_eigen<double>(column); }, "must be float64"));
}

TAPEWIND_SUITE(DLPack, all_places());

TEST_P(DLPack, CarriesEveryTypeBothWaysInPlace) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64,
                            DType::bfloat16, DType::float16, DType::float32, DType::float64}) {
    const Tensor x = transpose(slice(values({0, 1, 0, 0, 1, 1}, {2, 3}, dtype), 1, 1, 3), 0, 1);
    DLManagedTensor* managed = to_dlpack(x);
    const DLTensor& array = managed->dl_tensor;
    EXPECT_EQ(array.device.device_type, device() == cpu() ? kDLCPU : kDLCUDA);
    EXPECT_EQ(array.dtype.bits, 8 * size_of(dtype));
    EXPECT_EQ(std::vector(array.strides, array.strides + 2), (std::vector<int64_t>{1, 3}));
    const Tensor back = from_dlpack(managed);
    EXPECT_TRUE(matches(back, x, 0));
    EXPECT_EQ(lend(back).first, lend(x).first);
  }
}

TEST(DLPackSender, IsReleasedOnceEvenOnAnError) {
  std::array<float, 3> memory{1, 2, 3};
  int64_t size = 2;
  int released = 0;
  DLManagedTensor managed{{memory.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 4},
                          &released,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor x = from_dlpack(&managed);
  EXPECT_TRUE(near(x, {2, 3}));
  EXPECT_EQ(released, 0);
  x = {};
  EXPECT_EQ(released, 1);

  managed.dl_tensor.dtype.lanes = 4;
  EXPECT_TRUE(refuses([&] { from_dlpack(&managed); }, "4 lanes"));
  managed.dl_tensor.device.device_type = kDLVulkan;
  EXPECT_TRUE(refuses([&] { from_dlpack(&managed); }, "neither the CPU nor"));
  EXPECT_EQ(released, 3);
}

}  // namespace
}  // namespace tapewind::test
