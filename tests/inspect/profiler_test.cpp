#include <nlohmann/json.hpp>
#include <thread>

#include "tapewind/inspect.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Profile, all_devices());

std::map<std::string, OpCost> by_op(const Profiler& profiler) {
  std::map<std::string, OpCost> costs;
  for (const OpCost& cost : profiler.costs()) costs[cost.op] = cost;
  return costs;
}

std::map<std::string, int64_t> calls_in(const Profiler& profiler) {
  std::map<std::string, int64_t> calls;
  for (const OpCost& cost : profiler.costs()) calls[cost.op] = cost.calls;
  return calls;
}

TEST_P(Profile, CountsOpsTheirRulesAndUpdates) {
  const Tensor weight = leaf({1, 2, 3, 4, 5, 6}, {3, 2});
  const Tensor x = ones({4, 2}, on_device());
  optim::SGD optimizer({weight});
  Profiler profiler;
  for (int step = 0; step < 2; ++step) optimizer.minimize(sum(tanh(linear(x, weight))));
  argmax(randn({3}, on_device()), 0);
  std::thread([&] { exp(x); }).join();
  profiler.stop();
  log(x);

  const std::map<std::string, int64_t> expected{
      {"linear", 2}, {"linear backward", 2}, {"tanh", 2},   {"tanh backward", 2},
      {"sum", 2},    {"sum backward", 2},    {"update", 2}, {"full", 2},
      {"randn", 1},  {"argmax", 1}};
  EXPECT_EQ(calls_in(profiler), expected);
  EXPECT_EQ(by_op(profiler)["linear"].bytes, 2 * 4 * (8 + 6 + 12));
  EXPECT_GT(by_op(profiler)["linear"].seconds, 0);
  EXPECT_NE(profiler.table().find("\ntanh backward "), std::string::npos);
}

TEST_P(Profile, ShowsFusedKernelsAndSurvivesErrorsAndOtherProfilers) {
  const Tensor x = values({1, 2});
  auto first = std::make_unique<Profiler>();
  const Profiler second;
  fused([&] { return exp(x) * 2; });
  EXPECT_EQ(calls_in(*first), calls_in(second));
  first.reset();
  EXPECT_TRUE(refuses([&] { matmul(x, reshape(x, {1, 2})); }, "matmul"));
  exp(x);
  const std::map<std::string, int64_t> expected{
      {"exp", 2}, {"multiply", 1}, {"fused", 1}, {"reshape", 1}};
  EXPECT_EQ(calls_in(second), expected);
}

TEST(Trace, IsJsonWithOpsInsideTheirRanges) {
  const std::string name = "step \"1\"\\\n\"}]} ü";
  const Tensor x = ones({2});
  Profiler profiler;
  {
    const Profiler::Range range(profiler, name + "\xff");
    exp(x);
  }
  const nlohmann::json events = nlohmann::json::parse(profiler.trace()).at("traceEvents");
  ASSERT_EQ(events.size(), 2U);
  EXPECT_EQ(events[0].at("name").get<std::string>(), name + "\uFFFD");
  EXPECT_EQ(events[1].at("name").get<std::string>(), "exp");
  EXPECT_LE(events[0].at("ts").get<double>(), events[1].at("ts").get<double>());
  EXPECT_GE(events[0].at("dur").get<double>(), events[1].at("dur").get<double>());
}

}  // namespace
}  // namespace tapewind::test
