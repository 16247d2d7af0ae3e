#include "io/onnx/run.hpp"

#include "ops/common/common.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/no_grad.hpp"
#include "tapewind/ops/indexing.hpp"

namespace tapewind::detail::onnx {
namespace {

// It holds every value that it sees, so that none is overwritten and no address is used twice.
class Tracer final : public Observer {
 public:
  Tracer(Run& run, Keep keep) : run_(run), keep_(keep) {}
  ~Tracer() override { wants_definitions = wanted_definitions_; }

  void on_instruction(const Action& action, Inputs inputs, Outputs outputs) override {
    if (keep_ != Keep::everything) return;
    Captured& instruction = run_.instructions.emplace_back(
        Captured{action.operation, action.compute, {}, {}, {}, "an op"});
    if (action.formula != nullptr) instruction.formula = *action.formula;
    bool result_varies = std::holds_alternative<Random>(action.operation);
    for (const Input& input : inputs) {
      instruction.inputs.push_back({ValueRef::share(input.value()), input.number()});
      result_varies = result_varies || (input.value() != nullptr && varies(*input.value()));
    }
    for (const Value* output : outputs) {
      if (output != nullptr) {
        run_.origins[output->buffer.get()] = {run_.instructions.size() - 1,
                                              instruction.outputs.size(), result_varies};
      }
      instruction.outputs.push_back(ValueRef::share(output));
    }
  }

  void on_op(const char* op, std::span<const Use> /*inputs*/,
             std::span<const Tensor> /*results*/) override {
    for (; named_ < run_.instructions.size(); ++named_) run_.instructions[named_].op = op;
  }

  void on_slice(int64_t size, int64_t start, int64_t stop, int64_t step) override {
    run_.slices.push_back({size, start, stop, step});
  }

  void on_read(const Value& value) override {
    if (!varies(value)) return;
    fail(
        "save_onnx: the model takes a {} tensor that is random or depends on its input off the "
        "device, as item, to_vector, printing and to(device) do; the file would keep the values "
        "of this run, so choose with where() instead",
        value.shape());
  }

 private:
  bool varies(const Value& value) const {
    const std::optional<Origin> origin = run_.origin(value);
    return origin && origin->varies;
  }

  Run& run_;
  Keep keep_;
  std::size_t named_ = 0;
  bool wanted_definitions_ = std::exchange(wants_definitions, true);
};

// In a buffer of its own, with the example's rows repeated as needed.
Tensor sample(const Tensor& example, std::size_t input, const FreeAxes& axes,
              const Extents& extents) {
  const Value& value = value_of("save_onnx", example);
  Tensor x = make_tensor(compute(map(identity_formula(), value.dtype), {value}, value));
  for (const FreeAxes::Use& use : axes.uses) {
    if (use.input != input) continue;
    std::vector<int64_t> rows = vector_of<int64_t>(extents[use.free]);
    for (int64_t row = 0; row < std::ssize(rows); ++row) rows[row] = row % value.shape()[use.axis];
    x = index_select(x, static_cast<int64_t>(use.axis),
                     tensor(rows, {-1}, {.device = value.device}));
  }
  return x;
}

}  // namespace

std::optional<Origin> Run::origin(const Value& value) const {
  const auto found = origins.find(value.buffer.get());
  return found != origins.end() ? std::optional(found->second) : std::nullopt;
}

Run watch(const io::Forward& forward, const std::vector<io::OnnxInput>& inputs,
          const FreeAxes& axes, const Extents& extents, Keep keep) {
  Run run;
  std::vector<Tensor> samples;
  for (const io::OnnxInput& input : inputs) {
    samples.push_back(sample(input.example, samples.size(), axes, extents));
    const Value& value = value_of("save_onnx", samples.back());
    run.origins[value.buffer.get()] = {Origin::model_input, run.inputs.size(), true};
    run.inputs.push_back(share(value));
  }
  const NoGrad no_grad;
  Tracer tracer(run, keep);
  for (const Tensor& output : forward(samples)) {
    run.outputs.push_back(share(value_of("save_onnx", output)));
  }
  return run;
}

}  // namespace tapewind::detail::onnx
