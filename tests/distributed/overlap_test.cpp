// Counts the sums that MPI has finished, through its profiling interface.
#include <mpi.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "tests/distributed/fixture.hpp"

namespace {
std::atomic<int> sums_finished = 0;
}

extern "C" int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                             MPI_Op op, MPI_Comm comm) {
  const int status = PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
  if (op == MPI_SUM) ++sums_finished;
  return status;
}

namespace tapewind::test {
namespace {

TAPEWIND_WORLD_SUITE(Overlap, all_places());

TEST_P(Overlap, ABucketArrivesWhileTheBackwardPassGoesOn) {
  if (world->transport(cpu()) == distributed::Transport::none) GTEST_SKIP() << "nothing is sent";
  rejoin({.bucket_bytes = 4, .nccl = false});
  const Tensor first = leaf({2});
  const Tensor last = leaf({3});
  world->replicate({first, last});

  int sums_meanwhile = 0;
  const Tensor hidden = first * (rank() + 1);
  register_hook(hidden, [&](const Tensor& /*gradient*/) {
    using namespace std::chrono_literals;
    for (int tries = 0; tries < 2000 && sums_finished == 0; ++tries)
      std::this_thread::sleep_for(10ms);
    sums_meanwhile = sums_finished;
  });
  sums_finished = 0;
  sum(hidden * last).backward();
  EXPECT_EQ(sums_meanwhile, 1);
  EXPECT_EQ(sums_finished, 2);
  EXPECT_TRUE(near(last.grad(), {2 * triangle() / ranks()}));
}

}  // namespace
}  // namespace tapewind::test
