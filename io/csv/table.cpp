#include <cmath>
#include <limits>

#include "io/csv/reader.hpp"
#include "io/file.hpp"
#include "tapewind/factories.hpp"
#include "tapewind/ops/shaping.hpp"

namespace tapewind {
namespace detail {
namespace {

template <class T>
bool can_hold(double number) {
  if constexpr (std::floating_point<T>) {
    return !std::isfinite(number) || std::isfinite(static_cast<T>(number));
  } else {
    // From 2^53 on, a cell may have been rounded on its way into a double.
    return number == std::trunc(number) && std::abs(number) < 0x1p53 &&
           number >= static_cast<double>(std::numeric_limits<T>::min()) &&
           number <= static_cast<double>(std::numeric_limits<T>::max());
  }
}

template <class T>
Tensor all_rows(CsvReader& reader) {
  std::vector<Stored<T>> elements;
  for (std::span<const double> row; !(row = reader.next_row()).empty();) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (!can_hold<T>(row[column])) {
        fail("{} is {}, which cannot be read as {}", reader.place_of(column), row[column],
             dtype_of<T>());
      }
      elements.push_back(static_cast<T>(row[column]));
    }
  }
  return tensor(elements, {-1, reader.width()}, {dtype_of<T>()});
}

Tensor all_rows(CsvReader& reader, DType dtype) {
  switch (dtype) {
    case DType::boolean:
      return all_rows<bool>(reader);
    case DType::uint8:
      return all_rows<std::uint8_t>(reader);
    case DType::int32:
      return all_rows<std::int32_t>(reader);
    case DType::int64:
      return all_rows<int64_t>(reader);
    case DType::float64:
      return all_rows<double>(reader);
    case DType::float32:
      return all_rows<float>(reader);
    default:
      fail("cannot be read as {}; read float32, and convert that", dtype);
  }
}

}  // namespace
}  // namespace detail

Tensor io::Table::column(std::string_view name) const {
  return select(values, 1, static_cast<int64_t>(detail::find_column(names, name)));
}

io::Table io::load_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return detail::naming_file(path, [&] {
    detail::CsvReader reader(path, options);
    return Table{reader.names(), detail::all_rows(reader, options.dtype)};
  });
}

}  // namespace tapewind
