// The threads that help a caller with its pieces of work. Handing a piece over takes a fraction of
// a microsecond, where OpenMP's system calls take two, and that decides what is worth sharing out.
#pragma once

namespace tapewind::detail::cpu_backend {

struct Job {
  void (*run)(const void* body, int piece);
  const void* body;
};

// Runs the job once for each piece. Piece i is offered to helper i every time, and so finds what it
// left in that thread's cache. The caller does whatever no helper has begun, so it never waits for
// one that is asleep, is serving another caller, or did not survive a fork. An exception is thrown
// again on the calling thread.
void run_pieces(int pieces, Job job);

// Whether this thread is running a piece.
bool is_in_piece();

}  // namespace tapewind::detail::cpu_backend
