// Convolution of channels-last images, as products with the *unfolded* images: a row for each
// window, and a column for each weight and channel. Only a block of those ever exists.
#include <algorithm>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/convolution.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/gemm.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

// Of one group, from a given row and column on.
template <class T>
class Unfolded final : public Producer<T>, public Consumer<T> {
 public:
  Unfolded(const ConvolutionCase& work, int64_t group, int64_t window, int64_t column)
      : work_(work), group_(group), first_window_(window), first_column_(column) {}

  // If it `makes_columns`, it stands for its transpose.
  void produce(Range rows, Range terms, Matrix<T> values) const override {
    if (this->makes_columns) {
      std::swap(rows, terms);
      values = values.transposed();
    }
    T zero = 0;
    const auto fill = [&](const Plane& from, Matrix<T> to, int64_t height, int64_t width) {
      if (height > 0) maps_.copy(from, from, from, plane_of(to), height, width);
    };
    for_each_patch(
        rows, terms, values,
        [&](Matrix<T> pixels, Range met, Matrix<T> patch, int64_t height, int64_t width) {
          fill({&zero, 0, 0}, patch, met.begin, width);
          fill(plane_of(pixels), patch.from(met.begin, 0), met.size(), width);
          fill({&zero, 0, 0}, patch.from(met.end, 0), height - met.end, width);
        });
  }

  // Adds each value to the pixel that it stands for.
  void consume(Range rows, Range columns, Matrix<T> values) override {
    for_each_patch(
        rows, columns, values,
        [&](Matrix<T> pixels, Range met, Matrix<T> patch, int64_t /*height*/, int64_t width) {
          if (met.size() == 0) return;
          const Plane sums = plane_of(pixels);
          maps_.functions[static_cast<std::size_t>(Fn::add)](
              sums, plane_of(patch.from(met.begin, 0)), sums, sums, met.size(), width);
        });
  }

 private:
  // A patch lies within one row of windows and one weight. Only its rows `met` have pixels.
  template <class Body>
  void for_each_patch(Range rows, Range columns, Matrix<T> values, Body body) const {
    const int64_t across = work_.windows.width;
    for (int64_t row = 0, height = 0; row < rows.size(); row += height) {
      const int64_t window = first_window_ + rows.begin + row;
      const int64_t start = window % across;
      height = std::min(across - start, rows.size() - row);
      for (int64_t column = 0, width = 0; column < columns.size(); column += width) {
        const int64_t term = first_column_ + columns.begin + column;
        const int64_t channel = term % work_.in_channels;
        width = std::min(work_.in_channels - channel, columns.size() - column);
        const Met<T> met(work_, window / across, term / work_.in_channels, {start, start + height});
        body(met.pixels.from(0, group_ * work_.in_channels + channel),
             Range{met.windows.begin - start, met.windows.end - start}, values.from(row, column),
             height, width);
      }
    }
  }

  const ConvolutionCase& work_;
  int64_t group_, first_window_, first_column_;
  const MapKernels& maps_ = kernels<T>().maps;
};

template <class T>
class GroupConvolver {
 public:
  GroupConvolver(const ConvolutionCase& work, int64_t group) : work_(work), group_(group) {}

  void run() const {
    if (work_.result == Convolution::y) return find_responses();
    work_.result == Convolution::x ? find_images() : find_filters();
  }

 private:
  void find_responses() const {
    const Gemm<T> product{.m = windows_,
                          .n = work_.out_channels,
                          .k = work_.filter_size,
                          .b = filters_.transposed(),
                          .c = responses_};
    for_each_part(product, [&](Range rows, Range columns) {
      multiply_here(Unfolded<T>(work_, group_, rows.begin, 0), product.part(rows, columns));
    });
  }

