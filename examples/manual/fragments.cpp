// The code blocks of docs/, each in a function that gives it the names it uses. They stand here so
// that the build compiles them, and scripts/check_docs.py holds the pages to this file.
#include <fstream>
#include <iostream>
#include <tapewind/distributed.hpp>
#include <tapewind/eigen.hpp>
#include <tapewind/tapewind.hpp>
namespace tw = tapewind;

namespace manual {

using Model = tw::nn::Sequential;
using Block = tw::nn::Sequential;

// derivatives.md

void second_derivative() {
  const tw::Tensor x = tw::linspace(0, 1, 5, {.requires_grad = true});
  const tw::Tensor slope = tw::grad(tw::sum(tw::sin(x)), {x}, {.create_graph = true})[0];
  const tw::Tensor curvature = tw::grad(tw::sum(slope), {x})[0];  // -sin(x)
  std::cout << curvature;
}

void own_op(const tw::Tensor& x) {
  const tw::CustomOp swish(
      "swish", [](const auto& inputs) { return inputs[0] * tw::sigmoid(inputs[0]); },
      [](const tw::CustomOp::Point& at) {
        const tw::Tensor gate = tw::sigmoid(at.inputs[0]);
        return std::vector{at.grad * (gate + at.result * (1 - gate))};
      });
  const tw::Tensor y = swish(x);
  std::cout << y;
}

tw::Tensor recompute(const std::vector<Block>& blocks, tw::Tensor x) {
  for (const Block& block : blocks) x = tw::checkpoint(std::cref(block), x);
  return x;
}

void hook(const tw::Tensor& hidden, const tw::Tensor& weight) {
  tw::register_hook(hidden, [](const tw::Tensor& gradient) { std::cout << tw::norm(gradient); });
  auto handle = tw::register_hook(weight, [](const tw::Tensor& g) { return tw::clamp(g, -1, 1); });
  handle.remove();
}

// distributed.md

void share_batches(Model& model, const tw::Tensor& images, const tw::Tensor& labels) {
  tw::distributed::World world;  // Join,
  model.to(world.device());
  auto optimizer = world.wrap(model, tw::optim::SGD(model.parameters()));  // wrap,
  const tw::Batches batches(
      images, labels,
      {.size = 64, .shuffle = true, .device = world.device(), .shard = world.shard()});  // shard.
  for (const tw::Batch& batch : batches) {
    tw::fused([&] { optimizer.minimize(tw::cross_entropy(model(batch.inputs), batch.targets)); });
  }
}

// formats.md

void exchange_weights(Model& model) {
  model.load_state_dict(tw::io::load_safetensors("weights.safetensors"));
  tw::io::save_safetensors("tuned.safetensors", model.state_dict(), {{"format", "pt"}});
}

bool has_every_weight(Model& model) {
  const tw::nn::LoadReport report = tw::nn::load_matching(model, tw::io::load_weights("resnet18"));
  return report.missing.empty();
}

void resume(Model& model, tw::optim::Optimizer& optimizer, tw::optim::Schedule& schedule,
            tw::Batches& batches, const std::filesystem::path& path, int epochs,
            bool (*time_to_save)()) {
  tw::set_fusion(tw::Fusion::always);
  int epoch = 0;
  tw::io::Checkpoint checkpoint;
  checkpoint.track("model", model).track("optimizer", optimizer).track("schedule", schedule);
  checkpoint.track("batches", batches).track("epoch", epoch);
  if (std::filesystem::exists(path)) checkpoint.load(path);

  for (; epoch < epochs; ++epoch) {
    for (const tw::Batch& batch : batches) {  // The first pass goes on where the saved one was.
      tw::fused([&] { optimizer.minimize(tw::cross_entropy(model(batch.inputs), batch.targets)); });
      schedule.step();
      if (time_to_save()) checkpoint.save(path);
    }
  }
}

void read_table() {
  const tw::io::Table table = tw::io::load_csv("flowers.csv", {.columns = {"length", "width"}});
  std::cout << table.values;           // float32 [rows, 2]
  std::cout << table.column("width");  // [rows]
}

void read_words() {
  tw::io::Classes classes;  // For each column, its words in the order of their numbers.
  const auto train = tw::io::load_csv("train.csv", {.missing_as_nan = true, .classes = &classes});
  const auto test = tw::io::load_csv("test.csv", {.missing_as_nan = true, .classes = &classes});
}

// fused.md

void fuse(const Model& model, tw::optim::Optimizer& optimizer, const tw::Batches& batches,
          tw::Tensor& total) {
  for (const tw::Batch& batch : batches) {
    total += tw::fused([&] {
      auto loss = tw::cross_entropy(model(batch.inputs), batch.targets);
      optimizer.minimize(loss);
      return loss.detach();
    });
  }
}

// inspecting.md

void profile(const Model& model, tw::optim::Optimizer& optimizer, const tw::Tensor& x,
             const tw::Tensor& y) {
  tw::Profiler profiler;
  for (int step = 0; step < 100; ++step) {
    const tw::Profiler::Range range(profiler, "step");  // Optional; it shows in the trace.
    optimizer.minimize(tw::cross_entropy(model(x), y));
  }
  profiler.stop();
  std::cout << profiler.table();                    // By op: calls, time and bytes.
  std::ofstream("trace.json") << profiler.trace();  // For ui.perfetto.dev.
}

// interop.md

void share_with_eigen(const Model& model) {
  const Eigen::MatrixXf features = Eigen::MatrixXf::Random(16, 784);
  const tw::Loan scores = tw::lend(model(tw::borrow(features)));
  std::cout << tw::as_eigen<float>(scores).rowwise().maxCoeff();
}

// Yours, in a .cu file: cube<<<(count + 255) / 256, 256, 0, stream>>>(x, y, count);
void launch_cube(const float* x, float* y, int64_t count, tw::CudaStream stream);

tw::Tensor cubed(const tw::Tensor& x) {
  const int64_t count = x.numel();
  return tw::run_kernel("cube", {x}, x.shape(), tw::DType::float32, [&](const tw::Launch& launch) {
    launch_cube(launch.input<float>(0), launch.output<float>(), count, launch.stream());
  });
}

// onnx.md

void import_model(tw::Device device, const tw::Tensor& ids, const tw::Tensor& mask,
                  const tw::Tensor& segments, const tw::Tensor& targets) {
  tw::io::OnnxModel encoder = tw::io::load_onnx("minilm.onnx");
  encoder.to(device);
  tw::optim::Adam optimizer(encoder.parameters(), {.lr = 1e-5});
  tw::fused([&] {
    const tw::Tensor words = encoder({ids, mask, segments})[0];  // As in input_names().
    optimizer.minimize(tw::mse_loss(tw::mean(words, 1), targets));
  });
}

void export_model(Model& model, const tw::Tensor& example_batch) {
  model.eval();
  tw::io::save_onnx("model.onnx", model, example_batch);
}

void export_function(const tw::nn::GRU& gru, const tw::Tensor& x, const tw::Tensor& h) {
  tw::io::save_onnx("step.onnx",
                    [&](const std::vector<tw::Tensor>& in) {
                      auto [y, state] = gru(in[0], in[1]);
                      return std::vector{y, state.h};
                    },
                    {{.example = x, .name = "x", .batch_axis = 1, .free_axes = {{0, "time"}}},
                     {.example = h, .name = "h", .batch_axis = 1}},
                    {.output_names = {"y", "next_h"}, .weight_names = gru.state_dict()});
}

// precision.md

void cast(const Model& model, tw::optim::Optimizer& optimizer, const tw::Batches& batches) {
  const tw::Autocast autocast;
  for (const tw::Batch& batch : batches) {
    tw::fused([&] { optimizer.minimize(tw::cross_entropy(model(batch.inputs), batch.targets)); });
  }
}

void scale_loss(const Model& model, tw::optim::Optimizer& optimizer, const tw::Tensor& x,
                const tw::Tensor& y) {
  tw::optim::LossScaler scaler(optimizer);
  const tw::Autocast autocast(tw::DType::float16);
  scaler.minimize(tw::cross_entropy(model(x), y));

  // Or, with clipping:
  scaler.backward(tw::cross_entropy(model(x), y));
  scaler.unscale();
  tw::nn::clip_grad_norm(model.parameters(), 1);
  scaler.step();
  optimizer.zero_grad();
}

// recurrent.md

void loop_over_cell(const tw::Tensor& x, int64_t input, int64_t hidden) {
  tw::nn::GRUCell cell(input, hidden);
  tw::Tensor h;  // Undefined stands for zeros.
  for (int64_t step = 0; step < x.size(0); ++step) h = cell(x[step], h);
}

tw::nn::RnnResult run_layer(const tw::Tensor& x, int64_t input, int64_t hidden) {
  tw::nn::LSTM lstm(input, hidden, {.num_layers = 2, .bidirectional = true});
  const auto [output, state] = lstm(x);  // Or lstm(x, initial_state, lengths).
  return {output, state};
}

// training.md

void schedule_groups(const Model& model, const tw::Batches& batches,
                     const std::vector<tw::Tensor>& matrices,
                     const std::vector<tw::Tensor>& biases) {
  tw::optim::AdamW optimizer(matrices, {.lr = 3e-3, .weight_decay = 0.1});
  optimizer.add_group(biases, {.weight_decay = 0});
  tw::optim::Schedule schedule(optimizer, tw::optim::warm_up(100, tw::optim::cosine(900)));
  for (const tw::Batch& batch : batches) {
    tw::fused([&] { optimizer.minimize(tw::cross_entropy(model(batch.inputs), batch.targets)); });
    schedule.step();
  }
}

void search_lines(const Model& model, const tw::Tensor& x, const tw::Tensor& y) {
  tw::optim::LBFGS lbfgs(model.parameters(), {.max_iter = 200});
  lbfgs.step([&] { return tw::mse_loss(model(x), y); });
}

void load_examples(const Model& model, tw::optim::Optimizer& optimizer, const tw::Tensor& inputs,
                   const tw::Tensor& targets, tw::Device device) {
  const auto jittered = [&](int64_t i) {
    return std::vector{inputs[i] + 0.1 * tw::randn_like(inputs[i]), targets[i]};
  };
  const tw::data::Loader loader(inputs.size(0), jittered,
                                {.size = 32, .shuffle = true, .workers = 4, .device = device});
  for (const std::vector<tw::Tensor>& batch : loader) {
    optimizer.minimize(tw::cross_entropy(model(batch[0]), batch[1]));
  }
}

void own_generator(std::uint64_t seed) {
  tw::Generator generator(seed);
  tw::UseGenerator use(generator);  // For every random op of this thread, until the scope ends.
}

// fft.md

void diffuse(const tw::Tensor& heat, const tw::Tensor& diffusivity) {
  const int64_t n = heat.size(-1);
  const tw::Tensor k = tw::arange(n / 2 + 1, heat.options());
  const tw::Complex spectrum = tw::fft::rfft(heat);
  const tw::Tensor later = tw::fft::irfft(spectrum * tw::exp(-diffusivity * k * k), n);
  std::cout << later;
}

// indexing.md

void read_and_write() {
  using tw::Slice;
  tw::Tensor x = tw::zeros({4, 5});
  x.at(0, Slice{}) = tw::arange(5);
  x.at(Slice{1}, -1) += 2;
  x.at((x > 1) & (x < 4)) = -1;
  const tw::Tensor corners = x(tw::tensor({0, -1}), tw::tensor({0, -1}));  // [0, -1]
  std::cout << corners;
}

void record_a_path(tw::Tensor& path) {
  for (int64_t t = 1; t < path.size(0); ++t) path.at(t) = path(t - 1) + 0.01 * tw::sin(path(t - 1));
}

// derivatives.md, on vmap

tw::Tensors per_example(tw::nn::Sequential& model, const tw::Tensor& images,
                        const tw::Tensor& labels) {
  const tw::Tensors each = tw::vmap(  // Each is [examples, the parameter's shape].
      [&](const tw::Tensors& example) {
        return tw::grad(tw::cross_entropy(model(example[0]), example[1]), model.parameters());
      },
      {images, labels});
  return {each.front(), each.back()};
}

void ensemble(tw::nn::Sequential& model, const tw::Tensor& weights, const tw::Tensor& x) {
  const tw::Tensor votes = tw::vmap(
      [&](const tw::Tensor& weight) {
        return tw::nn::functional_call(model, {{"0.weight", weight}}, x);
      },
      weights);
  std::cout << votes;
}

// compiling.md

void fit_a_filter(const tw::Tensor& pole, tw::optim::Adam& optimizer, const tw::Tensor& signal,
                  const tw::Tensor& wanted) {
  const auto tick = [&](const tw::Tensors& state, const tw::Tensors& in) {
    const tw::Tensor next = pole * state[0] + (1 - pole) * in[0];
    return tw::Scanned{.state = {next}, .outputs = {next}};
  };
  const tw::Compiled error = tw::compile(
      [&](const tw::Tensors& in) {
        const tw::Scanned filtered = tw::scan(tick, {tw::scalar(0)}, {in[0]});
        return tw::Tensors{tw::mse_loss(filtered.outputs[0], in[1])};
      },
      {signal, wanted});
  for (int step = 0; step < 100; ++step) {
    tw::fused([&] { optimizer.minimize(error({signal, wanted})[0]); });
  }
}

void ship_a_policy(tw::nn::Sequential& policy) {
  const auto with_slopes = [&](const tw::Tensors& in) {
    const tw::Function act = [&](const tw::Tensor& sensed) { return policy(sensed); };
    return tw::Tensors{act(in[0]), tw::jacobian(act, in[0])};
  };
  tw::io::save_c("policy.c", with_slopes, {tw::zeros({4})});
  // void policy(const float* input_0, float* output_0, float* output_1);
}

// linalg.md

tw::Tensor gaussian_loss(const tw::Tensor& covariance, const tw::Tensor& y) {
  namespace la = tw::linalg;
  const tw::Tensor l = la::cholesky(covariance);
  const tw::Tensor z = la::solve_triangular(l, y);
  return tw::sum(0.5 * z * z + tw::log(tw::diagonal(l)));
}

}  // namespace manual
