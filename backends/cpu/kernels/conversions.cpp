// From each element type to each other.
#include "backends/cpu/kernels/halves.hpp"

namespace tapewind::detail::cpu_backend {
namespace TAPEWIND_LEVEL {
namespace {

template <class From, class To>
constexpr int64_t stride_of = Half<From> || Half<To> ? lanes<float> : 64;

// The compiler vectorises a loop of known length by itself.
template <class From, class To>
void convert_some(const From* __restrict from, To* __restrict to) {
  if constexpr (Half<From> && std::is_same_v<To, float>) {
    store(to, load_as<float>(from, lanes<float>));
  } else if constexpr (std::is_same_v<From, float> && Half<To>) {
    const HalfBits bits = narrowed<To>(load(from));
    std::memcpy(to, &bits, sizeof bits);
  } else {
    for (int i = 0; i < stride_of<From, To>; ++i) to[i] = convert<To>(from[i]);
  }
}

template <class From, class To>
[[gnu::flatten]] void convert_all(const void* source, void* target, int64_t count) {
  if constexpr (std::is_same_v<From, To>) {
    std::memmove(target, source, count * sizeof(To));
  } else {
    // Vectors have no bools.
    using Read = std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>;
    const auto* const from = static_cast<const Read*>(source);
    auto* const to = static_cast<To*>(target);
    int64_t at = 0;
    for (; at + stride_of<From, To> <= count; at += stride_of<From, To>) {
      convert_some(from + at, to + at);
    }
    for (; at < count; ++at) to[at] = convert<To>(from[at]);
  }
}

// The types are in the order of DType.
template <class... Types>
void add_conversions(Kernels& kernels) {
  const auto from = []<class From>(From) {
    return std::array<ConvertKernel, dtype_count>{convert_all<From, Types>...};
  };
  kernels.conversions = {from(Types{})...};
}

}  // namespace
}  // namespace TAPEWIND_LEVEL

template <>
void install_conversions<Level::TAPEWIND_LEVEL>(Kernels& kernels) {
  TAPEWIND_LEVEL::add_conversions<bool, std::uint8_t, std::int32_t, int64_t, BFloat16, Float16,
                                  float, double>(kernels);
}

}  // namespace tapewind::detail::cpu_backend
