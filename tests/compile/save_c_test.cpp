#include "tests/compile/c_library.hpp"
#include "tests/ops/table/case.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(SaveC, all_devices());

// Each row with its gradients, or else an error that names what C lacks.
TEST(SavedOpTable, GivesWhatTheLibraryGives) {
  CLibrary library;
  std::vector<std::string> refused;
  for (const Row& row : op_table()) {
    for (std::size_t index = 0; index < row.samples.size(); ++index) {
      const Sample& sample = row.samples[index];
      const auto with_gradients = [&](const Tensors& in) {
        Tensors all{row.call(in)};
        if (!row.differentiable) return all;
        Tensors reals;
        for (std::size_t i = 0; i < in.size(); ++i) {
          if (sample[i].kind == Arg::Kind::real) reals.push_back(in[i]);
        }
        for (const Tensor& gradient : grad(sum(sin(all[0])), reals)) all.push_back(gradient);
        return all;
      };
      const DType dtype = index == 1 ? DType::float64 : DType::float32;
      const auto add = [&] {
        library.add("op_" + row.name + '_' + std::to_string(index), with_gradients,
                    Case(sample, 1).inputs(dtype, cpu()), Case(sample, 2).inputs(dtype, cpu()));
      };
      try {
        add();
      } catch (const Error& error) {
        EXPECT_TRUE(refuses(add, "has no form in C") || refuses(add, "no shape can depend on it"))
            << row.name << ": " << error.what();
        if (index == 0) refused.push_back(row.name);
      }
    }
  }
  EXPECT_LT(refused.size(), op_table().size() / 8) << ::testing::PrintToString(refused);
  library.expect_same_results("-O0");
}

TEST_P(SaveC, WritesScansAndRecurrentLayersAsLoops) {
  CLibrary library;
  const Tensor w = 0.4 * randn({4, 4}, on_device());
  const Tensor times = linspace(0, 1, 1000, on_device());
  const MultiFunction rollout = [&](const Tensors& in) {
    const auto step = [&](const Tensors& state, const Tensors& given) {
      const Tensor next = 0.5 * state[0] + tanh(matmul(w, state[0]) + given[0]) * cos(given[1]);
      return Scanned{{next, state[1] + sum(next * next) / 100}, {next}};
    };
    const Scanned all =
        scan(step, {in[0], zeros({}, on_device())}, {in[1], slice(times, 0, 0, in[1].size(0))});
    const Tensors slopes = grad(all.state[1] + mean(all.outputs[0]), in);
    return Tensors{all.outputs[0], all.state[1], slopes[0], slopes[1]};
  };
  nn::LSTM lstm(3, 16, {.num_layers = 2, .bidirectional = true});
  lstm.to(device());
  const MultiFunction read = [&](const Tensors& in) { return Tensors{lstm(in[0]).output}; };
  const auto variable = [&](const Shape& shape) {
    return randn(shape, on_device()).set_requires_grad();
  };
  for (const int64_t steps : {60, 600}) {
    const Tensors inputs{variable({4}), variable({steps, 4})};
    library.add("rollout" + std::to_string(steps), rollout, inputs, inputs);
    library.add("lstm" + std::to_string(steps), read, {variable({steps, 1, 3})},
                {variable({steps, 1, 3})});
  }
  const auto code_length = [&](const std::string& name) {
    const std::string text = library.text_of(name + ".c");
    return text.size() - text.find("_using(");
  };
  EXPECT_LT(code_length("rollout600"), code_length("rollout60") * 5 / 4);
  EXPECT_LT(code_length("lstm600"), code_length("lstm60") * 5 / 4);
  library.expect_same_results("-O2");
}

TEST_P(SaveC, WritesModelsJacobiansAndExtremes) {
  CLibrary library;
  nn::Sequential model{nn::Linear(8, 70),  nn::LayerNorm(70), nn::GELU(),
                       nn::Linear(70, 16), nn::Tanh(),        nn::Linear(16, 3)};
  model.to(device());
  const Tensor x = randn({8}, on_device());
  library.add("slopes",
              [&](const Tensors& in) {
                const Function f = [&](const Tensor& v) { return model(v); };
                return Tensors{f(in[0]), jacobian(f, in[0]),
                               hessian([&](const Tensor& v) { return sum(f(v)); }, in[0]), in[0],
                               x};
              },
              {x, x}, {2 * x, x});
  const Tensor extremes = values({0, -0.0, 1e-30, -1e-4, 0.5, 9, -20, 87, -87, 88.7, 100, -120,
                                  1e30, inf, -inf, not_a_number});
  library.add("edges",
              [](const Tensors& in) {
                const Tensor& v = in[0];
                return Tensors{log(exp(v)),  log(sigmoid(clamp_min(v, -87))),
                               sigmoid(v),   tanh(v) / v,
                               amax(v, 0),   argsort(v),
                               maximum(v, 1)};
              },
              {extremes}, {extremes});
  library.expect_same_results("-O2");
  EXPECT_NE(library.text_of("slopes.h").find("output_1: float [3, 8]"), std::string::npos);
}

TEST_P(SaveC, RefusesAndLeavesNoFile) {
  const CLibrary library;
  const Tensor x = randn({4, 2}, on_device());
  const MultiFunction same = [](const Tensors& in) { return in; };
  const auto refused = [&](const std::string& file, const MultiFunction& function,
                           std::string_view words) {
    return refuses([&] { io::save_c(library.folder() / file, function, {x}); }, words);
  };
  for (const char* name : {"my-model", "2d", "a b", "modèle", "f(){}"})
    EXPECT_TRUE(
        refused(name + std::string(".c"), same, std::string(name) + "\" is no C identifier"));
  for (const char* name : {"int", "tanh", "expf", "main", "class"})
    EXPECT_TRUE(refused(name + std::string(".c"), same, "reserves"));
  EXPECT_TRUE(refused("f.h", same, "must end in .c"));
  EXPECT_TRUE(refused("missing/f.c", same, "missing"));
  EXPECT_TRUE(refused(
      "f.c", [](const Tensors& in) { return Tensors{dropout(in[0], 0.5)}; }, "dropout"));
  EXPECT_TRUE(refused(
      "f.c", [](const Tensors& in) { return Tensors{in[0].to(DType::bfloat16)}; }, "bfloat16"));
  EXPECT_TRUE(refused(
      "f.c", [](const Tensors& /*in*/) { return Tensors(); }, "returns nothing"));
  nn::BatchNorm1d norm(2);
  norm.to(device());
  EXPECT_TRUE(refused(
      "f.c", [&](const Tensors& in) { return Tensors{norm(in[0])}; }, "eval()"));
  EXPECT_TRUE(std::filesystem::is_empty(library.folder()));
}

}  // namespace
}  // namespace tapewind::test
