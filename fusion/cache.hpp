// What a thread remembers of earlier steps.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

namespace tapewind::detail {

inline constexpr std::size_t most_cache_entries = 64;
// How often new work must come to get into a full cache.
inline constexpr std::uint32_t sightings_that_displace = 32;

// The most recently used values, by keys that are traces.
template <class Key, class Value, std::size_t capacity = most_cache_entries>
class Cache {
 public:
  static constexpr std::size_t most_key_bytes = std::size_t{128} << 20;

  struct Entry {
    Key key;
    Value value;
  };

  // Null if there is none. Traces that differ nearly always do so at once.
  Value* find(const Key& key) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const auto& entry) { return entry->key == key; });
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return &entries_.front()->value;
  }

  Value& insert(const Key& key, Value value) {
    entries_.insert(entries_.begin(), std::make_unique<Entry>(Entry{key, std::move(value)}));
    key_bytes_ += key.bytes();
    while (entries_.size() > capacity || (key_bytes_ > most_key_bytes && entries_.size() > 1)) {
      key_bytes_ -= entries_.back()->key.bytes();
      entries_.pop_back();
    }
    return entries_.front()->value;
  }

  bool is_full() const { return entries_.size() == capacity; }
  const std::vector<std::unique_ptr<Entry>>& entries() const { return entries_; }

 private:
  std::vector<std::unique_ptr<Entry>> entries_;
  std::size_t key_bytes_ = 0;
};

}  // namespace tapewind::detail
