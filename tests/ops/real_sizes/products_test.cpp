#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(ThinProducts, all_places());

Tensor product_by_hand(const Tensor& a, const Tensor& b) {
  return sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2);
}

TEST_P(ThinProducts, ReadALargeFactorInEitherOrder) {
  for (const DType dtype : {DType::float32, DType::bfloat16, DType::float16}) {
    for (const int64_t rows : {1, 2, 7}) {
      const Tensor x = randn({rows, 301});
      expect_as_defined(
          [](const Tensors& in) { return linear(in[0], in[1], in[2]); },
          [](const Tensors& in) { return product_by_hand(in[0], transpose(in[1], 0, 1)) + in[2]; },
          {x, randn({903, 301}), randn({903})}, dtype, device());
      expect_as_defined([](const Tensors& in) { return matmul(in[0], in[1]); },
                        [](const Tensors& in) { return product_by_hand(in[0], in[1]); },
                        {x, randn({301, 903})}, dtype, device());
    }
  }
}

TEST_P(ThinProducts, ComeInGreatNumbers) {
  for (const auto& [a, b] : {std::pair(Shape{900, 4, 4}, Shape{900, 4, 4}),
                             {Shape{30, 30, 2, 3}, Shape{30, 30, 3, 1}},
                             {Shape{1, 3, 9}, Shape{500, 9, 2}}}) {
    expect_as_defined([](const Tensors& in) { return matmul(in[0], in[1]); },
                      [](const Tensors& in) { return product_by_hand(in[0], in[1]); },
                      {randn(a), randn(b)}, DType::float32, device());
  }
}

TEST_P(ThinProducts, GiveAVocabularyItsLoss) {
  const Tensor labels = randint(0, 4104, {400});
  const auto loss = [&](const Tensors& in) {
    return cross_entropy(linear(in[0], in[1], in[2]), labels.to(in[0].device()), {Reduction::none});
  };
  expect_as_defined(loss, loss, {randn({400, 64}), randn({4104, 64}) / 16, randn({4104})},
                    DType::bfloat16, device());
}

}  // namespace
}  // namespace tapewind::test
