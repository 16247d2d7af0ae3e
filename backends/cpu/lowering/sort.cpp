// Elements become unsigned keys in the wanted order. With their positions they are all distinct, so
// any way of sorting them is stable.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cpu/lowering/convert.hpp"
#include "backends/cpu/lowering/execute.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace tapewind::detail::cpu_backend {
namespace {

template <class T>
class LineSorter {
 public:
  LineSorter(int64_t length, int64_t wanted, bool descending)
      : length_(length), wanted_(wanted), flip_(descending ? ~Key{0} : 0) {}

  void sort(const T* line, int64_t* positions) const {
    const Entry* sorted = entries_.data();
    if (selects_) {
      select(line);
    } else {
      for (int64_t at = 0; at < length_; ++at) entries_.data()[at] = {key_of(line[at]), at};
      sorted = length_ > short_line ? sort_by_digits() : sort_by_comparing();
    }
    for (int64_t at = 0; at < wanted_; ++at) positions[at] = sorted[at].position;
  }

 private:
  using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  struct Entry {
    bool operator<(const Entry& other) const {
      return key < other.key || (key == other.key && position < other.position);
    }
    Key key;
    int64_t position;
  };
  static constexpr int64_t short_line = 16 * sizeof(Key);

  Key key_of(T x) const {
    constexpr Key top = Key{1} << (8 * sizeof(Key) - 1);
    if constexpr (std::is_integral_v<T>) {
      return (std::bit_cast<Key>(x) ^ top) ^ flip_;
    } else {
      const Key bits = std::bit_cast<Key>(x + 0);  // Both zeros are one.
      const Key ordered = bits ^ ((Key{0} - (bits >> (8 * sizeof(Key) - 1))) | top);
      return (std::isnan(x) ? ~Key{0} : ordered) ^ flip_;
    }
  }

  // Each entry counts those that come before it, which takes no branch.
  const Entry* sort_by_comparing() const {
    const Entry* const from = entries_.data();
    Entry* const to = entries_.data() + length_;
    std::array<Key, short_line> keys;
    for (int64_t i = 0; i < length_; ++i) keys[i] = from[i].key;
    for (int64_t i = 0; i < length_; ++i) {
      unsigned rank = 0;
      for (int64_t j = 0; j < i; ++j) rank += keys[j] <= keys[i] ? 1 : 0;
      for (int64_t j = i + 1; j < length_; ++j) rank += keys[j] < keys[i] ? 1 : 0;
      to[rank] = from[i];
    }
    return to;
  }

  // A radix sort, from the lowest byte up.
  const Entry* sort_by_digits() const {
    Entry* from = entries_.data();
    Entry* to = from + length_;
    const auto digit = [](const Entry& entry, std::size_t byte) {
      return entry.key >> (8 * byte) & 255U;
    };
    std::array<std::array<int64_t, 256>, sizeof(Key)> counts{};
    for (const Entry& entry : std::span(from, length_)) {
      for (std::size_t byte = 0; byte < sizeof(Key); ++byte) ++counts[byte][digit(entry, byte)];
    }
    for (std::size_t byte = 0; byte < sizeof(Key); ++byte) {
      std::array<int64_t, 256>& next = counts[byte];
      if (next[digit(*from, byte)] == length_) continue;
      std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
      for (const Entry& entry : std::span(from, length_)) to[next[digit(entry, byte)]++] = entry;
      std::swap(from, to);
    }
    return from;
  }

  // Keeps those that beat the worst of the best so far, and thins them out when they fill the room.
  void select(const T* line) const {
    Entry* const kept = entries_.data();
    int64_t count = 0;
    const auto thin_out = [&] {
      std::nth_element(kept, kept + wanted_ - 1, kept + count);
      count = wanted_;
      return kept[wanted_ - 1].key;
    };
    for (; count < room_; ++count) kept[count] = {key_of(line[count]), count};
    Key bar = thin_out();
    constexpr int64_t run = 32;
    for (int64_t first = room_; first < length_; first += run) {
      const int64_t end = std::min(first + run, length_);
      if (end - first == run) {  // The compiler vectorises this.
        Key rivals = 0;
        for (int64_t i = 0; i < run; ++i) rivals += key_of(line[first + i]) < bar ? 1 : 0;
        if (rivals == 0) continue;
      }
      for (int64_t at = first; at < end; ++at) {
        if (key_of(line[at]) >= bar) continue;
        kept[count++] = {key_of(line[at]), at};
        if (count == room_) bar = thin_out();
      }
    }
    thin_out();
    std::sort(kept, kept + wanted_);
  }

  int64_t length_;
  int64_t wanted_;
  Key flip_;
  int64_t room_ = 2 * wanted_ + 8;
  bool selects_ = 8 * room_ <= length_;
  Scratch<Entry> entries_{selects_ ? room_ : 2 * length_};
};

}  // namespace

void execute(const Sort& sort, const Instruction& instruction) {
  const Operand& x = instruction.inputs[0];
  const Operand& order = instruction.outputs[0];
  const int64_t length = x.shape().back();
  const int64_t wanted = order.shape().back();
  with_compute_type(instruction.compute, [&]<class T>(T) {
    parallel_for(x.layout->numel / length, 1, 32 * x.layout->numel, [&](Range lines) {
      const Staged<T> elements(x, length);
      const LineSorter<T> sorter(length, wanted, sort.descending);
      for (int64_t line = lines.begin; line < lines.end; ++line) {
        sorter.sort(elements.read(line * length, length), order.data<int64_t>() + line * wanted);
      }
    });
  });
}

}  // namespace tapewind::detail::cpu_backend
