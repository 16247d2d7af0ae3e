// The instructions that a traced function submitted, over numbered arrays. Its tape is kept too,
// and tracing a backward pass over that adds the gradient's instructions to the same script.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>

#include "core/tape/record.hpp"
#include "ops/common/draws.hpp"

namespace tapewind::detail {

using ArrayId = std::uint32_t;
inline constexpr ArrayId no_array = UINT32_MAX;

// A view of one of the arrays, a number, or nothing.
struct Reference {
  ArrayId array = no_array;
  TypeRef type{};
  std::size_t offset = 0;
  Input number{};
  std::optional<std::size_t> drawn{};  // In place of the number: which word of the call's draws.
};

struct Statement {
  std::optional<Action> action;  // With none, it moves its input to its output's device.
  std::vector<Reference> inputs, outputs;
};

// What a function is given: an array with no statement, and where its gradient ends.
struct Placeholder {
  ArrayId array;
  ValueRef value;
  Edge edge;
};

class Script final : Sink, Staging {
 public:
  // A variable from outside the function.
  struct Capture {
    Ref<Variable> variable;
    Placeholder placeholder;
    Ref<Variable> stand_in;  // What the function saw, and may have given another value.
  };

  // While one lives, this thread's work goes to the script, and nothing else sees it.
  class Tracing {
   public:
    explicit Tracing(Script& script);
    Tracing(const Tracing&) = delete;
    Tracing& operator=(const Tracing&) = delete;
    ~Tracing();

   private:
    std::lock_guard<std::mutex> lock_;
    Observer::Blindfold unobserved_;
    BatchScope unbatched_{BatchScope::Suspended()};
    TangentScope no_tangents_{nullptr};
    RecordingScope recorded_{true};
    RepeatableRun run_;
    Sink* sink_;
    Staging* staging_;
  };

  // All of these are for a thread that is tracing.
  Placeholder add_placeholder(const ArrayType& type, bool is_differentiable);
  Reference reference_to(const Value& value);
  const std::deque<Statement>& statements() const { return statements_; }
  const std::vector<Capture>& captures() const { return captures_; }
  const std::vector<std::pair<ArrayId, ValueRef>>& constants() const { return constants_; }
  ArrayId array_count() const { return array_count_; }
  std::size_t draw_count() const { return draws_.size(); }

 private:
  void accept(const Action& action, Inputs inputs, Outputs outputs) override;
  void flush() override {}
  void before_read(const Buffer& /*buffer*/) override {}

  Variable* stand_in_for(Variable* variable) override;
  void add_constant(const Value& value) override;
  ValueRef transfer(const Value& value, Device device) override;

  Reference define(const Value& output);
  bool is_own(const Buffer& buffer) const;

  struct Known {
    Ref<Buffer> buffer;  // Held, so that no other gets its address.
    ArrayId array;
  };

  std::mutex mutex_;
  std::deque<Statement> statements_;  // Routines point into it.
  std::unordered_map<const Buffer*, Known> known_;
  std::vector<Capture> captures_;
  std::unordered_map<const Variable*, Ref<Variable>> stand_ins_;
  std::vector<std::pair<ArrayId, ValueRef>> constants_;
  std::vector<Draw> draws_;
  ArrayId array_count_ = 0;
};

}  // namespace tapewind::detail
