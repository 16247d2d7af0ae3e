#include "ops/network/sequence.hpp"

#include <algorithm>

#include "ops/common/precision.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/elementwise.hpp"
#include "tapewind/ops/linalg.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind::detail {
namespace {

constexpr const char* op = "recurrent";

// The entry keeps the instruction's arrays, then these.
enum Kept : std::size_t { kept_reserve = Recurrent::array_count, kept_lengths, kept_count };

// [steps, batch, 1]: whether each sequence is still running.
Tensor running_mask(int64_t steps, std::span<const int64_t> lengths, Device device) {
  std::vector<bool> running;
  for (int64_t step = 0; step < steps; ++step) {
    for (const int64_t length : lengths) running.push_back(step < length);
  }
  return tensor(running, {steps, lengths.size(), 1}, {.device = device});
}

Tensor input_share(Recurrent layer, const Tensor& x, const CellWeights& weights) {
  if (weights.w_ih.defined()) return linear(x, weights.w_ih, weights.b_ih);
  const Tensor repeated = cat(std::vector(static_cast<std::size_t>(layer.gates()), x), -1);
  return weights.b_ih.defined() ? repeated + weights.b_ih : repeated;
}

void submit_with_lengths(const Action& action, std::span<ValueRef> arrays,
                         std::span<const int64_t> lengths, std::span<const ValueRef> results) {
  PooledVector<Input> inputs;
  inputs.reserve(arrays.size() + lengths.size());
  for (ValueRef& array : arrays) {
    if (array) array = contiguous(*array);
    inputs.emplace_back(array);
  }
  inputs.insert(inputs.end(), lengths.begin(), lengths.end());
  PooledVector<const Value*> outputs;
  for (const ValueRef& result : results) outputs.push_back(result.get());
  submit(action, inputs, outputs);
}

std::span<const int64_t> lengths_in(const ValueRef& kept) {
  if (!kept) return {};
  require_submitted(*kept);
  return {reinterpret_cast<const int64_t*>(kept->data()), static_cast<std::size_t>(kept->numel())};
}

void pull_back_by_kernel(Backward& step, Recurrent layer) {
  std::array<ValueRef, RecurrentBackward::array_count> arrays;
  std::array<ValueRef, Recurrent::array_count> gradients;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const ValueRef& input = arrays[i] = step.input_value(i);
    if (step.needs(i)) gradients[i] = new_value(input->shape(), input->dtype, input->device);
  }
  arrays[RecurrentBackward::y] = step.result_value();
  arrays[RecurrentBackward::reserve] = step.input_value(kept_reserve);
  arrays[RecurrentBackward::y_grad] = value_or_null(step.grad(Recurrent::y));
  arrays[RecurrentBackward::h_last_grad] = value_or_null(step.grad(Recurrent::h_last));
  arrays[RecurrentBackward::c_last_grad] = value_or_null(step.grad(Recurrent::c_last));
  submit_with_lengths({RecurrentBackward{layer}, step.result_value()->dtype}, arrays,
                      lengths_in(step.input_value(kept_lengths)), gradients);
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (gradients[i]) step.give(i, make_tensor(std::move(gradients[i])));
  }
}

void pull_back_by_unrolling(Backward& step, Recurrent layer) {
  step.give_by([&](const std::vector<Tensor>& in) {
    const auto [y, last] = unrolled_sequence(
        layer, in[Recurrent::x], {in[Recurrent::h0], in[Recurrent::c0]},
        {in[Recurrent::w_ih], in[Recurrent::w_hh], in[Recurrent::b_ih], in[Recurrent::b_hh]},
        lengths_in(step.input_value(kept_lengths)));
    return std::vector{y, last.h, last.c};
  });
}

}  // namespace

