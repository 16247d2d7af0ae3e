// A formula as a list of kernel calls, run over blocks small enough for its temporaries to stay in
// the L1 cache.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/loop_nest.hpp"

namespace tapewind::detail::cpu_backend {

// It holds its own temporaries, so each thread makes one. T is the compute type.
template <class T>
class Program {
 public:
  // Whatever depends on uniform inputs alone is computed here, once. Unless it `commits`, each
  // commit keeps its old value. `short_length` is that of the rows, if they are many and short.
  Program(const Formula& formula, const Streams& streams, bool commits, int64_t short_length = 0);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // The streams differ from the constructor's only in their addresses and row strides.
  void run(const Streams& streams, int64_t rows, int64_t columns);

 private:
  // Names a plane: the formula's registers come first, then copies of inputs, then outputs.
  using Place = std::uint8_t;
  static constexpr std::size_t max_places =
      2 * Formula::max_inputs + Formula::max_nodes + 2 * Formula::max_results;
  static constexpr int64_t scratch_size = 24 * 1024 / sizeof(T);
  static constexpr int64_t largest_block = 4096 / sizeof(T);

  enum class Storage : std::uint8_t { uniform, stream, scratch, undecided };

  struct KernelCall {
    MapKernel kernel;
    std::array<Place, 3> operands;
    Place target;
  };

  void take_inputs(const Streams& streams);
  void take_nodes(const Formula& formula, bool commits);
  void take_results(const Formula& formula, const Streams& streams);
  bool fuse_with_last_call(Fn fn, std::array<Place, 3> operands, Place target,
                           const Formula& formula);
  bool can_write_directly(Place value, const Stream& output, const Streams& streams) const;
  void assign_scratch();

  void make_uniform(Place place, T value);
  Place add_call(MapKernel kernel, const std::array<Place, 3>& operands, Place target);

  // Whether kernels can work on it where it lies. Short rows are better laid end to end.
  bool suits_kernels(const Stream& stream) const {
    const auto [data, row_stride, column_stride] = stream.plane;
    return stream.dtype == dtype_of<T>() && column_stride <= 1 &&
           (short_length_ == 0 || (row_stride == short_length_ && column_stride == 1));
  }

  int64_t short_length_;
  std::size_t input_count_;
  std::size_t stream_count_;
  Place next_place_;
  std::size_t call_count_ = 0;
  std::size_t temporary_count_ = 0;
  int64_t block_size_ = 0;  // 0 if there are no temporaries, and so no need for blocks.
  bool transposes_ = false;

  std::array<Place, Formula::max_inputs + Formula::max_nodes> place_of_register_;
  std::array<Place, max_streams> place_of_stream_;
  std::array<Place, max_places> temporaries_;
  std::array<Storage, max_places> storage_;
  std::array<T, max_places> uniforms_;
  std::array<Plane, max_places> planes_;
  std::array<KernelCall, max_places> calls_;
  alignas(pool::alignment) std::array<T, scratch_size> scratch_;
};

}  // namespace tapewind::detail::cpu_backend
