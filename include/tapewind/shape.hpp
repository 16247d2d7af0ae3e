#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <type_traits>
#include <vector>

namespace tapewind {

using std::int64_t;

/// The most axes that a tensor can have.
inline constexpr std::size_t max_rank = 8;

/// Lets braces mix integer types: `{batch, words.size()}`.
struct Integer {
  template <std::integral T>
  constexpr Integer(T number) : value(static_cast<int64_t>(number)) {}
  template <std::convertible_to<int64_t> T>
  requires std::is_enum_v<T>
  constexpr Integer(T enumerator) : value(enumerator) {}
  int64_t value;
};

/// The size of each axis: `{16, 784}`, or `{}` for a scalar. It lives inline, so making one never
/// allocates. As in a std::vector, `[]` is not checked, and takes no negative axis.
class Shape {
 public:
  using value_type = int64_t;
  using iterator = int64_t*;
  using const_iterator = const int64_t*;

  Shape() = default;
  Shape(const std::vector<int64_t>& sizes) {
    for (const int64_t size : sizes) push_back(size);
  }
  Shape(std::initializer_list<Integer> sizes) {
    for (const Integer size : sizes) push_back(size.value);
  }

  std::size_t size() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  int64_t& operator[](std::size_t axis) { return sizes_[axis]; }
  const int64_t& operator[](std::size_t axis) const { return sizes_[axis]; }
  int64_t& back() { return sizes_[rank_ - 1]; }
  const int64_t& back() const { return sizes_[rank_ - 1]; }
  iterator begin() { return sizes_.data(); }
  iterator end() { return sizes_.data() + rank_; }
  const_iterator begin() const { return sizes_.data(); }
  const_iterator end() const { return sizes_.data() + rank_; }

  /// Growing past `max_rank` axes is an error.
  void push_back(int64_t size) {
    if (rank_ == max_rank) refuse_another_axis();
    sizes_[rank_++] = size;
  }
  void insert(std::size_t axis, int64_t size);
  void erase(std::size_t axis);

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.rank_ != b.rank_) return false;
    for (std::size_t axis = 0; axis < a.rank_; ++axis) {
      if (a[axis] != b[axis]) return false;
    }
    return true;
  }

 private:
  [[noreturn]] void refuse_another_axis() const;

  std::array<int64_t, max_rank> sizes_{};
  std::size_t rank_ = 0;
};

/// One axis or several: `1` or `{0, 2}`. Negative axes count from the end everywhere.
struct Axes : Shape {
  using Shape::Shape;
  Axes() = default;
  Axes(int64_t axis) : Shape{axis} {}
  Axes(const Shape& axes) : Shape(axes) {}
};

/// As "[16, 784]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace tapewind
