#pragma once

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/gemm.hpp"
#include "backends/cpu/lowering/program.hpp"

namespace tapewind::detail::cpu_backend {

// Runs an instruction's formula over one thread's part of one matrix of its own results.
template <class T>
class Epilogue final : public Consumer<T> {
 public:
  struct Origin {
    int64_t batch;
    int64_t row;
    int64_t column;
  };

  // What all threads share.
  static LoopNest nest_of(const Instruction& instruction) {
    return LoopNest::for_epilogue(
        dtype_of<T>(), instruction.inputs.subspan(traits_of(instruction.operation).own_inputs),
        instruction.outputs.first(instruction.formula->results().size()));
  }

  Epilogue(const Formula& formula, const LoopNest& nest, bool commits, Origin origin = {})
      : nest_(nest), origin_(origin), program_(formula, nest.streams(), commits) {}

  void consume(Range rows, Range columns, Matrix<T> values) override {
    Streams streams;
    nest_.locate(origin_.batch, origin_.row + rows.begin, origin_.column + columns.begin, streams);
    streams[0] = nest_.streams()[0];
    streams[0].plane = plane_of(values);
    program_.run(streams, rows.size(), columns.size());
  }

 private:
  const LoopNest& nest_;
  Origin origin_;
  Program<T> program_;
};

}  // namespace tapewind::detail::cpu_backend
