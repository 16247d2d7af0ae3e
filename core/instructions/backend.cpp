#include "core/instructions/backend.hpp"

#include <atomic>

#include "core/support/fail.hpp"

namespace tapewind::detail {
namespace {

constinit std::atomic<std::uint64_t> fault_count = 0;

const char* solver_of(FaultKind kind) {
  if (kind == FaultKind::cholesky_solve) return "cholesky_solve";
  if (kind == FaultKind::solve_triangular) return "solve_triangular";
  return kind == FaultKind::inv ? "inv" : "solve";
}

}  // namespace

std::uint64_t faults_thrown() { return fault_count; }

void throw_fault(const Fault& fault) {
  ++fault_count;
  if (fault.kind == Fault::Kind::label) {
    fail("cross_entropy: class {} is out of range; with {} classes it must be from 0 to {}",
         fault.value, fault.limit, fault.limit - 1);
  }
  if (fault.kind == Fault::Kind::cholesky) {
    fail(
        "cholesky: the matrix at batch index {} is not positive definite; its leading {} by {} "
        "block is not",
        fault.value, fault.limit + 1, fault.limit + 1);
  }
  if (fault.kind != Fault::Kind::index) {
    fail("{}: the matrix at batch index {} is singular; pivot {} is zero", solver_of(fault.kind),
         fault.value, fault.limit);
  }
  fail("index {} is out of range for an axis of size {}; it must be from 0 to {}", fault.value,
       fault.limit, fault.limit - 1);
}

}  // namespace tapewind::detail
