// What the kernels and the host must agree on. Both compile this file.
#pragma once

#include "core/instructions/enums.hpp"

namespace tapewind::detail::cuda_backend {

inline constexpr int warp_size = 32;
// Kernels with this many threads to a block can share a launch.
inline constexpr int default_threads = 256;

// How a kernel reaches neighbours on an operand's last axis.
enum class Access : unsigned char { strided, packed, repeated, number };

// Where kernels report an index out of range.
struct Faults {
  struct Report {
    long long raised;
    FaultKind kind;
    long long value, limit;
  };

  int raised;
  Report* for_host;
};

// How many elements a thread of a reduction loads before it adds any.
inline constexpr int reduce_unroll = 8;

// The axis on which a factor's neighbours can be loaded as one.
enum class Packing : unsigned char { unpacked, inner, outer };

// Of the partial results of a matmul's block in shared memory. The padding spreads the banks.
constexpr int matmul_slice_pitch(int block_m, int block_n) {
  return (block_m * block_n + 3) / 4 * 4 + 4;
}

// The tile of a convolution's block, whose threads stand in a square.
struct ConvolutionTile {
  static constexpr int side = 16, columns_each = 4;
  static constexpr int block_n = side * columns_each, block_k = 32;
  // Of a row in shared memory. The padding spreads the banks.
  static constexpr int pitch(int breadth) { return breadth + 4; }
};

// What multiplies attention's tiles: each thread, the tensor cores of each warp, or Hopper's, which
// four warps drive together.
enum class Multiplier : unsigned char { threads, warps, warp_groups };

// So many queries, keys or values in shared memory. A *group* of four warps multiplies two tiles.
struct AttentionTile {
  static constexpr int rows = 64, group_threads = 128;
  static constexpr int alignment = 1024;  // Of the swizzled ones that tensor cores read.
  // Each query's greatest score, the reciprocal of its sum, and its result times its gradient.
  static constexpr int statistics = 3 * rows;

  // The padding spreads the banks.
  static constexpr int pitch(Multiplier multiplier, int width, int element_bytes) {
    return multiplier == Multiplier::threads ? width + 16 / element_bytes : width;
  }
};

// What a launch of the Scan kernel writes: the total of each chunk of a line, its running sums, or
// where its elements that are not 0 lie.
enum class ScanResult : unsigned char { totals, sums, places };

// A block finds the distances between `side` points and as many others, `depth` coordinates at a
// time.
struct DistanceTile {
  static constexpr int side = 64, depth = 16;
  static constexpr int pitch = side + 4;  // In shared memory. The padding spreads the banks.
};

// How many numbers a thread moves between cuFFT's layout and ours.
inline constexpr int interleave_depth = 4;

// What a copy of matrices does to them. `lower` and `upper` zero the rest.
enum class Rearrangement : unsigned char { whole, lower, upper, gather_rows, scatter_rows };

// A block squares so much of a matrix, `depth` terms at a time. The padding spreads the banks.
struct SquareTile {
  static constexpr int side = 64, depth = 32, pitch = side + 4;
};

// A thread of a sort holds this many entries.
inline constexpr int sort_depth = 8, sort_tile = sort_depth * default_threads;

// How many values a recurrence saves for each unit and step, starting with h before the step.
constexpr int saved_count(CellType cell) {
  if (cell == CellType::lstm) return 7;
  return cell == CellType::gru ? 5 : 2;
}

// The parameter of a loop's kernel.
struct Turns {
  // Some bytes that each turn will read, `offset` past the address in a port.
  struct Sector {
    unsigned port, offset;
  };
  static constexpr unsigned sector_bytes = 32, most_sectors = 192;
  static constexpr unsigned sink_bytes = 8;  // Of shared memory, for each thread that prefetches.

  const unsigned long long *begin, *end;  // The ports of one turn after another.
  unsigned* arrivals;                     // At barriers across the grid; 0 at the start.
  unsigned sector_count = 0;
  Sector sectors[most_sectors]{};
};

inline constexpr int mailbox_header_bytes = 16;

// The product within a recurrence, from `in` values of each of the cluster's units to `out` values
// of each of the block's. Shared memory holds a mailbox of inputs, and then partial sums.
struct StateMatmulShape {
  int in, out, units, blocks;

  constexpr int message_size() const { return in == 1 ? 1 : 4; }
  constexpr int inputs() const { return units * blocks * message_size(); }
  constexpr int outputs() const { return units * out; }
  constexpr int columns() const { return in == 1 ? warp_size : warp_size / 2; }
  constexpr int slices() const { return default_threads / columns(); }
  // The padding keeps a warp's slices on different banks.
  constexpr int slice_pitch() const { return outputs() + columns() % warp_size; }
  constexpr int elements_per_sequence() const { return 2 * inputs() + slices() * slice_pitch(); }
};

}  // namespace tapewind::detail::cuda_backend
