// Takes each row of the op table to the edges of its types, and to larger sizes. The truth is what
// the CPU gives in float64 from the same numbers.
#include <algorithm>
#include <cfloat>
#include <set>

#include "ops/common/precision.hpp"
#include "tests/ops/table/case.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;
using Elements = std::vector<double>;

// A row's result, then the gradient of each input that has one.
using Outcome = std::vector<Elements>;

Outcome outcome_of(const Row& row, const Tensors& numbers, DType dtype, Device device,
                   BackwardOptions options = {}) {
  Tensors inputs, variables;
  for (const Tensor& given : numbers) {
    inputs.push_back(given.detach().to(is_floating(given.dtype()) ? dtype : given.dtype()));
    inputs.back() = inputs.back().to(device).set_requires_grad(given.requires_grad());
    if (given.requires_grad()) variables.push_back(inputs.back());
  }
  Tensors all{row.call(inputs)};
  if (row.differentiable) {
    // Every type holds these.
    const Tensor counts = arange(all[0].numel(), {.device = device});
    const Tensor upstream = (counts - 7 * floor(counts / 7) + 1).to(all[0].dtype()) / 8;
    const Tensors gradients = grad(sum(flatten(all[0]) * upstream), variables, options);
    all.insert(all.end(), gradients.begin(), gradients.end());
  }
  Outcome outcome;
  for (const Tensor& each : all) outcome.push_back(each.to_vector<double>());
  return outcome;
}

// The sample's numbers as `dtype` holds them, with the first `count` real inputs times `scale`.
Tensors numbers_of(const Sample& sample, DType dtype, double scale, std::size_t count = SIZE_MAX) {
  Tensors numbers = Case(sample, 1).inputs(DType::float64, cpu());
  for (Tensor& input : numbers) {
    if (!is_floating(input.dtype())) continue;
    const bool is_real = input.requires_grad();
    const double factor = is_real && count > 0 ? (--count, scale) : 1;
    input = (input.detach() * factor).to(dtype).set_requires_grad(is_real);
  }
  return numbers;
}

double largest_within(const Elements& elements, double limit) {
  double largest = 0;
  for (const double element : elements) {
    if (std::abs(element) <= limit) largest = std::max(largest, std::abs(element));
  }
  return largest;
}

// Compares the elements whose truth is within `limit`. `slack` takes the part and the position.
AssertionResult stays_near(const Outcome& got, const Outcome& truth, double limit,
                           const std::function<double(std::size_t, std::size_t)>& slack) {
  for (std::size_t part = 0; part < truth.size(); ++part) {
    for (std::size_t i = 0; i < truth[part].size(); ++i) {
      const double wanted = truth[part][i];
      if (!(std::abs(wanted) <= limit) || std::abs(got[part][i] - wanted) <= slack(part, i))
        continue;
      return AssertionFailure() << (part == 0 ? "the result"
                                              : "gradient " + std::to_string(part - 1))
                                << " has " << got[part][i] << " at " << i << ", not " << wanted;
    }
  }
  return AssertionSuccess();
}

class Sweep : public Fixture, public ::testing::WithParamInterface<std::tuple<std::size_t, Place>> {
 protected:
  void SetUp() override { enter(std::get<Place>(GetParam())); }
  static const Row& row() { return op_table()[std::get<std::size_t>(GetParam())]; }
  static bool is_one_of(std::initializer_list<std::string_view> prefixes) {
    return std::any_of(prefixes.begin(), prefixes.end(),
                       [](std::string_view prefix) { return row().name.starts_with(prefix); });
  }
  static bool is_several_ops() {
    return is_one_of({"compound_assignments", "clamp_tensors"}) || row().name == "bce";
  }

