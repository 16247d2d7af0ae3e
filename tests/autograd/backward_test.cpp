// What the tape records, and what a backward pass gives.
#include <thread>

#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Tape, all_places());

TEST_P(Tape, AddsUpEveryPathToALeaf) {
  const Tensor x = leaf({2}, {});
  const Tensor y = 3 * x;
  (y * y + y).backward();
  EXPECT_TRUE(near(x.grad(), {39}));
  EXPECT_FALSE(y.grad().defined());
}

TEST_P(Tape, VisitsEachEntryOnceHoweverManyPathsLeadThere) {
  const Tensor start = leaf({1}, {}, DType::float64);
  Tensor v = start;
  for (int i = 0; i < 200; ++i) v = v + v;
  v.backward();
  EXPECT_TRUE(near(start.grad(), {0x1p200}, 0));
}

TEST_P(Tape, AccumulatesWithoutChangingGradientsReadEarlier) {
  Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor upstream = values({1, 10});
  (a + b).backward(upstream);
  const Tensor first = a.grad();
  (a * a).backward(upstream);
  EXPECT_TRUE(near(a.grad(), {3, 50}));
  for (const Tensor& unchanged : {first, b.grad(), upstream}) EXPECT_TRUE(near(unchanged, {1, 10}));
  a.zero_grad();
  EXPECT_FALSE(a.grad().defined());
}

TEST_P(Tape, GivesEachLeafAGradientOfItsOwn) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({2});
  (a + b).backward();
  Tensor gradient = a.grad();
  gradient *= 5;
  EXPECT_TRUE(near(a.grad(), {5}));
  EXPECT_TRUE(near(b.grad(), {1}));
}

TEST_P(Tape, UndoesBroadcasting) {
  const Tensor column = leaf({1, 2}, {2, 1});
  const Tensor row = leaf({10, 20, 30});
  sum(column * row).backward();
  EXPECT_TRUE(matches(column.grad(), values({60, 60}, {2, 1}), 0));
  EXPECT_TRUE(matches(row.grad(), values({3, 3, 3}), 0));

  const Tensor shared = leaf({5, 6}, {2, 1});
  sum(matmul(values({1, 2, 3, 4}, {2, 1, 2}), shared)).backward();
  EXPECT_TRUE(matches(shared.grad(), values({4, 6}, {2, 1}), 0));
}

