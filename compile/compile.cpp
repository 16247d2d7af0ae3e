#include "tapewind/compile.hpp"

#include <cmath>

#include "compile/routine.hpp"
#include "ops/common/common.hpp"
#include "tapewind/autograd/custom.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/fused.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {

using namespace detail;

namespace {

int64_t length_of(const Tensors& inputs, std::optional<int64_t> length) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = value_of("scan", inputs[i]).shape();
    if (shape.empty() || shape[0] != length.value_or(shape[0])) {
      fail("scan: input {} is {}, but needs a first axis{}", i, shape,
           length ? fmt::format(" of {} steps", *length) : "");
    }
    length = shape[0];
  }
  if (!length) fail("scan: there are no inputs to count the steps by; give {{.length = steps}}");
  if (*length < 0) fail("scan: the length is {}, but must not be negative", *length);
  require_few_parts("scan", *length);
  return *length;
}

void require_same_state(const Tensors& before, const Tensors& after) {
  if (after.size() != before.size())
    fail("scan: the step takes a state of {} tensors, but gives one of {}", before.size(),
         after.size());
  for (std::size_t i = 0; i < before.size(); ++i) {
    const Value& taken = value_of("scan", before[i]);
    const Value& given = value_of("scan", after[i]);
    if (given.type->dense() == taken.type->dense()) continue;
    fail(
        "scan: state {} starts as {} {} on {}, but the step makes it {} {} on {}; start it as that",
        i, taken.shape(), taken.dtype, taken.device, given.shape(), given.dtype, given.device);
  }
}

// Lists hold the state, and then the inputs or the outputs.
struct ScanLoop {
  Tensors operator()(const Tensors& all) const {
    Tensors arguments = all;
    std::vector<Tensors> outputs(step->outputs().size() - state_count);
    for (int64_t t = 0; t < length; ++t) {
      for (std::size_t i = state_count; i < all.size(); ++i) arguments[i] = all[i][t];
      Tensors results = (*step)(arguments);
      for (std::size_t i = 0; i < results.size(); ++i) {
        (i < state_count ? arguments[i] : outputs[i - state_count].emplace_back()) =
            std::move(results[i]);
      }
    }
    arguments.resize(state_count);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const ArrayType& type = *step->outputs()[state_count + i].type;
      Shape none = type.shape;
      none.insert(0, 0);
      arguments.push_back(length > 0 ? stack(outputs[i]) : zeros(none, {type.dtype, type.device}));
    }
    return arguments;
  }

  Tensors in_checkpoints(const Tensors& all) const {
    const auto stretch = static_cast<int64_t>(std::ceil(std::sqrt(static_cast<double>(length))));
    Tensors arguments = all;
    std::vector<Tensors> outputs(step->outputs().size() - state_count);
    for (int64_t t = 0; t < length; t += stretch) {
      for (std::size_t i = state_count; i < all.size(); ++i)
        arguments[i] = slice(all[i], 0, t, t + stretch);
      Tensors results =
          checkpoint(ScanLoop{step, state_count, std::min(stretch, length - t)}, arguments);
      for (std::size_t i = 0; i < results.size(); ++i) {
        (i < state_count ? arguments[i] : outputs[i - state_count].emplace_back()) =
            std::move(results[i]);
      }
    }
    arguments.resize(state_count);
    for (const Tensors& parts : outputs) arguments.push_back(cat(parts));
    return arguments;
  }

  std::shared_ptr<const Routine> step;
  std::size_t state_count;
  int64_t length;
};

}  // namespace

Tensors Compiled::operator()(const Tensors& inputs) const {
  if (!routine_) fail("compile: this function is empty; it was never given one, or was moved from");
  return (*routine_)(inputs);
}

Compiled compile(const MultiFunction& function, const Tensors& examples) {
  Compiled compiled;
  compiled.routine_ = Routine::trace("compile", function, types_of("compile", examples));
  return compiled;
}

Scanned scan(const std::function<Scanned(const Tensors& state, const Tensors& inputs)>& step,
             const Tensors& state, const Tensors& inputs, const ScanOptions& options) {
  require_callable("scan", step);
  const int64_t length = length_of(inputs, options.length);
  Tensors all = state;
  std::vector<TypeRef> types = types_of("scan", state);
  for (const Tensor& input : inputs) {
    Shape shape = all.emplace_back(input).shape();
    shape.erase(0);
    types.push_back(type_of(shape, input.dtype(), input.device()));
  }
  const auto parted = [&](const Tensors& both) {
    const auto middle = both.begin() + std::ssize(state);
    return Scanned{{both.begin(), middle}, {middle, both.end()}};
  };
  const auto flat_step = [&](const Tensors& arguments) {
    const Scanned given = parted(arguments);
    Scanned made = step(given.state, given.outputs);
    require_same_state(given.state, made.state);
    made.state.insert(made.state.end(), made.outputs.begin(), made.outputs.end());
    return made.state;
  };
  const ScanLoop loop{Routine::trace("scan", flat_step, types), state.size(), length};
  return fused([&] {
    return parted(options.recompute && length > 1 ? loop.in_checkpoints(all) : loop(all));
  });
}

}  // namespace tapewind
