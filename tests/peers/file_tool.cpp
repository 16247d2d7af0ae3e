// tapewind's side of files_test.py and weights_test.py.
//
//   file_tool copy (FROM TO)...       reads .npy, .safetensors or .csv, and writes it again
//   file_tool weights FROM TO         saves what load_weights reads, and prints its peak memory
//   file_tool new MODEL WEIGHTS       saves a new model's weights
//   file_tool run MODEL WEIGHTS X Y   loads them, and saves the model's output for the input X
#include <iostream>
#include <tapewind/tapewind.hpp>

namespace {

namespace tw = tapewind;
namespace nn = tw::nn;

template <class Recurrent>
struct Tagger : nn::Module {
  nn::Embedding embed{7, 4};
  Recurrent rnn{4, 5, {.num_layers = 2, .bidirectional = true}};
  nn::Linear out{10, 4};

  tw::Tensor operator()(const tw::Tensor& words) const {
    return tw::linear(out(rnn(embed(words)).output), tied);
  }
  void visit(nn::Visitor& v) override {
    v("embed", embed);
    v("rnn", rnn);
    v("out", out);
    v("tied", tied);
  }

  tw::Tensor tied = embed.weight;
};

struct Block : nn::Module {
  nn::LayerNorm norm{8};
  nn::MultiheadAttention attention{8, 2};

  tw::Tensor operator()(const tw::Tensor& x) const { return x + attention(norm(x)); }
  void visit(nn::Visitor& v) override {
    v("norm", norm);
    v("attention", attention);
  }
};

nn::Sequential model_named(const std::string& name) {
  if (name == "mlp") return nn::Sequential(nn::Linear(6, 9), nn::ReLU(), nn::Linear(9, 3, false));
  if (name == "rnn") return nn::Sequential(Tagger<nn::RNN>());
  if (name == "lstm") return nn::Sequential(Tagger<nn::LSTM>());
  if (name == "gru") return nn::Sequential(Tagger<nn::GRU>());
  if (name == "attention") return nn::Sequential(Block());
  if (name == "cnn") {
    return nn::Sequential(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::MaxPool2d(2),
                          nn::ConvTranspose2d(4, 3, 2));
  }
  throw std::invalid_argument("there is no such model");
}

void copy_file(const std::string& from, const std::string& to) {
  if (from.ends_with(".safetensors")) {
    tw::io::save_safetensors(to, tw::io::load_safetensors(from),
                             tw::io::load_safetensors_metadata(from));
  } else {
    tw::io::save_npy(to, from.ends_with(".npy")
                             ? tw::io::load_npy(from)
                             : tw::io::load_csv(from, {tw::DType::float64}).values);
  }
}

void obey(const std::vector<std::string>& words) {
  if (words.at(0) == "copy") {
    for (std::size_t i = 1; i < words.size(); i += 2) copy_file(words[i], words.at(i + 1));
    return;
  }
  if (words[0] == "weights") {
    const tw::StateDict weights = tw::io::load_weights(words.at(1));
    std::cout << tw::memory_usage(tw::cpu()).peak << '\n';
    return tw::io::save_safetensors(words.at(2), weights);
  }
  nn::Sequential model = model_named(words.at(1));
  if (words[0] == "new") return tw::io::save_safetensors(words.at(2), model.state_dict());
  model.load_state_dict(tw::io::load_safetensors(words.at(2)));
  model.eval();
  tw::io::save_npy(words.at(4), model(tw::io::load_npy(words.at(3))));
}

}  // namespace

int main(int argc, char** argv) try {
  obey({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