TEST_P(Tape, FollowsViewsAndJoins) {
  const Tensor matrix = leaf({1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor flat = reshape(transpose(matrix, 0, 1), {6});
  flat.backward(values({0, 1, 2, 3, 4, 5}));
  EXPECT_TRUE(near(flat, {1, 4, 2, 5, 3, 6}));
  EXPECT_TRUE(near(matrix.grad(), {0, 2, 4, 1, 3, 5}));

  const Tensor x = leaf({1, 2});
  cat({x, values({}, {0}), x}).backward(values({1, 2, 10, 20}));
  EXPECT_TRUE(near(x.grad(), {11, 22}));
}

TEST_P(Tape, AddsOverlappingSlicesToTheWhole) {
  const Tensor x = leaf({1, 2, 3, 4});
  const Tensor upstream = values({1, 1, 1, 1});
  (x + x[0] + x[0] + sum(slice(x, 0, 0, 4, 2)) + sum(slice(x, 0, 3, 3))).backward(upstream);
  EXPECT_TRUE(near(x.grad(), {13, 1, 5, 1}));
  EXPECT_TRUE(near(upstream, {1, 1, 1, 1}));
}

TEST_P(Tape, SeesTheValuesOfItsForwardPass) {
  Tensor w = leaf({3}, {});
  Tensor root = exp(w - 3);
  const Tensor y = w * w + root;
  w.assign(scalar(0));
  {
    const NoGrad no_grad;
    w -= 100;
    root *= 100;
  }
  y.backward();
  EXPECT_TRUE(near(w.grad(), {7}));
}

TEST_P(Tape, RecordsCompoundAssignmentsForEveryHandle) {
  Tensor w = leaf({2}, {});
  Tensor total = values({1}, {});
  const Tensor handle = total;
  total += w;
  total *= total;
  total /= w;
  total -= w;
  handle.backward();
  EXPECT_TRUE(near(handle, {2.5}));
  EXPECT_TRUE(near(w.grad(), {-0.25}));
  EXPECT_TRUE(refuses([&] { w += 1; }, "only be updated under NoGrad"));
  EXPECT_TRUE(refuses([&] { total.assign(w); }, "not a leaf"));
}

TEST_P(Tape, OutlivesTheTemporariesThatMadeIt) {
  const Tensor x = leaf({1, 2});
  const Tensor loss = [&] {
    const Tensor lost_leaf = leaf({3, 4});
    return sum(pow(x * lost_leaf, 2) * values({1, 10}));
  }();
  loss.backward();
  EXPECT_TRUE(near(x.grad(), {18, 640}));
}

TEST_P(Tape, SaysWhatToDoAboutABadStart) {
  const Tensor y = leaf({1, 2}) * 2;
  EXPECT_TRUE(refuses([&] { y.backward(); }, "is [2], not one element; reduce it"));
  EXPECT_TRUE(refuses([&] { y.backward(values({1})); }, "gradient is [1] but the tensor is [2]"));
  EXPECT_TRUE(refuses([&] { sum(y.detach()).backward(); }, "call set_requires_grad()"));
  EXPECT_TRUE(refuses([] { Tensor().backward(); }, "undefined"));
}

TEST_P(Tape, RunsASecondPassOnlyIfRetained) {
  const Tensor x = leaf({0}, {});
  const Tensor y = exp(x) + x;
  y.backward({.retain_graph = true});
  y.backward();
  EXPECT_TRUE(refuses([&] { y.backward(); }, "freed what exp saved; give that pass {.retain_gr"));
  EXPECT_TRUE(near(x.grad(), {4}));
}

TEST_P(Tape, StopsAtDetachedAndFrozenTensors) {
  const Tensor x = leaf({3}, {});
  Tensor frozen = leaf({2}, {});
  Tensor y = x * x.detach() * frozen;
  frozen.set_requires_grad(false);
  y.backward();
  EXPECT_TRUE(near(x.grad(), {6}));
  EXPECT_FALSE(frozen.grad().defined());
  EXPECT_TRUE(refuses([&] { y.set_requires_grad(false); }, "use detach()"));
}

TEST_P(Tape, TakesOnlyAGradientThatFits) {
  Tensor x = leaf({1, 2});
  x.set_grad(values({10, 20}));
  sum(x).backward();
  EXPECT_TRUE(near(x.grad(), {11, 21}));
  EXPECT_TRUE(refuses([&] { x.set_grad(values({1})); }, "the gradient is [1] float32"));
  EXPECT_TRUE(refuses([&] { x.set_grad(x.to(DType::float64)); }, "the gradient is [2] float64"));
}

TEST_P(Tape, GivesGradOfAnyTensorAndLeavesTheLeavesAlone) {
  const Tensor x = leaf({2}, {});
  const Tensor y = x * x;
  const Tensor z = y * y * x;
  EXPECT_TRUE(refuses([&] { grad(z, {x, leaf({1})}); }, "does not depend on input 1"));
  EXPECT_TRUE(refuses([&] { grad(z, {x.detach()}); }, "input 0 needs no gradient"));
  EXPECT_TRUE(near(stack(grad(z, {y, x, z, x})), {16, 80, 1, 80}));
  EXPECT_FALSE(x.grad().defined());
}

TEST_P(Tape, DifferentiatesItsOwnBackwardPasses) {
  const Tensor x = leaf({2}, {});
  Tensor derivative = x * x * x * x;
  for (const double expected : {32, 48, 48, 24}) {
    derivative = grad(derivative, {x}, {.create_graph = true})[0];
    EXPECT_TRUE(near(derivative, {expected}));
  }

  (x * x * x).backward({.create_graph = true});
  (x * x).backward({.create_graph = true});
  EXPECT_TRUE(near(grad(x.grad(), {x})[0], {14}));
  EXPECT_FALSE(grad(x * x, {x})[0].requires_grad());
}

TEST_P(Tape, RecordsNothingUnderNoGradUntilTheOutermostEnds) {
  const Tensor x = leaf({1});
  {
    const NoGrad outer;
    EXPECT_TRUE(refuses(
        [&] {
          const NoGrad inner;
          (x * 2).backward();
        },
        "outside NoGrad"));
    EXPECT_FALSE((x * 2).requires_grad());
  }
  EXPECT_TRUE((x * 2).requires_grad());
}

TEST_P(Tape, RecordsOnOneThreadWhileAnotherHasNoGrad) {
  const Tensor x = leaf({3});
  synchronize(device());
  const NoGrad no_grad;
  std::thread([&] { (x * x).backward(); }).join();
  EXPECT_FALSE((x * x).requires_grad());
  EXPECT_TRUE(near(x.grad(), {6}));
  // Buffers are counted per thread, so the gradient goes on a thread that is not this one.
  std::thread([x = x]() mutable { x.zero_grad(); }).join();
}

TEST(TapeOnThreads, AddsEveryThreadsGradientToASharedLeaf) {
  const Tensor w = ones({5}, {.requires_grad = true});
  const auto train = [&] {
    for (int step = 0; step < 500; ++step) sum(w * w).backward();
  };
  { const std::array threads{std::jthread(train), std::jthread(train), std::jthread(train)}; }
  EXPECT_TRUE(near(w.grad(), std::vector(5, 3000.0), 0));
}

TEST(TapeOnThreads, IsWalkedInOrderWhenThreadsTakeTurnsRecording) {
  const Tensor x = scalar(1, {.requires_grad = true});
  Tensor y = x;
  for (int turn = 0; turn < 4; ++turn) std::thread([&] { y = y * 2 + y; }).join();
  y.backward();
  EXPECT_TRUE(near(x.grad(), {81}));
}

}  // namespace
}  // namespace tapewind::test
