// cuDNN's handle and errors, and its softmax.
#pragma once

#include <cudnn.h>

#include "backends/cuda/lowering/call.hpp"
#include "backends/cuda/runtime/handles.hpp"
#include "backends/cuda/runtime/vendor.hpp"

namespace tapewind::detail::cuda_backend {

TAPEWIND_IMPORT(cudnn_library, cudnnConvolutionBackwardData);
TAPEWIND_IMPORT(cudnn_library, cudnnConvolutionBackwardFilter);
TAPEWIND_IMPORT(cudnn_library, cudnnConvolutionForward);
TAPEWIND_IMPORT(cudnn_library, cudnnCreate);
TAPEWIND_IMPORT(cudnn_library, cudnnCreateConvolutionDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnCreateFilterDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnCreateRNNDataDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnCreateRNNDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnCreateTensorDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroy);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroyConvolutionDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroyFilterDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroyRNNDataDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroyRNNDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnDestroyTensorDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionBackwardDataAlgorithm_v7);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionBackwardDataWorkspaceSize);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionBackwardFilterAlgorithm_v7);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionBackwardFilterWorkspaceSize);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionForwardAlgorithm_v7);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionForwardWorkspaceSize);
TAPEWIND_IMPORT(cudnn_library, cudnnGetConvolutionNdForwardOutputDim);
TAPEWIND_IMPORT(cudnn_library, cudnnGetErrorString);
TAPEWIND_IMPORT(cudnn_library, cudnnGetRNNTempSpaceSizes);
TAPEWIND_IMPORT(cudnn_library, cudnnGetRNNWeightParams);
TAPEWIND_IMPORT(cudnn_library, cudnnGetRNNWeightSpaceSize);
TAPEWIND_IMPORT(cudnn_library, cudnnRNNBackwardData_v8);
TAPEWIND_IMPORT(cudnn_library, cudnnRNNBackwardWeights_v8);
TAPEWIND_IMPORT(cudnn_library, cudnnRNNForward);
TAPEWIND_IMPORT(cudnn_library, cudnnSetConvolution2dDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnSetConvolutionGroupCount);
TAPEWIND_IMPORT(cudnn_library, cudnnSetConvolutionMathType);
TAPEWIND_IMPORT(cudnn_library, cudnnSetFilterNdDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnSetRNNDataDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnSetRNNDescriptor_v8);
TAPEWIND_IMPORT(cudnn_library, cudnnSetStream);
TAPEWIND_IMPORT(cudnn_library, cudnnSetTensor4dDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnSetTensorNdDescriptor);
TAPEWIND_IMPORT(cudnn_library, cudnnSoftmaxBackward);
TAPEWIND_IMPORT(cudnn_library, cudnnSoftmaxForward);

void check(cudnnStatus_t status, const char* activity);

constexpr cudnnDataType_t cudnn_type(DType dtype) {
  if (is_half(dtype)) return dtype == DType::bfloat16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
  return dtype == DType::float64 ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT;
}

// cuDNN reads a scale factor as the arrays' own type.
template <int Value>
const void* factor(DType dtype) {
  static constexpr float as_float = Value;
  static constexpr double as_double = Value;
  return dtype == DType::float64 ? static_cast<const void*>(&as_double) : &as_float;
}

// A descriptor refuses arrays of more elements.
inline constexpr int64_t most_cudnn_elements = (int64_t{1} << 31) - 1;

template <class Owner>
Owner make_cudnn(cudnnStatus_t (*create)(typename Owner::pointer*)) {
  typename Owner::pointer object = nullptr;
  check(create(&object), "starting cuDNN");
  return Owner(object);
}

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

// A Softmax or SoftmaxBackward instruction.
struct SoftmaxPass {
  Softmax::Kind kind = Softmax::Kind::accurate;
  bool is_backward = false;
  DType dtype = DType::float32;
  AxisSplit split;
  Word x;  // Going backward, the forward result.
  Word gradient;
  Word out;
};

class Cudnn {
 public:
  explicit Cudnn(Vendor& vendor);

  cudnnHandle_t handle() const { return handle_.get(); }

  static bool takes(const SoftmaxPass& pass);
  void softmax(const SoftmaxPass& pass);

 private:
  using Handle = Owned<cudnnHandle_t, cudnnDestroy>;
  Handle handle_ = make_cudnn<Handle>(cudnnCreate);
  TensorDescriptor array_ = make_cudnn<TensorDescriptor>(cudnnCreateTensorDescriptor);
};

}  // namespace tapewind::detail::cuda_backend
