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
  const Loan none;
  EXPECT_TRUE(refuses([&] { as_eigen<float>(none); }, "the loan is empty"));
}

}  // namespace
}  // namespace tapewind::test
