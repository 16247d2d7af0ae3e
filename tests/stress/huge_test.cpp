// Tensors of more than 2^31 elements. Each is made of a few distinct rows, so that the same op on a
// small tensor gives every element's right value.
#include <unistd.h>

#include <cmath>

#include "tests/stress/length.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {
namespace {

constexpr int64_t kinds = 7;  // Coprime to any power of two at which an index could wrap.
constexpr int64_t repeats = 300'000;
constexpr int64_t columns = 1024;
static_assert(kinds * repeats * columns > int64_t{1} << 31);

class Huge : public SteppedTest {
 protected:
  void SetUp() override {
    SteppedTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    if (device() == cpu() && !full_stress()) GTEST_SKIP() << "it needs TAPEWIND_FULL_STRESS=1";
    const int64_t needed = device() == cpu() ? 20 : 48;
    if (!has_gibibytes(needed)) GTEST_SKIP() << "it needs " << needed << " GiB";
    set_fusion(Fusion::always);
  }
  void TearDown() override {
    if (device() == cpu() || cuda_available()) release_cached_memory(device());
    SteppedTest::TearDown();
  }

  bool has_gibibytes(int64_t count) const {
    // Linux would grant the memory whether it has it or not.
    if (device() == cpu()) return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) >= count << 30;
    try {
      zeros({count << 30}, on_device(DType::uint8));
    } catch (const OutOfMemory&) {
      return false;
    }
    return true;
  }

  // [kinds * repeats, n]: the rows of `few`, again and again.
  Tensor repeated(const Tensor& few) const {
    return reshape(expand(few.to(device()), {repeats, kinds, few.size(1)}), {kinds * repeats, -1});
  }
  // Whether `huge * scale` is `few` again and again. It looks at a part at a time, to save memory.
  static ::testing::AssertionResult repeats_of(const Tensor& huge, const Tensor& few,
                                               double tolerance, int64_t scale = 1) {
    for (const Tensor& part : chunk(reshape(huge, {repeats, kinds, -1}), 16)) {
      for (const Tensor& got : {amax(part, 0), amin(part, 0), part[-1]}) {
        if (auto result = matches(got * scale, few, tolerance); !result) return result;
      }
    }
    return ::testing::AssertionSuccess();
  }
  static Tensor small_integers(const Shape& shape) {
    return randint(-3, 4, shape).to(DType::float32);
  }
};
INSTANTIATE_TEST_SUITE_P(On, Huge, ::testing::ValuesIn(all_places()),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Huge, Map) {
  const Tensor few = randn({kinds, columns});
  const Tensor shift = randn({columns});
  const auto shifted = [&](const Tensor& x) {
    Tensor y = tanh(x);
    return y += shift.to(x.device());  // In place, which spares a third huge tensor.
  };
  const Tensor x = repeated(few);
  EXPECT_TRUE(repeats_of(step([&] { return shifted(x); }), shifted(few), 1e-6));
  const Tensor turned = step([&] { return transpose(x, 0, 1) * 2; });
  EXPECT_TRUE(repeats_of(transpose(turned, 0, 1), few * 2, 0));
}

TEST_P(Huge, Sum) {
  const Tensor few = small_integers({kinds, columns}) + 1;
  const Tensor x = repeated(few);
  EXPECT_TRUE(matches(step([&] { return sum(x); }), sum(few) * repeats, 1e-6));
  EXPECT_TRUE(matches(step([&] { return sum(x, 0); }), sum(few, 0) * repeats, 0));
  EXPECT_TRUE(repeats_of(step([&] { return sum(x, 1); }), sum(few, 1, true), 0));
}

TEST_P(Huge, Softmax) {
  const Tensor few = randn({kinds, columns});
  const Tensor x = repeated(few);
  EXPECT_TRUE(
      repeats_of(step([&] { return softmax(x, 1); }), softmax(few, 1) * columns, 1e-5, columns));
  EXPECT_TRUE(repeats_of(step([&] { return softmax(x, 0); }), softmax(few, 0), 1e-5, repeats));
  const Tensor one_row = step([&] { return log_softmax(reshape(x, {-1})); });
  EXPECT_TRUE(repeats_of(one_row, few - logsumexp(few, {0, 1}) - std::log(repeats), 1e-5));
}

TEST_P(Huge, SoftmaxBackward) {
  if (!has_gibibytes(48)) GTEST_SKIP() << "it needs 48 GiB";
  const Tensor few = randn({kinds, columns}, {.requires_grad = true});
  const Tensor weights = randn({columns}) * columns;
  const auto gradient = [&](const Tensor& x) {
    return grad(sum(matmul(softmax(x), weights.to(x.device()))), {x})[0];
  };
  const Tensor x = repeated(few.detach()).set_requires_grad();
  EXPECT_TRUE(repeats_of(step([&] { return gradient(x); }), gradient(few), 1e-4));
}

TEST_P(Huge, Product) {
  const Tensor wide = small_integers({kinds, columns});
  const Tensor narrow = small_integers({kinds, 4});
  const Tensor b = small_integers({4, columns});
  const Tensor b_here = b.to(device());
  EXPECT_TRUE(repeats_of(step([&] { return relu(matmul(repeated(narrow), b_here)); }),
                         relu(matmul(narrow, b)), 0));
  const Tensor x = repeated(wide);
  EXPECT_TRUE(repeats_of(step([&] { return linear(x, b_here); }), linear(wide, b), 0));
  const Tensor signs = repeated(sign(narrow));
  EXPECT_TRUE(matches(step([&] { return matmul(transpose(signs, 0, 1), x); }),
                      matmul(transpose(sign(narrow), 0, 1), wide) * repeats, 0));
}

}  // namespace
}  // namespace tapewind::test
