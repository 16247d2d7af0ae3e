// An IDX file is two zero bytes, a type code, a rank, a big-endian 32-bit size per axis, and then
// the elements in row-major order.
#include "io/idx.hpp"

#include "io/file.hpp"
#include "tapewind/factories.hpp"

namespace tapewind::detail {
namespace {

constexpr std::size_t idx_word = 4;
constexpr int unsigned_byte_code = 0x08;

int64_t from_big_endian(std::string_view bytes) {
  int64_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return value;
}

// Returns the shape.
Shape parse_idx_header(std::string_view bytes) {
  refuse_if_mistaken(bytes, "an IDX file");
  if (bytes.size() < idx_word) fail("is cut short within its header");
  if (bytes[0] != 0 || bytes[1] != 0) fail("does not start as an IDX file does");
  if (const int64_t type = from_big_endian(bytes.substr(2, 1)); type != unsigned_byte_code) {
    fail("has elements of IDX type {:#04x}; only unsigned bytes, 0x08, are read", type);
  }
  const std::size_t rank = static_cast<unsigned char>(bytes[3]);
  if (rank > max_rank) fail("has {} axes; a tensor has at most {}", rank, max_rank);
  if (bytes.size() < idx_word * (1 + rank)) fail("is cut short within its header");

  Shape shape;
  while (shape.size() < rank) {
    shape.push_back(from_big_endian(bytes.substr(idx_word * (1 + shape.size()), idx_word)));
  }
  return shape;
}

Tensor read_idx_from(UnpackedFile file) {
  std::string bytes;
  file.append_to(bytes, 64);
  const Shape shape = parse_idx_header(bytes);
  bytes.erase(0, idx_word * (1 + shape.size()));

  double promised = 1;  // Cannot overflow, and is exact for any count that a file could hold.
  for (const int64_t size : shape) promised *= static_cast<double>(size);
  if (promised == 0) fail("holds no data; its header gives the shape {}", shape);
  if (promised > static_cast<double>(UnpackedFile::most_unpacked_bytes)) {
    fail("its header gives the shape {}, which is above the limit of 2 GiB", shape);
  }
  // What is read past the end shows a file that is too long, and has gzip verify its checksum.
  const auto count = static_cast<std::size_t>(promised);
  file.append_to(bytes, count + 1);
  if (bytes.size() > count) {
    fail("is too long: its header gives the shape {}, which takes {} bytes, but more follow", shape,
         count);
  }
  if (bytes.size() < count) {
    fail("is cut short: its header gives the shape {}, which takes {} bytes, but {} follow", shape,
         count, bytes.size());
  }
  return tensor(std::span(reinterpret_cast<const std::uint8_t*>(bytes.data()), count), shape);
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  return naming_file(path, [&] { return read_idx_from(UnpackedFile(path)); });
}

}  // namespace tapewind::detail
