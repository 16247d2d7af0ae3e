/// Running your own code, or your own CUDA work, in order with the library's.
#pragma once

#include <functional>
#include <vector>

#include "tapewind/tensor.hpp"

struct CUstream_st;

namespace tapewind {

/// The same type as `cudaStream_t`.
using CudaStream = CUstream_st*;

/// Has all work on a GPU go through your stream, which must live for as long as the library is in
/// use. Call it before anything else uses that GPU. The default streams are refused, since `fused`
/// captures graphs; while it runs, no other thread of yours may add work to the stream.
void set_cuda_stream(Device gpu, CudaStream stream);
/// The one stream of all work on a GPU. Null for the CPU.
CudaStream cuda_stream(Device device);

namespace detail {

struct KernelArray {
  void* data;
  DType dtype;
};

void* kernel_array(const char* op, const std::vector<KernelArray>& arrays, std::size_t index,
                   DType dtype);

}  // namespace detail

/// What a kernel works on. Arrays are row-major, in the device's memory. Asking for one as another
/// type than it has is an error.
class Launch {
 public:
  template <class T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(detail::kernel_array(op_, inputs_, index, dtype_of<T>()));
  }
  /// All of it must be written.
  template <class T>
  T* output() const {
    return static_cast<T*>(detail::kernel_array(op_, outputs_, 0, dtype_of<T>()));
  }
  /// Null on the CPU.
  CudaStream stream() const { return stream_; }

 private:
  friend Tensor run_kernel(const char* op, const std::vector<Tensor>& inputs, const Shape& shape,
                           DType dtype, const std::function<void(const Launch&)>& kernel);

  explicit Launch(const char* op) : op_(op) {}

  const char* op_;
  std::vector<detail::KernelArray> inputs_;
  std::vector<detail::KernelArray> outputs_;
  CudaStream stream_ = nullptr;
};

/// Returns a tensor of the given shape and type, on the inputs' device, that `kernel` has filled.
/// On a GPU, that is the current device during the call, and `kernel` only adds work to the stream.
/// It must not call the library, and is not called for an empty result. The result is off the tape.
Tensor run_kernel(const char* op, const std::vector<Tensor>& inputs, const Shape& shape,
                  DType dtype, const std::function<void(const Launch&)>& kernel);

}  // namespace tapewind
