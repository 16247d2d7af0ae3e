// The scientific functions at the edges of their domains, and at real sizes.
#include <cmath>
#include <complex>

#include "tests/misuse/refusal.hpp"
#include "tests/ops/real_sizes/compare.hpp"
#include "tests/support/exact.hpp"

namespace user {

using namespace std;
using namespace tapewind;

double on_numbers(complex<double> z) {
  return abs(z) + conj(z).real() + remainder(7.0, 3.0) + cosh(0.0) + sinh(0.0) + tan(0.0) +
         lgamma(1.0);
}

}  // namespace user

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Science, all_places());

// Of both signs: every binade, the neighbours of 1 and 2, and a grid past where sinh overflows.
template <class T>
std::vector<T> awkward_arguments() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> all{0, 1, 2, Limits::infinity(), Limits::quiet_NaN()};
  for (int e = Limits::min_exponent; e < Limits::max_exponent; ++e)
    all.push_back(std::ldexp(T{1.37F}, e));
  for (int e = 1; e < Limits::digits; ++e) {
    for (const T root : {1, 2})
      all.insert(all.end(), {root - std::ldexp(root, -e), root + std::ldexp(root, -e)});
  }
  for (int i = 1; i < 2000; ++i) {
    for (const double end : {3.0, Limits::max_exponent * 0.71})
      all.push_back(static_cast<T>(end * i / 2001));
  }
  for (const T x : std::vector(all)) all.push_back(-x);
  return all;
}

template <class T>
void expect_few_ulps(Device device) {
  using Exact = long double (*)(long double);
  const std::vector<T> x = awkward_arguments<T>();
  for (const auto& [name, op, exact] :
       {std::tuple<std::string, Tensor (*)(const Tensor&), Exact>("tan", tan, TAPEWIND_EXACT(tan)),
        {"asin", asin, TAPEWIND_EXACT(asin)},
        {"acos", acos, TAPEWIND_EXACT(acos)},
        {"atan", atan, TAPEWIND_EXACT(atan)},
        {"sinh", sinh, TAPEWIND_EXACT(sinh)},
        {"cosh", cosh, TAPEWIND_EXACT(cosh)},
        {"lgamma", lgamma, lgammal}}) {
    const auto y = op(tensor(x, {.device = device})).template to_vector<T>();
    for (std::size_t i = 0; i < x.size(); ++i) {
      // CUDA's lgamma promises nothing around its negative roots.
      if (name == "lgamma" && device != cpu() && x[i] > -23.1 && x[i] < -2.2) continue;
      const auto truth = static_cast<T>(exact(x[i]));
      const bool is_near =
          std::abs(y[i] - truth) <= 6 * std::numeric_limits<T>::epsilon() * std::abs(truth);
      ASSERT_TRUE(std::isnan(truth) ? std::isnan(y[i])
                                    : y[i] == truth || (is_near && std::isfinite(truth)))
          << name << " of " << x[i] << " is " << y[i] << ", not " << truth;
    }
  }
}

TEST_P(Science, FunctionsAreAccurateEverywhere) {
  expect_few_ulps<float>(device());
  expect_few_ulps<double>(device());
}

// The numbers are mpmath's.
TEST_P(Science, LgammaHasDerivativesOfAnyOrder) {
  const std::vector<std::vector<double>> polygammas{
      {-128.56443747297672, -0.5772156649015329, 1.103156640645243, 6.907255195648812,
       2.9141391202135276, 5.915176505784257},
      {16385.62634814803, 1.6449340668482264, 0.3303577561002349, 0.0010005001666666333,
       18.541879647671607, 11.553047627998797},
      {-4194306.354129783, -2.4041138063191885, -0.1082040516417274, -1.0010004999998333e-06,
       122.69736678366236, 30.093438844585023},
      {1610612742.303184, 6.493939402266829, 0.07030584881725205, 2.003001999999e-09,
       1555.7633125348507, 345.7249781964926},
      {-824633720855.9542, -24.88626612344088, -0.06799599950673137, -6.0120099999930004e-12,
       24473.199394184583, 2987.59945653568}};
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Tensor x = leaf({0.0078125, 1, 3.5, 1000, -0.25, -100.375}, {-1}, dtype);
    Tensor y = lgamma(x);
    for (const std::vector<double>& expected : polygammas) {
      y = grad(sum(y), {x}, {.create_graph = true})[0];
      EXPECT_TRUE(near(y / values(expected, {-1}, dtype), std::vector(6, 1.0),
                       dtype == DType::float32 ? 2e-6 : 1e-14));
    }
  }
  const Tensor poles = leaf({0, -2, inf});
  EXPECT_TRUE(near(grad(sum(lgamma(poles)), {poles})[0], {-inf, not_a_number, inf}));
}

