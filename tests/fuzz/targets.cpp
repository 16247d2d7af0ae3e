#include "tests/fuzz/targets.hpp"

#include "core/values/observer.hpp"
#include "io/idx.hpp"
#include "io/weights/shards.hpp"
#include "tests/io/sample_run.hpp"

namespace tapewind::test {
namespace {

using Path = std::filesystem::path;

void read_every_element(const Tensor& tensor) { tensor.to_vector<double>(); }

void read_safetensors(const Path& file) {
  for (const auto& [name, tensor] : io::load_safetensors(file)) read_every_element(tensor);
}

// A view may repeat a few elements any number of times.
void read_weights(const Path& file) {
  for (const auto& [name, tensor] : io::load_weights(file)) {
    if (tensor.numel() <= 1 << 20) read_every_element(tensor);
  }
}

void read_index(const Path& file) {
  detail::SizedFile index(file);
  detail::read_shard_index(index);
}

// The file's length chooses among the options.
void read_csv(const Path& file) {
  io::Classes classes;
  const std::vector<io::CsvOptions> choices{{},
                                            {.dtype = DType::int32, .decimal = ','},
                                            {.columns = {"y", "x"}},
                                            {.header = false},
                                            {.positions = {-1, 0}},
                                            {.missing_as_nan = true, .classes = &classes}};
  read_every_element(io::load_csv(file, choices[file_size(file) % choices.size()]).values);
}

// What loads must also train.
void read_checkpoint(const Path& file) {
  SampleRun run(cpu());
  run.checkpoint.load(file);
  run.train(3);
}

// A sound model may ask for any amount of work, so this stops it after a little.
class Allowance final : public detail::Observer {
 public:
  void on_instruction(const detail::Action& /*action*/, detail::Inputs inputs,
                      detail::Outputs outputs) override {
    for (const detail::Input& input : inputs) spend(input.value());
    for (const detail::Value* output : outputs) spend(output);
  }
  void on_op(const char* /*op*/, std::span<const detail::Use> /*inputs*/,
             std::span<const Tensor> /*results*/) override {
    spend(nullptr);
  }

 private:
  void spend(const detail::Value* value) {
    left_ -= 16 + (value != nullptr ? value->numel() : 0);
    if (left_ < 0) throw Error("the model takes too long");
  }

  int64_t left_ = 1 << 16;
};

void read_onnx(const Path& file) {
  const io::OnnxModel model = io::load_onnx(file);
  const Allowance allowance;
  const Tensors inputs(model.input_names().size(), ones({1, 1, 4, 4}));
  for (const Tensor& output : model(inputs)) read_every_element(output.to(DType::float64) + 0);
}

}  // namespace

const std::map<std::string, FuzzTarget>& fuzz_targets() {
  static const std::map<std::string, FuzzTarget> targets{
      {"checkpoint", read_checkpoint},
      {"csv", read_csv},
      {"idx", [](const Path& file) { read_every_element(detail::read_idx(file)); }},
      {"json", read_index},
      {"npy", [](const Path& file) { read_every_element(io::load_npy(file)); }},
      {"npz", read_weights},
      {"onnx", read_onnx},
      {"pt", read_weights},
      {"safetensors", read_safetensors}};
  return targets;
}

}  // namespace tapewind::test
