// Factorisations in which a thread, a warp or a block has a matrix to itself. All give the same
// bits.
#pragma once

#include "common.cuh"
#include "core/instructions/small_matrices.hpp"

// A warp or a block, whose threads stand in rows of `Width`.
template <int Members, int Width>
struct Team {
  template <class Body>
  KERNEL void each(int first, int end, Body body) const {
    in_step(first + threadIdx.x % Members, end, Members, body);
  }
  template <class Body>
  KERNEL void rows(int first, int end, Body body) const {
    in_step(first + threadIdx.x % Members / Width, end, Members / Width, body);
  }
  template <class Body>
  KERNEL void across(int first, int end, Body body) const {
    for (int i = first + threadIdx.x % Width; i < end; i += Width) body(i);
  }

 private:
  static KERNEL void barrier() { Members == warp_size ? __syncwarp() : __syncthreads(); }

  template <class Body>
  static KERNEL void in_step(int first, int end, int step, Body body) {
    barrier();
    for (int i = first; i < end; i += step) body(i);
    barrier();
  }
};

// A Cholesky's pivots stay bad from the first one on.
template <class T>
KERNEL void check_pivot(const small_matrices::Stack<const T>& a, Size item, Size i, FaultKind fault,
                        Faults* faults) {
  const auto is_bad = [&](Size k) { return small_matrices::is_bad_pivot(a(item, k, k), fault); };
  if (is_bad(i) && (i == 0 || !is_bad(i - 1))) report(faults, fault, item, i);
}

// A lone thread works in its registers, and so has the sizes M and N compiled in. A team works in
// shared memory, if that is enough.
template <class Algorithm, class T, int Members, int Width, int M, int N, bool IsInShared>
struct SmallMatrices {
  struct Arguments {
    small_matrices::Operands<T> operands;
    T* scratch;
    Faults* faults;
    Size fault, items, parts, m, n;  // Each item has so many parts.
  };

  static KERNEL void run_thread(const Arguments& args, Size thread) requires(Members == 1) {
    T space[Algorithm::space(M, N)];
    work(small_matrices::Alone{}, args, thread, M, N, space);
  }

  static KERNEL void run(const Arguments& args, unsigned block) {
    const unsigned team = threadIdx.x / Members;
    const Size part = Size(block) * (default_threads / Members) + team;
    if constexpr (Members == 1) {
      run_thread(args, part);
    } else {
      const int size = Algorithm::space(args.m, args.n);
      T* const space = IsInShared ? shared_memory<T>() + team * size : args.scratch + part * size;
      work(Team<Members, Width>{}, args, part, args.m, args.n, space);
    }
  }

 private:
  template <class Threads>
  static KERNEL void work(const Threads& team, const Arguments& args, Size part, int m, int n,
                          T* space) {
    if (part >= args.items * args.parts) return;
    Algorithm::run(team, args.operands, part, m, n, space);

    const auto fault = static_cast<FaultKind>(args.fault);
    if (fault == FaultKind::none || part % args.parts != 0) return;
    const small_matrices::Stack<const T> result{args.operands.outputs[0], m * m, m, 1};
    const small_matrices::Stack<const T> checked =
        fault == FaultKind::cholesky ? result : args.operands.a;
    team.each(0, m, [&](int i) { check_pivot(checked, part / args.parts, i, fault, args.faults); });
  }
};

template <class T, auto... Sizes>
using SmallCholesky = SmallMatrices<small_matrices::Cholesky, T, Sizes...>;
template <class T, auto... Sizes>
using SmallLu = SmallMatrices<small_matrices::Lu, T, Sizes...>;
template <class T, auto... Sizes>
using SmallSolve = SmallMatrices<small_matrices::Solve, T, Sizes...>;
template <class T, auto... Sizes>
using SmallQr = SmallMatrices<small_matrices::Qr, T, Sizes...>;
template <class T, auto... Sizes>
using SmallEigh = SmallMatrices<small_matrices::Eigh, T, Sizes...>;
template <class T, auto... Sizes>
using SmallSvd = SmallMatrices<small_matrices::Svd, T, Sizes...>;
template <class T, auto... Sizes>
using SmallSquarings = SmallMatrices<small_matrices::Squarings, T, Sizes...>;
