#include "digit.hpp"

#include <cstdio>
#include <stdexcept>
#include <string>

#include "ranks.hpp"

namespace example {

namespace tw = tapewind;

tw::Batches shuffled_batches(const tw::io::Examples& examples, int64_t size, tw::Device device) {
  return {examples.images.to(device),
          examples.labels.to(device),
          {.size = size, .shuffle = true, .shard = world().shard()}};
}

void show_prediction(const tw::Function& model, const tw::io::Examples& examples, int64_t index,
                     tw::Device device) {
  const int64_t count = examples.labels.numel();
  if (index < 0 || index >= count) {
    throw std::runtime_error("--predict is " + std::to_string(index) +
                             ", but the test images are numbered from 0 to " +
                             std::to_string(count - 1));
  }
  const tw::Tensor image = tw::slice(examples.images, 0, index, index + 1);
  constexpr std::string_view shades = " .:-=+*#%@";
  int column = 0;
  for (const int shade : (image * (shades.size() - 1) + 0.5).to_vector<int>()) {
    // Twice, since a character is twice as high as it is wide.
    std::printf("%c%c%s", shades[shade], shades[shade], ++column % 28 == 0 ? "\n" : "");
  }
  const tw::NoGrad no_grad;
  const tw::Tensor chances = tw::softmax(model(image.to(device)))[0];
  std::printf("label %d\nprediction %d, with probability %.4f\n",
              examples.labels[index].item<int>(), tw::argmax(chances, 0).item<int>(),
              tw::max(chances).item<double>());
}

}  // namespace example