  // It may be off by half a spacing, and by what float32 is off.
  void expect_one_rounding(const Tensors& numbers, DType half) const {
    const detail::FloatFormat format(half);
    const Outcome truth = outcome_of(row(), numbers, DType::float64, cpu());
    // A GPU's tensor cores round a product before its bias, and weights before they multiply.
    const bool has_tensor_cores = device() != cpu() && is_one_of({"linear", "conv", "attention"});
    Elements noise;
    for (const Elements& part : truth) {
      noise.push_back(largest_within(part, format.greatest()) *
                      (has_tensor_cores ? 2 * format.spacing_at(1) : 1e-6));
    }
    for (const bool create_graph : {false, true}) {
      const BackwardOptions options{.create_graph = create_graph};
      const Outcome single = outcome_of(row(), numbers, DType::float32, device(), options);
      const auto slack = [&](std::size_t part, std::size_t i) {
        return format.spacing_at(truth[part][i]) / 2 + noise[part] +
               2 * std::abs(single[part][i] - truth[part][i]);
      };
      for (const DType narrow : {DType::float32, half}) {
        const Autocast autocast(narrow);
        EXPECT_TRUE(stays_near(outcome_of(row(), numbers, half, device(), options), truth,
                               format.greatest(), slack))
            << to_string(half) << (create_graph ? ", create_graph" : "")
            << (narrow == half ? ", Autocast" : "");
      }
    }
  }

  void expect_nothing_lost(const Tensors& numbers) const {
    Outcome truth = outcome_of(row(), numbers, DType::float64, cpu());
    // The gradients of a result that is lost are lost with it.
    if (largest_within(truth[0], inf) > FLT_MAX) truth.resize(1);
    // Differences of probabilities may cancel, and are then as exact as the probabilities were.
    const double least = is_one_of({"softmax", "cross_entropy"}) ? FLT_EPSILON : FLT_MIN;
    Elements slack;
    for (const Elements& part : truth) {
      slack.push_back(1e-4 * largest_within(part, FLT_MAX) + least);
    }
    for (const bool create_graph : {false, true}) {
      EXPECT_TRUE(stays_near(
          outcome_of(row(), numbers, DType::float32, device(), {.create_graph = create_graph}),
          truth, FLT_MAX, [&](std::size_t part, std::size_t /*i*/) { return slack[part]; }))
          << (create_graph ? "create_graph" : "");
    }
  }
};

TEST_P(Sweep, RoundsOnceIn16Bits) {
  for (const DType half : {DType::bfloat16, DType::float16}) {
    const Tensors inputs = Case(row().samples[0], 1).inputs(half, device());
    if (!row().takes_halves) {
      EXPECT_TRUE(refuses([&] { row().call(inputs); }, "must be float32 or float64"));
      continue;
    }
    EXPECT_EQ(row().call(inputs).dtype() == half, row().differentiable);
    if (is_several_ops()) continue;
    for (const Sample& sample : row().samples) {
      for (const int power : {0, -12, 7, 14}) {
        SCOPED_TRACE("inputs times 2^" + std::to_string(power));
        expect_one_rounding(numbers_of(sample, half, std::ldexp(1, power)), half);
      }
    }
    SCOPED_TRACE("large");
    for (const Sample& sample : row().large) expect_one_rounding(numbers_of(sample, half, 4), half);
  }
}

// At 2^70 squares leave float32, and at 2^7 exponentials do.
TEST_P(Sweep, KeepsWhatFloat32CanHold) {
  for (const Sample& sample : row().samples) {
    for (const int power : {0, 7, 70, -70, 100, -100}) {
      SCOPED_TRACE("inputs times 2^" + std::to_string(power));
      // A matrix's exponential magnifies the rounding of its elements by their size.
      if (power > 0 && is_one_of({"linalg_matrix_exp"})) continue;
      // Here the gradient of the inverse itself is too large, before the row's weights shrink it.
      if (power == -70 && is_one_of({"linalg_inv"})) continue;
      // Attention's scores must fit, and so must each result of a row that is several ops.
      if (power < 70 || !(is_one_of({"attention"}) || is_several_ops())) {
        expect_nothing_lost(numbers_of(sample, DType::float32, std::ldexp(1, power)));
      }
      if (sample.size() == 1 || power == 0) continue;
      SCOPED_TRACE("the first alone");
      expect_nothing_lost(numbers_of(sample, DType::float32, std::ldexp(1, power), 1));
    }
  }
}

