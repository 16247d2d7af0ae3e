// cuDNN's description of one recurrent layer at one size, and its calls.
#pragma once

#include <memory>
#include <vector>

#include "backends/cuda/lowering/cudnn.hpp"
#include "backends/cuda/lowering/recurrent.hpp"

namespace tapewind::detail::cuda_backend {

// It always reads forward, and has both biases.
class CudnnLayer {
 public:
  // In elements. `offsets` are those of w_ih, w_hh, b_ih and b_hh within the one buffer of weights.
  struct Sizes {
    int64_t weights = 0;
    int64_t workspace = 0;
    int64_t reserve = 0;
    std::array<int64_t, 4> offsets{};
  };

  // Those that a pass does not use, or that are zeros, stay null; but for y_grad and x_grad.
  struct Arrays {
    std::span<const Operand> lengths;
    Word x, y, h0, c0, h_last, c_last, weights, workspace, reserve;
    Word x_grad, y_grad, h0_grad, c0_grad, h_last_grad, c_last_grad;
    Word weights_grad;  // Is added to.
  };

  // Made once and then remembered. Null if cuDNN does not take the case.
  static std::shared_ptr<CudnnLayer> find(const RecurrentCase& work, Vendor& vendor);

  CudnnLayer(const RecurrentCase& work, cudnnHandle_t handle) : work_(work), handle_(handle) {}

  const Sizes& sizes() const { return sizes_; }
  void forward(const Arrays& arrays);
  // Overwrites the reserve.
  void backward(const Arrays& arrays);

 private:
  using LayerDescriptor = Owned<cudnnRNNDescriptor_t, cudnnDestroyRNNDescriptor>;
  using SequenceDescriptor = Owned<cudnnRNNDataDescriptor_t, cudnnDestroyRNNDataDescriptor>;

  bool describe(cudnnRNNAlgo_t algorithm);
  bool find_offsets();
  void describe_sequences();
  void take_lengths(std::span<const Operand> lengths);
  std::size_t bytes(int64_t elements) const {
    return static_cast<std::size_t>(work_.bytes(elements));
  }

  RecurrentCase work_;
  cudnnHandle_t handle_;
  Sizes sizes_;
  std::vector<int> lengths_;
  LayerDescriptor layer_ = make_cudnn<LayerDescriptor>(cudnnCreateRNNDescriptor);
  SequenceDescriptor x_ = make_cudnn<SequenceDescriptor>(cudnnCreateRNNDataDescriptor);
  SequenceDescriptor y_ = make_cudnn<SequenceDescriptor>(cudnnCreateRNNDataDescriptor);
  TensorDescriptor state_ = make_cudnn<TensorDescriptor>(cudnnCreateTensorDescriptor);
};

}  // namespace tapewind::detail::cuda_backend
