#include <algorithm>
#include <cstdlib>
#include <thread>

#include "tests/distributed/fixture.hpp"

namespace tapewind::test {
namespace {

using distributed::Transport;

TAPEWIND_WORLD_SUITE(Ranks, all_places());

TEST_P(Ranks, AreThoseThatWereLaunched) {
  const char* launched = std::getenv("OMPI_COMM_WORLD_SIZE");
  EXPECT_EQ(ranks(), launched != nullptr ? std::stoi(launched) : 1);
  EXPECT_EQ(world->sum(rank() + 1), triangle());
  EXPECT_EQ(world->local_rank(), rank());
  EXPECT_EQ(world->sum(world->is_first() ? 1 : 0), 1);
  EXPECT_EQ(world->device("cpu"), cpu());
  if (std::getenv("OMP_NUM_THREADS") == nullptr) {
    EXPECT_LE(num_threads() * ranks(), std::max<int>(std::thread::hardware_concurrency(), ranks()));
  }
  EXPECT_TRUE(refuses([] { distributed::World(); }, "there is one already"));

  const Transport through_host = launched != nullptr ? Transport::mpi : Transport::none;
  const bool has_own_gpu = device() != cpu() && !world->any(device().index != rank());
  EXPECT_EQ(world->transport(device()),
            BUILT_WITH_NCCL && launched != nullptr && has_own_gpu ? Transport::nccl : through_host);
  rejoin({.nccl = false});
  EXPECT_EQ(world->transport(device()), through_host);
}

TEST_P(Ranks, SumAndBroadcastEveryType) {
  for (const DType dtype : {DType::uint8, DType::int32, DType::int64, DType::bfloat16,
                            DType::float16, DType::float32, DType::float64}) {
    const Tensor base = transpose(values({1, 2, 3, 4, 5, 6}, {2, 3}), 0, 1);
    const Tensor own = (base * (rank() + 1)).to(dtype);
    EXPECT_TRUE(matches(world->sum(own), (base * triangle()).to(dtype), 0)) << dtype;
    EXPECT_TRUE(matches(world->broadcast(own), base.to(dtype), 0)) << dtype;
    EXPECT_TRUE(matches(own, (base * (rank() + 1)).to(dtype), 0)) << dtype;
  }
  EXPECT_TRUE(near(world->sum(values({0, 1.0 * is_last(), 1}) > 0), {0, 1, 1}));
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_EQ(world->sum(integers({large})).item<int64_t>(), large * ranks());
  EXPECT_EQ(world->sum(zeros({0, 3}, on_device())).shape(), Shape({0, 3}));
  EXPECT_FALSE(world->sum(leaf({1})).requires_grad());
}

TEST_P(Ranks, ReduceMetrics) {
  EXPECT_TRUE(world->any(is_last()));
  EXPECT_FALSE(world->any(false));
  const double own = rank() + 1;
  EXPECT_TRUE(near(world->mean(values({own})), {triangle() / ranks()}));
  EXPECT_TRUE(near(world->mean(values({1 / own}), own), {ranks() / triangle()}));
  EXPECT_TRUE(near(world->mean(values({is_last() ? 7 : not_a_number}), is_last() ? 2 : 0), {7}));
  EXPECT_TRUE(refuses([&] { world->mean(values({1}), 0); }, "every rank's weight is 0"));
  EXPECT_TRUE(refuses([&] { world->mean(integers({1})); }, "must be floating point"));
  EXPECT_TRUE(refuses([&] { world->weigh(-1); }, "finite and not negative"));
  EXPECT_TRUE(refuses([&] { world->sum(Tensor()); }, "undefined"));
}

struct Counter : nn::Module {
  Counter(int64_t width, TensorOptions options)
      : weight(randn({width}, options).set_requires_grad()), count(rand({}, options)) {}
  void visit(nn::Visitor& visitor) override {
    visitor("weight", weight);
    visitor.buffer("count", count);
    visitor.buffer("extra", extra);
  }
  Tensor weight, count, extra;
};

TEST_P(Ranks, StartFromTheFirstOnesModelAndOptimizer) {
  const auto start = [&](int seed) {
    manual_seed(seed);
    Counter model(3, on_device());
    const Tensor loose = randn({2}, on_device()).set_requires_grad();
    optim::Adam optimizer({model.weight, loose}, {.lr = 0.1 + seed});
    optimizer.minimize(sum(model.weight * model.weight) + sum(loose * loose));
    return std::pair(std::move(model), optimizer);
  };
  auto [model, optimizer] = start(rank());
  const auto [first_model, first_optimizer] = start(0);
  sum(model.weight).backward();

  optimizer = world->wrap(model, optimizer);
  EXPECT_TRUE(matches(model.weight, first_model.weight, 0));
  EXPECT_TRUE(matches(model.count, first_model.count, 0));
  EXPECT_TRUE(matches(optimizer.parameters()[1], first_optimizer.parameters()[1], 0));
  EXPECT_FALSE(model.weight.grad().defined());
  for (const auto& [name, expected] : first_optimizer.state_dict()) {
    EXPECT_TRUE(matches(optimizer.state_dict().at(name), expected, 0)) << name;
  }

  model.count += rank() + 1;
  world->broadcast(model);
  EXPECT_TRUE(matches(model.count, first_model.count + 1, 0));
}

TEST_P(Ranks, AllRefuseModelsThatDifferAndKeepTheirOwn) {
  if (ranks() == 1) GTEST_SKIP() << "it takes two to differ";
  const std::string last = "rank " + std::to_string(ranks() - 1) + " has ";
  const auto is_refused = [&](const std::function<void(Counter&)>& change,
                              const std::string& words) {
    Counter model(3, on_device());
    model.weight.assign(full({3}, rank()));
    if (is_last()) change(model);
    const Tensor before = model.weight.detach();
    EXPECT_TRUE(refuses([&] { world->replicate(model); }, last + words));
    EXPECT_TRUE(matches(model.weight, before, 0));
  };
  is_refused([&](Counter& model) { model = Counter(4, on_device()); }, "\"weight\" of [4] float32");
  is_refused([](Counter& model) { model.to(DType::float64); }, "\"count\" of [] float64");
  is_refused([](Counter& model) { model.extra = ones({2}); }, "\"extra\" of [2] float32 on cpu");
  is_refused([](Counter& model) { model.weight.set_requires_grad(false); },
             "parameter 0 of [3] float32 on " + std::string(device() == cpu() ? "cpu" : "cuda") +
                 " (frozen)");
  EXPECT_TRUE(refuses([&] { world->replicate(is_last() ? Tensors{} : Tensors{leaf({1})}); },
                      last + "nothing more"));
  EXPECT_TRUE(refuses([&] { world->replicate({leaf({1}) * 2}); }, "not a leaf"));
}

TEST_P(Ranks, ShareOutEachBatchInTheFirstOnesOrder) {
  for (const int64_t rows : {0, 1, 13, 14, 16}) {
    const Tensor numbers = arange(rows);
    const Tensor wide = unsqueeze(numbers, 1) * ones({1, 4096});  // For several chunks.
    for (const bool shuffle : {false, true}) {
      BatchOptions options{.size = 4, .shuffle = shuffle, .device = device()};
      manual_seed(0);
      Tensors whole;
      for (const Batch& batch : Batches(wide, numbers, options)) whole.push_back(batch.targets);

      manual_seed(rank());
      options.shard = world->shard();
      const Batches batches(wide, numbers, options);
      std::size_t step = 0;
      for (const Batch& batch : batches) {
        const Tensor& all = whole.at(step++);
        EXPECT_TRUE(matches(batch.targets, slice(all, 0, rank(), all.size(0), ranks()), 0));
        EXPECT_TRUE(matches(select(batch.inputs, 1, 7), batch.targets.to(DType::float32), 0));
      }
      EXPECT_EQ(step, whole.size());
      EXPECT_EQ(batches.size(), std::ssize(whole));
    }
  }
  const Tensor data = zeros({8});
  EXPECT_TRUE(refuses([&] { Batches(data, data, {.size = 2, .shard = {0, 3}}); }, "at least 3"));
  EXPECT_TRUE(refuses([&] { Batches(data, data, {.size = 4, .shard = {3, 3}}); }, "no shard 3"));
}

}  // namespace
}  // namespace tapewind::test
