// What every op must do, checked for each row of the op table.
#include <algorithm>

#include "tests/ops/table/case.hpp"
#include "tests/peers/onnx_case.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

constexpr std::array floating_types{DType::float32, DType::float64};

bool has_shape_from_data(const Row& row) {
  return row.name == "nonzero" || row.name.ends_with("_by_mask");
}

Tensor weights_for(const Tensor& result) {
  const Case weights({Arg{{result.numel()}, 0, 1, Arg::Kind::constant}}, 0);
  return reshape(weights.inputs(result.dtype(), result.device())[0], result.shape());
}

// The result, then each input's gradient under a fixed upstream.
Tensors result_and_gradients(const Row& row, const Tensors& inputs) {
  const Tensor result = row.call(inputs);
  Tensors all{result.detach()};
  if (!row.differentiable) return all;
  result.backward(weights_for(result));
  for (const Tensor& input : inputs) all.push_back(input.defined() ? input.grad() : input);
  return all;
}

void expect_all_match(const Tensors& actual, const Tensors& expected, DType dtype) {
  for (std::size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(matches(actual[i], expected[i], rounding_of(dtype)))
        << (i == 0 ? "the result" : "gradient " + std::to_string(i - 1));
  }
}

// A row with no reference in plain loops is held to its own result in float64.
Array expected_of(const Row& row, const Case& drawn) {
  if (row.reference) return row.reference(drawn.arrays);
  const Tensor result = row.call(drawn.inputs(DType::float64, cpu()));
  const Shape shape = result.shape();
  return {{shape.begin(), shape.end()}, result.to_vector<double>()};
}

// Compares the results, each member's gradients as taken inside, and the gradients from outside.
void expect_vmap_like_a_loop(const Row& row, const std::vector<Tensors>& draws,
                             const std::function<bool(std::size_t)>& is_mapped) {
  const std::size_t count = draws[0].size();
  Tensors mapped, variables;
  for (std::size_t i = 0; i < count; ++i) {
    if (is_mapped(i)) {
      if (draws[0][i].ndim() == max_rank) return;
      mapped.push_back(stack({draws[0][i], draws[1][i], draws[2][i]}));
    }
    if (draws[0][i].requires_grad())
      variables.push_back(is_mapped(i) ? mapped.back() : draws[0][i]);
  }
  const auto gradients_of = [](const Tensor& result, const Tensors& of) {
    return grad(sum(result * weights_for(result)), of, {.retain_graph = true});
  };
  const MultiFunction one = [&](const Tensors& own) {
    Tensors inputs, reals;
    for (std::size_t i = 0, next = 0; i < count; ++i) {
      inputs.push_back(is_mapped(i) ? own[next++] : draws[0][i]);
      if (inputs[i].requires_grad()) reals.push_back(inputs[i]);
    }
    Tensors all{row.call(inputs)};
    if (!row.differentiable) return all;
    for (const Tensor& gradient : gradients_of(all[0], reals)) all.push_back(gradient);
    return all;
  };
  if (has_shape_from_data(row)) {
    if (is_mapped(count - 1) && mapped.back().numel() > 0) {
      EXPECT_TRUE(refuses([&] { vmap(one, mapped); }, "no shape can depend on it"));
    }
    return;
  }
  std::vector<Tensors> members;
  for (int64_t member = 0; member < 3; ++member) {
    Tensors own;
    for (const Tensor& x : mapped) own.push_back(x[member]);
    members.push_back(one(own));
  }
  Tensors expected;
  for (std::size_t i = 0; i < members[0].size(); ++i) {
    if (members[0][i].ndim() == max_rank) return;
    expected.push_back(stack({members[0][i], members[1][i], members[2][i]}));
  }
  const Tensors found = vmap(one, mapped);
  expect_all_match(found, expected, DType::float64);
  if (!row.differentiable) return;
  SCOPED_TRACE("from outside");
  expect_all_match(gradients_of(found[0], variables), gradients_of(expected[0], variables),
                   DType::float64);
}

bool is_optional(const Row& row, std::size_t input) {
  return std::find(row.optional.begin(), row.optional.end(), input) != row.optional.end();
}

class Op : public Fixture, public ::testing::WithParamInterface<std::tuple<std::size_t, Place>> {
 protected:
  void SetUp() override { enter(std::get<Place>(GetParam())); }
  static const Row& row() { return op_table()[std::get<std::size_t>(GetParam())]; }