// The GPU's own tests hold its plans to its eager work.
INSTANTIATE_TEST_SUITE_P(Table, Sweep,
                         ::testing::Combine(::testing::Range<std::size_t>(0, op_table().size()),
                                            ::testing::Values(Place{cpu()}, Place{cpu(), true},
                                                              Place{cuda()})),
                         [](const auto& test) {
                           return op_table()[std::get<0>(test.param)].name + "_" +
                                  name_of(std::get<1>(test.param));
                         });

// The axes of these sizes grow tenfold or more, until the largest input has 100,000 elements.
Tensors grown(const Sample& sample, const std::set<int64_t>& sizes) {
  double factor = 1e5;
  for (const Arg& arg : sample) {
    const auto axes = std::count_if(arg.shape.begin(), arg.shape.end(),
                                    [&](int64_t size) { return sizes.contains(size); });
    const auto numel = static_cast<double>(detail::Layout(arg.shape).numel);
    if (axes > 0) factor = std::min(factor, std::pow(1e5 / numel, 1 / static_cast<double>(axes)));
  }
  Tensors inputs;
  for (const Arg& arg : sample) {
    Shape shape = arg.shape;
    for (int64_t& size : shape)
      size *= sizes.contains(size) ? std::max<int64_t>(std::lround(factor), 10) : 1;
    Tensor input = arg.low + (arg.high - arg.low) * rand(shape);
    if (arg.kind == Arg::Kind::index) input = floor(input).to(DType::int64);
    if (arg.kind == Arg::Kind::mask) input = input > 1;
    inputs.push_back(input.set_requires_grad(arg.kind == Arg::Kind::real));
  }
  return inputs;
}

int64_t bytes_of(const Tensor& x) { return x.numel() * static_cast<int64_t>(size_of(x.dtype())); }

// Grows all of the sample's sizes, and each by itself. Returns how many of these the row took.
int expect_memory_in_proportion(const Row& row, const Sample& sample) {
  std::set<int64_t> every_size;
  for (const Arg& arg : sample) every_size.insert(arg.shape.begin(), arg.shape.end());
  std::vector choices{every_size};
  for (const int64_t size : every_size) choices.push_back({size});

  int taken = 0;
  for (const std::set<int64_t>& sizes : choices) {
    const Tensors inputs = grown(sample, sizes);
    reset_peak_memory(cpu());
    const int64_t before = memory_usage(cpu()).in_use;
    Tensor result;
    try {
      result = row.call(inputs);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      continue;  // The row has fixed that size.
    }
    if (row.differentiable) sum(result).backward();
    int64_t needed = bytes_of(result);
    for (const Tensor& input : inputs) needed += bytes_of(input);
    const int64_t for_threads = int64_t{num_threads()} << 19;
    EXPECT_LE(memory_usage(cpu()).peak - before, 8 * needed + for_threads)
        << "the first input is " << to_string(inputs[0].shape());
    ++taken;
  }
  return taken;
}

class Growth : public Fixture, public ::testing::WithParamInterface<std::size_t> {
 protected:
  void SetUp() override { enter({cpu()}); }
};

TEST_P(Growth, NeedsMemoryInProportionToInputsAndResult) {
  const Row& row = op_table()[GetParam()];
  if (expect_memory_in_proportion(row, row.samples[0]) > 0) return;
  EXPECT_GT(expect_memory_in_proportion(row, row.large.at(0)), 0);
}

INSTANTIATE_TEST_SUITE_P(Table, Growth, ::testing::Range<std::size_t>(0, op_table().size()),
                         [](const auto& test) { return op_table()[test.param].name; });

}  // namespace
}  // namespace tapewind::test
