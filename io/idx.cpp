// An IDX file is two zero bytes, a type code, a rank, a big-endian 32-bit size per axis, and then
// the elements in row-major order.
#include "io/idx.hpp"

#include <span>
#include <string_view>

#include "core/fail.hpp"
#include "io/file.hpp"
#include "tapewind/factories.hpp"

namespace tapewind::detail {
namespace {

using Bytes = std::span<const std::uint8_t>;

constexpr std::size_t word = 4;
constexpr std::uint8_t unsigned_byte_code = 0x08;

int64_t big_endian(Bytes bytes) {
  int64_t value = 0;
  for (const std::uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

bool is_markup(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  return first != std::string_view::npos && text[first] == '<';
}

}  // namespace

Tensor read_idx(const std::filesystem::path& path) {
  const std::string name = path.string();
  const std::string contents = read_file(path);
  const Bytes bytes(reinterpret_cast<const std::uint8_t*>(contents.data()), contents.size());

  if (bytes.empty()) fail("{}: is empty", name);
  if (is_markup(contents)) fail("{}: is a web page, not an IDX file; download it again", name);
  if (bytes.size() < word) fail("{}: is cut short within its header", name);
  if (bytes[0] != 0 || bytes[1] != 0) fail("{}: does not start as an IDX file does", name);
  if (bytes[2] != unsigned_byte_code) {
    fail("{}: has elements of IDX type {:#04x}; only unsigned bytes, 0x08, are read", name,
         bytes[2]);
  }
  const std::size_t rank = bytes[3];
  if (rank > max_rank) fail("{}: has {} axes; a tensor has at most {}", name, rank, max_rank);
  if (bytes.size() < word * (1 + rank)) fail("{}: is cut short within its header", name);

  Shape shape;
  double promised = 1;  // Cannot overflow, and is exact for any count that a file could hold.
  for (std::size_t axis = 0; axis < rank; ++axis) {
    shape.push_back(big_endian(bytes.subspan(word * (1 + axis), word)));
    promised *= static_cast<double>(shape.back());
  }
  if (promised == 0) fail("{}: holds no data; its header gives the shape {}", name, shape);
  const Bytes elements = bytes.subspan(word * (1 + rank));
  if (const auto held = static_cast<double>(elements.size()); held != promised) {
    fail("{}: is {}: its header gives the shape {}, which takes {:.0f} bytes, but {} follow", name,
         held < promised ? "cut short" : "too long", shape, promised, elements.size());
  }
  return tensor(elements, shape);
}

}  // namespace tapewind::detail
