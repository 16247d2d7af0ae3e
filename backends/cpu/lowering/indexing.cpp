// Gather, ScatterAdd and Scatter.
#include <algorithm>
#include <array>
#include <mutex>
#include <tuple>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// Pairs each element of a plain array with the element of an indexed one that its index names.
template <class T>
struct Pairing {
  Pairing(const Operand& plain, const Operand& indices, const Operand& indexed, std::size_t axis)
      : shape(plain.shape()),
        strides{plain.layout->strides, indices.layout->strides, indexed.layout->strides},
        limit(indexed.layout->rank() == 0 ? 1 : indexed.shape()[axis]),
        axis_stride(std::exchange(strides[2][axis], 0)),
        here(plain.data<T>()),
        index(indices.data<const int64_t>()),
        there(indexed.data<T>()) {}

  void advance(std::size_t axis, int64_t steps) {
    here += steps * strides[0][axis];
    index += steps * strides[1][axis];
    there += steps * strides[2][axis];
  }

  // Calls body(plain element, indexed element) in row-major order. After a fault, of which it
  // returns the first, a 0 stands in for the second.
  template <class Body>
  std::optional<Fault> visit(Body body) && {
    coalesce(shape, strides);
    while (shape.size() < 2) shape.push_back(1);
    if (shape.back() == 1) {
      std::swap(shape[0], shape[1]);
      for (Strides& steps : strides) std::swap(steps[0], steps[1]);
    }
    const std::size_t down = shape.size() - 2;
    std::optional<Fault> fault;
    for (Strides position{};;) {
      visit_plane(down, body, fault);
      std::size_t axis = down;
      for (; axis > 0 && ++position[axis - 1] == shape[axis - 1]; --axis) {
        advance(axis - 1, 1 - std::exchange(position[axis - 1], 0));
      }
      if (axis == 0) return fault;
      advance(axis - 1, 1);
    }
  }

  template <class Body>
  void visit_plane(std::size_t down, Body body, std::optional<Fault>& fault) const {
    // Copies, or each store might change them for all the compiler knows.
    const auto [rows, length, most, stride] =
        std::tuple(shape[down], shape.back(), limit, axis_stride);
    auto plain = Matrix<T>{here, strides[0][down], strides[0][down + 1]};
    auto indices = Matrix<const int64_t>{index, strides[1][down], strides[1][down + 1]};
    auto indexed = Matrix<T>{there, strides[2][down], strides[2][down + 1]};
    const bool is_dense = length >= short_row && plain.column_stride == 1;
    const bool takes_rows = is_dense && indices.column_stride == 0 && indexed.column_stride == 1;
    const bool mirrors = is_dense && indices.row_stride == 0 && indexed.column_stride == 0 &&
                         stride == 1 && counts_down(indices, length);
    for (int64_t row = 0; row < rows; ++row, plain = plain.from(1, 0), indices = indices.from(1, 0),
                 indexed = indexed.from(1, 0)) {
      // The first two loops vectorise.
      if (const int64_t first = *indices.data;
          (takes_rows || mirrors) && first >= 0 && first < most) {
        T* const line = indexed.data + first * stride;
        for (int64_t i = 0; takes_rows && i < length; ++i) body(plain.data[i], line[i]);
        for (int64_t i = 0; mirrors && i < length; ++i) body(plain.data[i], line[-i]);
        continue;
      }
      for (int64_t i = 0; i < length; ++i) {
        const int64_t value = *indices.at(0, i);
        if (value >= 0 && value < most) [[likely]] {
          body(*plain.at(0, i), indexed.at(0, i)[value * stride]);
          continue;
        }
        if (!fault) fault = {Fault::Kind::index, value, most};
        T stand_in{};
        body(*plain.at(0, i), stand_in);
      }
    }
  }

  // To 0, as the indices of a flip do.
  static bool counts_down(Matrix<const int64_t> indices, int64_t length) {
    int64_t i = 0;
    while (i < length && *indices.at(0, i) == length - 1 - i) ++i;
    return i == length;
  }

  Shape shape;
  std::array<Strides, 3> strides;
  int64_t limit, axis_stride;
  T* here;
  const int64_t* index;
  T* there;
};

// Threads share out the first long axis, which is not `whole_axis`.
template <class T, class Body>
void for_each_pair(const Pairing<T>& all, std::optional<std::size_t> whole_axis, Body body) {
  const int64_t work = 4 * Layout(all.shape).numel;
  const int64_t threads = piece_count(work, work);
  std::optional<std::size_t> cut;
  for (std::size_t axis = 0; threads > 1 && axis < all.shape.size(); ++axis) {
    if (axis == whole_axis || (cut && all.shape[*cut] >= std::min(threads, all.shape[axis])))
      continue;
    cut = axis;
  }
  if (!cut) {
    if (const std::optional<Fault> fault = Pairing<T>(all).visit(body)) report(*fault);
    return;
  }
  std::mutex mutex;
  std::optional<Fault> first_fault;
  int64_t first_start = all.shape[*cut];
  parallel_for(all.shape[*cut], *cut + 1 == all.shape.size() ? 16 : 1, work, [&](Range range) {
    Pairing<T> part = all;
    part.shape[*cut] = range.size();
    part.advance(*cut, range.begin);
    const std::optional<Fault> fault = std::move(part).visit(body);
    if (!fault) return;
    const std::lock_guard lock(mutex);
    if (range.begin < first_start)
      std::tie(first_start, first_fault) = std::pair(range.begin, fault);
  });
  if (first_fault) report(*first_fault);
}

template <class T, class Body>
void scatter(std::size_t axis, const Instruction& instruction, Body body) {
  const Operand& output = instruction.outputs[0];
  copy(instruction.inputs[2], output);
  for_each_pair<T>({instruction.inputs[0], instruction.inputs[1], output, axis}, axis, body);
}

}  // namespace

void execute(const Gather& gather, const Instruction& instruction) {
  const Operand& output = instruction.outputs[0];
  with_bits_of(output.dtype, [&]<class T>(T) {
    for_each_pair<T>({output, instruction.inputs[1], instruction.inputs[0], gather.axis}, {},
                     [](T& result, const T& source) { result = source; });
  });
}

void execute(const ScatterAdd& add, const Instruction& instruction) {
  with_floating_type(instruction.compute, [&]<class T>(T) {
    scatter<T>(add.axis, instruction, [](const T& value, T& sum) { sum += value; });
  });
}

void execute(const Scatter& replace, const Instruction& instruction) {
  with_bits_of(instruction.outputs[0].dtype, [&]<class T>(T) {
    scatter<T>(replace.axis, instruction, [](const T& value, T& place) { place = value; });
  });
}

}  // namespace tapewind::detail::cpu_backend
