// The processes that run an example together. Without `mpirun` there is one.
#pragma once

#include <tapewind/distributed.hpp>

namespace example {

// While it lives, this process is one of the ranks. Only the first has its output shown.
class Rank {
 public:
  // Unless `is_distributed`, it is an error to have company.
  explicit Rank(bool is_distributed);
  ~Rank();

 private:
  tapewind::distributed::World world_;
};

// That of the Rank which is alive.
tapewind::distributed::World& world();

}  // namespace example
