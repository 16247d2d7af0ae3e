// What subscripts cost, and what a write is seen through. tests/peers/indexing_test.py checks what
// they select.
#include "core/values/observer.hpp"
#include "tests/misuse/refusal.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Subscripts, all_places());

TEST_P(Subscripts, WriteToTheVariableAndNotToItsViews) {
  Tensor x = zeros({2, 2}, on_device());
  const Tensor handle = x;
  const Tensor view = x(0);
  x.at(0, Slice{}) = values({1, 2});
  x.at(1) = x.at(0);
  x.at(ellipsis, -1) *= 10;
  x.at(1, 0) -= 4;
  x.at(x > 10) /= 4;
  EXPECT_TRUE(near(handle, {1, 5, -3, 5}));
  EXPECT_TRUE(near(view, {0, 0}));

  Tensor all = x(ellipsis);
  all.at(Slice{}) = 7;
  x.at(Slice{.step = -1}) = x;
  EXPECT_TRUE(near(all, {7, 7, 7, 7}));
  EXPECT_TRUE(near(x, {-3, 5, 1, 5}));
}

TEST_P(Subscripts, ConvertWhatIsAssignedButNotWhatIsAdded) {
  Tensor counts = integers({1, 2, 3});
  counts.at(0) = 7.9;
  counts.at(tensor({2})) = scalar(5.5);
  EXPECT_TRUE(matches(counts, integers({7, 2, 5}), 0));
  EXPECT_REFUSED("would be float32", counts.at(0) += 0.5);
  EXPECT_REFUSED("step of a Slice is 0", counts(Slice{.step = 0}));
  EXPECT_REFUSED("2 ellipses", counts(ellipsis, ellipsis));
  EXPECT_REFUSED("0.5", counts(0.5));
  EXPECT_TRUE(near(counts(Slice{INT64_MAX, INT64_MIN, INT64_MIN}), {5}));
  EXPECT_TRUE(near(counts(Slice{INT64_MIN, INT64_MAX, INT64_MAX}), {7}));
}

TEST_P(Subscripts, RecordALoopOfWrites) {
  const Tensor rate = leaf({2}, {});
  Tensor path = ones(5, on_device());
  for (int t = 1; t < 5; ++t) path.at(t) = rate * path(t - 1);
  EXPECT_TRUE(near(path, {1, 2, 4, 8, 16}));
  EXPECT_TRUE(near(grad(sum(path), {rate})[0], {1 + 4 + 12 + 32}));
}

TEST_P(Subscripts, WriteToAWeightOnlyUnderNoGrad) {
  Tensor weight = leaf({1, 2});
  EXPECT_REFUSED("under NoGrad", weight.at(0) = 0);
  {
    const NoGrad no_grad;
    weight.at(0) = 5;
    weight.at(weight < 3) = 4;
  }
  sum(weight * weight).backward();
  EXPECT_TRUE(near(weight.grad(), {10, 8}));
}

TEST_P(Subscripts, WriteANumberUnderAMaskWithNoRead) {
  struct Reads : detail::Observer {
    void on_read(const detail::Value& /*value*/) override { ++count; }
    int count = 0;
  };
  Tensor x = values({1, -2, 3, -4}, {2, 2});
  const Tensor first = values({1, 0}) > 0;
  {
    Reads reads;
    x.at(x < 0) = 0;
    x.at(Slice{}, first) += sum(x);
    EXPECT_EQ(reads.count, 0);
    EXPECT_TRUE(near(x(x > 0), {5, 7}));
    EXPECT_GT(reads.count, 0);
  }
}

TEST_P(Subscripts, ReadAndWriteRowsWithNoCopyOfTheWhole) {
  Tensor x = zeros({1000, 1000}, on_device());
  x.at(1) = 1;
  reset_peak_memory(device());
  const int64_t before = memory_usage(device()).in_use;
  for (int t = 2; t <= 10; ++t) x.at(t) = x(t - 1) + x[t - 2];
  EXPECT_LT(memory_usage(device()).peak - before, 2'000'000);
  EXPECT_TRUE(near(x(10, 999), {55}));
}

TAPEWIND_SUITE_OF(SteppedTest, SubscriptSteps, all_places());

TEST_P(SubscriptSteps, CopyOnlyThePartThatTheyWrite) {
  const Tensor row = ones(1000, on_device());
  Tensor x = zeros({1000, 1000}, on_device());
  reset_peak_memory(device());
  const int64_t before = memory_usage(device()).in_use;
  for (int round = 0; round < 4; ++round) {
    step([&] {
      for (int t = 0; t < 50; ++t) {
        x.at(t, Slice{}) = row;
        x.at(Slice{}, t) += 1;
        x.at(Slice{1}, 999) = x.at(Slice{0, -1}, 999);
      }
    });
  }
  EXPECT_LT(memory_usage(device()).peak - before, 2'000'000);
  EXPECT_TRUE(near(x(Slice{0, 2}, Slice{0, 2}), {2, 2, 1, 2}));
}

TEST_P(SubscriptSteps, SpareAWeightAfterABadIndex) {
  Tensor weight = leaf({1, 2, 3, 4}, {2, 2});
  const auto slip = [&] {
    const NoGrad no_grad;
    weight.at(integers({0, 1}), integers({0, 2})) = 9;
    weight.at(0) = 8;
  };
  EXPECT_REFUSED("index 2 is out of range", step(slip), synchronize(device()));
  EXPECT_TRUE(near(weight, {1, 2, 3, 4}));
}

TEST(Factories, NeedNoShapeForOneAxis) {
  const std::vector<double> samples{1, 2, 3};
  EXPECT_TRUE(matches(tensor(samples), tensor(samples, {3}), 0));
  EXPECT_EQ(tensor(samples, {.dtype = DType::float32}).dtype(), DType::float32);
  EXPECT_TRUE(matches(tensor({1, 2, 3}), arange(1, 4), 0));
  EXPECT_EQ(tensor(std::vector<bool>()).shape(), Shape{0});
  EXPECT_EQ(tensor(std::span(samples)).shape(), Shape{3});
  for (const Tensor& x :
       {zeros(3), ones(samples.size()), full(3, 1), rand(3), randn(3, {}), randint(0, 2, 3)})
    EXPECT_EQ(x.shape(), Shape{3});
  // Empty braces are still the shape of a scalar.
  for (const Tensor& x : {zeros({}), full({}, 1), tensor({1.0}, {}), tensor(std::vector{1.0}, {})})
    EXPECT_EQ(x.ndim(), 0);
}

}  // namespace
}  // namespace tapewind::test
