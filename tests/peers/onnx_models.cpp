// Exports models with free axes into the folder that is its one argument.
#include <fmt/format.h>

#include <iostream>

#include "tests/peers/onnx_case.hpp"

namespace tapewind::test {
namespace {

using Tensors = std::vector<Tensor>;

class Cases {
 public:
  explicit Cases(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // `draw` gives inputs for a batch size.
  void add(const std::string& name, const std::function<Tensors(int64_t)>& draw,
           const io::Forward& forward, int64_t batch_axis = 0,
           const StateDict& weights = {}) const {
    std::vector<io::OnnxInput> examples;
    for (const Tensor& example : draw(2)) {
      examples.push_back(
          {example, std::string("in ") + std::to_string(examples.size()), batch_axis});
    }
    std::vector<Tensors> probes;
    for (const int64_t batch : {1, 2, 3, 6, 12, 20, 21, 50}) probes.push_back(draw(batch));
    save_onnx_case(folder_ / name, forward, examples, probes, {.weight_names = weights});
  }

  // For one input, whose other axes are `shape`.
  void add(const std::string& name, Shape shape, const Function& forward,
           const StateDict& weights = {}) const {
    shape.insert(0, 0);
    const auto draw = [&](int64_t batch) {
      shape[0] = batch;
      return Tensors{randn(shape)};
    };
    add(
        name, draw, [&](const Tensors& in) { return Tensors{forward(in[0])}; }, 0, weights);
  }

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

void add_feedforward(const Cases& cases) {
  const nn::Sequential mlp(nn::Linear(20, 30), nn::ReLU(), nn::Linear(30, 10), nn::Softmax());
  cases.add("mlp", {20}, std::cref(mlp), mlp.state_dict());

  nn::Sequential cnn(nn::Conv2d(2, 4, 3, {.padding = 1, .groups = 2}), nn::BatchNorm2d(4),
                     nn::ReLU(), nn::MaxPool2d(2),
                     nn::ConvTranspose2d(4, 3, 3, {.stride = 2, .output_padding = 1}),
                     nn::AvgPool2d(2), nn::Dropout(0.5), nn::Flatten(), nn::Linear(75, 10));
  cnn(randn({8, 2, 8, 8}));
  cnn.eval();
  cases.add("cnn", {2, 8, 8}, std::cref(cnn), cnn.state_dict());
}

void add_transformer(const Cases& cases) {
  const nn::Embedding embed(11, 16);
  const Tensor places = randn({9, 16});
  const Tensor summary = randn({1, 1, 16});
  const nn::LayerNorm norm(16);
  const nn::MultiheadAttention attention(16, 4, {.batch_first = true});
  const nn::Sequential mlp(nn::Linear(16, 32), nn::GELU(), nn::Linear(32, 16));
  cases.add(
      "transformer",
      [](int64_t batch) {
        return Tensors{randint(0, 11, {batch, 6})};
      },
      [&](const Tensors& in) {
        Tensor x = cat({embed(in[0]), expand(summary, {in[0].size(0), 1, 16})}, 1);
        x += slice(places, 0, 0, 7);
        x += attention(norm(x), {.causal = true});
        x += mlp(norm(x));
        return Tensors{linear(x, embed.weight), select(x, 1, -1)};
      });
}

template <class Layer>
void add_layer(const Cases& cases, const std::string& name, nn::RnnOptions options) {
  constexpr bool has_c = std::same_as<Layer, nn::LSTM>;
  const Layer layer(5, 5, options);
  const int64_t states = options.num_layers * (options.bidirectional ? 2 : 1);
  const auto draw = [&](int64_t batch) {
    return Tensors{randn({4, batch, 5}), randn({states, batch, 5})};
  };
  const auto forward = [&](const Tensors& in) {
    const auto [y, last] = layer(in[0], {in[1], has_c ? in[1] * 2 : Tensor()});
    return Tensors{y, last.h, has_c ? last.c : layer(in[0]).output};
  };
  cases.add(name, draw, forward, 1, layer.state_dict());
}

void add_recurrent(const Cases& cases) {
  add_layer<nn::LSTM>(cases, "lstm", {.num_layers = 2, .bidirectional = true});
  add_layer<nn::GRU>(cases, "gru", {.bidirectional = true});
  add_layer<nn::GRU>(cases, "gru_skipping", {.bias = false, .skip_input = true});
  add_layer<nn::RNN>(cases, "rnn", {.num_layers = 2});
  add_layer<nn::RNN>(cases, "rnn_relu", {.nonlinearity = nn::Nonlinearity::relu});

  const nn::LSTMCell cell(3, 4);
  cases.add("cell_loop", {5, 3}, [&](const Tensor& x) {
    RnnState state;
    for (int64_t step = 0; step < 5; ++step) state = cell(select(x, 1, step), state);
    return state.h;
  });

  const nn::LSTM padded(3, 4, {.bidirectional = true});
  const auto forward = [&](const Tensors& in) {
    const auto [y, last] = padded(in[0], {}, {2, 5, 1});
    return Tensors{y, last.h, last.c};
  };
  save_onnx_case(cases.folder() / "lstm_padded", forward, {{randn({5, 3, 3}), "x", std::nullopt}},
                 {{randn({5, 3, 3})}});
}

// Sizes, positions and numbers that follow the batch size.
void add_batch_arithmetic(const Cases& cases) {
  const Tensor bias = randn({4});
  cases.add("unchanged", {4}, [](const Tensor& x) { return x; });
  cases.add("centred", {4}, [](const Tensor& x) { return x - mean(x, 0); });
  cases.add("last_row", {4}, [](const Tensor& x) { return x[-1] * x.size(0); });
  cases.add("pairs", {4}, [](const Tensor& x) { return softmax(matmul(x, transpose(x, 0, 1))); });
  cases.add("odd_steps", {5, 3}, [](const Tensor& x) { return slice(x, 1, 0, 5, 2); });
  cases.add("uneven_steps", {5}, [](const Tensor& x) { return slice(x, 1, 1, 5, 3); });
  cases.add("batch_last", {2, 3}, [](const Tensor& x) {
    return (permute(x, {2, 1, 0}) * 2)[1][1];
  });
  cases.add("doubled", {4}, [](const Tensor& x) { return reshape(cat({x, -x}), {-1}); });
  cases.add("only_its_size", {4}, [&](const Tensor& x) { return expand(bias, x.shape()); });
  cases.add("numbered", {4}, [](const Tensor& x) { return sum(x, 1) + arange(x.size(0)); });
  cases.add("patched", {4}, [](const Tensor& x) {
    return slice_scatter(x, zeros({1, 4}), 0, x.size(0) - 1, x.size(0));
  });
  cases.add("inside_fused", {4},
            [&](const Tensor& x) { return fused([&] { return tanh(x + bias); }); });
}

// Sizes that lie on one line at the batch sizes that are traced first, and on another elsewhere.
void add_clamped_slices(const Cases& cases) {
  constexpr int64_t end = INT64_MAX;
  const std::vector<std::pair<int64_t, int64_t>> bounds{
      {-3, end}, {-6, end}, {-20, end}, {0, 3},  {0, 5},   {0, 20},        {2, end},
      {8, end},  {0, -2},   {-3, -1},   {1, -1}, {-3, 20}, {INT64_MIN, -1}};
  const nn::Linear layer(4, 3);
  for (const auto& [start, stop] : bounds) {
    const auto cut = [start = start, stop = stop](const Tensor& x) {
      return slice(x, 0, start, stop);
    };
    const std::string name = fmt::format("rows_{}_{}", start, stop);
    cases.add(name, {4}, cut);
    cases.add(
        name + "_used", {4},
        [&](const Tensor& x) {
          return cat({relu(layer(cut(x))), layer(x)});
        },
        layer.state_dict());
  }
  cases.add("mean_of_last", {4}, [](const Tensor& x) { return x - mean(slice(x, 0, -3, end), 0); });
  cases.add("nested_slices", {4},
            [](const Tensor& x) { return slice(slice(x, 0, 0, 20), 0, -3, end) * 2; });
  cases.add("wrapping_bound", {4}, [](const Tensor& x) { return slice(x, 0, x.size(0) - 3, end); });
  cases.add("flat_tail", {4}, [](const Tensor& x) { return slice(flatten(x), 0, -10, end); });
  cases.add("first_pairs", {4}, [](const Tensor& x) {
    return slice(flatten(matmul(x, transpose(x, 0, 1))), 0, 0, 10);
  });
  cases.add("differences", {4},
            [](const Tensor& x) { return slice(x, 0, 1, end) - slice(x, 0, 0, -1); });
  cases.add("cleared_tail", {4},
            [](const Tensor& x) { return slice_scatter(x, slice(x, 0, -3, end) * 0, 0, -3, end); });

  // It takes 3 to 20 rows, and onnx_test.py tries others.
  const Tensor places = randn({20, 4});
  const Tensor last = randn({3, 4});
  const auto forward = [&](const Tensors& in) {
    return Tensors{slice(in[0] + slice(places, 0, 0, in[0].size(0)), 0, -3, end) + last};
  };
  save_onnx_case(cases.folder() / "limited", forward, {{randn({4, 4})}},
                 {{randn({3, 4})}, {randn({20, 4})}});
}

// The first axis is the batch, and the second the time.
void add_free_axes(const Cases& cases) {
  const auto add = [&](const std::string& name, const auto& draw, const io::Forward& forward) {
    std::vector<Tensors> probes;
    for (const auto& [batch, time] : {std::pair{1, 1}, {1, 9}, {3, 2}, {6, 6}, {2, 31}, {21, 40}}) {
      probes.push_back({draw(batch, time)});
    }
    save_onnx_case(cases.folder() / name, forward,
                   {{.example = draw(2, 3), .free_axes = {{1, "time"}}}}, probes);
  };
  const auto features = [](int64_t batch, int64_t time) { return randn({batch, time, 4}); };
  const auto add_function = [&](const std::string& name, const Function& forward) {
    add(name, features, [&](const Tensors& in) { return Tensors{forward(in[0])}; });
  };

  const nn::Embedding embed(11, 16);
  const Tensor places = randn({40, 16});
  const nn::LayerNorm norm(16);
  const nn::MultiheadAttention attention(16, 4, {.batch_first = true});
  add(
      "free_transformer",
      [](int64_t batch, int64_t time) {
        return randint(0, 11, {batch, time});
      },
      [&](const Tensors& in) {
        Tensor x = embed(in[0]) + slice(places, 0, 0, in[0].size(1));
        x += attention(norm(x), {.causal = true});
        return Tensors{linear(x, embed.weight), select(x, 1, -1)};
      });
  const nn::GRU gru(4, 3, {.bidirectional = true});
  add_function("free_gru", [&](const Tensor& x) { return gru(transpose(x, 0, 1)).output; });
  const nn::Conv1d strided(4, 2, 3, {.stride = 2, .padding = 1});
  add_function("free_strides", [&](const Tensor& x) { return relu(strided(x.mT())); });
  add_function("free_systems", [](const Tensor& x) {
    const Tensor a = matmul(x.mT(), x) / x.size(1) + eye(4);
    return linalg::solve(flip(a, 1), x.mT()) + linalg::cholesky_solve(x.mT(), linalg::cholesky(a));
  });
  add_function("free_products", [](const Tensor& x) { return cumprod(tanh(x), 1); });
  add_function("free_mean", [](const Tensor& x) { return x - mean(x, {0, 1}); });
  add_function("free_rows", [](const Tensor& x) {
    return reshape(flip(x, 1), {-1, 2}) * x.size(1);
  });
  add_function("free_corners",
               [](const Tensor& x) { return exp(slice(slice(x, 0, 0, 2), 1, -3, INT64_MAX)); });

  const auto step = [](int64_t batch, int64_t time, int64_t past) {
    return Tensors{randn({batch, time, 4}), randn({batch, past, 4})};
  };
  const auto cached = [](const Tensors& in) {
    const Tensor keys = cat({in[1], in[0]}, 1);
    return Tensors{scaled_dot_product_attention(in[0], keys, keys,
                                                {.causal = true, .query_offset = in[1].size(1)}),
                   keys};
  };
  const Tensors examples = step(2, 3, 4);
  save_onnx_case(cases.folder() / "free_cache", cached,
                 {{examples[0], "x", 0, {{1, "time"}}}, {examples[1], "cache", 0, {{-2, "past"}}}},
                 {step(1, 1, 1), step(2, 1, 30), step(3, 12, 2)});
}

void add_tied(const Cases& cases) {
  const nn::Embedding embed(500, 16);
  const auto draw = [](int64_t batch) { return Tensors{randint(0, 500, {batch, 3})}; };
  const auto forward = [&](const Tensors& in) {
    const Tensor x = tanh(embed(in[0]) + slice(embed.weight, 0, 0, 3));
    return Tensors{linear(x, embed.weight),
                   matmul(slice(x, 0, -3, INT64_MAX), transpose(embed.weight, 0, 1))};
  };
  cases.add("tied", draw, forward, 0, embed.state_dict());
  cases.add("tied_unnamed", draw, forward);
}

}  // namespace
}  // namespace tapewind::test

int main(int argc, char** argv) try {
  using namespace tapewind::test;
  if (argc != 2) return 2;
  const Cases cases(argv[1]);
  add_feedforward(cases);
  add_transformer(cases);
  add_recurrent(cases);
  add_batch_arithmetic(cases);
  add_clamped_slices(cases);
  add_free_axes(cases);
  add_tied(cases);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
