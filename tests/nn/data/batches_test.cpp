#include <algorithm>
#include <numeric>
#include <thread>

#include "core/platform/thread_object.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

using Order = std::vector<int64_t>;

Order counting_to(int64_t count) {
  Order numbers(static_cast<std::size_t>(count));
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

// Row i's target is i, and so is each of its `width` inputs.
Batch numbered_rows(int64_t rows, int64_t width, Device device) {
  const Tensor targets = tensor(counting_to(rows), {rows}, {.device = device});
  return {expand(unsqueeze(targets.to(DType::float32), 1), {rows, width}), targets};
}

// The rows of one pass, which must come in full batches but for the last, on `device`.
Order rows_served(const Batches& batches, int64_t size, Device device) {
  Order order;
  std::vector<Batch> kept;
  for (const Batch& batch : batches) kept.push_back(batch);
  EXPECT_EQ(std::ssize(kept), batches.size());
  for (const auto& [x, y] : kept) {
    EXPECT_TRUE(y.size(0) == size || &y == &kept.back().targets);
    EXPECT_EQ(x.device(), device);
    EXPECT_TRUE(near(sum(ne(x, unsqueeze(y, 1))), {0}));
    for (const int64_t row : y.to_vector<int64_t>()) order.push_back(row);
  }
  return order;
}

TAPEWIND_SUITE(BatchesOfData, all_places());

TEST_P(BatchesOfData, ServeEveryRowOnceFromTheHostOrTheDevice) {
  // The widest data takes several uploads.
  for (const int64_t width : {1, 500, 30000}) {
    for (const Device home : {cpu(), device()}) {
      const auto [x, y] = numbered_rows(100, width, home);
      EXPECT_EQ(rows_served(Batches(x, y, {.size = 7}), 7, home), counting_to(100));
      EXPECT_EQ(rows_served(Batches(x, y, {7, false, device()}), 7, device()), counting_to(100));

      manual_seed(5);
      const Batches shuffled(x, y, {7, true, device()});
      const Order first = rows_served(shuffled, 7, device());
      EXPECT_NE(rows_served(shuffled, 7, device()), first);
      manual_seed(5);
      EXPECT_EQ(first, randperm(100).to_vector<int64_t>());
    }
  }
}

TEST_P(BatchesOfData, MayBeLargerThanTheDataOrHaveNone) {
  const auto [x, y] = numbered_rows(3, 2, cpu());
  EXPECT_EQ(rows_served(Batches(x, y, {INT64_MAX, false, device()}), 3, device()), counting_to(3));
  const Batches none(zeros({0, 2}), zeros({0}), {4, true, device()});
  EXPECT_TRUE(rows_served(none, 4, device()).empty());
}

TEST_P(BatchesOfData, SurviveAPassLeftEarlyAndLaterChangesToTheData) {
  auto [x, y] = numbered_rows(100, 30000, cpu());
  const Batches batches(x, y, {7, false, device()});
  y += 1;
  EXPECT_TRUE(near(batches.begin()->targets[6], {6}));
  EXPECT_EQ(rows_served(batches, 7, device()), counting_to(100));
}

TEST_P(BatchesOfData, EachHaveABackwardPassOfTheirOwn) {
  const Tensor data = tensor({1.0, 2.0, 3.0, 4.0, 5.0}, {5}, {.requires_grad = true});
  for (const auto& [x, y] : Batches(data, zeros({5}), {2, true, device()})) sum(x * x).backward();
  EXPECT_TRUE(near(data.grad(), {2, 4, 6, 8, 10}));
}

TEST_P(BatchesOfData, RefuseDataThatDoesNotPairUp) {
  EXPECT_TRUE(refuses([] { Batches(zeros({3, 2}), zeros({4})); }, "[3, 2] but targets is [4]"));
  EXPECT_TRUE(refuses([] { Batches(scalar(1), scalar(1)); }, "their first axes"));
  EXPECT_TRUE(refuses([] { Batches(zeros({3}), zeros({3}), {.size = 0}); }, "size is 0"));
  EXPECT_TRUE(refuses([] { Batches(zeros({3}), zeros({3}), {.device = cuda(4096)}); }, "cuda"));
}

TEST(ShardedBatches, AreServedWhileTheirThreadEnds) {
  struct LastPass {
    void run() const {
      for (const Batch& batch : Batches(ones({4}), ones({4}), {.size = 2, .shard = {0, 2}})) {
        *rows += batch.inputs.numel();
      }
    }
    ~LastPass() { run(); }
    int64_t* rows = nullptr;
  };
  int64_t rows = 0;
  std::thread([&] {
    auto& last = detail::platform::thread_object<LastPass>();
    last.rows = &rows;
    last.run();
  }).join();
  EXPECT_EQ(rows, 4);
}

}  // namespace
}  // namespace tapewind::test
