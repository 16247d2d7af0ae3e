#pragma once

#include "compile/c/text.hpp"

namespace tapewind::detail::c {

// An instruction, with its operands as C has them.
struct Kernel : Action {
  std::vector<Variable> inputs, outputs;
  // Working memory of the compute type, until the kernel ends.
  std::function<Variable(const Shape&)> borrow;
};

// A kind that has no form in C is an error.
void write_kernel(Code& code, const Kernel& kernel);

void write_science(Code& code, const Kernel& kernel, const LinearScan& scan);
void write_science(Code& code, const Kernel& kernel, const Distances& distances);
void write_science(Code& code, const Kernel& kernel, const Fourier& fourier);
void write_science(Code& code, const Kernel& kernel, const Cholesky& cholesky);
void write_science(Code& code, const Kernel& kernel, const Lu& lu);
void write_science(Code& code, const Kernel& kernel, const Solve& solve);
void write_science(Code& code, const Kernel& kernel, const Squarings& squarings);

// Which axis of a product's factors should be dense, for the loops that compilers vectorise best.
enum class DenseAxis : std::uint8_t { rows, depth, columns };
DenseAxis best_dense_axis(int64_t rows, int64_t depth, int64_t columns);

}  // namespace tapewind::detail::c