  enum class Sizes { small, all };
  static void for_each_case(Sizes sizes, const std::function<void(const Case&)>& check) {
    std::vector<Sample> samples = row().samples;
    if (sizes == Sizes::all) samples.insert(samples.end(), row().large.begin(), row().large.end());
    for (unsigned index = 0; index < samples.size(); ++index) {
      SCOPED_TRACE("sample " + std::to_string(index));
      check(Case(samples[index], index + 1));
    }
  }
};

TEST_P(Op, AgreesWithItsReference) {
  for_each_case(Sizes::all, [&](const Case& drawn) {
    const Array expected = expected_of(row(), drawn);
    for (const DType dtype : floating_types) {
      for (const Storage storage : {Storage::plain, Storage::strided}) {
        const Tensor result = row().call(drawn.inputs(dtype, device(), storage));
        EXPECT_EQ(result.shape(), expected.shape);
        EXPECT_EQ(result.device(), device());
        EXPECT_EQ(result.dtype() == dtype, row().differentiable);
        EXPECT_EQ(result.requires_grad(), row().differentiable);
        EXPECT_TRUE(near(result, expected.data, rounding_of(dtype)));
      }
    }
  });
}

TEST_P(Op, HasTheDerivativesOfFiniteDifferences) {
  const GradcheckOptions strict{.atol = 1e-7, .rtol = 1e-6, .order = 2};
  for_each_case(Sizes::small, [&](const Case& drawn) {
    const Tensors inputs = drawn.inputs(DType::float64, device());
    if (std::none_of(inputs.begin(), inputs.end(), std::mem_fn(&Tensor::requires_grad))) {
      EXPECT_FALSE(row().differentiable);
    } else {
      EXPECT_NO_THROW(gradcheck(row().call, inputs, strict));
    }
  });
}

// On the GPU, this is CPU against GPU.
TEST_P(Op, GivesWhatTheCpuGivesForContiguousInputs) {
  for_each_case(Sizes::all, [&](const Case& drawn) {
    for (const DType dtype : floating_types) {
      const Tensors expected = result_and_gradients(row(), drawn.inputs(dtype, cpu()));
      for (const Storage storage : {Storage::plain, Storage::strided}) {
        expect_all_match(result_and_gradients(row(), drawn.inputs(dtype, device(), storage)),
                         expected, dtype);
      }
    }
  });
}

TEST_P(Op, IsTheSameInsideFused) {
  for_each_case(Sizes::all, [&](const Case& drawn) {
    // One by one, newly planned, and from the cache; each time with new values.
    for (const unsigned seed : {11, 12, 13}) {
      const Case fresh(drawn.sample, seed);
      const Tensors inputs = fresh.inputs(DType::float32, device());
      expect_all_match(fused([&] { return result_and_gradients(row(), inputs); }),
                       result_and_gradients(row(), fresh.inputs(DType::float32, device())),
                       DType::float32);
    }
  });
}

// Three draws of the sample, of which those in `mapped` differ.
TEST_P(Op, GivesUnderVmapWhatALoopGives) {
  for_each_case(Sizes::small, [&](const Case& drawn) {
    std::vector<Tensors> draws;
    for (const unsigned seed : {1, 2, 3})
      draws.push_back(Case(drawn.sample, seed).inputs(DType::float64, device()));
    const std::size_t count = drawn.sample.size();
    for (std::size_t alone = count > 1 ? 0 : 1; alone <= count; ++alone) {
      SCOPED_TRACE(alone < count ? "only input " + std::to_string(alone) : "all inputs");
      expect_vmap_like_a_loop(row(), draws,
                              [&](std::size_t i) { return alone == count || i == alone; });
    }
  });
}

TEST_P(Op, HasInForwardModeTheTransposeOfItsGradient) {
  if (!row().differentiable) return;
  for_each_case(Sizes::small, [&](const Case& drawn) {
    const Tensors inputs = drawn.inputs(DType::float64, device());
    const Tensors directions = Case(drawn.sample, 9).inputs(DType::float64, device());
    for (std::size_t moved = 0; moved < inputs.size(); ++moved) {
      if (!inputs[moved].requires_grad()) continue;
      const auto of_one = [&](const Tensor& x) {
        Tensors all = inputs;
        all[moved] = x;
        return row().call(all);
      };
      const Tensor weights = weights_for(row().call(inputs));
      const Tensor expected = sum(vjp(of_one, inputs[moved], weights).second * directions[moved]);
      for (const bool is_recorded : {true, false}) {
        std::optional<NoGrad> no_grad;
        if (!is_recorded) no_grad.emplace();
        const Tensor found = sum(jvp(of_one, inputs[moved], directions[moved]).second * weights);
        EXPECT_TRUE(matches(found, expected, rounding_of(DType::float64))) << "input " << moved;
      }
    }
  });
}

