#include <algorithm>
#include <map>

#include "backends/cuda/lowering/convolution.hpp"
#include "backends/cuda/lowering/cudnn.hpp"

namespace tapewind::detail::cuda_backend {
namespace {

constexpr std::array roles{Convolution::x, Convolution::filters, Convolution::y};

bool succeeded(cudnnStatus_t status) { return status == CUDNN_STATUS_SUCCESS; }

// These sum the products as they are. Those that work on a transform of the image round more, and
// spread a NaN to windows that do not hold it.
bool is_direct(cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_FWD_ALGO_DIRECT;
}
bool is_direct(cudnnConvolutionBwdDataAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
}
bool is_direct(cudnnConvolutionBwdFilterAlgo_t algorithm) {
  return algorithm <= CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;
}

// cuDNN's description of one convolution at one size, and its call.
class CudnnConvolution {
 public:
  CudnnConvolution(const ConvolutionCase& work, cudnnHandle_t handle)
      : handle_(handle), result_(work.result), dtype_(work.instruction.compute) {
    is_taken_ = describe(work) && choose_algorithm();
  }

  bool is_taken() const { return is_taken_; }
  std::size_t workspace_bytes() const { return workspace_bytes_; }

  void run(void* x, void* filters, void* y, void* workspace) const {
    const void* one = factor<1>(dtype_);
    const void* zero = factor<0>(dtype_);
    constexpr const char* activity = "cuDNN's convolution";
    if (result_ == Convolution::y) {
      check(cudnnConvolutionForward(handle_, one, x_.get(), x, filters_.get(), filters,
                                    sliding_.get(), for_y_, workspace, workspace_bytes_, zero,
                                    y_.get(), y),
            activity);
    } else if (result_ == Convolution::x) {
      check(cudnnConvolutionBackwardData(handle_, one, filters_.get(), filters, y_.get(), y,
                                         sliding_.get(), for_x_, workspace, workspace_bytes_, zero,
                                         x_.get(), x),
            activity);
    } else {
      check(cudnnConvolutionBackwardFilter(handle_, one, x_.get(), x, y_.get(), y, sliding_.get(),
                                           for_filters_, workspace, workspace_bytes_, zero,
                                           filters_.get(), filters),
            activity);
    }
  }

 private:
  using Filters = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
  using Windows = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
  static constexpr std::size_t most_workspace_bytes = std::size_t{1} << 30;

  bool describe(const ConvolutionCase& work) {
    const auto sizes_of = [&](Convolution::Role role) {
      std::array<int, 4> sizes{};
      std::copy_n(work.array(role).shape().begin(), sizes.size(), sizes.begin());
      return sizes;
    };
    const auto [x, filters, y] =
        std::array{sizes_of(roles[0]), sizes_of(roles[1]), sizes_of(roles[2])};
    const auto type = cudnn_type(work.array(work.result).dtype);
    const auto math = suits_tensor_cores(work) ? CUDNN_TENSOR_OP_MATH : CUDNN_FMA_MATH;
    const auto order = work.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
    std::array<int, 4> expected{};
    return succeeded(cudnnSetTensor4dDescriptor(x_.get(), order, type, x[0], x[1], x[2], x[3])) &&
           succeeded(cudnnSetTensor4dDescriptor(y_.get(), order, type, y[0], y[1], y[2], y[3])) &&
           succeeded(cudnnSetFilterNdDescriptor(filters_.get(), type, order, 4, filters.data())) &&
           succeeded(cudnnSetConvolution2dDescriptor(
               sliding_.get(), work.down.padding, work.across.padding, work.down.stride,
               work.across.stride, work.down.dilation, work.across.dilation,
               CUDNN_CROSS_CORRELATION, cudnn_type(dtype_))) &&
           succeeded(
               cudnnSetConvolutionGroupCount(sliding_.get(), static_cast<int>(work.groups))) &&
           succeeded(cudnnSetConvolutionMathType(sliding_.get(), math)) &&
           succeeded(cudnnGetConvolutionNdForwardOutputDim(sliding_.get(), x_.get(), filters_.get(),
                                                           4, expected.data())) &&
           expected == y;
  }

