// Convolution of contiguous images, as matrix products. One group of one image is taken at a time,
// a band of windows of it *unfolded* into a matrix that fits the cache: a row for each weight of a
// filter, and a column for each window.
#include <algorithm>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/convolution.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/lowering/gemm.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

constexpr int64_t most_unfolded_bytes = 192 * 1024;

// Whole rows of windows, or a part of one, so that its responses lie side by side.
struct Band {
  int64_t size() const { return rows.size() * columns.size(); }

  Range rows, columns;
};

// One thread's copy of an image, with its padding, and its unfolded band.
template <class T>
class Im2col {
 public:
  explicit Im2col(const ConvolutionCase& work) : work_(work) { clear(); }

  // Calls body(a band, how many windows it holds).
  template <class Body>
  void for_each_band(Body body) const {
    const auto [height, width] = work_.windows;
    for (int64_t row = 0; row < height; row += band_.height) {
      for (int64_t column = 0; column < width; column += band_.width) {
        const Band band{{row, std::min(height, row + band_.height)},
                        {column, std::min(width, column + band_.width)}};
        body(band, band.size());
      }
    }
  }
  Matrix<T> unfolded() const { return {unfolded_.data(), band_pitch_, 1}; }

  void clear() { std::fill_n(padded_.data(), work_.in_channels * padded_size_.area() + piece, 0); }
  void load(const T* image) {
    for_each_channel(image, [&](Matrix<const T> plain, Matrix<T> inside) {
      copy<T>(plain, inside, work_.image.height, work_.image.width);
    });
  }
  void store(T* image) const {
    for_each_channel(image, [&](Matrix<T> plain, Matrix<T> inside) {
      copy<T>(inside, plain, work_.image.height, work_.image.width);
    });
  }

  void unfold(Band band) {
    const int64_t height = band.rows.size();
    const int64_t width = band.columns.size();
    for_each_weight(band, [&](Matrix<T> pixels, Matrix<T> row) {
      if (pixels.column_stride != 1) return copy<T>(pixels, row, height, width);
      kernels<T>().join_lines(pixels.data, pixels.row_stride, height, width, row.data);
    });
  }

  // The transpose of `unfold`: adds each element to the pixel that it stands for.
  void fold(Band band) {
    const int64_t height = band.rows.size();
    const int64_t width = band.columns.size();
    for_each_weight(band, [&](Matrix<T> pixels, Matrix<T> row) {
      if (pixels.column_stride == 1) {
        return kernels<T>().add_lines(row.data, height, width, pixels.data, pixels.row_stride);
      }
      for (int64_t line = 0; line < height; ++line) {
        for (int64_t at = 0; at < width; ++at) *pixels.at(line, at) += *row.at(line, at);
      }
    });
  }

 private:
  static constexpr int64_t piece = 64 / sizeof(T);

  template <class Element, class Body>
  void for_each_channel(Element* image, Body body) const {
    for (int64_t channel = 0; channel < work_.in_channels; ++channel) {
      body(Matrix<Element>{image + channel * work_.image.area(), work_.image.width, 1},
           padded(channel).from(work_.down.padding, work_.across.padding));
    }
  }

  // Calls body(the pixels that a weight meets, its row of the matrix), both shaped like the band.
  template <class Body>
  void for_each_weight(Band band, Body body) const {
    const Sliding down = work_.down;
    const Sliding across = work_.across;
    const int64_t height = work_.window.height;
    const int64_t width = work_.window.width;
    // Weights side by side meet overlapping pixels, and a load that straddles recent stores stalls.
    for (int64_t j = 0; j < width; ++j) {
      for (int64_t channel = 0; channel < work_.in_channels; ++channel) {
        const Matrix<T> pixels =
            padded(channel).from(band.rows.begin * down.stride, band.columns.begin * across.stride);
        for (int64_t i = 0; i < height; ++i) {
          body(Matrix<T>{pixels.at(i * down.dilation, j * across.dilation),
                         down.stride * pixels.row_stride, across.stride},
               Matrix<T>{unfolded().at((channel * height + i) * width + j, 0), band.columns.size(),
                         1});
        }
      }
    }
  }

  Matrix<T> padded(int64_t channel) const {
    return {padded_.data() + channel * padded_size_.area(), padded_size_.width, 1};
  }

  ConvolutionCase::Extent even_band() const {
    const int64_t bytes = work_.filter_size * work_.windows.area() * int64_t{sizeof(T)};
    // Large filters need many windows to repay reading them, whatever the cache holds.
    const int64_t bands =
        std::min(ceil_div(bytes, most_unfolded_bytes), ceil_div(work_.windows.area(), 128));
    const auto [height, width] = work_.windows;
    return {ceil_div(height, bands), ceil_div(width, std::max<int64_t>(bands / height, 1))};
  }

