#include <algorithm>
#include <array>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/instructions/philox.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// draw(bits, out) makes one block's elements.
template <class T, class Draw>
void fill(const Instruction& instruction, Draw draw) {
  constexpr int64_t per_block = philox::per_block<T>;
  constexpr int64_t work_per_element = 32;
  const auto seed = static_cast<philox::Wide>(instruction.inputs[0].as<int64_t>());
  const auto stream = static_cast<philox::Wide>(instruction.inputs[1].as<int64_t>());
  T* const out = instruction.outputs[0].data<T>();
  const int64_t count = instruction.outputs[0].layout->numel;
  parallel_for(count, per_block, count * work_per_element, [&](Range part) {
    const auto bits = [&](int64_t at) {
      return philox::block(seed, stream, static_cast<philox::Wide>(at / per_block));
    };
    int64_t at = part.begin;
    for (; at + per_block <= part.end; at += per_block) draw(bits(at), out + at);
    if (at == part.end) return;
    std::array<T, per_block> last{};
    draw(bits(at), last.data());
    std::copy_n(last.begin(), part.end - at, out + at);
  });
}

// Calls body(first element, its draws, their count) for runs of a uniform float32 Random.
template <class Body>
void for_each_run(std::uint64_t seed, std::uint64_t stream, Range elements, Body body) {
  constexpr int64_t length = Kernels::uniform_run;
  constexpr int64_t per_block = philox::per_block<float>;
  std::array<float, length> draws{};
  for (int64_t at = elements.begin, count = 0; at < elements.end; at += count) {
    count = std::min(length - at % length, elements.end - at);
    if (count >= length / 4) {
      chosen_kernels().uniform(seed, stream, at / length, draws.data());
    } else {
      for (int64_t block = at / per_block; block * per_block < at + count; ++block) {
        philox::uniform(philox::block(seed, stream, static_cast<philox::Wide>(block)),
                        &draws[block * per_block % length]);
      }
    }
    body(at, draws.data() + at % length, count);
  }
}

void fill_from_floats(Random::Kind kind, const Instruction& instruction) {
  const auto seed = instruction.inputs[0].as<std::uint64_t>();
  const auto stream = instruction.inputs[1].as<std::uint64_t>();
  const Operand& out = instruction.outputs[0];
  const auto take = [&](int64_t first, float* draws, int64_t count) {
    if (kind == Random::Kind::bernoulli) {
      std::transform(
          draws, draws + count, out.data<std::uint8_t>() + first,
          [least = instruction.inputs[2].as<float>()](float draw) { return draw >= least; });
      return;
    }
    if (kind == Random::Kind::normal) chosen_kernels().make_normal(draws, count);
    std::copy_n(draws, count, out.data<float>() + first);
  };
  parallel_for(out.layout->numel, Kernels::uniform_run, 8 * out.layout->numel,
               [&](Range part) { for_each_run(seed, stream, part, take); });
}

}  // namespace

void draw_uniform(std::uint64_t seed, std::uint64_t stream, int64_t first, int64_t count,
                  float* out) {
  for_each_run(seed, stream, {first, first + count},
               [&](int64_t at, const float* draws, int64_t n) {
                 std::copy_n(draws, n, out + (at - first));
               });
}

void execute(const Random& random, const Instruction& instruction) {
  if (random.kind == Random::Kind::bernoulli || instruction.outputs[0].dtype == DType::float32) {
    return fill_from_floats(random.kind, instruction);
  }
  if (random.kind == Random::Kind::integer) {
    const auto low = instruction.inputs[2].as<int64_t>();
    const auto high = instruction.inputs[3].as<int64_t>();
    return fill<int64_t>(instruction, [=](philox::Block bits, int64_t* out) {
      philox::integers(bits, low, high, out);
    });
  }
  if (random.kind == Random::Kind::normal) return fill<double>(instruction, philox::normal<double>);
  fill<double>(instruction, [](philox::Block bits, double* out) { philox::uniform(bits, out); });
}

}  // namespace tapewind::detail::cpu_backend
