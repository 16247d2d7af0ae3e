#include "tests/stress/learner.hpp"

namespace tapewind::test {

Tensor Reader::operator()(const Tensor& tokens) const {
  Tensor x = transpose(relu(batch_norm(filter(transpose(embed(tokens), 1, 2)))), 1, 2);
  x = lstm(x).output;
  x = layer_norm(x + dropout(attend(x, {.causal = true})));
  return classify(mean(x, 1));
}

void Reader::visit(nn::Visitor& visitor) {
  visitor("embed", embed);
  visitor("filter", filter);
  visitor("batch_norm", batch_norm);
  visitor("lstm", lstm);
  visitor("attend", attend);
  visitor("layer_norm", layer_norm);
  visitor("dropout", dropout);
  visitor("classify", classify);
}

Tensor random_tokens(int64_t count, Device device) {
  return randint(0, Reader::vocabulary, {count, 12}, {.device = device});
}

std::vector<float> train_reader(std::uint64_t seed, const Place& place) {
  Generator generator(seed);
  const UseGenerator own(generator);
  Reader model;
  model.to(place.device);
  optim::Adam optimizer(model.parameters());
  const Batches batches(random_tokens(96, cpu()), randint(0, Reader::classes, {96}),
                        {.size = 32, .shuffle = true, .device = place.device});
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const Batch& batch : batches) {
      const auto step = [&] {
        optimizer.minimize(cross_entropy(model(batch.inputs), batch.targets));
      };
      place.fused ? fused(step) : step();
    }
  }

  std::vector<float> elements;
  for (const auto& [name, tensor] : model.state_dict()) {
    for (const float element : tensor.to_vector<float>()) elements.push_back(element);
  }
  return elements;
}

}  // namespace tapewind::test
