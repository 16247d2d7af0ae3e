#include "ranks.hpp"

#include <cstdio>
#include <stdexcept>

namespace example {
namespace {

tapewind::distributed::World* joined = nullptr;

}  // namespace

Rank::Rank(bool is_distributed) {
  if (world_.size() > 1 && !is_distributed) {
    throw std::runtime_error("several ranks were started, but --distributed was not given");
  }
  if (!world_.is_first() && std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw std::runtime_error("the output of this rank cannot be hidden");
  }
  joined = &world_;
}

Rank::~Rank() { joined = nullptr; }

tapewind::distributed::World& world() { return *joined; }

}  // namespace example
