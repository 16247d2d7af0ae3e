/// Tensors to and from NumPy, PyTorch, JAX and others, on either device, without copying.
/// borrow.hpp gives the rules. tapewind.hpp leaves this header out; it needs DLPack's, version 0.6
/// or later.
#pragma once

#include <dlpack/dlpack.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "tapewind/borrow.hpp"

namespace tapewind {
namespace detail {

inline DLDataType dlpack_type(DType dtype) {
  constexpr std::uint8_t bool_code = 6;  // kDLBool, which older headers lack.
  std::uint8_t code = is_floating(dtype) ? kDLFloat : kDLInt;
  if (dtype == DType::uint8) code = kDLUInt;
  if (dtype == DType::bfloat16) code = kDLBfloat;
  if (dtype == DType::boolean) code = bool_code;
  return {code, static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

inline DType dtype_from_dlpack(DLDataType type) {
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int32, DType::int64,
                            DType::bfloat16, DType::float16, DType::float32, DType::float64}) {
    const DLDataType ours = dlpack_type(dtype);
    if (type.code == ours.code && type.bits == ours.bits && type.lanes == 1) return dtype;
  }
  throw Error("from_dlpack: no tensor has the type with code " + std::to_string(type.code) + ", " +
              std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) + " lanes");
}

inline Device device_from_dlpack(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return cpu();
  if (device.device_type == kDLCUDA) return cuda(device.device_id);
  throw Error("from_dlpack: device type " + std::to_string(static_cast<int>(device.device_type)) +
              " is neither the CPU nor a CUDA GPU");
}

}  // namespace detail

/// The receiver must call the result's `deleter`, once its own work on the memory has ended.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  struct Export {
    Loan loan;
    DLManagedTensor managed{};
  };
  auto* const exported = new Export{lend(tensor)};
  Loan& loan = exported->loan;
  exported->managed = {
      .dl_tensor = {.data = loan.first,
                    .device = {loan.device == cpu() ? kDLCPU : kDLCUDA, loan.device.index},
                    .ndim = static_cast<int>(loan.shape.size()),
                    .dtype = detail::dlpack_type(loan.dtype),
                    .shape = loan.shape.begin(),
                    .strides = loan.strides.begin(),
                    .byte_offset = 0},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &exported->managed;
}

/// Takes over `managed`, and calls its `deleter` when the memory is no longer needed, or on an
/// error. On a GPU, the sender's work must have ended, or be ordered before `cuda_stream`.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null");
  BorrowOptions options{.owner = std::shared_ptr<DLManagedTensor>(managed, [](auto* self) {
                          if (self->deleter != nullptr) self->deleter(self);
                        })};
  const DLTensor& array = managed->dl_tensor;
  if (array.ndim < 0 || (array.ndim > 0 && array.shape == nullptr)) {
    throw Error("from_dlpack: the tensor has no valid shape");
  }
  Shape shape;
  for (int axis = 0; axis < array.ndim; ++axis) {
    shape.push_back(array.shape[axis]);
    if (array.strides != nullptr) options.strides.push_back(array.strides[axis]);
  }
  options.device = detail::device_from_dlpack(array.device);
  const auto* data = static_cast<const std::byte*>(array.data);
  return borrow(data != nullptr ? data + array.byte_offset : nullptr,
                detail::dtype_from_dlpack(array.dtype), shape, options);
}

}  // namespace tapewind
