#include "tapewind/generator.hpp"

#include "core/support/fail.hpp"
#include "ops/common/draws.hpp"
#include "tapewind/factories.hpp"

namespace tapewind {
namespace {

constinit Generator shared_generator;
constinit thread_local Generator* generator_in_use = &shared_generator;
constinit thread_local detail::RepeatableRun* innermost_run = nullptr;

}  // namespace

Generator& Generator::operator=(const Generator& other) {
  seed_ = other.seed_.load();
  draws_ = other.draws_.load();
  return *this;
}

StateDict Generator::state_dict() const {
  return {{"seed", scalar(seed_.load(), {DType::int64})},
          {"draws", scalar(draws_.load(), {DType::int64})}};
}

void Generator::load_state_dict(const StateDict& state) {
  const auto read = [&](const char* name) {
    const auto found = state.find(name);
    if (state.size() != 2 || found == state.end() || !found->second.defined() ||
        found->second.dtype() != DType::int64 || found->second.ndim() != 0) {
      detail::fail(
          R"(load_state_dict: a generator's state is two int64 numbers, "seed" and "draws")");
    }
    return static_cast<std::uint64_t>(found->second.item<int64_t>());
  };
  Generator loaded(read("seed"));
  loaded.draws_ = read("draws");
  *this = loaded;
}

Generator& default_generator() { return shared_generator; }
void manual_seed(std::uint64_t seed) { shared_generator.manual_seed(seed); }

UseGenerator::UseGenerator(Generator& generator)
    : before_(std::exchange(generator_in_use, &generator)) {}
UseGenerator::~UseGenerator() { generator_in_use = before_; }

namespace detail {

Draw Draw::next() {
  const auto from = [](const auto& self, RepeatableRun* run) -> Draw {
    if (run == nullptr) return {generator_in_use->seed_, generator_in_use->draws_++};
    if (run->traced_generator_ != nullptr) {
      if (run->traced_generator_ != generator_in_use) {
        fail(
            "compile: a traced function draws from the generator of each call; open the "
            "UseGenerator around the call");
      }
      return run->draws_.emplace_back(Draw{0, run->draws_.size()});
    }
    if (run->used_ == run->draws_.size()) run->draws_.push_back(self(self, run->outer_));
    return run->draws_[run->used_++];
  };
  return from(from, innermost_run);
}

RepeatableRun::RepeatableRun(std::vector<Draw>& draws, Turn turn)
    : draws_(draws),
      outer_(innermost_run),
      is_repeat_(turn == Turn::repeat || (turn == Turn::first && is_repeat())),
      traced_generator_(turn == Turn::traced ? generator_in_use : nullptr) {
  innermost_run = this;
}
RepeatableRun::~RepeatableRun() { innermost_run = outer_; }

bool RepeatableRun::is_repeat() { return innermost_run != nullptr && innermost_run->is_repeat_; }

}  // namespace detail
}  // namespace tapewind
