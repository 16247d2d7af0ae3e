// Softmax and cross-entropy on large tensors, where memory traffic sets the limit.
#include "harness.hpp"

namespace bench {
namespace {

Setup softmax(const tw::Shape& shape, int64_t axis) {
  return [=](tw::Device device) -> Step {
    return [axis, x = tw::randn(shape, {.device = device})] { return tw::softmax(x, axis); };
  };
}

Step cross_entropy(tw::Device device) {
  constexpr int64_t rows = 4096;
  constexpr int64_t classes = 50257;
  tw::Tensor logits = tw::randn({rows, classes}, {.device = device, .requires_grad = true});
  return [logits, target = tw::randint(0, classes, {rows}, {.device = device})]() mutable {
    logits.zero_grad();
    const tw::Tensor loss = tw::cross_entropy(logits, target);
    loss.backward();
    return loss.detach();
  };
}

}  // namespace

void add_softmax_workloads() {
  add_throughput("softmax_last", On::cpu, softmax({4096, 1024}, -1));
  add_throughput("softmax_middle", On::cpu, softmax({64, 256, 256}, 1));
  add_throughput("softmax_ten", On::cpu, softmax({419430, 10}, -1));

  // Each has 2^26 elements to within 0.01%, as the copy that they are judged against has.
  add_throughput("softmax_65536x1024", On::gpu, softmax({65536, 1024}, -1));
  add_throughput("softmax_8192x8192", On::gpu, softmax({8192, 8192}, -1));
  add_throughput("softmax_1334x50304", On::gpu, softmax({1334, 50304}, -1));
  add_throughput("softmax_6710886x10", On::gpu, softmax({6710886, 10}, -1));
  add_throughput("softmax_64x1024x1024_axis1", On::gpu, softmax({64, 1024, 1024}, 1));
  add_throughput("softmax_64x21x49932_axis1", On::gpu, softmax({64, 21, 49932}, 1));
  add_throughput("softmax_8192x8192_axis0", On::gpu, softmax({8192, 8192}, 0));
  add_throughput("cross_entropy", On::gpu, cross_entropy);
}

}  // namespace bench
