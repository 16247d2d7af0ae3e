#include "distributed/peers.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace tapewind::detail {
namespace {

class Alone final : public Engine {
 public:
  void gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    std::copy(own.begin(), own.end(), all.begin());
  }
  void combine(Combine /*how*/, HostArray /*array*/) override {}
  void shut_down() noexcept override {}
};

}  // namespace

bool was_launched() {
  const std::array signs{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
  return std::any_of(signs.begin(), signs.end(),
                     [](const char* name) { return std::getenv(name) != nullptr; });
}

Peers& Peers::instance() {
  static Peers& peers = *new Peers;
  return peers;
}

Peers::Peers() {
  if (!has_mpi_) engine_ = std::make_unique<Alone>();
  greetings_.resize(static_cast<std::size_t>(size()));
  if (engine_->needs_shutting_down) std::atexit([] { instance().shut_down(); });
}

double Peers::meet(const Activity& activity, double number) {
  if (has_given_up_) {
    fail("distributed: an earlier error left rank {} out of step with the others; end the program",
         rank());
  }
  wait();
  return meet_now(activity, number);
}

void Peers::combine(const Exchange& exchange) {
  meet(exchange.activity);
  engine_->combine(exchange.how, exchange.array);
}

void Peers::combine_in_background(const Exchange& exchange) {
  engine_->allows_other_threads && !has_given_up_ ? courier_.post(exchange) : combine(exchange);
}

void Peers::combine_now(const Exchange& exchange) {
  meet_now(exchange.activity, 0);
  engine_->combine(exchange.how, exchange.array);
}

double Peers::meet_now(const Activity& activity, double number) {
  const Greeting own{activity, number};
  engine_->gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(greetings_)));
  double sum = 0;
  for (const Greeting& greeting : greetings_) {
    if (greeting.activity != greetings_.front().activity) {
      give_up();
      fail("distributed: the ranks are out of step: rank 0 is {}, but rank {} is {}",
           greetings_.front().activity.text(), &greeting - greetings_.data(),
           greeting.activity.text());
    }
    sum += greeting.number;
  }
  return sum;
}

bool Peers::part(const Activity& activity) noexcept try {
  if (!has_given_up_) meet(activity);
  return !has_given_up_;
} catch (const std::exception& error) {
  give_up();
  std::fprintf(stderr, "%s\n", error.what());
  return false;
}

void Peers::shut_down() {
  if (!is_joined && part({"exiting"})) engine_->shut_down();
}

}  // namespace tapewind::detail
