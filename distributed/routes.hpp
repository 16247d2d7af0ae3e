#pragma once

#include <map>

#include "distributed/route.hpp"
#include "tapewind/distributed.hpp"

namespace tapewind::detail {

// Each device's route. That of a GPU is chosen, by all ranks together, when it is first needed.
class Routes {
 public:
  Routes(Peers& peers, bool may_use_nccl) : peers_(peers), may_use_nccl_(may_use_nccl) {}

  Route& from(Device device);
  distributed::Transport transport(Device device);
  void finish();

  // A new value, in which the ranks' have been combined.
  ValueRef combined(const char* verb, Combine how, const Value& own);

 private:
  Peers& peers_;
  bool may_use_nccl_;
  std::unique_ptr<Route> host_ = make_host_route(peers_);
  std::map<int, std::unique_ptr<Route>> nccl_;  // By GPU; null if it goes through the host.
};

}  // namespace tapewind::detail