  const ConvolutionCase& work_;
  ConvolutionCase::Extent padded_size_{work_.image.height + 2 * work_.down.padding,
                                       work_.image.width + 2 * work_.across.padding};
  ConvolutionCase::Extent band_ = even_band();
  int64_t band_pitch_ = round_up(band_.area() + piece, piece);
  Scratch<T> padded_{work_.in_channels * padded_size_.area() + piece};
  Scratch<T> unfolded_{work_.filter_size * band_pitch_ + piece};
};

// A *part* is one group of one image.
template <class T>
class Convolver {
 public:
  explicit Convolver(const ConvolutionCase& work) : work_(work) {}

  void run() const {
    if (work_.result == Convolution::filters) return find_filters();
    if (is_plain_product(work_)) return multiply_planes();
    parallel_for(parts_, 1, effort_, [&](Range parts) {
      Im2col<T> im2col(work_);
      for (int64_t part = parts.begin; part < parts.end; ++part) {
        work_.result == Convolution::y ? find_responses(part, im2col) : find_image(part, im2col);
      }
    });
  }

 private:
  T* image(int64_t part) const {
    return work_.array(Convolution::x).template data<T>() +
           part * work_.in_channels * work_.image.area();
  }
  Matrix<T> filters(int64_t part) const {
    return {work_.array(Convolution::filters).template data<T>() + part % work_.groups * weights_,
            work_.filter_size, 1};
  }
  Matrix<T> responses(int64_t part, Band band) const {
    const Matrix<T> all{work_.array(Convolution::y).template data<T>(), work_.windows.area(), 1};
    return all.from(part * work_.out_channels,
                    band.rows.begin * work_.windows.width + band.columns.begin);
  }

  void multiply_planes() const {
    parallel_for(parts_, 1, effort_, [&](Range parts) {
      for (int64_t part = parts.begin; part < parts.end; ++part) {
        multiply<T>({.m = work_.out_channels,
                     .n = work_.image.area(),
                     .k = work_.in_channels,
                     .a = filters(part),
                     .b = {image(part), work_.image.area(), 1},
                     .c = responses(part, {})});
      }
    });
  }

  void find_responses(int64_t part, Im2col<T>& im2col) const {
    im2col.load(image(part));
    im2col.for_each_band([&](Band band, int64_t windows) {
      im2col.unfold(band);
      multiply<T>({.m = work_.out_channels,
                   .n = windows,
                   .k = work_.filter_size,
                   .a = filters(part),
                   .b = im2col.unfolded(),
                   .c = responses(part, band)});
    });
  }

  void find_image(int64_t part, Im2col<T>& im2col) const {
    im2col.clear();
    im2col.for_each_band([&](Band band, int64_t windows) {
      multiply<T>({.m = work_.filter_size,
                   .n = windows,
                   .k = work_.out_channels,
                   .a = filters(part).transposed(),
                   .b = responses(part, band),
                   .c = im2col.unfolded()});
      im2col.fold(band);
    });
    im2col.store(image(part));
  }

  // Each thread sums its own parts. The sums are of the filters' transpose, so that only the
  // responses need turning, and not the far larger unfolded image.
  void find_filters() const {
    const int pieces = piece_count(parts_, effort_);
    const int64_t size = work_.groups * weights_;
    const Scratch<T> sums((pieces + 1) * size);
    parallel_for(pieces, 1, effort_, [&](Range own) {
      for (int64_t piece = own.begin; piece < own.end; ++piece) {
        sum_filters({parts_ * piece / pieces, parts_ * (piece + 1) / pieces},
                    sums.data() + piece * size);
      }
    });
    T* const total = sums.data() + pieces * size;
    sum_middle_axis(sums.data(), {1, pieces, size}, total);
    for (int64_t group = 0; group < work_.groups; ++group) {
      copy<T>(turned_filters(total, group).transposed(), filters(group), work_.out_channels,
              work_.filter_size);
    }
  }

  void sum_filters(Range parts, T* sums) const {
    std::fill_n(sums, work_.groups * weights_, 0);
    Im2col<T> im2col(work_);
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      const Matrix<T> sum = turned_filters(sums, part % work_.groups);
      im2col.load(image(part));
      im2col.for_each_band([&](Band band, int64_t windows) {
        im2col.unfold(band);
        multiply<T>({.m = work_.filter_size,
                     .n = work_.out_channels,
                     .k = windows,
                     .a = im2col.unfolded(),
                     .b = responses(part, band).transposed(),
                     .c = sum,
                     .addend = sum});
      });
    }
  }

  Matrix<T> turned_filters(T* all, int64_t group) const {
    return {all + group * weights_, work_.out_channels, 1};
  }

  const ConvolutionCase& work_;
  int64_t parts_ = work_.batch * work_.groups;
  int64_t weights_ = work_.out_channels * work_.filter_size;  // Of one group.
  int64_t effort_ = parts_ * (weights_ / 4 + work_.filter_size) * work_.windows.area();
};

}  // namespace

void convolve_planes(const ConvolutionCase& work) {
  with_floating_type(work.instruction.compute, [&]<class T>(T) { Convolver<T>(work).run(); });
}

}  // namespace tapewind::detail::cpu_backend
