#include "tests/ops/real_sizes/compare.hpp"

namespace tapewind::test {
namespace {

TAPEWIND_SUITE(ManyChannels, all_places());

// A product for each place in the window.
Tensor conv_by_hand(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  const auto [down, across] = options.padding;
  const Tensor padded = pad(x, {across, across, down, down});
  const auto met = [&](const Tensor& images, int64_t axis, int64_t place, int64_t dilation,
                       int64_t stride) {
    return slice(images, axis, place * dilation,
                 images.size(axis) - (weight.size(axis) - 1 - place) * dilation, stride);
  };
  Tensor total;
  for (int64_t i = 0; i < weight.size(2); ++i) {
    for (int64_t j = 0; j < weight.size(3); ++j) {
      const Tensor pixels = met(met(padded, 2, i, options.dilation.height, options.stride.height),
                                3, j, options.dilation.width, options.stride.width);
      const Tensor factors =
          reshape(select(select(weight, 3, j), 2, i), {options.groups, -1, weight.size(1)});
      const Tensor term =
          reshape(matmul(factors, reshape(pixels, {x.size(0), options.groups, weight.size(1), -1})),
                  {x.size(0), -1, pixels.size(2), pixels.size(3)});
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

TEST_P(ManyChannels, AreConvolved) {
  struct Layer {
    Shape x, weight;
    ConvOptions options;
  };
  for (const Layer& layer :
       std::vector<Layer>{{{3, 40, 13, 11}, {70, 40, 3, 3}, {.padding = 1}},
                          {{5, 160, 4, 4}, {200, 160, 3, 3}, {.stride = 2, .padding = 1}},
                          {{1, 64, 20, 30}, {64, 32, 2, 5}, {{2, 1}, {3, 4}, {2, 3}, 2}},
                          {{8, 64, 16, 16}, {128, 64, 1, 1}, {.stride = 2}},
                          {{2, 64, 13, 11}, {80, 32, 1, 1}, {.groups = 2}},
                          {{1, 96, 7, 7}, {160, 96, 3, 3}, {.padding = 1}},
                          {{3, 48, 19, 14}, {48, 1, 3, 3}, {.padding = 1, .groups = 48}},
                          {{2, 17, 30, 41}, {17, 1, 5, 7}, {{2, 3}, {2, 7}, {1, 2}, 17}}}) {
    for (const DType dtype : {DType::float32, DType::bfloat16}) {
      expect_as_defined(
          [&](const Tensors& in) { return conv2d(in[0], in[1], {}, layer.options); },
          [&](const Tensors& in) { return conv_by_hand(in[0], in[1], layer.options); },
          {randn(layer.x), randn(layer.weight)}, dtype, device());
    }
  }
}

// A plan keeps these images channels-last, but for the ops that cannot read them so.
Tensor residual_network(const Tensors& in,
                        Tensor (*convolve)(const Tensor&, const Tensor&, const ConvOptions&)) {
  const auto normed = [&](const Tensor& x) {
    return batch_norm(x, {}, {}, in[3], {}, {.training = true});
  };
  const Tensor first = tanh(normed(convolve(in[0], in[1], {.padding = 1})));
  const Tensor second = tanh(normed(convolve(first, in[2], {.padding = 1, .groups = 64})) + first);
  const Tensor third = convolve(group_norm(second, 4, in[3]), in[1], {.stride = 2});
  return cat(
      {flatten(adaptive_avg_pool2d(third, 1), 1), flatten(softmax(slice(third, 1, 3, 9), 1), 1)},
      1);
}

Tensor conv_by_op(const Tensor& x, const Tensor& weight, const ConvOptions& options) {
  return conv2d(x, weight, {}, options);
}

Tensors network_inputs() {
  return {randn({8, 64, 12, 14}), randn({64, 64, 3, 3}) / 24, randn({64, 1, 3, 3}),
          rand({64}) + 0.5};
}

TEST_P(ManyChannels, PassThroughANetwork) {
  expect_as_defined([](const Tensors& in) { return residual_network(in, conv_by_op); },
                    [](const Tensors& in) { return residual_network(in, conv_by_hand); },
                    network_inputs(), DType::float32, device());
}

TAPEWIND_SUITE(NarrowedImages, all_devices());

TEST_P(NarrowedImages, TrainInAPlanAsTheyDoEagerly) {
  Tensors inputs = network_inputs();
  for (Tensor& input : inputs) input = input.to(device()).set_requires_grad();
  const Tensor upstream = randn({8, 64 + 6 * 5 * 6}, on_device());
  const auto step = [&] {
    const Autocast autocast;
    Tensors in = inputs;
    in[0] = relu(
        batch_norm(conv2d(in[0], in[1], {}, {.padding = 1}), {}, {}, {}, {}, {.training = true}));
    return grad(sum(residual_network(in, conv_by_op) * upstream), inputs);
  };
  const Tensors eager = step();
  Tensors planned;
  for (int turn = 0; turn < 3; ++turn) planned = fused(step);
  // A last bit that differs can switch a ReLU, so they are compared as wholes.
  for (std::size_t i = 0; i < eager.size(); ++i) {
    EXPECT_LT((norm(planned[i] - eager[i]) / norm(eager[i])).item<double>(), 0.02) << i;
  }
}

}  // namespace
}  // namespace tapewind::test
