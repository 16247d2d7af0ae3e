/// Where random numbers come from.
#pragma once

#include <atomic>
#include <cstdint>

#include "tapewind/state_dict.hpp"

namespace tapewind {
namespace detail {
struct Draw;
}

/// A seed, and a count of the random ops that have drawn from it. A copy goes on from the same
/// place by itself.
class Generator {
 public:
  constexpr explicit Generator(std::uint64_t seed = 0) : seed_(seed) {}
  Generator(const Generator& other) { *this = other; }
  Generator& operator=(const Generator& other);

  void manual_seed(std::uint64_t seed) { *this = Generator(seed); }

  /// "seed" and "draws".
  StateDict state_dict() const;
  /// All or nothing.
  void load_state_dict(const StateDict& state);

 private:
  friend detail::Draw;

  std::atomic<std::uint64_t> seed_;
  std::atomic<std::uint64_t> draws_ = 0;
};

/// The one that `manual_seed` restarts, and that threads share unless they use their own.
Generator& default_generator();

/// While one lives, all that this thread draws comes from `generator`: random tensors, dropout,
/// initial weights, samples and shuffles. So what other threads do has no effect on it.
class UseGenerator {
 public:
  [[nodiscard]] explicit UseGenerator(Generator& generator);
  UseGenerator(const UseGenerator&) = delete;
  UseGenerator& operator=(const UseGenerator&) = delete;
  ~UseGenerator();

 private:
  Generator* before_;
};

}  // namespace tapewind
