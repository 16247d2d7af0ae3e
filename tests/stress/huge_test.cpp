// Tensors of more than 2^31 elements on a GPU. Each is made of a few distinct rows, so that the CPU
// can give every element's right value.
#include <cmath>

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
    try {
      zeros({int64_t{48} << 30}, on_device(DType::uint8));
    } catch (const OutOfMemory&) {
      GTEST_SKIP() << "the GPU has less than 48 GiB free";
    }
    set_fusion(Fusion::always);
  }
  void TearDown() override {
    if (cuda_available()) release_cached_memory(device());
    SteppedTest::TearDown();
  }

  // [kinds * repeats, n]: the rows of `few`, again and again.
  Tensor repeated(const Tensor& few) const {
    return reshape(expand(few.to(device()), {repeats, kinds, few.size(1)}), {kinds * repeats, -1});
  }
  static ::testing::AssertionResult repeats_of(const Tensor& huge, const Tensor& few,
                                               double tolerance) {
    const Tensor blocks = reshape(huge, {repeats, kinds, -1});
    for (const Tensor& got : {amax(blocks, 0), amin(blocks, 0), blocks[repeats - 1]}) {
      if (auto result = matches(got, few, tolerance); !result) return result;
    }
    return ::testing::AssertionSuccess();
  }
  static Tensor small_integers(const Shape& shape) {
    return randint(-3, 4, shape).to(DType::float32);
  }
};
INSTANTIATE_TEST_SUITE_P(On, Huge, ::testing::Values(Place{cuda()}, Place{cuda(), true}),
                         [](const auto& test) { return name_of(test.param); });

TEST_P(Huge, Map) {
  const Tensor few = randn({kinds, columns});
  const Tensor shift = randn({columns});
  const Tensor x = repeated(few);
  EXPECT_TRUE(
      repeats_of(step([&] { return tanh(x + shift.to(device())); }), tanh(few + shift), 1e-6));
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
      repeats_of(step([&] { return softmax(x, 1) * columns; }), softmax(few, 1) * columns, 1e-5));
  EXPECT_TRUE(repeats_of(step([&] { return softmax(x, 0) * repeats; }), softmax(few, 0), 1e-5));
  const Tensor one_row = step([&] { return log_softmax(reshape(x, {-1})); });
  EXPECT_TRUE(repeats_of(one_row, few - logsumexp(few, {0, 1}) - std::log(repeats), 1e-5));
}

TEST_P(Huge, SoftmaxBackward) {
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
