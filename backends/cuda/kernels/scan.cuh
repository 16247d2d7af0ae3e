#pragma once

#include "functions.cuh"

struct Iota {
  struct Arguments {
    Size* result;
    Size count;
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const Size element = Size{block} * default_threads + threadIdx.x;
    if (element < a.count) a.result[element] = element;
  }
};

// Runs along the lines of [outer, length, inner]. `lanes` neighbouring threads share a chunk of a
// line, which starts from the `totals` of the chunks before it. With a `Rank`, it counts the
// elements that are not 0, in an array of that `shape`.
template <ScanResult Result, class Element, class Sum, class Out, bool Reverse, int Width, int Rank>
struct Scan {
  static constexpr int depth = 8;  // Neighbours to a thread.
  struct Arguments {
    const Element* x;
    Sum* totals;
    Out* result;
    Size lines, length, inner, lanes, chunks, chunk_length;
    Size shape[Rank > 0 ? Rank : 1];
  };

  static KERNEL void run(const Arguments& a, unsigned block) {
    const unsigned lanes = a.lanes, lane = threadIdx.x % lanes;
    const Size group = Size{block} * (default_threads / lanes) + threadIdx.x / lanes;
    const Size line = group % a.lines;
    // The second pass begins with what the first has left in the cache.
    const Size chunk =
        Result == ScanResult::totals ? group / a.lines : a.chunks - 1 - group / a.lines;
    const Size end = group < a.lines * a.chunks ? least((chunk + 1) * a.chunk_length, a.length) : 0;
    const Size origin = line / a.inner * a.length * a.inner + line % a.inner;
    const auto place = [&](Size step) {
      return origin + (Reverse ? a.length - Width - step : step) * a.inner;
    };

    Sum carried = 0;
    if (Result != ScanResult::totals && a.chunks > 1) {
#pragma unroll 4
      for (Size before = lane; before < chunk; before += lanes)
        carried = fn::add(carried, a.totals[before * a.lines + line]);
      carried = scan_lanes(carried, lanes).total;
    }
    for (Size done = 0; done < a.chunk_length; done += depth * lanes) {
      const Size first = chunk * a.chunk_length + done + lane * depth;
      const auto has = [&](int i) { return chunk >= 0 && first + i < end; };
      Pack<Element, Width> packs[depth / Width] = {};
#pragma unroll
      for (int i = 0; i < depth; i += Width) {
        if (has(i)) packs[i / Width] = load_pack<Width>(a.x + place(first + i));
      }
      const auto term = [&](int i) {
        const Element element = packs[i / Width][Reverse ? Width - 1 - i % Width : i % Width];
        return Rank > 0 ? Sum(element != Element(0)) : convert<Sum>(element);
      };
      Sum own = 0;
#pragma unroll
      for (int i = 0; i < depth; ++i) own = fn::add(own, term(i));
      if constexpr (Result == ScanResult::totals) {
        carried = fn::add(carried, own);
        continue;
      }
      const Scanned scanned = scan_lanes(own, lanes);
      Sum sum = fn::add(carried, scanned.before);
      carried = fn::add(carried, scanned.total);
      Pack<Out, Width> sums;
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if constexpr (Result == ScanResult::places) {
          if (term(i) != 0) write_place(a, first + i, a.result + sum * Rank);
        }
        sum = fn::add(sum, term(i));
        sums[Reverse ? Width - 1 - i % Width : i % Width] = convert<Out>(sum);
        if (Result == ScanResult::sums && i % Width == Width - 1 && has(i)) {
          store_pack(a.result + place(first + i + 1 - Width), sums);
        }
      }
    }
    if constexpr (Result == ScanResult::totals) {
      carried = scan_lanes(carried, lanes).total;
      if (lane == 0 && end != 0) a.totals[group] = carried;
    }
  }

 private:
  struct Scanned {
    Sum before, total;
  };

  static KERNEL Scanned scan_lanes(Sum sum, unsigned lanes) {
    if (lanes == 1) return {0, sum};
    const unsigned span = least<unsigned>(lanes, warp_size), lane = threadIdx.x % span;
    for (unsigned distance = 1; distance < span; distance *= 2) {
      const Sum earlier = __shfl_up_sync(full_mask, sum, distance, span);
      if (lane >= distance) sum = fn::add(earlier, sum);
    }
    const Sum earlier = __shfl_up_sync(full_mask, sum, 1, span);
    Scanned scanned{lane > 0 ? earlier : 0, __shfl_sync(full_mask, sum, span - 1, span)};
    if (lanes <= warp_size) return scanned;

    Sum* const of_warps = shared_memory<Sum>() + threadIdx.x / lanes * (lanes / warp_size);
    const unsigned warp = threadIdx.x % lanes / warp_size;
    __syncthreads();
    if (lane == 0) of_warps[warp] = scanned.total;
    __syncthreads();
    scanned.total = 0;
    for (unsigned other = 0; other < lanes / warp_size; ++other) {
      if (other == warp) scanned.before = fn::add(scanned.total, scanned.before);
      scanned.total = fn::add(scanned.total, of_warps[other]);
    }
    return scanned;
  }

  static KERNEL void write_place(const Arguments& a, Size element, Out* place) {
#pragma unroll
    for (int axis = Rank - 1; axis > 0; --axis) {
      place[axis] = element % a.shape[axis];
      element /= a.shape[axis];
    }
    place[0] = element;
  }
};
