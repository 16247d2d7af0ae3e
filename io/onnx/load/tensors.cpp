#include "io/onnx/load/tensors.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace tapewind::detail::onnx::loading {
namespace {

namespace fs = std::filesystem;

class BytesInput final : public SizedInput {
 public:
  explicit BytesInput(std::string_view bytes) : next_(bytes.data()) { remaining_ = bytes.size(); }

 private:
  void fill(std::span<std::byte> bytes) override {
    std::memcpy(bytes.data(), next_, bytes.size());
    next_ += bytes.size();
  }

  const char* next_;
};

const ElementFormat* format_for(int64_t code) {
  if (const std::optional<DType> dtype = dtype_for(code)) return &format_of(*dtype);
  for (const ElementFormat& format : element_formats()) {
    if (code == int8_code && format.torch_name == "int8") return &format;
  }
  return nullptr;
}

// Elements that are given as a list of numbers, as the bytes that they stand for.
std::string listed_bytes(const Message& tensor, const ElementFormat& format) {
  if (format.dtype == DType::float32) return tensor.reals(field::tensor_floats);
  if (format.dtype == DType::float64) return tensor.reals(field::tensor_doubles);
  std::string bytes;
  for (const int64_t bits :
       tensor.integers(format.bytes == 8 ? field::tensor_int64s : field::tensor_int32s)) {
    bytes += to_little_endian(static_cast<std::uint64_t>(bits), format.bytes);
  }
  return bytes;
}

void require_size(const Message& tensor, const Shape& shape, const ElementFormat& format,
                  std::uint64_t given) {
  if (given == stored_bytes(shape, format)) return;
  fail("the tensor {} is {} {}, which is {} bytes, but has {}",
       excerpt(tensor.text(field::tensor_name)), format.torch_name, shape,
       stored_bytes(shape, format), given);
}

std::uint64_t byte_count(std::string_view digits) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), count);
  if (error != std::errc() || end != digits.end()) {
    fail("has external data whose offset or length is {}", excerpt(digits));
  }
  return count;
}

bool lies_in(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

std::optional<DType> dtype_for(int64_t code) {
  const auto* found = std::find(type_codes.begin(), type_codes.end(), code);
  if (found == type_codes.end()) return {};
  return static_cast<DType>(found - type_codes.begin());
}

std::string type_name(int64_t code) {
  constexpr std::array names{"no type", "float32", "uint8",     "int8",       "uint16",   "int16",
                             "int32",   "int64",   "string",    "bool",       "float16",  "float64",
                             "uint32",  "uint64",  "complex64", "complex128", "bfloat16", "float8",
                             "float8",  "float8",  "float8",    "uint4",      "int4",     "float4",
                             "float8",  "uint2",   "int2"};
  return code >= 0 && code < std::ssize(names) ? names[code] : fmt::format("type {}", code);
}

Tensor TensorReader::read(const Message& tensor) {
  const ElementFormat* format = format_for(tensor.integer(field::tensor_type));
  if (format == nullptr) return {};
  const Shape shape(tensor.integers(field::tensor_dims));
  if (tensor.integer(field::tensor_location) != 0) return read_external(tensor, shape, *format);

  const std::string listed = listed_bytes(tensor, *format);
  BytesInput input(listed.empty() ? tensor.text(field::tensor_raw_data) : listed);
  require_size(tensor, shape, *format, input.remaining());
  return read_elements(input, shape, *format);
}

Tensor TensorReader::read_external(const Message& tensor, const Shape& shape,
                                   const ElementFormat& format) {
  std::string_view location;
  std::uint64_t offset = 0;
  for (const Message& entry : tensor.messages(field::tensor_external)) {
    const std::string_view key = entry.text(field::entry_key);
    const std::string_view value = entry.text(field::entry_value);
    if (key == "location") location = value;
    if (key == "offset") offset = byte_count(value);
    if (key == "length") require_size(tensor, shape, format, byte_count(value));
  }
  const fs::path path = beside_model(location);
  return naming_file(path, [&] {
    SizedFile file(path);
    const std::uint64_t size = file.remaining();
    const std::uint64_t wanted = stored_bytes(shape, format);
    if (offset > size || wanted > size - offset) {
      fail("is cut short: it has {} bytes, but {} are wanted from {} on", size, wanted, offset);
    }
    // Tied weights may share their bytes, but a small model must not fill the memory that way.
    if ((bytes_read_[path] += wanted) / 4 > size) fail("is named by too many tensors that overlap");
    file.skip(offset);
    return read_elements(file, shape, format);
  });
}

fs::path TensorReader::beside_model(std::string_view location) const {
  const auto refuse = [&](const char* reason) {
    fail("keeps weights in {}, which {}", excerpt(location), reason);
  };
  constexpr const char* outside = "is outside the model's folder";
  const fs::path given = from_utf8(location);
  if (given.is_absolute() || location.find('\0') != std::string_view::npos ||
      std::find(given.begin(), given.end(), "..") != given.end()) {
    refuse(outside);
  }
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model_, error).parent_path(), error);
  fs::path file = fs::canonical(folder / given, error);
  if (error) refuse("is missing; copy it along with the model");
  // In a model hub's cache the model is a link too, and both lead into one other folder.
  if (!lies_in(file, folder) && !lies_in(file, fs::canonical(model_, error).parent_path())) {
    refuse(outside);
  }
  if (!fs::is_regular_file(file, error)) refuse("is not a file");
  return file;
}

}  // namespace tapewind::detail::onnx::loading
