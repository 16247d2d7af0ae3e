#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(LargeStatistics, all_places());

Tensor standardised_by_hand(Tensor x, const Axes& axes, bool centres = true) {
  if (centres) x = x - mean(x, axes, true);
  return x / sqrt(mean(x * x, axes, true) + 1e-5);
}

TEST_P(LargeStatistics, NormaliseRows) {
  for (const Shape& shape :
       {Shape{700, 384}, Shape{5, 4096}, Shape{3000, 7}, Shape{4, 5001}, Shape{20000}}) {
    const Shape row{shape.back()};
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      const Tensors numbers{randn(shape) + 3, randn(row), randn(row)};
      expect_as_defined(
          [&](const Tensors& in) { return layer_norm(in[0], row, in[1], in[2]); },
          [](const Tensors& in) { return standardised_by_hand(in[0], -1) * in[1] + in[2]; },
          numbers, dtype, device());
      expect_as_defined([&](const Tensors& in) { return rms_norm(in[0], row, {}, 1e-5); },
                        [](const Tensors& in) { return standardised_by_hand(in[0], -1, false); },
                        {numbers[0]}, dtype, device());
    }
  }
}

TEST_P(LargeStatistics, NormaliseChannels) {
  for (const DType dtype : {DType::float64, DType::float32, DType::bfloat16}) {
    const Tensors numbers{randn({9, 12, 31, 20}) + 3, randn({12, 1, 1}), randn({12, 1, 1})};
    expect_as_defined(
        [](const Tensors& in) {
          return batch_norm(in[0], {}, {}, flatten(in[1]), flatten(in[2]), {.training = true});
        },
        [](const Tensors& in) {
          return standardised_by_hand(in[0], {0, 2, 3}) * in[1] + in[2];
        },
        numbers, dtype, device());
    expect_as_defined(
        [](const Tensors& in) { return group_norm(in[0], 3, flatten(in[1]), flatten(in[2])); },
        [](const Tensors& in) {
          return reshape(standardised_by_hand(reshape(in[0], {9, 3, -1}), 2), in[0].shape()) *
                     in[1] +
                 in[2];
        },
        numbers, dtype, device());
  }
}

TEST_P(LargeStatistics, KeepTheSpreadBesideAFarMeanOrAnOutlier) {
  const Tensor noise = randn({300, 500});
  const Tensor outlier = pad(full({1, 1}, 1e4), {0, 499, 0, 299});
  for (const Tensor& x : {noise + 1e6, noise + outlier, transpose(noise * 1e-25, 0, 1)}) {
    for (const Axes& axes : {Axes{0}, Axes{1}, Axes{0, 1}}) {
      const auto by_hand = [&](const Tensors& in) {
        return sqrt(mean(pow(in[0] - mean(in[0], axes, true), 2), axes));
      };
      expect_as_defined(
          [&](const Tensors& in) { return tapewind::std(in[0], axes, {.correction = 0}); }, by_hand,
          {x}, DType::float32, device());
    }
  }
}

TEST_P(LargeStatistics, OfNarrowOrStridedElementsAreThoseOfACopy) {
  const Tensor whole = randint(-3, 4, {40, 150, 201}, on_device(DType::bfloat16));
  for (const Tensor& x :
       {whole, permute(whole, {2, 0, 1}), slice(whole, 2, 1, 200, 2).to(DType::float32)}) {
    const Tensor copy = x.to(cpu()).to(DType::float64);
    for (const int64_t axis : {0, 1, 2}) {
      EXPECT_TRUE(is_close(sum(x, axis), sum(copy, axis).to(x.dtype()).to(DType::float64), 0));
      EXPECT_TRUE(is_close(amin(x * 1, axis), -amax(-copy, axis), 0));
      EXPECT_TRUE(is_close(argmin(x, axis), argmax(-copy, axis), 0));
      EXPECT_TRUE(is_close(all(x < 3, axis), (amax(copy, axis) < 3).to(DType::float64), 0));
    }
  }
}

}  // namespace
}  // namespace tapewind::test
