// Depthwise convolution of channels-last images. Each weight's share of a row of windows is one
// multiply-add of whole rows of channels.
#include <algorithm>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/convolution.hpp"
#include "backends/cpu/lowering/execute.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

template <class T>
class DepthwiseConvolver {
 public:
  explicit DepthwiseConvolver(const ConvolutionCase& work) : work_(work) {}

  void run() const {
    const Matrix<T> filters{work_.array(Convolution::filters).template data<T>(), weights_, 1};
    const Matrix<T> by_weight{turned_.data(), channels_, 1};
    if (work_.result == Convolution::filters) {
      find_filters();
      return copy<T>(by_weight.transposed(), filters, channels_, weights_);
    }
    copy<T>(filters.transposed(), by_weight, weights_, channels_);
    work_.result == Convolution::y ? find_responses() : find_images();
  }

 private:
  void find_responses() const {
    parallel_for(rows_, 1, effort_, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        std::fill_n(responses(row).data, work_.windows.width * channels_, T{0});
        accumulate(row, turned_.data());
      }
    });
  }

  // Windows overlap, so threads share out whole images.
  void find_images() const {
    const int64_t size = work_.image.area() * channels_;
    parallel_for(work_.batch, 1, effort_, [&](Range images) {
      for (int64_t image = images.begin; image < images.end; ++image) {
        std::fill_n(work_.array(Convolution::x).template data<T>() + image * size, size, T{0});
        for (int64_t row = 0; row < work_.windows.height; ++row) {
          accumulate(image * work_.windows.height + row, turned_.data());
        }
      }
    });
  }

  // Bands of rows have sums of their own, which keeps those short.
  void find_filters() const {
    const int64_t band = ceil_div(512, work_.windows.width);
    const int64_t bands = ceil_div(rows_, band);
    const int64_t size = weights_ * channels_;
    const Scratch<T> sums(bands * size);
    parallel_for(rows_, band, effort_, [&](Range rows) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        T* const own = sums.data() + row / band * size;
        if (row % band == 0) std::fill_n(own, size, T{0});
        accumulate(row, own);
      }
    });
    sum_middle_axis(sums.data(), {1, bands, size}, turned_.data());
  }

  // Adds one row of windows' terms to whichever array is the result.
  void accumulate(int64_t row, T* by_weight) const {
    const MapKernel add_product = kernels<T>().maps.add_product;
    for (int64_t weight = 0; weight < weights_; ++weight) {
      const Met<T> met(work_, row, weight, {0, work_.windows.width});
      if (met.windows.size() == 0) continue;
      const std::array by_role{plane_of(met.pixels), Plane{by_weight + weight * channels_, 0, 1},
                               plane_of(responses(row).from(met.windows.begin, 0))};
      const Plane& sums = by_role[work_.result];
      add_product(sums, by_role[(work_.result + 1) % 3], by_role[(work_.result + 2) % 3], sums,
                  met.windows.size(), channels_);
    }
  }

  Matrix<T> responses(int64_t row) const {
    const Matrix<T> all{work_.array(Convolution::y).template data<T>(), channels_, 1};
    return all.from(row * work_.windows.width, 0);
  }

  const ConvolutionCase& work_;
  int64_t channels_ = work_.groups;
  int64_t weights_ = work_.window.area();
  int64_t rows_ = work_.batch * work_.windows.height;
  int64_t effort_ = work_.array(Convolution::y).layout->numel * weights_;
  Scratch<T> turned_{weights_ * channels_};  // The filters, as a row of channels for each weight.
};

}  // namespace

void convolve_depthwise(const ConvolutionCase& work) {
  with_floating_type(work.instruction.compute,
                     [&]<class T>(T) { DepthwiseConvolver<T>(work).run(); });
}

}  // namespace tapewind::detail::cpu_backend
