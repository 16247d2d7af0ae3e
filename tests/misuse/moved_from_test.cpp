// An object that was moved from is empty: it refuses work, or has nothing to work on.
#include "tests/io/files.hpp"
#include "tests/misuse/refusal.hpp"

namespace tapewind::test {
namespace {

// Holds what a move leaves behind.
template <class T>
struct Husk {
  explicit Husk(T whole) : left(std::move(whole)) {
    [[maybe_unused]] const T taken = std::move(left);
  }
  T* operator->() { return &left; }

  T left;
};

class MovedFrom : public Fixture {
 protected:
  void SetUp() override { enter({cpu()}); }
};

void expect_no_parts(nn::Module& module) {
  module.to(DType::float64);
  module.eval();
  module.zero_grad();
  module.load_state_dict({});
  EXPECT_TRUE(module.parameters().empty());
  EXPECT_TRUE(nn::MovingAverage(module).state_dict().empty());
  EXPECT_TRUE(nn::summary(module).ends_with("0 parameters, 0 of them trainable\n"));
}

TEST_F(MovedFrom, LayersRefuseToRun) {
  const auto expect_refusal = [](auto layer, const Tensor& x) {
    layer(x);
    Husk husk(std::move(layer));
    EXPECT_REFUSED("moved from", husk.left(x));
    expect_no_parts(husk.left);
  };
  const Tensor x = ones({1, 1});
  expect_refusal(nn::Linear(1, 1), x);
  expect_refusal(nn::Embedding(1, 1), integers({0}));
  expect_refusal(nn::Conv1d(1, 1, 1), x);
  expect_refusal(nn::Conv2d(1, 1, 1), ones({1, 1, 1}));
  expect_refusal(nn::ConvTranspose2d(1, 1, 1), ones({1, 1, 1}));
  expect_refusal(nn::MultiheadAttention(1, 1), x);
  expect_refusal(nn::RNNCell(1, 1), x);
  expect_refusal(nn::LSTMCell(1, 1), x);
  expect_refusal(nn::GRUCell(1, 1), x);
  expect_refusal(nn::RNN(1, 1), x);
  expect_refusal(nn::LSTM(1, 1), x);
  expect_refusal(nn::GRU(1, 1), x);
}

TEST_F(MovedFrom, LayersWhosePartsAreOptionalHaveNone) {
  const Tensor x = values({1, 2, 4, 8}, {2, 2});
  const auto expect_result = [&](auto layer, const Tensor& expected) {
    Husk husk(std::move(layer));
    EXPECT_TRUE(matches(husk.left(x), expected, 0));
    expect_no_parts(husk.left);
  };
  expect_result(nn::Sequential(nn::Linear(2, 2)), x);
  expect_result(nn::LayerNorm(2), layer_norm(x, {2}));
  expect_result(nn::RMSNorm(2), rms_norm(x, {2}));
  expect_result(nn::BatchNorm(2), batch_norm(x, {}, {}, {}, {}, {.training = true}));
}

// Puts another tensor in one parameter's place.
struct Replacer : nn::Visitor {
  Replacer(std::string_view name, Tensor other) : name(name), other(std::move(other)) {}
  void operator()(std::string_view own, Tensor& parameter) override {
    if (own == name) parameter = other;
  }
  void operator()(std::string_view /*own*/, nn::Module& /*child*/) override {}
  void buffer(std::string_view /*own*/, Tensor& /*untrained*/) override {}

