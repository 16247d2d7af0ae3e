// Random numbers, from many of the generator's blocks side by side.
#include "backends/cpu/kernels/math.hpp"
#include "core/instructions/philox.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

// The compiler vectorises each loop over the blocks.
[[gnu::flatten]] void uniform(std::uint64_t seed, std::uint64_t stream, int64_t run, float* out) {
  constexpr int blocks = Kernels::uniform_run / philox::per_block<float>;
  const auto first = static_cast<philox::Wide>(run) * blocks;
  std::array<philox::Word, blocks> a, b, c, d;
  for (int i = 0; i < blocks; ++i) {
    a[i] = philox::low(first) + i;
    b[i] = philox::high(first);
    c[i] = philox::low(stream);
    d[i] = philox::high(stream);
  }
  for (int round = 0; round < philox::rounds; ++round) {
    for (int i = 0; i < blocks; ++i) {
      const philox::Block next = philox::after_round({a[i], b[i], c[i], d[i]}, seed, round);
      a[i] = next.a;
      b[i] = next.b;
      c[i] = next.c;
      d[i] = next.d;
    }
  }
  for (int64_t i = 0; i < blocks; ++i) {
    philox::uniform({a[i], b[i], c[i], d[i]}, out + i * philox::per_block<float>);
  }
}

// As philox::normal, two vectors at a time.
[[gnu::flatten]] void make_normal(float* draws, int64_t count) {
  using V = Vector<float>;
  for (int64_t at = 0; at < count; at += 2 * lanes<float>) {
    const V first = load(draws + at);
    const V second = load(draws + at + lanes<float>);
    const V radius = sqrt(-2 * log(1 - interleave<1, false>(first, second)));
    const V angle = constant<V>(2 * std::numbers::pi) * interleave<1, true>(first, second);
    const V x = radius * cos(angle);
    const V y = radius * sin(angle);
    store(draws + at, interleave<1, false>(x, y));
    store(draws + at + lanes<float>, interleave<1, true>(x, y));
  }
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_random<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  kernels.uniform = TAPEWIND_LEVEL::uniform;
  kernels.make_normal = TAPEWIND_LEVEL::make_normal;
}

}  // namespace tapewind::detail::cpu_backend