  // Windows overlap, so threads share out whole images, and channels.
  void find_images() const {
    const Gemm<T> product{.m = windows_,
                          .n = work_.filter_size,
                          .k = work_.out_channels,
                          .a = responses_,
                          .b = filters_};
    const int pieces = piece_count(work_.batch * work_.in_channels, product.work());
    const int down = threads_down(pieces, windows_, work_.in_channels, work_.batch);
    const Matrix<T> pixels{
        work_.array(Convolution::x).template data<T>() + group_ * work_.in_channels,
        work_.groups * work_.in_channels, 1};
    for_each_tile(
        work_.batch, down, work_.in_channels, pieces / down, [&](Range images, Range channels) {
          const int64_t area = work_.image.area();
          for (int64_t pixel = images.begin * area; pixel < images.end * area; ++pixel) {
            std::fill_n(pixels.at(pixel, channels.begin), channels.size(), T{0});
          }
          // So many rows repay packing the filters, and keep their pixels in the cache.
          const int64_t end = images.end * work_.windows.area();
          for (int64_t row = images.begin * work_.windows.area(); row < end; row += 512) {
            const Range rows{row, std::min(row + 512, end)};
            const auto fold = [&](Range columns) {
              Unfolded<T> unfolded(work_, group_, rows.begin, columns.begin);
              multiply_here(product.part(rows, columns), &unfolded);
            };
            if (channels.size() == work_.in_channels) {
              fold({0, work_.filter_size});
              continue;
            }
            for (int64_t first = 0; first < work_.filter_size; first += work_.in_channels) {
              fold({first + channels.begin, first + channels.end});
            }
          }
        });
  }

  // The sums are of the filters' transpose. If those are small, each thread has its own, over some
  // of the windows.
  void find_filters() const {
    constexpr int64_t most_copied = 1 << 18;
    const Gemm<T> whole{.m = work_.filter_size, .n = work_.out_channels, .k = windows_};
    const int64_t size = whole.m * whole.n;
    const int64_t pieces = size <= most_copied ? piece_count(windows_, whole.work()) : 1;
    const Scratch<T> sums((pieces > 1 ? pieces + 1 : 1) * size);
    parallel_for(pieces, 1, whole.work(), [&](Range own) {
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        const Range windows{windows_ * piece / pieces, windows_ * (piece + 1) / pieces};
        Gemm<T> product = whole;
        product.k = windows.size();
        product.b = responses_.from(windows.begin, 0);
        product.c = {sums.data() + piece * size, whole.n, 1};
        for_each_part(product, [&](Range rows, Range columns) {
          Unfolded<T> unfolded(work_, group_, windows.begin, rows.begin);
          unfolded.makes_columns = true;
          multiply_here(unfolded, product.part(rows, columns));
        });
      }
    });
    const Matrix<T> total{sums.data() + (pieces > 1 ? pieces * size : 0), whole.n, 1};
    if (pieces > 1) sum_middle_axis(sums.data(), {1, pieces, size}, total.data);
    parallel_for(whole.n, 16, size, [&](Range some) {
      copy<T>(total.transposed().from(some.begin, 0), filters_.from(some.begin, 0), some.size(),
              whole.m);
    });
  }

  const ConvolutionCase& work_;
  int64_t group_;
  int64_t windows_ = work_.batch * work_.windows.area();
  Matrix<T> filters_ =
      Matrix<T>{work_.array(Convolution::filters).template data<T>(), work_.filter_size, 1}.from(
          group_ * work_.out_channels, 0);
  Matrix<T> responses_{work_.array(Convolution::y).template data<T>() + group_ * work_.out_channels,
                       work_.groups* work_.out_channels, 1};
};

}  // namespace

void convolve_pixels(const ConvolutionCase& work) {
  const int64_t effort = work.array(Convolution::y).layout->numel * work.filter_size / 4;
  const bool shares_groups = work.groups >= piece_count(effort, effort);
  with_floating_type(work.instruction.compute, [&]<class T>(T) {
    parallel_for(work.groups, 1, shares_groups ? effort : 0, [&](Range groups) {
      for (int64_t group = groups.begin; group < groups.end; ++group)
        GroupConvolver<T>(work, group).run();
    });
  });
}

}  // namespace tapewind::detail::cpu_backend
