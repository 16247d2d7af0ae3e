#include "tapewind/borrow.hpp"

#include <numeric>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Borrow, (std::vector<Place>{{cpu()}, {cpu(), true}}));
TAPEWIND_SUITE(Lend, all_places());

TEST_P(Borrow, IsReadBeforeAnOpReturns) {
  std::vector<float> memory{1, 2, 3, 4, 5, 6};
  const Tensor x = borrow(std::span(memory), {2, -1});
  const Tensor before = x * 2;
  memory[0] = 10;
  const Tensor after = x * 2;
  memory[0] = 100;
  EXPECT_TRUE(near(before[0], {2, 4, 6}));
  EXPECT_TRUE(near(after[0], {20, 4, 6}));
  EXPECT_TRUE(near(transpose(x, 0, 1)[0], {100, 4}));
}

TEST_P(Borrow, TakesAnyStridesAndAlignment) {
  std::vector<double> memory(80);
  std::iota(memory.begin(), memory.end(), 0);
  for (int first = 0; first < 9; ++first) {
    const double* start = memory.data() + first;
    EXPECT_TRUE(near(borrow(start, {2, 2}, {.strides = {1, 5}}) - first, {0, 5, 1, 6}));
    EXPECT_TRUE(near(borrow(start, {3}, {.strides = {0}}) - first, {0, 0, 0}));
    EXPECT_TRUE(
        near(matmul(borrow(start, {64}), ones({64}, {DType::float64})), {2016. + 64 * first}));
  }
  EXPECT_EQ(borrow<float>(nullptr, {0, 3}).shape(), (Shape{0, 3}));
}

TEST_P(Borrow, IsNeverWrittenTo) {
  alignas(64) std::array<float, 2> memory{1, 2};
  Tensor weight = borrow(memory.data(), {2});
  weight.set_requires_grad();
  optim::SGD({weight}, {.lr = 1}).minimize(sum(weight));
  EXPECT_TRUE(near(weight, {0, 1}));

  Tensor total = borrow(memory.data(), {2});
  total += 1;
  EXPECT_TRUE(near(total, {2, 3}));
  EXPECT_EQ(memory, (std::array<float, 2>{1, 2}));

  total.assign(borrow(memory.data(), {2}));
  memory[0] = 7;
  EXPECT_TRUE(near(total, {1, 2}));
}

TEST_P(Borrow, HoldsItsOwnerWhileAViewOrTheTapeNeedsIt) {
  auto memory = std::make_shared<std::vector<float>>(4, 3);
  const std::weak_ptr watch = memory;
  const float* first = memory->data();
  const Tensor weight = leaf({1, 1});
  Tensor loss = sum(weight * borrow(first, {2, 2}, {.owner = std::move(memory)})[1]);
  EXPECT_FALSE(watch.expired());
  loss.backward();
  EXPECT_TRUE(near(weight.grad(), {3, 3}));
  loss = {};
  EXPECT_TRUE(watch.expired());
}

TEST_P(Borrow, RefusesWhatCannotBeAnArray) {
  std::array<float, 4> memory{};
  const float* first = memory.data();
  EXPECT_TRUE(refuses([&] { borrow(std::span(memory), {5}); }, "4 elements do not fill"));
  EXPECT_TRUE(refuses([&] { borrow<float>(nullptr, {1}); }, "null"));
  EXPECT_TRUE(refuses([&] { borrow(first, {2, 2}, {.strides = {1}}); }, "each axis needs one"));
  EXPECT_TRUE(refuses([&] { borrow(first, {2}, {.strides = {-1}}); }, "negative"));
  EXPECT_TRUE(refuses([&] { borrow(first, {3}, {.strides = {INT64_MAX / 2}}); }, "addressed"));
  EXPECT_TRUE(
      refuses([&] { borrow(reinterpret_cast<const char*>(first) + 1, DType::float32, {1}); },
              "not aligned"));
}

TEST_P(Lend, OutlivesTheTensorAndItsUpdates) {
  Tensor x = values({1, 2, 3, 4, 5, 6}, {2, 1, 3}) * 2;
  const Loan loan = lend(x);
  x += 1;
  EXPECT_TRUE(near(x[0], {3, 5, 7}));
  x = {};
  EXPECT_EQ(loan.strides, (Shape{3, 3, 1}));
  const Tensor back = borrow(loan.first, loan.dtype, loan.shape, {loan.strides, loan.device});
  EXPECT_TRUE(near(back, {2, 4, 6, 8, 10, 12}));
  EXPECT_EQ(lend(back).first, loan.first);
}

TEST_P(Borrow, ALoanGivesASpanToWriteThrough) {
  const Tensor x = zeros({2, 2});
  const Tensor before = x + 1;
  const Loan loan = lend(x);
  loan.span<float>()[3] = 5;
  EXPECT_TRUE(near(before, {1, 1, 1, 1}));
  EXPECT_TRUE(near(x + 1, {1, 1, 1, 6}));
  EXPECT_TRUE(refuses([&] { loan.span<double>(); }, "float32, not float64"));
  const Loan columns = lend(transpose(x, 0, 1));
  EXPECT_TRUE(refuses([&] { columns.span<float>(); }, "not row-major"));
}

}  // namespace
}  // namespace tapewind::test
