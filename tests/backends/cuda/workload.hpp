// Instructions with their data, written once and placed on any backend.
#pragma once

#include <deque>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "core/instructions/backend.hpp"
#include "tests/support/testing.hpp"

namespace tapewind::test {

inline constexpr DType f32 = DType::float32;
inline constexpr DType f64 = DType::float64;

// An array within one of a workload's buffers, or a number.
struct View {
  View() = default;
  template <class T>
  requires std::is_arithmetic_v<T> View(T value) : number(detail::Operand::number(value)) {}

  // The last two axes swapped.
  View transposed() const;
  // Every `step`-th position of an axis.
  View slice(std::size_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  View expanded(const Shape& shape) const;
  // One position of the first axis: `first` on a loop's first turn, and then the next ones.
  View row(int64_t first) const;

  detail::Operand number;
  std::optional<std::size_t> buffer;
  DType dtype = DType::float32;
  detail::Layout layout;
  int64_t offset = 0;
  int64_t first_row = 0, row_length = 0;
};

class Workload {
 public:
  struct Buffer {
    DType dtype;
    std::vector<std::byte> bytes;
    bool is_opaque = false;
    double coarseness = 0;  // How far off it may be on another device, if that is more than usual.
  };
  using Buffers = std::vector<Buffer>;

  // Real numbers are drawn from [-1, 1), and integers from [0, limit).
  View array(const Shape& shape, DType dtype = DType::float32, int64_t limit = 100);
  // What it holds is up to the backend, and is not compared.
  View opaque_array(int64_t count, DType dtype);
  // For a result that tensor cores round on the way, if it is 16-bit.
  View rounded_array(const Shape& shape, DType dtype);
  void set(const View& array, int64_t element, double value);
  // To the last stage.
  void add(const detail::Action& action, std::vector<View> inputs, std::vector<View> outputs);
  void next_stage() { stages_.emplace_back(); }

  const Buffers& buffers() const { return buffers_; }
  // With null buffers, for looking at.
  std::unique_ptr<detail::Schedule> schedule() const;
  void bind(detail::Schedule& schedule, std::span<void* const> buffers, int64_t turn = 0) const;
  // Of all its turns.
  std::vector<std::uint64_t> words(detail::Schedule& schedule,
                                   std::span<void* const> buffers) const;

  int64_t turns = 1;
  // Sums of many terms may widen it, in proportion to their size.
  double magnitude = 1;
  // Sums of products of those are exact, in any order.
  bool draws_sixteenths = false;

 private:
  struct Item {
    detail::Action action;
    std::vector<View> operands;
    std::size_t input_count;
  };
  Buffers buffers_;
  std::deque<std::deque<Item>> stages_{1};
  std::mt19937_64 random_{7};
};

// A workload's buffers in a device's memory.
class Placement {
 public:
  Placement(const Workload& workload, Device device);
  Placement(const Placement&) = delete;
  Placement& operator=(const Placement&) = delete;
  ~Placement();

  // Puts the first contents back.
  void reset();
  std::span<void* const> addresses() const { return addresses_; }
  Workload::Buffers download() const;

 private:
  const Workload& workload_;
  detail::Backend& backend_;
  std::vector<void*> addresses_;
};

// One instruction after another.
Workload::Buffers run_eagerly(const Workload& workload, Device device);

// Within `roundings` times rounding_of(dtype); with 0, bit for bit.
::testing::AssertionResult agree(const Workload::Buffers& actual, const Workload::Buffers& expected,
                                 double roundings);

struct Case {
  std::string name;
  std::function<void(Workload&)> build;
};
inline std::ostream& operator<<(std::ostream& out, const Case& one) { return out << one.name; }

// Between them they reach every kernel, at sizes and layouts that the op table does not.
std::vector<Case> instruction_cases();
void add_attention_cases(std::vector<Case>& cases);
void add_norm_cases(std::vector<Case>& cases);
void add_image_cases(std::vector<Case>& cases);
void add_linalg_cases(std::vector<Case>& cases);
void add_line_cases(std::vector<Case>& cases);
void add_loop_cases(std::vector<Case>& cases);
void add_recurrent_cases(std::vector<Case>& cases);
void add_science_cases(std::vector<Case>& cases);

// The turn that a workload's schedule is bound to.
std::vector<std::uint64_t> words_of(const detail::Schedule& schedule);

}  // namespace tapewind::test