TEST_P(Science, RemaindersAreExact) {
  const std::vector<float> x = awkward_arguments<float>();
  for (const float divisor : {0.1F, -3.F, 1e-30F, 1e30F, 0.F, -HUGE_VALF}) {
    std::vector<double> expected;
    for (const float dividend : x) {
      const float rest = std::fmod(dividend, divisor);
      expected.push_back(rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest);
    }
    EXPECT_TRUE(near(remainder(tensor(x, {.device = device()}), divisor), expected, 0)) << divisor;
  }
  EXPECT_TRUE(
      matches(remainder(integers({7, -7, 7, -7, 7, INT64_MIN}), integers({3, 3, -3, -3, 0, -1})),
              integers({1, 2, -2, -1, 0, 0}), 0));
  EXPECT_TRUE(near(remainder(7, values({-2, 4})), {-1, 3}));
  EXPECT_REFUSED("divided by 0", remainder(integers({1}), 0));
}

TEST_P(Science, RunningProductsAreRightWithZeros) {
  const Tensor x = leaf({2, 0, 3, 0, 5});
  const Tensor slope = grad(sum(cumprod(x, 0)), {x}, {.create_graph = true})[0];
  EXPECT_TRUE(near(slope, {1, 8, 0, 0, 0}));
  EXPECT_TRUE(near(grad(slope[1], {x})[0], {4, 0, 2, 36, 0}));
  EXPECT_TRUE(near(cumprod(cat({values({0}), full(5000, 1e30, on_device())}), 0)[-1], {0}));
  EXPECT_TRUE(
      matches(cumprod(integers({2, -3, 4}).to(DType::int32), 0), integers({2, -6, -24}), 0));
}

TEST_P(Science, RunningProductsMayBeLong) {
  for (const Shape& shape : {Shape{1, 70001}, Shape{3, 3000, 5}, Shape{2, 700, 600}}) {
    expect_as_defined([](const Tensors& in) { return cumprod(in[0], 1); },
                      [](const Tensors& in) { return exp(cumsum(log(in[0]), 1)); },
                      {exp(randn(shape) / 100)}, DType::float32, device());
  }
}

TEST_P(Science, DistancesAreThoseOfTheDifferences) {
  const auto plainly = [](const Tensors& in) {
    return norm(unsqueeze(in[0], -2) - unsqueeze(in[1], -3), -1);
  };
  for (const auto& [a, b] : {std::pair(Shape{301, 3}, Shape{259, 3}),
                             {{9, 700}, {130, 700}},
                             {{50, 5, 17}, {50, 6, 17}}}) {
    for (const DType dtype : {DType::float32, DType::float64}) {
      expect_as_defined([](const Tensors& in) { return cdist(in[0], in[1]); }, plainly,
                        {randn(a) + 1000, randn(b) + 1000}, dtype, device());
    }
  }
}

TEST_P(Science, APointIsNoDistanceFromItself) {
  for (const int64_t count : {5, 200}) {
    const Tensor points = (randn({count, 7}, on_device()) + 100).set_requires_grad();
    const Tensor own = sum(cdist(points, points) * eye(count, on_device()));
    EXPECT_TRUE(near(own, {0}, 0));
    const Tensor slope = grad(own, {points}, {.create_graph = true})[0];
    EXPECT_TRUE(near(norm(slope), {0}, 0));
    EXPECT_TRUE(near(norm(grad(sum(slope), {points})[0]), {0}, 0));
  }
}

TEST_P(Science, RollsByAnyShift) {
  const Tensor x = integers({0, 1, 2});
  EXPECT_TRUE(near(roll(x, 1, 0), {2, 0, 1}));
  EXPECT_TRUE(near(roll(x, INT64_MIN, -1), {2, 0, 1}));
  EXPECT_TRUE(near(roll(x[1], 4, 0), {1}));
}

TEST(ScienceNames, LeaveCallsOnNumbersAlone) {
  const std::complex<double> z(3, 4);
  EXPECT_EQ(user::on_numbers(z), 5 + 3 + 1 + 1);
}

}  // namespace
}  // namespace tapewind::test
