#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(Gradcheck, all_devices());

TEST_P(Gradcheck, PassesRightGradientsAndLeavesItsInputsAlone) {
  const Tensor x = leaf({1, 2}, {2}, DType::float64);
  const NoGrad no_grad;
  EXPECT_NO_THROW(gradcheck([](const Tensors& in) { return sin(in[0]) * in[1] * in[2]; },
                            {x, x, integers({3, 4})}, {.order = 3}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_TRUE(near(x, {1, 2}, 0));
}

TEST_P(Gradcheck, NamesTheDerivativeThatIsWrong) {
  const Tensor x = leaf({1, 2}, {2}, DType::float64);
  const auto refuses_for = [&](const Function& function, int order, const char* words) {
    return refuses([&] { gradcheck(function, x, {.order = order}); }, words);
  };
  EXPECT_TRUE(refuses_for([](const Tensor& a) { return a[0] * a[1].detach(); }, 1,
                          "result element 0 by element 1 of input 0 is 0 on the tape"));
  EXPECT_TRUE(refuses_for([](const Tensor& a) { return a.detach(); }, 1, "is 0 on the tape"));
  // The two errors would cancel in the gradient of a sum.
  EXPECT_TRUE(refuses_for(
      [](const Tensor& a) {
        return stack({a[0].detach(), -a[0].detach()}) + a;
      },
      1, "order 1"));

  const Function tangent = [](const Tensor& a) { return exp(a.detach()) * (1 + a - a.detach()); };
  EXPECT_NO_THROW(gradcheck(tangent, x));
  EXPECT_TRUE(refuses_for(tangent, 2, "at order 2"));
}

TEST_P(Gradcheck, DoesNotPassWhatIsNotFinite) {
  const Tensor x = leaf({0}, {1}, DType::float64);
  EXPECT_TRUE(refuses([&] { gradcheck([](const Tensor& a) { return sqrt(a); }, x); }, "nan"));
  const Function wall = [](const Tensor& a) { return where(a > 0, inf, a); };
  EXPECT_TRUE(refuses([&] { gradcheck(wall, x); }, "inf by finite differences"));
}

TEST_P(Gradcheck, RefusesInputsThatItCannotCheck) {
  const Function twice = [](const Tensor& a) { return 2 * a; };
  EXPECT_TRUE(refuses([&] { gradcheck(twice, leaf({1})); }, "need float64"));
  EXPECT_TRUE(refuses([&] { gradcheck(twice, values({1})); }, "nothing to check"));
}

}  // namespace
}  // namespace tapewind::test
