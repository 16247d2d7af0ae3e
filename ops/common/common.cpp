#include "ops/common/common.hpp"

namespace tapewind::detail {

ValueRef filled(const Shape& shape, Number number, DType dtype, Device device) {
  // A real number must not pass through int64 on its way to bool.
  const DType through = number.is_integer() || is_floating(dtype) ? dtype : DType::float64;
  return compute(map(identity_formula(), through), {number}, shape, dtype, device);
}

ValueRef contiguous(const Value& value) {
  if (value.layout.contiguous) return share(value);
  return compute(map(identity_formula(), value.dtype), {value}, value);
}

ValueRef converted(const Value& value, DType dtype) {
  if (value.dtype == dtype) return share(value);
  return compute(map(identity_formula(), promote(value.dtype, dtype)), {value}, value.shape(),
                 dtype, value.device);
}

ValueRef uploaded(const void* host, const Shape& shape, DType dtype, Device device) {
  ValueRef result = new_value(shape, dtype, device);
  Buffer& buffer = *result->buffer;
  buffer.allocate();
  if (buffer.bytes() != 0) buffer.backend().upload(buffer.data(), host, buffer.bytes());
  if (current_staging != nullptr) current_staging->add_constant(*result);
  return result;
}

ValueRef transferred(const Value& value, Device device) {
  if (value.device == device) return share(value);
  if (is_batched(value) && is_batching()) {
    const BatchAxis axis = batch_axes(value).back();
    return concealed(*transferred(*revealed(value, axis), device), axis);
  }
  if (current_staging != nullptr && value.buffer->is_traced)
    return current_staging->transfer(value, device);
  const ValueRef source = contiguous(value);
  require_submitted(*source);
  if (value.device == cpu()) return uploaded(source->data(), value.shape(), value.dtype, device);

  const ValueRef on_host = new_value(value.shape(), value.dtype, cpu());
  Buffer& buffer = *on_host->buffer;
  buffer.allocate();
  if (buffer.bytes() != 0) {
    source->buffer->backend().download(buffer.data(), source->data(), buffer.bytes());
  }
  return transferred(*on_host, device);
}

ValueRef downloaded(const Value& value) {
  ValueRef on_host = transferred(*contiguous(value), cpu());
  require_submitted(*on_host);
  return on_host;
}

void require_addressable(const Shape& shape) { static_cast<void>(Layout(shape)); }

void require_few_parts(const char* op, int64_t count) {
  constexpr int64_t most = int64_t{1} << 24;
  if (count > most) fail("{}: that makes {} parts, but the limit is {}", op, count, most);
}

void require_floating(const char* op, const char* name, const Value& value) {
  if (is_floating(value.dtype)) return;
  fail("{}: {} is {}, but must be floating point; convert it with to(DType::float32)", op, name,
       value.dtype);
}

void require_same_device(const char* op, const char* name, const Value& value,
                         const char* other_name, const Value& other) {
  if (value.device == other.device) return;
  fail("{}: {} is on {} but {} is on {}; move one with to()", op, name, value.device, other_name,
       other.device);
}

void require_alike(const char* op, const char* name, const Value& value, const char* other_name,
                   const Value& other) {
  require_same_device(op, name, value, other_name, other);
  if (value.dtype == other.dtype) return;
  fail("{}: {} is {} but {} is {}; convert one with to()", op, name, value.dtype, other_name,
       other.dtype);
}

}  // namespace tapewind::detail