  std::string_view name;
  Tensor other;
};

TEST_F(MovedFrom, OrReplacedWeightsOfALaterLayerAreChecked) {
  const auto run_with = [](std::string_view name, const Tensor& other) {
    manual_seed(1);
    nn::GRU layer(2, 2, {.num_layers = 2});
    Replacer replacer(name, other);
    layer.visit(replacer);
    return layer(ones({3, 1, 2})).output;
  };
  EXPECT_REFUSED("moved from", run_with("weight_hh_l1", {}));
  EXPECT_REFUSED("w_ih is [1, 2], but must be [6, 2]", run_with("weight_ih_l1", ones({1, 2})));
  for (const char* bias : {"bias_ih_l1", "bias_hh_l1"}) {
    EXPECT_TRUE(matches(run_with(bias, {}), run_with(bias, zeros({6})), 1e-6)) << bias;
  }
}

TEST_F(MovedFrom, OptimizersAndTheirAidsRefuseToStep) {
  constexpr const char* empty = "this handle is empty";
  const Tensor x = leaf({1});
  const optim::Adam adam({x});
  Husk optimizer(adam);
  EXPECT_REFUSED(empty, optimizer->step());
  EXPECT_REFUSED(empty, optimizer->zero_grad());
  EXPECT_REFUSED(empty, optimizer->minimize(x * x));
  EXPECT_REFUSED(empty, optimizer->add_group({x}));
  EXPECT_REFUSED(empty, optimizer->parameters());
  EXPECT_REFUSED(empty, optimizer->lr());
  EXPECT_REFUSED(empty, optimizer->set_lr(1));
  EXPECT_REFUSED(empty, optimizer->state_dict());
  EXPECT_REFUSED(empty, optimizer->load_state_dict({}));
  EXPECT_REFUSED(empty, optim::Schedule(optimizer.left, optim::cosine(1)));

  Husk schedule(optim::Schedule(adam, optim::cosine(1)));
  EXPECT_REFUSED(empty, schedule->step());
  EXPECT_REFUSED(empty, schedule->load_state_dict(schedule->state_dict()));
  EXPECT_REFUSED(empty, Husk(optim::LossScaler(adam))->step());

  Husk lbfgs{optim::LBFGS({x})};
  EXPECT_REFUSED("no parameters", lbfgs->step([&] { return x * x; }));
  EXPECT_REFUSED("no parameters", lbfgs->state_dict());
  EXPECT_REFUSED("no parameters", lbfgs->load_state_dict({}));
  EXPECT_TRUE(near(x, {1}));

  Husk average{nn::MovingAverage(nn::Linear(1, 1))};
  average->update();
  EXPECT_TRUE(average->state_dict().empty());
}

TEST_F(MovedFrom, BatchesServeNothing) {
  const Batches whole(ones({2}), ones({2}));
  Husk batches(whole);
  EXPECT_REFUSED("moved from", batches->size());
  EXPECT_REFUSED("moved from", batches->begin());
  EXPECT_REFUSED("moved from", batches->state_dict());
  EXPECT_REFUSED("moved from", batches->load_state_dict(whole.state_dict()));

  Husk iterator(whole.begin());
  EXPECT_TRUE(iterator.left == whole.end());
  EXPECT_REFUSED("did not come from begin()", ++iterator.left);
}

TEST_F(MovedFrom, DistributionsAndCustomOpsRefuseToCompute) {
  const Tensor x = ones({2});
  Husk normal(distributions::Normal(x, 1));
  EXPECT_REFUSED("moved from", normal->sample());
  EXPECT_REFUSED("moved from", normal->log_prob(x));
  EXPECT_REFUSED("moved from", normal->entropy());
  Husk categorical(distributions::Categorical::from_logits(x));
  EXPECT_REFUSED("moved from", categorical->sample());
  EXPECT_REFUSED("moved from", categorical->rsample(1));
  EXPECT_REFUSED("moved from", categorical->log_prob(integers({0})));
  EXPECT_REFUSED("moved from", categorical->entropy());

  const Husk op(CustomOp(
      "echo", [](const Tensors& in) { return in[0]; },
      [](const auto& at) { return Tensors{at.grad}; }));
  EXPECT_REFUSED("echo: this custom op was moved from", op.left(x));
}

TEST_F(MovedFrom, ACheckpointLeavesItsFileAlone) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "run";
  io::Checkpoint().save(path);
  const std::string before = contents_of(path);
  Husk checkpoint{io::Checkpoint()};
  EXPECT_REFUSED("moved from", checkpoint->save(path));
  EXPECT_REFUSED("not tracked", checkpoint->load(path));
  EXPECT_EQ(contents_of(path), before);
}

TEST_F(MovedFrom, LoansAndTablesShowNoMemory) {
  const Husk loan(lend(ones({2})));
  EXPECT_REFUSED("moved from", loan.left.span<float>());
  EXPECT_REFUSED("0 columns named", Husk(io::Table{{"a"}, ones({1, 1})})->column("a"));
}

TEST_F(MovedFrom, GeneratorsGoOnAndHookHandlesRemoveNothing) {
  Husk generator{Generator(7)};
  EXPECT_TRUE(near(generator->state_dict().at("seed"), {7}));

  const Tensor x = leaf({1}, {});
  Husk(register_hook(x, [](const Tensor& gradient) { return -gradient; }))->remove();
  x.backward();
  EXPECT_TRUE(near(x.grad(), {-1}));
}

}  // namespace
}  // namespace tapewind::test
