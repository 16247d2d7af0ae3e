// Watching all that one thread does. The tape omits whatever needs no gradient, so what must see
// every op, such as the profiler or an exporter, is an observer.
#pragma once

#include <span>

#include "core/values/submit.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind::detail {

class Entry;
class Leaf;
struct Edge;
struct Use;

// Work that is no op of the user's.
struct Phase {
  // Its gradient rule is running. If null, `fused` is running the instructions that waited.
  const Entry* entry = nullptr;
};

// It watches the thread that made it, for as long as it lives. Several may watch at once. They see
// nothing of what one of them does when it is called.
class Observer {
 public:
  Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer();

  // Before an instruction is submitted. An op's instructions carry its axes and other attributes.
  virtual void on_instruction(const Action& /*action*/, Inputs /*inputs*/, Outputs /*outputs*/) {}
  // After an op has submitted its instructions and, if it needs to, has joined the tape. An op that
  // is composed of others is seen as those. Some inputs and results may be undefined.
  virtual void on_op(const char* /*op*/, std::span<const Use> /*inputs*/,
                     std::span<const Tensor> /*results*/) {}
  // A rule has given the gradient of one of its entry's inputs.
  virtual void on_gradient(const Entry& /*entry*/, std::size_t /*input*/,
                           const Tensor& /*gradient*/) {}
  // A variable has been given another value. The arguments are what it had.
  virtual void on_change(Variable* /*variable*/, const ValueRef& /*value*/, const Edge& /*edge*/) {}
  // A leaf's gradient, which may be undefined, is about to be added to.
  virtual void on_accumulate(Leaf* /*leaf*/, const Tensor& /*before*/) {}
  // Before a value's elements leave their device, for the host or for another device.
  virtual void on_read(const Value& /*value*/) {}
  // Before the bounds of a slice are clamped to the size of its axis, which no instruction shows.
  virtual void on_slice(int64_t /*size*/, int64_t /*start*/, int64_t /*stop*/, int64_t /*step*/) {}
  virtual void on_begin(Phase /*phase*/) noexcept {}
  virtual void on_end(Phase /*phase*/) noexcept {}

  // None of those that were there before sees anything while it lives.
  class Blindfold {
   public:
    Blindfold() = default;
    Blindfold(const Blindfold&) = delete;
    Blindfold& operator=(const Blindfold&) = delete;
    ~Blindfold() { newest_ = hidden_; }

   private:
    friend Observer;
    Observer* hidden_ = std::exchange(newest_, nullptr);
  };

  static bool is_any_watching() { return newest_ != nullptr; }

  // Calls a member on each of this thread's observers, the newest first.
  template <class... Parameters, class... Arguments>
  static void tell(void (Observer::*event)(Parameters...), const Arguments&... arguments) {
    if (newest_ != nullptr) [[unlikely]] {
      tell_each<Parameters...>(event, arguments...);
    }
  }

 private:
  template <class... Parameters>
  [[gnu::cold, gnu::noinline]] static void tell_each(void (Observer::*event)(Parameters...),
                                                     Parameters... arguments) {
    const Blindfold blindfold;
    for (Observer* next = blindfold.hidden_; next != nullptr; next = next->older_) {
      (next->*event)(arguments...);
    }
  }

  static inline constinit thread_local Observer* newest_ = nullptr;
  Observer* older_;
};

class ObservedPhase {
 public:
  explicit ObservedPhase(Phase phase) : phase_(phase) {
    Observer::tell(&Observer::on_begin, phase);
  }
  ObservedPhase(const ObservedPhase&) = delete;
  ObservedPhase& operator=(const ObservedPhase&) = delete;
  ~ObservedPhase() { Observer::tell(&Observer::on_end, phase_); }

 private:
  Phase phase_;
};

}  // namespace tapewind::detail
