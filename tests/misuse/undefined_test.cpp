// Undefined tensors and empty functions, given to all that takes one. The op table's suites do the
// same for each input of its rows.
#include <sstream>

#include "tapewind/distributed.hpp"
#include "tests/io/files.hpp"
#include "tests/misuse/refusal.hpp"

#define EXPECT_UNDEFINED(...) EXPECT_REFUSED("undefined", __VA_ARGS__)

namespace tapewind::test {
namespace {

class Undefined : public Fixture {
 protected:
  void SetUp() override { enter({cpu()}); }

  Tensor none;
};

TEST_F(Undefined, IsWhatAMovedFromTensorIs) {
  Tensor x = ones({2});
  const Tensor taken = std::move(x);
  EXPECT_FALSE(x.defined());  // NOLINT(bugprone-use-after-move)
  EXPECT_EQ((std::ostringstream() << none).str(), "undefined");
}

TEST_F(Undefined, HasNoMembersToCall) {
  EXPECT_UNDEFINED(none.shape());
  EXPECT_UNDEFINED(none.size(0));
  EXPECT_UNDEFINED(none.ndim());
  EXPECT_UNDEFINED(none.numel());
  EXPECT_UNDEFINED(none.dtype());
  EXPECT_UNDEFINED(none.device());
  EXPECT_UNDEFINED(none.to(cpu()));
  EXPECT_UNDEFINED(none.to(DType::int64));
  EXPECT_UNDEFINED(none.item<float>());
  EXPECT_UNDEFINED(none.to_vector<float>());
  EXPECT_UNDEFINED(none[0]);
  EXPECT_UNDEFINED(none.requires_grad());
  EXPECT_UNDEFINED(none.set_requires_grad(false));
  EXPECT_UNDEFINED(none.detach());
  EXPECT_UNDEFINED(none.grad());
  EXPECT_UNDEFINED(none.set_grad({}));
  EXPECT_UNDEFINED(none.zero_grad());
  EXPECT_UNDEFINED(none.backward());
  EXPECT_UNDEFINED(none.backward(scalar(1)));
}

TEST_F(Undefined, TakesNoPartInAnUpdate) {
  Tensor x = values({1, 2});
  for (const auto update :
       {&Tensor::operator+=, &Tensor::operator-=, &Tensor::operator*=, &Tensor::operator/=}) {
    EXPECT_UNDEFINED((x.*update)(none));
    EXPECT_UNDEFINED((none.*update)(x));
    EXPECT_UNDEFINED((none.*update)(2));
  }
  EXPECT_UNDEFINED(x.assign(none));
  EXPECT_UNDEFINED(none.assign(x));
  EXPECT_TRUE(near(x, {1, 2}));
}

TEST_F(Undefined, IsRefusedByOpsOutsideTheTable) {
  for (const auto like : {zeros_like, ones_like, rand_like, randn_like})
    EXPECT_UNDEFINED(like(none));
  EXPECT_UNDEFINED(full_like(none, 1));
  EXPECT_UNDEFINED(multinomial(none));
  EXPECT_UNDEFINED(dropout(none, 0.5, false));
  EXPECT_UNDEFINED(split(none, 1));
  EXPECT_UNDEFINED(squeeze(none));
  EXPECT_UNDEFINED(pow(2, none));
  EXPECT_UNDEFINED(clamp(ones({1}), none, 1));
  EXPECT_UNDEFINED(clamp(ones({1}), 0, none));

  const Tensor x = ones({1, 1});
  for (const DType dtype : {DType::float32, DType::bfloat16}) {
    const Autocast autocast(dtype);
    for (std::size_t missing = 0; missing < 3; ++missing) {
      const auto part = [&](std::size_t index, int64_t rows) {
        return index == missing ? none : ones({rows, 1});
      };
      EXPECT_UNDEFINED(rnn_cell(part(0, 1), x, part(1, 1), part(2, 1)));
      EXPECT_UNDEFINED(gru_cell(part(0, 1), x, part(1, 3), part(2, 3)));
      EXPECT_UNDEFINED(lstm_cell(part(0, 1), {x, x}, part(1, 4), part(2, 4)));
      EXPECT_UNDEFINED(scaled_dot_product_attention(part(0, 1), part(1, 1), part(2, 1)));
      EXPECT_UNDEFINED(einsum("ij,jk,kl", {part(0, 1), part(1, 1), part(2, 1)}));
    }
  }
}

TEST_F(Undefined, HasNoDerivatives) {
  const Tensor x = leaf({1}, {}, DType::float64);
  const Function square = [](const Tensor& a) { return a * a; };
  const Function nothing = [](const Tensor& /*a*/) { return Tensor(); };
  EXPECT_UNDEFINED(grad(none, {x}));
  EXPECT_UNDEFINED(grad(x * x, {x, none}));
  for (const auto product : {jvp, vjp, hvp}) {
    EXPECT_UNDEFINED(product(square, none, x));
    EXPECT_UNDEFINED(product(square, x, none));
    EXPECT_UNDEFINED(product(nothing, x, x));
  }
  for (const auto matrix : {jacobian, hessian}) {
    EXPECT_UNDEFINED(matrix(square, none));
    EXPECT_UNDEFINED(matrix(nothing, x));
  }
  EXPECT_REFUSED("nothing to check", gradcheck(square, none));
  EXPECT_UNDEFINED(gradcheck(nothing, x));
  EXPECT_UNDEFINED(checkpoint(square, none));
  EXPECT_UNDEFINED(checkpoint(nothing, x));
  EXPECT_UNDEFINED(register_hook(none, square));
}

TEST_F(Undefined, IsAnAbsentArgumentOfAFunctionOfTheUsers) {
  const Tensor x = leaf({3}, {});
  const auto twice_the_last = [](const Tensors& in) { return 2 * in.back(); };
  const CustomOp op("twice", twice_the_last, [](const CustomOp::Point& at) {
    return Tensors{{}, 2 * at.grad};
  });
  for (const bool create_graph : {false, true}) {
    for (const Tensor& y : {op(none, x), checkpoint(twice_the_last, {none, x})}) {
      EXPECT_TRUE(near(grad(y, {x}, {.create_graph = create_graph})[0], {2}));
    }
  }
  const auto echo = [](const Tensors& in) { return in[0]; };
  EXPECT_UNDEFINED(CustomOp("echo", echo, [](const auto& at) { return at.inputs; })(none));
}

TEST_F(Undefined, FunctionsAreRefused) {
  constexpr const char* empty = "the function is empty";
  const Tensor x = leaf({1}, {}, DType::float64);
  for (const auto product : {jvp, vjp, hvp}) EXPECT_REFUSED(empty, product({}, x, x));
  for (const auto matrix : {jacobian, hessian}) EXPECT_REFUSED(empty, matrix({}, x));
  EXPECT_REFUSED(empty, gradcheck(Function(), x));
  EXPECT_REFUSED(empty, gradcheck(FunctionOfMany(), Tensors{x}));
  EXPECT_REFUSED(empty, checkpoint(Function(), x));
  EXPECT_REFUSED(empty, checkpoint(FunctionOfMany(), {x, x}));
  EXPECT_REFUSED(empty, register_hook(x, Function()));
  EXPECT_REFUSED(empty, register_hook(x, std::function<void(const Tensor&)>()));
  EXPECT_REFUSED(empty, optim::LBFGS({x}).step({}));
  EXPECT_REFUSED(empty, run_kernel("mine", {x}, {}, DType::float32, {}));
  EXPECT_REFUSED("is null", run_kernel(nullptr, {}, {}, DType::float32, {}));
  EXPECT_REFUSED("needs a forward function", CustomOp("mine", {}, {}));
  EXPECT_REFUSED("empty function", optim::Schedule(optim::SGD({x}), {}));
  EXPECT_REFUSED(BUILT_WITH_ONNX ? empty : "without ONNX", io::save_onnx("", io::Forward(), {{x}}));
}

TEST_F(Undefined, IsRefusedByEveryLayer) {
  const auto expect_refusal_by = [&](const auto&... layers) {
    for (const std::function<void()>& call : {std::function<void()>([&] { layers(none); })...}) {
      EXPECT_UNDEFINED(call());
    }
  };
  using namespace nn;
  expect_refusal_by(Linear(1, 1), Embedding(1, 1), Dropout(), Softmax(), Flatten(), Sequential());
  expect_refusal_by(ReLU(), Tanh(), Sigmoid(), SiLU(), GELU(), GELUTanh(), LeakyReLU(), ELU(),
                    Softplus());
  expect_refusal_by(Conv1d(1, 1, 1), Conv2d(1, 1, 1), ConvTranspose2d(1, 1, 1));
  expect_refusal_by(MaxPool1d(1), MaxPool2d(1), AvgPool1d(1), AvgPool2d(1), AdaptiveAvgPool1d(1),
                    AdaptiveAvgPool2d(1));
  expect_refusal_by(BatchNorm(1), LayerNorm(1), RMSNorm(1), MultiheadAttention(1, 1));
  expect_refusal_by(RNNCell(1, 1), LSTMCell(1, 1), GRUCell(1, 1), RNN(1, 1), LSTM(1, 1), GRU(1, 1));

  const MultiheadAttention attention(1, 1);
  const Tensor x = ones({1, 1});
  EXPECT_UNDEFINED(attention(none, x, x));
  EXPECT_UNDEFINED(attention(x, none, x));
  EXPECT_UNDEFINED(attention(x, x, none));
}

TEST_F(Undefined, IsNoParameter) {
  using namespace nn::init;
  EXPECT_UNDEFINED(constant(none, 1));
  EXPECT_UNDEFINED(uniform(none));
  EXPECT_UNDEFINED(normal(none));
  for (const auto start : {he_normal, he_uniform}) EXPECT_UNDEFINED(start(none));
  for (const auto start : {xavier_normal, xavier_uniform, orthogonal})
    EXPECT_UNDEFINED(start(none, 1));

  const Tensor x = leaf({1});
  const Tensors both{x, none};
  EXPECT_UNDEFINED(optim::SGD(both));
  EXPECT_UNDEFINED(optim::Adam(both));
  EXPECT_UNDEFINED(optim::AdamW(both));
  EXPECT_UNDEFINED(optim::RMSprop(both));
  EXPECT_UNDEFINED(optim::LBFGS(both));
  EXPECT_UNDEFINED(nn::clip_grad_norm(both, 1));
  EXPECT_UNDEFINED(nn::parameters_to_vector(both));
  EXPECT_UNDEFINED(nn::vector_to_parameters(x, both));
  EXPECT_UNDEFINED(nn::vector_to_parameters(none, {x}));

  optim::SGD optimizer({x});
  EXPECT_UNDEFINED(optimizer.add_group({leaf({1}), none}));
  EXPECT_EQ(optimizer.parameters().size(), 1U);
  EXPECT_UNDEFINED(optimizer.minimize(none));
  EXPECT_UNDEFINED(optim::LossScaler(optimizer).minimize(none));
  EXPECT_UNDEFINED(optim::LBFGS({x}).step([] { return Tensor(); }));
}

TEST_F(Undefined, IsNoPartOfAnyState) {
  const auto expect_each_needed = [](auto&& part) {
    const StateDict whole = part.state_dict();
    ASSERT_FALSE(whole.empty());
    for (const auto& [name, tensor] : whole) {
      StateDict state = whole;
      state[name] = Tensor();
      EXPECT_THROW(part.load_state_dict(state), Error) << name;
    }
  };
  nn::BatchNorm model(2);
  optim::Adam optimizer(model.parameters());
  const Batches batches(ones({4}), ones({4}), {.shuffle = true});
  batches.begin();
  expect_each_needed(model);
  expect_each_needed(optimizer);
  expect_each_needed(Batches(batches));
  expect_each_needed(Generator());
  expect_each_needed(nn::MovingAverage(model));
  expect_each_needed(optim::LBFGS(model.parameters()));
  expect_each_needed(optim::LossScaler(optimizer));
  expect_each_needed(optim::Schedule(optimizer, optim::cosine(1)));
}

TEST_F(Undefined, IsNoDataAndHasNoDistribution) {
  using distributions::Categorical;
  using distributions::Normal;
  const Tensor x = ones({2});
  EXPECT_UNDEFINED(Batches(none, x));
  EXPECT_UNDEFINED(Batches(x, none));
  EXPECT_UNDEFINED(Normal(none, 1));
  EXPECT_UNDEFINED(Normal(x, none));
  EXPECT_UNDEFINED(Normal(x, 1).log_prob(none));
  EXPECT_UNDEFINED(Categorical::from_logits(none));
  EXPECT_UNDEFINED(Categorical::from_probs(none));
  EXPECT_UNDEFINED(Categorical::from_logits(x).log_prob(none));
}

TEST_F(Undefined, IsNeverSaved) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "file";
  folder.write("file", "as before");
  EXPECT_UNDEFINED(io::save_npy(path, none));
  EXPECT_UNDEFINED(io::save_safetensors(path, {{"a", ones({1})}, {"b", none}}));
  EXPECT_UNDEFINED(io::Checkpoint().track("a", none).save(path));
  EXPECT_UNDEFINED(io::Table{{"a"}, none}.column("a"));
  if (BUILT_WITH_ONNX) {
    const io::Forward echo = [](const Tensors& in) { return in; };
    const io::Forward nothing = [](const Tensors& /*in*/) { return Tensors(1); };
    EXPECT_UNDEFINED(io::save_onnx(path, nn::Linear(1, 1), none));
    EXPECT_UNDEFINED(io::save_onnx(path, nothing, {{ones({1})}}));
    EXPECT_UNDEFINED(io::save_onnx(path, echo, {{ones({1})}}, {.weight_names = {{"a", none}}}));
  }
  EXPECT_EQ(contents_of(path), "as before");
}

TEST_F(Undefined, IsNeitherLentNorListed) {
  const Tensor x = leaf({1});
  EXPECT_UNDEFINED(lend(none));
  EXPECT_UNDEFINED(run_kernel("mine", {x, none}, {}, DType::float32, [](const Launch&) {}));
  EXPECT_UNDEFINED(tape_as_text(none));
  EXPECT_UNDEFINED(tape_as_dot(none));
  EXPECT_EQ(tape_as_text(x, {{"a", none}}), tape_as_text(x));
}

TEST_F(Undefined, IsNotSentToOtherRanks) {
  distributed::World world;
  EXPECT_UNDEFINED(world.sum(none));
  EXPECT_UNDEFINED(world.mean(none));
  EXPECT_UNDEFINED(world.broadcast(none));
  EXPECT_UNDEFINED(world.broadcast(StateDict{{"a", none}}));
  EXPECT_UNDEFINED(world.replicate(Tensors{none}));
  EXPECT_EQ(world.sum(1), 1);
}

}  // namespace
}  // namespace tapewind::test