SequenceResult unrolled_sequence(Recurrent layer, const Tensor& x, const RnnState& state,
                                 const CellWeights& weights, std::span<const int64_t> lengths) {
  const int64_t steps = x.size(0);
  const Tensor running = lengths.empty() ? Tensor() : running_mask(steps, lengths, x.device());
  // Padding may hold anything, and a NaN there would reach the weights' gradients.
  const Tensor from_input =
      input_share(layer, running.defined() ? where(running, x, 0) : x, weights);

  RnnState last = or_zeros(layer.cell, state, {x.size(1), weights.w_hh.size(1)}, x);
  std::vector<Tensor> outputs = vector_of<Tensor>(steps);
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t step = layer.reverse ? steps - 1 - done : done;
    RnnState next = advance(layer.cell, from_input[step], last, weights.w_hh, weights.b_hh);
    if (running.defined()) {
      next.h = where(running[step], next.h, last.h);
      if (next.c.defined()) next.c = where(running[step], next.c, last.c);
    }
    last = next;
    outputs[static_cast<std::size_t>(step)] = last.h;
  }
  const Tensor y = stack(outputs);
  return {running.defined() ? where(running, y, 0) : y, last};
}

SequenceResult run_sequence(Recurrent layer, const Tensor& x, const RnnState& state,
                            const CellWeights& weights, std::span<const int64_t> lengths) {
  if (is_half(x)) {
    const auto [y, last] = run_sequence(layer, widened(x), {widened(state.h), widened(state.c)},
                                        {widened(weights.w_ih), widened(weights.w_hh),
                                         widened(weights.b_ih), widened(weights.b_hh)},
                                        lengths);
    return {typed_like(x, y), {typed_like(x, last.h), typed_like(x, last.c)}};
  }
  const Value& input = value_of(op, x);
  const RecurrentSizes sizes{
      x.size(0),       x.size(1), x.size(2), weights.w_hh.size(1), weights.w_ih.defined(),
      !lengths.empty()};
  const bool suits_kernels =
      input.numel() > 0 && !avoids_kernels() && weights.b_ih.defined() == weights.b_hh.defined();
  const std::optional<int64_t> reserve_size =
      suits_kernels ? input.buffer->backend().reserve_size(layer, input.dtype, sizes)
                    : std::nullopt;
  if (!reserve_size) return unrolled_sequence(layer, x, state, weights, lengths);

  std::array<Tensor, kept_count> kept_inputs{
      x, state.h, state.c, weights.w_ih, weights.w_hh, weights.b_ih, weights.b_hh};
  const bool differentiable =
      recording && std::any_of(kept_inputs.begin(), kept_inputs.end(), has_edge);
  const auto output = [&](bool present, const Shape& shape) {
    return present ? new_value(shape, input.dtype, input.device) : ValueRef();
  };
  const std::array<ValueRef, Recurrent::output_count> outputs{
      output(true, {sizes.steps, sizes.batch, sizes.hidden}),
      output(true, {sizes.batch, sizes.hidden}),
      output(layer.cell == Cell::lstm, {sizes.batch, sizes.hidden}),
      output(differentiable, {*reserve_size})};
  std::array<ValueRef, Recurrent::array_count> arrays;
  std::transform(kept_inputs.begin(), kept_inputs.begin() + arrays.size(), arrays.begin(),
                 value_or_null);
  submit_with_lengths({layer, input.dtype}, arrays, lengths, outputs);

  const auto handle = [&](std::size_t i) {
    return outputs[i] ? make_tensor(outputs[i]) : Tensor();
  };
  const std::array results{handle(Recurrent::y), handle(Recurrent::h_last),
                           handle(Recurrent::c_last)};
  kept_inputs[kept_reserve] = handle(Recurrent::reserve);
  if (differentiable && !lengths.empty()) kept_inputs[kept_lengths] = tensor(lengths, {-1});
  std::array<Use, kept_count> uses;
  std::transform(kept_inputs.begin(), kept_inputs.end(), uses.begin(),
                 [](const Tensor& kept_input) { return kept(kept_input); });
  const auto rule = [layer](Backward& step) {
    (goes_by_definition() ? pull_back_by_unrolling : pull_back_by_kernel)(step, layer);
  };
  record_all(op, results, uses, rule, KeepResult::yes);
  return {results[Recurrent::y], {results[Recurrent::h_last], results[Recurrent::c_last]}};
}

}  // namespace tapewind::detail
