#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>

#include "tapewind/state_dict.hpp"
#include "tapewind/tensor.hpp"

namespace tapewind {
namespace detail {
class Bookmark;
class Epoch;
struct ShardGroup;
}  // namespace detail

/// The same rows of both.
struct Batch {
  Tensor inputs, targets;
};

/// One of several processes that share out every batch, row by row in turn.
struct Shard {
  int index = 0;
  int count = 1;
  const detail::ShardGroup* group = nullptr;  ///< Set by `World::shard`.
};

struct BatchOptions {
  int64_t size = 1;      ///< Rows in a batch; at least 1, and at least `shard.count`.
  bool shuffle = false;  ///< A new order on each pass, which follows `manual_seed`.
  /// Where batches are wanted; unset, where the data is. Data on the host reaches a GPU through
  /// pinned memory, and the next batch is uploaded while this one is in use.
  std::optional<Device> device{};
  /// `size` is that of the whole batch. Of a short last one, a shard's part may be empty.
  Shard shard{};
};

/// Serves a data set in batches along its first axis. The last batch may be short.
///
///     for (auto [x, y] : tw::Batches(images, labels, {.size = 16, .shuffle = true})) ...
class Batches {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return batch_; }
    const Batch* operator->() const { return &batch_; }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_.inputs.defined(); }

   private:
    friend Batches;
    std::shared_ptr<detail::Epoch> epoch_;
    Batch batch_;
  };

  /// inputs is [rows, ...] and targets [rows, ...], of any types. Neither is copied.
  Batches(const Tensor& inputs, const Tensor& targets, BatchOptions options = {});

  /// The number of batches in a pass.
  int64_t size() const;
  /// Starts a pass, or takes up the one that `load_state_dict` gave.
  Iterator begin() const;
  static std::default_sentinel_t end() { return {}; }

  /// The order of the latest pass and how far it has got, unless it ran to its end. The batch in
  /// use counts as done. Copies share that position until one loads its own.
  StateDict state_dict() const;
  /// It is an error if the number of rows or the batch size was another when the state was taken.
  void load_state_dict(const StateDict& state);

 private:
  detail::Bookmark& bookmark() const;

  Batch data_;
  BatchOptions options_;
  std::shared_ptr<detail::Bookmark> bookmark_;
};

}  // namespace tapewind
