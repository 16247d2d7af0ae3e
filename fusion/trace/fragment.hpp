#pragma once

#include "fusion/trace/recording.hpp"

namespace tapewind::detail {

// The end of a recording, in a form that can be appended to a later one. What that then holds is
// just what submitting the instructions one by one would have made.
class TraceFragment final : public Fragment {
 public:
  // Null if the instructions from `begin` on read more than the sources.
  static std::unique_ptr<Fragment> capture(Recording& recording, Extent begin, Sources sources,
                                           std::span<const Recording::ParameterUse> parameters,
                                           std::span<const ValueRef> results);

  explicit TraceFragment(Recording& recording) : recording_(recording) {}

  bool replay(Sources sources, std::span<ValueRef> results) const override;
  std::size_t bytes() const override;

 private:
  struct Source {
    TypeRef type;
    std::size_t offset;
    std::uint32_t leader;  // The first source in the same buffer.
    Value::Placement placement;
  };
  // An argument that changes with one of the sources.
  struct Patch {
    std::uint32_t argument;
    std::uint32_t source;
  };
  // A parameter that must stay as it was.
  struct Premise {
    std::uint32_t source;
    std::uint64_t word;
  };
  struct InputRead {
    std::uint32_t read;
    std::uint32_t input;
  };
  struct Result {
    TypeRef type;  // Null if there is none.
    std::size_t offset;
    Slot slot;
    std::size_t buffer_bytes;
  };
  class Maker;

  bool fits(std::span<const Value* const> values) const;
  void make_results(std::span<const Value* const> values, std::span<ValueRef> results) const;

  Recording& recording_;
  Extent extent_;
  PooledVector<const Signature*> instructions_;
  PooledVector<Slot> reads_;
  PooledVector<InputRead> input_reads_;    // Those of them that take one of `inputs_`.
  PooledVector<InputRead> earlier_reads_;  // And those that take a result of the earlier run.
  PooledVector<std::uint64_t> arguments_;
  PooledVector<Source> sources_;
  PooledVector<std::uint32_t> inputs_;  // Leaders, in the order in which they are first read.
  PooledVector<Patch> offsets_;
  PooledVector<Patch> parameters_;
  PooledVector<Premise> premises_;
  PooledVector<Result> results_;
  bool can_fault_ = false;
};

}  // namespace tapewind::detail