  bool choose_algorithm() {
    if (result_ == Convolution::y) {
      return choose<cudnnConvolutionFwdAlgoPerf_t>(
          for_y_, cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize,
          x_.get(), filters_.get(), sliding_.get(), y_.get());
    }
    if (result_ == Convolution::x) {
      return choose<cudnnConvolutionBwdDataAlgoPerf_t>(
          for_x_, cudnnGetConvolutionBackwardDataAlgorithm_v7,
          cudnnGetConvolutionBackwardDataWorkspaceSize, filters_.get(), y_.get(), sliding_.get(),
          x_.get());
    }
    return choose<cudnnConvolutionBwdFilterAlgoPerf_t>(
        for_filters_, cudnnGetConvolutionBackwardFilterAlgorithm_v7,
        cudnnGetConvolutionBackwardFilterWorkspaceSize, x_.get(), y_.get(), sliding_.get(),
        filters_.get());
  }

  // Takes the first that will do from cuDNN's own ranking, for which nothing is timed.
  template <class Candidate>
  bool choose(auto& algorithm, auto rank, auto measure_workspace, auto... descriptors) {
    std::array<Candidate, 16> candidates{};
    int count = 0;
    if (!succeeded(rank(handle_, descriptors..., static_cast<int>(candidates.size()), &count,
                        candidates.data()))) {
      return false;
    }
    return std::any_of(candidates.begin(), candidates.begin() + count, [&](const Candidate& one) {
      algorithm = one.algo;
      return succeeded(one.status) && one.determinism == CUDNN_DETERMINISTIC &&
             is_direct(one.algo) &&
             succeeded(measure_workspace(handle_, descriptors..., one.algo, &workspace_bytes_)) &&
             workspace_bytes_ <= most_workspace_bytes;
    });
  }

  cudnnHandle_t handle_;
  Convolution::Role result_;
  DType dtype_;
  TensorDescriptor x_ = make_cudnn<TensorDescriptor>(cudnnCreateTensorDescriptor);
  TensorDescriptor y_ = make_cudnn<TensorDescriptor>(cudnnCreateTensorDescriptor);
  Filters filters_ = make_cudnn<Filters>(cudnnCreateFilterDescriptor);
  Windows sliding_ = make_cudnn<Windows>(cudnnCreateConvolutionDescriptor);
  cudnnConvolutionFwdAlgo_t for_y_{};
  cudnnConvolutionBwdDataAlgo_t for_x_{};
  cudnnConvolutionBwdFilterAlgo_t for_filters_{};
  std::size_t workspace_bytes_ = 0;
  bool is_taken_ = false;
};

// Describing a convolution takes longer than running it, so each is remembered.
class KnownConvolutions {
 public:
  explicit KnownConvolutions(Vendor& vendor) : handle_(vendor.get<Cudnn>().handle()) {}

  std::shared_ptr<const CudnnConvolution> find(const ConvolutionCase& work) {
    Key key{work.result,
            static_cast<int64_t>(work.array(work.result).dtype),
            work.down.stride,
            work.down.padding,
            work.down.dilation,
            work.across.stride,
            work.across.padding,
            work.across.dilation,
            (work.allows_tf32 ? 1 : 0) + (work.channels_last ? 2 : 0)};
    for (auto* next = key.begin() + 9; const auto role : roles) {
      next = std::copy_n(work.array(role).shape().begin(), 4, next);
    }
    if (const auto known = known_.find(key); known != known_.end()) return known->second;
    if (known_.size() == most) known_.clear();
    return known_[key] = std::make_shared<const CudnnConvolution>(work, handle_);
  }

 private:
  static constexpr std::size_t most = 1024;
  using Key = std::array<int64_t, 21>;

  cudnnHandle_t handle_;
  std::map<Key, std::shared_ptr<const CudnnConvolution>> known_;
};

}  // namespace

bool convolve_by_cudnn(const ConvolutionCase& work, Launcher& launcher) {
  const auto suits = [&](Convolution::Role role) {
    return work.array(role).layout->numel <= most_cudnn_elements &&
           Word(work.array(role)).is_aligned();
  };
  Vendor* const vendor = launcher.target().vendor;
  if (vendor == nullptr || !std::all_of(roles.begin(), roles.end(), suits)) return false;
  const auto convolution = vendor->get<KnownConvolutions>().find(work);
  if (!convolution->is_taken()) return false;

  const std::size_t bytes = convolution->workspace_bytes();
  void* const workspace = bytes != 0 ? launcher.scratch(bytes) : nullptr;
  const Word x = work.array(Convolution::x);
  const Word filters = work.array(Convolution::filters);
  const Word y = work.array(Convolution::y);
  launcher.call_vendor(
      [=](Vendor& /*vendor*/) { convolution->run(x.data(), filters.data(), y.data(), workspace); });
  return true;
}

}  // namespace tapewind::detail::cuda_backend