TEST_P(Op, IsTheSameCompiled) {
  if (has_shape_from_data(row())) return;
  for_each_case(Sizes::small, [&](const Case& drawn) {
    const Compiled compiled = compile([&](const Tensors& in) { return Tensors{row().call(in)}; },
                                      drawn.inputs(DType::float32, device()));
    Row traced = row();
    traced.call = [&](const Tensors& in) { return compiled(in)[0]; };
    for (const unsigned seed : {11, 12, 13}) {
      const Case fresh(drawn.sample, seed);
      const Tensors inputs =
          fresh.inputs(DType::float32, device(), seed == 12 ? Storage::strided : Storage::plain);
      expect_all_match(fused([&] { return result_and_gradients(traced, inputs); }),
                       result_and_gradients(row(), fresh.inputs(DType::float32, device())),
                       DType::float32);
    }
  });
}

TEST_P(Op, RefusesBadInputs) {
  for (const BadSample& bad : row().bad) {
    const Tensors inputs = Case(bad.inputs, 1).inputs(DType::float32, device());
    EXPECT_TRUE(refuses([&] { row().call(inputs).to_vector<double>(); }, bad.message));
  }
}

TEST_P(Op, RefusesEachUndefinedInputThatIsNotOptional) {
  for_each_case(Sizes::small, [&](const Case& drawn) {
    for (std::size_t missing = 0; missing < drawn.sample.size(); ++missing) {
      for (const DType dtype : {DType::float32, DType::bfloat16}) {
        if (dtype == DType::bfloat16 && !row().takes_halves) continue;
        Tensors inputs = drawn.inputs(dtype, device());
        inputs[missing] = Tensor();
        if (is_optional(row(), missing)) {
          EXPECT_NO_THROW(result_and_gradients(row(), inputs)) << missing;
        } else {
          EXPECT_TRUE(refuses([&] { row().call(inputs); }, "undefined")) << missing;
        }
      }
    }
  });
}

// tests/peers/onnx_test.py asks for this, and checks each file on other inputs than were traced.
TEST(OpTable, ExportsToOnnx) {
  const char* folder = std::getenv("ONNX_CASES");
  if (folder == nullptr) GTEST_SKIP() << "ONNX_CASES is not set";
  const auto is_empty = [](const Tensor& x) { return x.numel() == 0; };
  for (const Row& row : op_table()) {
    const auto forward = [&](const Tensors& in) { return Tensors{row.call(in)}; };
    for (std::size_t index = 0; index < row.samples.size(); ++index) {
      const Tensors probe = Case(row.samples[index], 1).inputs(DType::float32, cpu());
      if (std::any_of(probe.begin(), probe.end(), is_empty) || is_empty(row.call(probe))) continue;
      std::vector<io::OnnxInput> examples;
      for (const Tensor& x : Case(row.samples[index], 2).inputs(DType::float32, cpu())) {
        examples.push_back({x, std::to_string(examples.size()), std::nullopt});
      }
      const std::string stem = std::string(folder) + '/' + row.name + '-' + std::to_string(index);
      const auto save = [&] { save_onnx_case(stem, forward, examples, {probe}); };
      if (row.name == "nonzero") {  // Its shape depends on the elements.
        EXPECT_TRUE(refuses(save, "depends on its input"));
      } else if (!row.onnx_refusal.empty()) {
        EXPECT_TRUE(refuses(save, row.onnx_refusal)) << stem;
      } else {
        EXPECT_NO_THROW(save()) << stem;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Table, Op,
                         ::testing::Combine(::testing::Range<std::size_t>(0, op_table().size()),
                                            ::testing::ValuesIn(all_devices())),
                         [](const auto& test) {
                           return op_table()[std::get<0>(test.param)].name + "_" +
                                  name_of(std::get<1>(test.param));
                         });

}  // namespace
}  // namespace tapewind::test
