// An .npy file is a magic string, a version, the header's length, the header, and the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "io/elements.hpp"
#include "ops/common/common.hpp"
#include "tapewind/io.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {
namespace detail {
namespace {

// That of NumPy itself.
constexpr std::uint64_t longest_npy_header = 10'000;

// The few Python literals that a header has.
class LiteralScanner {
 public:
  explicit LiteralScanner(std::string_view text) : rest_(text) {}

  bool at_end() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    return rest_.empty();
  }

  bool take(std::string_view token) {
    if (at_end() || !rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(bool holds) const {
    if (!holds) fail("its header is malformed at {}", excerpt(rest_));
  }

  // Calls `item` at each item between the brackets. A comma may follow the last.
  template <class Item>
  void sequence(std::string_view opening, std::string_view closing, Item item) {
    require(take(opening));
    while (!take(closing)) {
      item();
      if (!take(",")) return require(take(closing));
    }
  }

  std::string_view text() {
    const bool single = take("'");
    require(single || take("\""));
    const std::string_view inside = rest_.substr(0, rest_.find(single ? '\'' : '"'));
    require(inside.size() < rest_.size());
    rest_.remove_prefix(inside.size() + 1);
    return inside;
  }

  bool truth() {
    const bool is_true = take("True");
    require(is_true || take("False"));
    return is_true;
  }

  Shape sizes() {
    Shape shape;
    sequence("(", ")", [&] {
      int64_t size = 0;
      const auto parsed = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      require(parsed.ec == std::errc());
      rest_.remove_prefix(static_cast<std::size_t>(parsed.ptr - rest_.data()));
      take("L");  // Python 2 marked its long integers.
      shape.push_back(size);
    });
    return shape;
  }

 private:
  std::string_view rest_;
};

struct NpyHeader {
  std::optional<std::string> type;  // As in "<f4".
  std::optional<bool> column_major;
  std::optional<Shape> shape;
};

NpyHeader parse_npy_header(std::string_view text) {
  NpyHeader header;
  LiteralScanner scanner(text);
  scanner.sequence("{", "}", [&] {
    const std::string_view key = scanner.text();
    scanner.require(scanner.take(":"));
    if (key == "descr" && !header.type) {
      if (scanner.take("[")) fail("holds records, not plain numbers; save each field by itself");
      header.type = scanner.text();
    } else if (key == "fortran_order" && !header.column_major) {
      header.column_major = scanner.truth();
    } else if (key == "shape" && !header.shape) {
      header.shape = scanner.sizes();
    } else {
      fail("its header has the unknown or repeated key {}", excerpt(key));
    }
  });
  scanner.require(scanner.at_end());
  if (!header.type || !header.column_major || !header.shape) {
    fail("its header lacks descr, fortran_order or shape");
  }
  return header;
}

NpyHeader read_npy_header(SizedInput& file) {
  if (file.remaining() < npy_magic.size() || file.read(npy_magic.size()) != npy_magic) {
    fail("does not start as an .npy file does");
  }
  const int version = static_cast<unsigned char>(file.read(2)[0]);
  if (version < 1 || version > 3) fail("is in version {} of the format; 1 to 3 are read", version);
  const std::uint64_t length = from_little_endian(file.read(version == 1 ? 2 : 4));
  if (length > longest_npy_header) {
    fail("has a header of {} bytes, above the limit of {}", length, longest_npy_header);
  }
  return parse_npy_header(file.read(length));
}

std::string_view without_byte_order(std::string_view type) {
  return type.substr(type.find_first_of("<>|=") == 0 ? 1 : 0);
}

const ElementFormat& numpy_format(std::string_view type) {
  const std::string_view name = without_byte_order(type);
  for (const ElementFormat& format : element_formats()) {
    if (!name.empty() && format.numpy_name == name) return format;
  }
  fail("has elements of type {}{}; only bools, integers and floats are read", excerpt(type),
       name == "O" ? ", which are pickled objects" : "");
}

Tensor read_npy_elements(SizedInput& file, const NpyHeader& header) {
  const ElementFormat& format = numpy_format(*header.type);
  const bool big_endian = header.type->starts_with('>');
  Shape shape = *header.shape;
  if (const std::uint64_t needed = stored_bytes(shape, format); needed != file.remaining()) {
    fail("is {}: its header gives the shape {}, which takes {} bytes, but {} follow",
         file.remaining() < needed ? "cut short" : "too long", shape, needed, file.remaining());
  }
  if (!*header.column_major) return read_elements(file, shape, format, big_endian);

  std::reverse(shape.begin(), shape.end());
  Axes reversed;
  while (reversed.size() < shape.size()) reversed.insert(0, std::ssize(reversed));
  const Tensor stored = read_elements(file, shape, format, big_endian);
  return make_tensor(contiguous(value_of("load_npy", permute(stored, reversed))));
}

std::string npy_header_for(const Value& value) {
  std::string sizes;
  for (const int64_t size : value.shape()) sizes += fmt::format("{}, ", size);
  sizes.resize(sizes.size() - std::min<std::size_t>(value.rank(), 2));
  const ElementFormat& format = format_of(value.dtype);
  if (format.numpy_name.empty()) {
    fail("save_npy: NumPy has no {}; convert it with to(), or use safetensors", value.dtype);
  }
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 format.bytes == 1 ? '|' : '<', format.numpy_name, sizes);
  // The elements start at a multiple of 64 bytes.
  constexpr std::size_t before = npy_magic.size() + 4;
  text.append(63 - (before + text.size()) % 64, ' ').push_back('\n');
  return fmt::format("{}\x01{}{}{}", npy_magic, '\0', to_little_endian(text.size(), 2), text);
}

}  // namespace

std::optional<Tensor> read_npy_unless_text(SizedInput& file) {
  const NpyHeader header = read_npy_header(file);
  if (without_byte_order(*header.type).find_first_of("SU") == 0) return std::nullopt;
  return read_npy_elements(file, header);
}

}  // namespace detail

void io::save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  const std::string header = detail::npy_header_for(detail::value_of("save_npy", tensor));
  detail::naming_file(path, [&] {
    detail::AtomicFile file(path);
    file.write(header);
    write_elements(file, tensor);
    file.commit();
  });
}

Tensor io::load_npy(const std::filesystem::path& path) {
  return detail::naming_file(path, [&] {
    detail::SizedFile file(path);
    detail::refuse_if_mistaken(file.start(), "an .npy file");
    return detail::read_npy_elements(file, detail::read_npy_header(file));
  });
}

}  // namespace tapewind
